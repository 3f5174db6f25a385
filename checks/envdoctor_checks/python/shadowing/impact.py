"""Who expects the real module where a file of the project's hides it."""

import functools
import itertools
import os
import re

from envdoctor import Distribution, FileList, Packages, canonical_name, names_in, text_or_empty
from envdoctor.source import Certainty, Import, Module, Source, Use, names_bound_in, uses_in
from envdoctor_checks.python.shadowing.hidden_modules import HiddenModule, ShadowImpact

_MOST_FILES_SEARCHED = 3000


class ImpactFinder:
    def __init__(self, source: Source, packages: Packages) -> None:
        self._source = source
        self._packages = packages
        self._files = {package.record: FileList(package) for package in packages.records}

    def impact_of(self, hidden: HiddenModule) -> ShadowImpact | None:
        """None if what is hidden is another of the user's files, or an empty folder."""
        real_module = hidden.real_module
        in_site = real_module.kind != "namespace" and "-packages" in real_module.path
        if not hidden.standard and not in_site and not self._owner_of(real_module):
            return None
        imports = [
            statement for statement in self._source.imports if statement.top_level == hidden.name
        ]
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
        finder = self._source.finder
        folders = {os.path.dirname(winner.path) for winner in hidden.winners}
        taken = {stem.lower() for folder in folders for stem in finder.stems(folder)}
        numbered = (f"my_{hidden.name}{number}" for number in itertools.count(2))
        names = itertools.chain([f"my_{hidden.name}"], numbered)
        return next(name for name in names if name.lower() not in taken and not finder.find(name))

    def _owner_of(self, module: Module) -> Distribution | None:
        folder = os.path.dirname(module.path)
        there = (package for package in self._packages.records if str(package.location) == folder)
        return next((e for e in there if module.name in self._files[e.record].top_levels), None)

    def _uses_of(self, hidden: HiddenModule, imports: list[Import]) -> tuple[list[Use], list[Use]]:
        uses = [
            Use(statement.module, statement.place, statement.certainty) for statement in imports
        ]
        for file in dict.fromkeys(statement.file for statement in imports if statement.file):
            uses += [use for use in uses_in(self._source.files[file]) if use.is_of(hidden.name)]
        members = [(use, use.name.split(".")[1]) for use in uses if "." in use.name]
        assigned = {member for use, member in members if use.assigned}
        own = _members_of(hidden.winner)
        if own is None:
            return [], [use for use, _ in members]
        own |= assigned | {"*", "__file__", "__name__", "__path__"}
        # `from statistics import mean` in statistics.py does not give that file a `mean`.
        own -= {
            n
            for statement in imports
            if str(statement.file) == hidden.winner.path
            for n in statement.names
        }
        real = [
            use for use, name in members if name not in own and _may_have(hidden.real_module, name)
        ]
        real = [use for use in real if use.certainty > Certainty.GUARDED]
        real.sort(key=lambda use: -use.certainty)
        return real, [use for use, name in members if name in own]

    def _dependant(self, hidden: HiddenModule) -> tuple[Import, Distribution] | None:
        owner = self._owner_of(hidden.real_module)
        users = [
            package for package in self._packages if owner and owner.name in _required_by(package)
        ]
        for statement in self._source.imports if users else ():
            wanted = (
                statement.found and not statement.own and statement.certainty > Certainty.GUARDED
            )
            start = self._owner_of(statement.found) if statement.found and wanted else None
            reached = self._reached_from(start.name) if start else ()
            for user in users:
                if user.name in reached and self._imports(user, hidden.name):
                    return statement, user
        return None

    def _is_a_copy(self, hidden: HiddenModule) -> bool:
        """A checkout or a vendored copy of the same package, which serves in its place."""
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
        pattern = rf"^({re.escape(hidden.name)}/[^,\n]*\.(?:so|pyd)),"
        built = re.findall(pattern, self._files[owner.record].text, re.M) if owner else []
        return bool(built) and not any(os.path.exists(f"{hidden.folder}/{path}") for path in built)

    def _reached_from(self, name: str) -> set[str]:
        reached, waiting = {name}, [name]
        while waiting:
            installed = self._packages.get(waiting.pop())
            fresh = _required_by(installed) - reached if installed else set()
            reached |= fresh
            waiting += fresh
        return reached

    def _imports(self, package: Distribution, module: str) -> bool:
        statement = re.compile(rf"^(?:import|from) {re.escape(module)}\b", re.M)
        paths = [e.path for e in self._files[package.record].entries if e.path.endswith(".py")]
        paths = sorted(paths, key=len)[:_MOST_FILES_SEARCHED]
        return any(statement.search(text_or_empty(package.location / path)) for path in paths)


def _required_by(package: Distribution) -> set[str]:
    return _names_in_requirements(package.requires)


@functools.cache
def _names_in_requirements(requirements: tuple[str, ...]) -> set[str]:
    always = (
        requirement for requirement in requirements if "extra" not in requirement.partition(";")[2]
    )
    return {canonical_name(re.split(r"[^\w.-]", text)[0]) for text in always}


def _submodules(module: Module) -> set[str]:
    names = (name.partition(".")[0] for folder in module.folders for name in names_in(folder))
    return {name for name in names if not name.startswith("__")}


def _members_of(module: Module) -> set[str] | None:
    """None if they cannot be told. A stray `.pyc` is taken to have none."""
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
