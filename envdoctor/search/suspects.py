"""Reads from a failed import which packages may need another version."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from envdoctor.base.specs import project_of
from envdoctor.base.text import canonical_name
from envdoctor.engine.facts import Facts
from envdoctor.facts.imports.causes.missing_name import MissingName
from envdoctor.facts.imports.causes.numpy_abi import BuiltForNumpy1
from envdoctor.facts.imports.package_modules import PackageModules
from envdoctor.facts.imports.trial import Trial
from envdoctor.facts.packages.graph import DependencyGraph
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.project.model import Project
from envdoctor.facts.python.interpreter import Interpreter
from envdoctor.knowledge.providers import providers_of
from envdoctor.knowledge.removed_modules import modules_absent_from


class Failure(NamedTuple):
    identity: tuple[str, str]
    """The module and what went wrong, the same in every shadow."""
    line: str
    suspects: tuple[str, ...] = ()
    """The packages that may have moved on, or are missing, the likeliest first."""
    callers: tuple[str, ...] = ()
    """The packages in the traceback, the innermost first. Their dates say where to look."""

    @property
    def top_level(self) -> str:
        return self.identity[0].partition(".")[0]


def failure_of(trial: Trial, cause: object, facts: Facts) -> Failure:
    modules, packages = facts.get(PackageModules), facts.get(Packages)
    owners = (modules.owner_of_module(frame.module) for frame in reversed(trial.frames))
    callers = _distinct(owner.name for owner in owners if owner)
    if isinstance(cause, MissingName):
        suspects = [cause.provider.name] if cause.provider else _providers(cause, facts)
    elif isinstance(cause, BuiltForNumpy1):
        suspects = ["numpy"]
    else:
        required = facts.get(DependencyGraph).with_dependencies(callers)
        words = map(canonical_name, re.findall(r"[A-Za-z][\w-]+", trial.line))
        named = [word for word in words if word in required and word in packages]
        suspects = [*named, *callers[:-1]]
    what = trial.lacking.name if trial.lacking else re.sub(r"\S*[/\\]\S*|\d+", "", trial.line)
    line = trial.line or f"{trial.module} lacks {what}"
    return Failure((trial.module, what), line, _distinct(suspects), callers)


def _providers(cause: MissingName, facts: Facts) -> list[str]:
    """Returns the project for a missing module, by the tables or the project and never a guess."""
    if cause.lacking.kind != "module":
        return []
    module = cause.lacking.name
    removed = modules_absent_from(facts.get(Interpreter).version).get(module.partition(".")[0])
    if removed:
        return [project_of(removed.install)] if removed.install else []
    known = list(map(canonical_name, providers_of(module)))
    installed = [name for name in known if name in facts.get(Packages)]
    listed = [name for name in known or [canonical_name(module)] if facts.get(Project).named(name)]
    return (installed or listed or known)[:1]


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))
