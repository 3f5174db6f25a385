"""Calls uv to resolve requirements and to unpack wheels. It never changes the target."""

import datetime
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from envdoctor.base.files import parse_toml, text_or_empty
from envdoctor.base.process import Children, ChildResult
from envdoctor.search.index_settings import IndexSettings
from envdoctor.search.outcome import SearchStopped

_NO_SOLUTION = "No solution found"


class Release(NamedTuple):
    version: str
    uploaded: datetime.datetime | None
    """None on an index without dates."""


class Uv:
    """It takes wheels only, so no package's build script runs."""

    def __init__(
        self, python: Path, index: IndexSettings, children: Children, scratch: Path, folder: Path
    ) -> None:
        from uv import find_uv_bin

        self._program, self._python, self._index = find_uv_bin(), python, index
        self._children, self._scratch, self._folder = children, scratch, folder

    def newest(self, requirement: str, before: datetime.datetime | None = None) -> Release | None:
        """Returns the newest release that fits and has a wheel for the target."""
        dated = ["--exclude-newer", f"{before:%Y-%m-%dT%H:%M:%SZ}"] if before else []
        lock = self._scratch / "pylock.toml"
        lock.unlink(missing_ok=True)
        if not self._compile([requirement], lock, "--no-deps", *dated):
            return None
        for package in parse_toml(text_or_empty(lock)).get("packages", ()):
            dates = [w["upload-time"] for w in package.get("wheels", ()) if "upload-time" in w]
            return Release(package["version"], min(dates, default=None))
        return None

    def resolve(
        self,
        requirements: Iterable[str],
        constraints: Iterable[str],
        preferred: Mapping[str, str],
        extra_wheels: Path,
    ) -> dict[str, str] | None:
        """Returns a version for each name, the preferred one if it fits; None if none fit."""
        pins, limits = self._scratch / "pins.txt", self._scratch / "constraints.txt"
        pins.write_text("".join(f"{name}=={v}\n" for name, v in preferred.items()), "utf-8")
        limits.write_text("\n".join(constraints), "utf-8")
        flags = ("--constraints", limits.as_uri(), "--no-annotate")
        if not self._compile(requirements, pins, *flags, links=extra_wheels.as_uri()):
            return None
        return dict(re.findall(r"^([\w.-]+)(?:\[.*\])?==([^\s;]+)", text_or_empty(pins), re.M))

    def unpack(self, name: str, version: str, folder: Path) -> None:
        done = self._run("install", "--no-deps", "--target", str(folder), f"{name}=={version}")
        if not done.succeeded:
            raise SearchStopped(f"{name} {version} could not be fetched: {_complaint(done)}")

    def _compile(
        self, requirements: Iterable[str], output: Path, *flags: str, links: str = ""
    ) -> bool:
        wanted = self._scratch / "requirements.in"
        wanted.write_text("\n".join(requirements), "utf-8")
        limits = (f"--constraints={file}" for file in self._index.constraint_files)
        arguments = (str(wanted), "--output-file", str(output), "--no-header", *limits, *flags)
        done = self._run("compile", *arguments, links=links)
        if not done.succeeded and _NO_SOLUTION not in done.stderr:
            raise SearchStopped(f"uv failed: {_complaint(done)}")
        return done.succeeded

    def _run(self, action: str, *arguments: str, links: str = "") -> ChildResult:
        variables = dict(self._index.variables)
        if links:  # as a flag, it would replace the user's
            known = variables.get("UV_FIND_LINKS")
            variables["UV_FIND_LINKS"] = f"{known},{links}" if known else links
        command = [self._program, "pip", action, "--python", str(self._python), *arguments]
        command += ["--only-binary", ":all:", "--no-python-downloads", "--color", "never"]
        done = self._children.run(
            [*command, *self._index.flags], variables=variables, folder=self._folder
        )
        if done.timed_out:
            raise SearchStopped("its time ran out")
        return done


def _complaint(done: ChildResult) -> str:
    _, marked, rest = done.stderr.partition("error:")
    return " ".join((rest if marked else done.stderr).split())[:400] or f"it {done.ending}"
