"""Reads pip's requirement files: https://pip.pypa.io/en/stable/reference/requirements-file-format/"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from envdoctor.base.specs import LONGEST_REQUIREMENT, Spec, parse_spec
from envdoctor.facts.project.collector import Collector
from envdoctor.facts.project.model import ProjectRequirement, Role

_SHORT_OPTIONS = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
}
_SOURCE_OPTIONS = (
    "--index-url",
    "--extra-index-url",
    "--find-links",
    "--no-index",
    "--pre",
    "--no-binary",
    "--only-binary",
    "--trusted-host",
)
# The rest of what some pip takes in a file: its req_file.py in 18.1 to 26.3, read on 2026-12-25.
_OTHER_OPTIONS = (
    *("--pypi-url", "--prefer-binary", "--require-hashes", "--no-require-hashes", "--use-feature"),
    *("--all-releases", "--only-final", "--hash", "--config-settings", "--install-option"),
    *("--global-option", "--always-unzip", "--process-dependency-links"),
)
_ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar")


class PipFiles:
    """One root file, and all that it includes."""

    def __init__(self, collector: Collector, root: Path, role: Role) -> None:
        self._collector, self._root, self._role = collector, root, role
        self._open: list[str] = []
        self._done: set[tuple[str, bool]] = set()

    def read_root(self) -> None:
        self._collector.roots.add(self._root)
        self._read(self._root, "constraint" in self._root.name.lower())

    def read_line(self, text: str, file: Path, line: int, constraint: bool = False) -> None:
        text = self._with_variables(text)
        if text.startswith("-"):
            option, value = _option(text)
            if option in ("--requirement", "--constraint"):
                self._include(value, file, line, option == "--constraint")
            elif len(text) > LONGEST_REQUIREMENT or "\0" in text:
                self._collector.reject(file, line, text)
            elif option in _SOURCE_OPTIONS:
                self._add_source(option, value, file)
            elif not _is_known(option) and "${" not in option:
                self._collector.reject(file, line, option)
            if option != "--editable":
                return
            text = value
        if "--hash" in text:
            self._collector.with_hashes.add(self._root)
        text, has_options, _ = text.replace("\t", " ").partition(" --")
        if has_options:
            self._collector.with_options.add(self._root)
        located = _is_location(text)
        spec = _located_spec(text.strip()) if located else parse_spec(text)
        role = "optional" if file in self._collector.extras else self._role
        if spec and spec.name == "python":  # pip cannot install that
            self._collector.reject(file, line, text)
        elif spec:
            requirement = ProjectRequirement(spec, file, line, role, self._root, constraint)
            self._collector.add(requirement._replace(path_is_gone=self._is_gone(spec.url)))
        elif located and (guess := _guessed_spec(text.strip())):
            unnamed = ProjectRequirement(guess, file, line, role, self._root, constraint)
            self._collector.add_unnamed(unnamed)
        elif not located and "${" not in text:
            self._collector.reject(file, line, text)

    def _is_gone(self, url: str) -> bool:
        path = _local_path(url.partition("#")[0])
        return bool(path) and not os.path.exists(self._collector.folder / path.partition("[")[0])

    def _add_source(self, option: str, value: str, file: Path) -> None:
        if option == "--find-links" and os.path.exists(file.parent / value):
            words = [str(file.parent / value)]
        else:
            words = value.split()  # more options may follow on the line
        self._collector.add_index_option(self._root, option, *words)

    def _read(self, file: Path, constraint: bool, named_at: str = "") -> None:
        real = os.path.realpath(file)
        if (real, constraint) in self._done:
            return
        self._done.add((real, constraint))
        self._open.append(real)
        for line, text in logical_lines(self._collector.text_of(file, named_at=named_at)):
            self.read_line(text, file, line, constraint)
        self._open.pop()

    def _include(self, name: str, file: Path, line: int, constraint: bool) -> None:
        name = _local_path(name) or name
        if "://" in name or "${" in name:  # a check uses no network
            self._collector.with_options.add(self._root)
            kind = "the remote file" if "://" in name else "the file named by a variable"
            self._collector.skip(f"{kind} at {self._collector.name_of(file)}:{line}")
        elif not name or "\0" in name or len(name) > LONGEST_REQUIREMENT:
            self._collector.reject(file, line, name)
        elif os.path.realpath(file.parent / name) in self._open:
            self._collector.complain(
                file, f"is in an include cycle: line {line} leads back to {name}"
            )
        else:
            included = Path(os.path.normpath(file.parent / name))
            if not os.path.lexists(included):  # `..` after a linked folder
                included = file.parent / name
            self._read(included, constraint, f"{file.name}:{line}")

    def _with_variables(self, text: str) -> str:
        if "${" not in text:
            return text
        values = self._collector.variables
        # A variable in a URL is mostly a token, so there it is left as it is written.
        if "://" in text:
            return text
        return re.sub(r"\$\{([A-Z0-9_]+)\}", lambda found: values.get(found[1]) or found[0], text)


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Lines joined at a final backslash and without comments, each with its first line's number."""
    parts: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        is_comment = line.lstrip().startswith("#")
        if line.endswith("\\") and not is_comment:
            parts.append(line.strip("\\"))
            continue
        joined = "".join(parts) + ("" if is_comment else line)
        if "#" in joined:
            joined = re.split(r"(?:^|\s)#", joined, maxsplit=1)[0]
        if joined := joined.strip():
            yield number - len(parts), joined
        parts.clear()


def _local_path(location: str) -> str:
    """Empty for what is remote, or depends on a variable."""
    if location.startswith("file://"):
        from urllib.request import url2pathname

        location = url2pathname(location.removeprefix("file://").removeprefix("localhost"))
    return "" if "://" in location or "${" in location else location.removeprefix("file:")


def _option(text: str) -> tuple[str, str]:
    if text[:2] in _SHORT_OPTIONS:
        option, value = _SHORT_OPTIONS[text[:2]], text[2:]
    else:
        option = re.split(r"[\s=]", text, maxsplit=1)[0]
        value = text[len(option) + 1 :]
    return option, value.strip().strip("\"'")


def _is_known(option: str) -> bool:
    """pip also takes an option's beginning, such as `--extra-index`."""
    known = (*_SHORT_OPTIONS.values(), *_SOURCE_OPTIONS, *_OTHER_OPTIONS)
    return option.startswith("--") and any(whole.startswith(option) for whole in known)


def _is_location(text: str) -> bool:
    """A URL or a path, as opposed to `name @ URL`."""
    head = text.partition(";")[0].strip()
    name, at, _ = head.partition("@")
    if at and not any(mark in name for mark in ":/\\"):
        return False
    return head.startswith(".") or "/" in head or "\\" in head or head.endswith(_ARCHIVES)


def _located_spec(text: str) -> Spec | None:
    """None where only building it would tell the project's name."""
    location, _, marker = text.partition("; " if "://" in text else ";")
    location = location.strip()
    egg = re.search(
        r"[#&]egg=([\w.-]+?(?:\[[^]]*\])?)(?:-\d[\w.]*|==[^&]*)?(?:&|$)",
        location[:LONGEST_REQUIREMENT],
    )
    file = re.split(r"[/\\]", re.split(r"[?#]", location)[0])[-1]
    name = egg[1] if egg else file.partition("-")[0] if file.endswith(".whl") else ""
    spec = parse_spec(f"{name};{marker}" if marker else name) if name else None
    return spec._replace(url=location) if spec else None


def _guessed_spec(text: str) -> Spec | None:
    """Named after the end of its path: `git+https://host/NVIDIA/apex.git@22.04` gives `apex`."""
    location, _, marker = text.partition("; " if "://" in text else ";")
    path = re.split(r"[?#]", location.strip())[0]
    if "://" in path:  # an @ before the path ends a login, and one within it starts a revision
        path = path.partition("://")[2].partition("/")[2].partition("@")[0]
    name = re.split(r"[/\\]", path.rstrip("/\\"))[-1].removesuffix(".git")
    spec = parse_spec(f"{name};{marker}" if marker else name) if name else None
    return spec._replace(url=location.strip()) if spec else None
