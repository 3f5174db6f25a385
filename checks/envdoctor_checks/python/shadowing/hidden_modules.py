"""Finds the modules that win over a standard or an installed one."""

import os
from typing import NamedTuple

from envdoctor import Distribution, Interpreter, Settings
from envdoctor.source import Finder, Import, Module, Use

# Nothing imports the standard ones, or they are meant to be replaced.
_FREE_NAMES = {
    "test",
    "this",
    "antigravity",
    "sitecustomize",
    "usercustomize",
    "__init__",
    "__main__",
}


class HiddenModule(NamedTuple):
    winners: tuple[Module, ...]
    """All that come before the hidden one, the first first: each must go."""
    real_module: Module
    standard: bool
    in_this_run: bool
    """False for the working folder, when the script is elsewhere."""

    @property
    def name(self) -> str:
        return self.real_module.name

    @property
    def winner(self) -> Module:
        return self.winners[0]

    @property
    def folder(self) -> str:
        return os.path.dirname(self.winner.path)


class ShadowImpact(NamedTuple):
    """Who depends on either module of a clash."""

    hidden: HiddenModule
    free_name: str
    """What the winner can be renamed to."""
    imports: list[Import]
    real_uses: list[Use]
    """The project's unguarded uses of what only the hidden one has, the most certain first."""
    own_uses: list[Use]
    """Its uses of what the winner has."""
    backport: Distribution | None = None
    """The package that installed the winner over a standard module."""
    is_a_copy: bool = False
    lacks_compiled_parts: bool = False
    dependant: tuple[Import, Distribution] | None = None
    """An import of the project's, and the package that it leads to which imports the name."""


def find_hidden(settings: Settings, interpreter: Interpreter, finder: Finder) -> list[HiddenModule]:
    own = list(map(str, interpreter.path))
    standard = [folder for folder in own if _is_standard(folder, interpreter)]
    early = own[: own.index(standard[0])] if standard else []
    at_start = [*map(str, interpreter.pythonpath), *early]
    # Not finder.first, which without a script may be only a guess at where scripts are: src/.
    places = _distinct([str(settings.folder)] * bool(finder.first) + at_start, without=standard)
    aside = _distinct([str(settings.working_folder)] * bool(finder.first), [*places, *standard])
    # Packages installed on PYTHONPATH can be hidden too.
    installs = [folder for folder in places if folder in at_start and _has_records(folder, finder)]
    later = [*standard, *installs, *own]
    taken = {name for folder in later for name in finder.stems(folder)} - _FREE_NAMES
    found = {}
    for folders, in_this_run in ((aside, False), (places, True)):
        for name in sorted(taken.intersection(n for f in folders for n in finder.stems(f))):
            if finder.is_built_in(name) or not name.isidentifier():
                continue
            # What Python imports as it starts is there before the script's folder is.
            preloaded = name in interpreter.preloaded_modules
            searched = [f for f in folders if not preloaded or f in at_start]
            in_standard = finder.search(name, standard)
            searched = [f for f in searched if in_standard or f not in installs]
            winners = tuple(m for folder in searched for m in finder.candidates(name, folder))
            real_module = in_standard or finder.search(name, later)
            if winners and real_module and not _same_file(winners[0].path, real_module.path):
                found[name] = HiddenModule(winners, real_module, bool(in_standard), in_this_run)
    return list(found.values())


def _is_standard(folder: str, interpreter: Interpreter) -> bool:
    name = os.path.basename(folder)
    zipped = name.startswith("python") and name.endswith(".zip")
    # By name, since an old virtualenv has a few of the modules, and its base the rest.
    return zipped or name in (interpreter.stdlib.name, "lib-dynload", "DLLs")


def _distinct(folders: list[str], without: list[str]) -> list[str]:
    seen, kept = set(map(os.path.realpath, without)), []
    for folder in folders:
        if (real := os.path.realpath(folder)) not in seen:
            seen.add(real)
            kept.append(folder)
    return kept


def _has_records(folder: str, finder: Finder) -> bool:
    installed = folder.endswith(("-packages", ".egg"))
    return installed or any(name.endswith(".dist-info") for name in finder.listing(folder))


def _same_file(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)
