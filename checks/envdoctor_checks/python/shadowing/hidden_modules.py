"""Finds the modules that win over a standard or an installed one, and who is affected."""

import itertools
import os
import re
from typing import NamedTuple

from envdoctor import (
    Distribution,
    FileLists,
    Interpreter,
    NotApplicable,
    Packages,
    Settings,
    canonical_name,
    names_in,
    probe,
    text_or_empty,
)
from envdoctor.facts.packages.graph import DependencyGraph
from envdoctor.source import Certainty, Finder, Import, Module, Source, Use, names_bound_in, uses_in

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
_MOST_FILES_SEARCHED = 3000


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
    """Who depends on a hidden module, or on the file that hides it."""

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


class HiddenModules(NamedTuple):
    impacts: tuple[ShadowImpact, ...] = ()


@probe
def find_hidden_modules(
    settings: Settings,
    interpreter: Interpreter,
    source: Source,
    packages: Packages,
    file_lists: FileLists,
    graph: DependencyGraph,
) -> HiddenModules:
    if settings.isolated:
        raise NotApplicable("with -I, Python imports none of the user's files")
    found = _find_hidden(settings, interpreter, source.finder)
    impacts = map(_ImpactFinder(source, packages, file_lists, graph).impact_of, found)
    return HiddenModules(tuple(filter(None, impacts)))


def _find_hidden(
    settings: Settings, interpreter: Interpreter, finder: Finder
) -> list[HiddenModule]:
    own = list(map(str, interpreter.path))
    standard = [folder for folder in own if _is_standard(folder, interpreter)]
    early = own[: own.index(standard[0])] if standard else []
    at_start = [*map(str, interpreter.pythonpath), *early]
    # Not finder.first itself, which without a script may be only a guess, such as src/.
    if finder.first:
        script_folder, working_folder = [str(settings.folder)], [str(settings.working_folder)]
    else:
        script_folder = working_folder = []
    seen = set(map(os.path.realpath, standard))
    places, aside = _unseen(script_folder + at_start, seen), _unseen(working_folder, seen)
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


def _unseen(folders: list[str], seen: set[str]) -> list[str]:
    """Returns those whose real paths are not in `seen`, and adds them to it."""
    kept = []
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


class _ImpactFinder(NamedTuple):
    """Finds who expects the real module where a file of the project's hides it."""

    source: Source
    packages: Packages
    file_lists: FileLists
    graph: DependencyGraph

    def impact_of(self, hidden: HiddenModule) -> ShadowImpact | None:
        """Returns None if what is hidden is another of the user's files, or an empty folder."""
        real_module = hidden.real_module
        in_site = real_module.kind != "namespace" and "-packages" in real_module.path
        if not hidden.standard and not in_site and not self._owner_of(real_module):
            return None
        imports = [found for found in self.source.imports if found.top_level == hidden.name]
        real, own = self._uses_of(hidden, imports) if imports else ([], [])
        impact = ShadowImpact(hidden, self._free_name(hidden), imports, real, own)
        if hidden.standard:
            return impact._replace(backport=self._owner_of(hidden.winner))
        if self._is_a_copy(hidden):
            return impact._replace(
                is_a_copy=True, lacks_compiled_parts=self._lacks_compiled(hidden)
            )
        return impact if real else impact._replace(dependant=self._dependant(hidden))

    def _free_name(self, hidden: HiddenModule) -> str:
        finder = self.source.finder
        folders = {os.path.dirname(winner.path) for winner in hidden.winners}
        taken = {stem.lower() for folder in folders for stem in finder.stems(folder)}
        numbered = (f"my_{hidden.name}{number}" for number in itertools.count(2))
        names = itertools.chain([f"my_{hidden.name}"], numbered)
        return next(name for name in names if name.lower() not in taken and not finder.find(name))

    def _owner_of(self, module: Module) -> Distribution | None:
        folder = os.path.dirname(module.path)
        there = (package for package in self.packages.records if str(package.location) == folder)
        return next((p for p in there if module.name in self.file_lists.of(p).top_levels), None)

    def _uses_of(self, hidden: HiddenModule, imports: list[Import]) -> tuple[list[Use], list[Use]]:
        uses = [Use(found.module, found.place, found.certainty) for found in imports]
        for file in dict.fromkeys(statement.file for statement in imports if statement.file):
            uses += [use for use in uses_in(self.source.files[file]) if use.is_of(hidden.name)]
        members = [(use, use.name.split(".")[1]) for use in uses if "." in use.name]
        assigned = {member for use, member in members if use.assigned}
        own = _members_of(hidden.winner)
        if own is None:
            return [], [use for use, _ in members]
        own |= assigned | {"*", "__file__", "__name__", "__path__"}
        # `from statistics import mean` in statistics.py does not give that file a `mean`.
        of_itself = (found for found in imports if str(found.file) == hidden.winner.path)
        own -= {name for found in of_itself for name in found.names}
        real = [
            use for use, name in members if name not in own and _may_have(hidden.real_module, name)
        ]
        real = [use for use in real if use.certainty > Certainty.GUARDED]
        real.sort(key=lambda use: -use.certainty)
        return real, [use for use, name in members if name in own]

    def _dependant(self, hidden: HiddenModule) -> tuple[Import, Distribution] | None:
        owner = self._owner_of(hidden.real_module)
        users = self.graph.required_by(owner.name) if owner else {}
        for statement in self.source.imports if users else ():
            if statement.found and not statement.own and statement.certainty > Certainty.GUARDED:
                start = self._owner_of(statement.found)
                reached = self.graph.with_dependencies([start.name]) if start else ()
                for user in filter(None, map(self.packages.get, users)):
                    if user.name in reached and self._imports(user, hidden.name):
                        return statement, user
        return None

    def _is_a_copy(self, hidden: HiddenModule) -> bool:
        """Whether it is a checkout or a vendored copy of the package, which serves in its place."""
        real = _outline(hidden.real_module)
        if len(real) > 2 and len(real & _outline(hidden.winner)) * 2 >= len(real):
            return True
        owner = self._owner_of(hidden.real_module)
        files = ("pyproject.toml", "setup.py", "setup.cfg", "../pyproject.toml")
        described = "\n".join(text_or_empty(os.path.join(hidden.folder, name)) for name in files)
        names = re.findall(r"""\bname\s*=\s*["']?([\w.-]+)""", described)
        return owner is not None and owner.name in map(canonical_name, names)

    def _lacks_compiled(self, hidden: HiddenModule) -> bool:
        owner = self._owner_of(hidden.real_module)
        files = self.file_lists.of(owner).ending_in(".so", ".pyd") if owner else []
        built = [file.path for file in files if file.path.startswith(f"{hidden.name}/")]
        return bool(built) and not any(os.path.exists(f"{hidden.folder}/{path}") for path in built)

    def _imports(self, package: Distribution, module: str) -> bool:
        statement = re.compile(rf"^(?:import|from) {re.escape(module)}\b", re.M)
        paths = [file.path for file in self.file_lists.of(package).ending_in(".py")]
        paths = sorted(paths, key=len)[:_MOST_FILES_SEARCHED]
        return any(statement.search(text_or_empty(package.location / path)) for path in paths)


def _submodules(module: Module) -> set[str]:
    names = (name.partition(".")[0] for folder in module.folders for name in names_in(folder))
    return {name for name in names if not name.startswith("__")}


def _members_of(module: Module) -> set[str] | None:
    """Returns its names, or None if they cannot be told. A stray `.pyc` is taken to have none."""
    if module.code.endswith(".pyc"):
        return _submodules(module)
    bound = names_bound_in(text_or_empty(module.code)) if module.code.endswith(".py") else None
    return None if bound is None else bound | _submodules(module)


def _may_have(module: Module, member: str) -> bool:
    if not module.code.endswith(".py") or member in _submodules(module):
        return True
    text = text_or_empty(module.code)
    return any(sign in text for sign in (member, "import *", "__getattr__"))


def _outline(module: Module) -> set[str]:
    text = text_or_empty(module.code) if module.code.endswith(".py") else ""
    return _submodules(module) | set(re.findall(r"^(?:def|class) (\w+)", text, re.M))
