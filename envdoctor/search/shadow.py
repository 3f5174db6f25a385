"""A throw-away venv of links that is the target with a change made, without touching the target."""

import contextlib
import itertools
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from envdoctor.base.files import names_in
from envdoctor.base.process import Children
from envdoctor.base.text import dotted
from envdoctor.engine.facts import Facts
from envdoctor.facts.imports.importer import Importer
from envdoctor.facts.packages.file_lists import FileLists, top_levels_of
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.python.interpreter import Interpreter
from envdoctor.facts.python.site import Site
from envdoctor.model.settings import Settings
from envdoctor.search.candidates import Change
from envdoctor.search.outcome import SearchStopped
from envdoctor.search.python_limits import RefusedByPip, exclusions_for
from envdoctor.search.uv import UvRunner, python_in

_LONGEST_TRIAL = 300.0


class _Layer(NamedTuple):
    folder: Path
    hidden: frozenset[str] = frozenset()
    """The paths below it that the installer would remove."""

    def below(self, name: str) -> "_Layer":
        inside = (path[len(name) + 1 :] for path in self.hidden if path.startswith(f"{name}/"))
        return _Layer(self.folder / name, frozenset(inside))


class Shadow:
    """A folder put first on the path would not do: the old release's modules would show through."""

    def __init__(
        self, target: Facts, uv: UvRunner, site_folder: Path, scratch: Path, deadline: float
    ) -> None:
        self._target, self._uv, self._site_folder = target, uv, site_folder
        self._scratch, self._deadline = scratch, deadline
        self._mirrors: dict[tuple[tuple[str, str], ...], Path] = {}
        venv, interpreter = scratch / "venv", target.get(Interpreter)
        command = (interpreter.executable, "-I", "-B", "-m", "venv", "--without-pip", venv)
        made = target.get(Children).run(command)
        sites = [*venv.glob("lib/*/site-packages"), *venv.glob("Lib/site-packages")]
        if not made.succeeded or not sites:
            raise SearchStopped(f"`python -m venv` {made.ending}")
        self.python, self.path_file = python_in(venv), sites[0] / "target.pth"
        self._settings = target.get(Settings)._replace(
            python=self.python,
            deep=False,
            quick=False,
            trial_overtime=0.0,
            linked_folders=(interpreter.prefix, site_folder, scratch),
        )

    def settings_with(self, change: Change) -> Settings:
        """Returns the settings that examine the shadow, which has this change until the next."""
        mirror = self._mirror(change)
        folders = [mirror if f == self._site_folder else f for f in self._target.get(Site).folders]
        calls = (f"site.addsitedir({str(folder)!a})" for folder in folders)
        self.path_file.write_text("; ".join(["import site", *calls]) + "\n", "ascii")
        return self._settings

    @contextlib.contextmanager
    def facts_with(self, change: Change) -> Iterator[Facts]:
        settings = self.settings_with(change)
        deadline = min(self._deadline, time.monotonic() + _LONGEST_TRIAL)
        children = Children(deadline, settings.variables)
        try:
            yield Facts(settings, children)
        finally:
            children.end_all()

    def top_levels_in(self, change: Change) -> set[str]:
        """Returns the modules that its wheels bring, which may overwrite another package's."""
        folders = self.unpacked(change)
        return {name.partition(".")[0] for folder in folders for name in names_in(folder)}

    def _mirror(self, change: Change) -> Path:
        key = tuple(sorted(change.items()))
        if key not in self._mirrors:
            hidden = frozenset(itertools.chain.from_iterable(map(self._files_of, change)))
            layers = list(map(_Layer, self.unpacked(change)))
            records = (record for layer in layers for record in layer.folder.glob("*.dist-info"))
            if excluded := exclusions_for(
                records, dotted(self._target.get(Interpreter).version[:3])
            ):
                raise RefusedByPip(*excluded)
            mirror = self._scratch / f"try-{len(self._mirrors)}" / "site-packages"
            _link(mirror, [*layers, _Layer(self._site_folder, hidden)])
            self._mirrors[key] = mirror
        return self._mirrors[key]

    def unpacked(self, change: Change) -> list[Path]:
        """Returns a folder for each of its releases, with the wheel's contents."""

        def folder_of(name: str) -> Path:
            folder = self._scratch / "wheels" / f"{name}-{change[name]}"
            if not any(entry.endswith("-info") for entry in names_in(folder)):
                self._uv.unpack(name, change[name], folder)
            return folder

        return Importer.side_by_side(folder_of, sorted(change))

    def _files_of(self, name: str) -> set[str]:
        """A folder that it shares with no other package goes whole, which spares a link a file."""
        packages, lists = self._target.get(Packages), self._target.get(FileLists)
        package = packages.get(name)
        if package is None:
            return set()
        others = (other for other in packages.records if other.record != package.record)
        neighbours = (other for other in others if other.location == package.location)
        shared = {
            module for other in neighbours for module in top_levels_of(other, lists.of(other))
        }
        listing = lists.of(package)
        paths = [entry.path for entry in listing.entries] or listing.top_levels
        heads = ((path, path.partition("/")[0]) for path in paths)
        return {package.record.name, *(path if head in shared else head for path, head in heads)}


def _link(destination: Path, layers: Sequence[_Layer]) -> None:
    """Fills a folder with links to the layers' entries. Of two files, the first layer's wins."""
    holders: dict[str, list[_Layer]] = {}
    for layer in layers:
        for name in names_in(layer.folder):
            if name not in layer.hidden and name != "__pycache__":
                holders.setdefault(name, []).append(layer.below(name))
    for name, (first, *others) in holders.items():
        if (others or first.hidden) and os.path.isdir(first.folder):
            _link(destination / name, [first, *others])
        else:
            destination.mkdir(parents=True, exist_ok=True)
            (destination / name).symlink_to(first.folder, os.path.isdir(first.folder))
