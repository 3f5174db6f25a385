"""Reads from a failed import which packages may need another version."""

import re
import sys
from collections.abc import Iterable
from typing import NamedTuple

from envdoctor.base.specs import Spec, parse_spec, project_of
from envdoctor.base.text import canonical_name
from envdoctor.engine.facts import Facts
from envdoctor.facts.imports.causes.missing_name import MissingName
from envdoctor.facts.imports.causes.numpy_abi import BuiltForNumpy1
from envdoctor.facts.imports.causes.trial_condition import NO_NETWORK, is_broken_code
from envdoctor.facts.imports.package_modules import PackageModules
from envdoctor.facts.imports.trial import Step, Trial
from envdoctor.facts.packages.graph import DependencyGraph
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.project.model import Project
from envdoctor.facts.python.interpreter import Interpreter
from envdoctor.knowledge.frameworks import is_framework
from envdoctor.knowledge.providers import providers_of
from envdoctor.knowledge.removed_modules import modules_absent_from

# A framework's own libraries come with its release, and any other with the system.
_SYSTEM_LIBRARY = r"\blib(?!torch|c10|cu|nv|nccl|tensorflow)\S+: cannot open shared object"
_CAPS = {"Descriptors cannot": ("protobuf", "<3.21")}


class ImportFailure(NamedTuple):
    identity: tuple[str, str]
    """The module and what went wrong, the same in every shadow."""
    line: str
    suspects: tuple[str, ...] = ()
    """The packages that may have moved on, or are missing, the likeliest first."""
    callers: tuple[str, ...] = ()
    """The packages in the traceback, the innermost first. Their dates say where to look."""
    step: Step | None = None
    is_pointed: bool = False
    """The error itself says that the first suspect is at fault."""
    known_range: str = ""
    """The versions of the first suspect that are known to be free of this fault."""
    required: frozenset[str] = frozenset()
    """The callers and suspects, with all that they require."""
    blames_python: bool = False
    """It is about syntax or the standard library."""
    is_harm: bool = False
    """It works in the target as that is now."""
    offline_in: tuple[str, ...] = ()
    """The packages in the traceback, if it only stopped because the trial has no network."""

    @property
    def top_level(self) -> str:
        return self.identity[0].partition(".")[0]

    @property
    def code(self) -> str:
        kind, name, detail = self.step or ("", "", "")
        return {"import": f"import {name}", "from": f"{name}.{detail}"}.get(kind, name)

    @property
    def concerns_versions(self) -> bool:
        return bool(self.suspects or self.callers)


def failure_of(trial: Trial, step: Step, cause: object, facts: Facts) -> ImportFailure:
    what = trial.lacking.name if trial.lacking else re.sub(r"\S*[/\\]\S*|\d+", "", trial.line)
    is_keyword = trial.lacking and trial.lacking.kind == "keyword"
    unraised = f"{trial.module} does not take `{what}`" if is_keyword else f"there is no {what}"
    identity = trial.module, "keywords" if is_keyword else what  # fewer of them are no cure
    failure = ImportFailure(identity, trial.line or unraised, step=step)
    if re.search(_SYSTEM_LIBRARY, trial.line):
        return failure
    modules, graph = facts.get(PackageModules), facts.get(DependencyGraph)
    names = (*(frame.module for frame in reversed(trial.frames)), trial.module)
    callers = _distinct(owner.name for owner in map(modules.owner_of_module, names) if owner)
    if cause == NO_NETWORK and not is_broken_code(trial):
        return failure._replace(offline_in=callers or (failure.top_level,))
    culprit = _culprit(trial, cause, facts)
    blames_python = _blames_python(trial, facts.get(Interpreter))
    suspects = [culprit.name] if culprit else []
    if not culprit and not (blames_python and trial.lacking):
        required = graph.with_dependencies(callers)
        words = map(canonical_name, re.findall(r"[A-Za-z][\w-]+", trial.line))
        suspects += (w for w in words if w in required and w in facts.get(Packages))
        imported = (p.name for frame in trial.frames[-1:] for p in modules.imported_by(frame.file))
        undeclared = [name for name in imported if name not in required]
        used = (owner.name for owner in map(modules.owner_of_module, trial.used) if owner)
        suspects += (*callers, *sorted((*used, *undeclared), key=is_framework))
        suspects = [name for name in suspects if name not in callers[-1:]]
    return failure._replace(
        suspects=_distinct(suspects),
        callers=callers,
        is_pointed=bool(culprit),
        known_range=culprit.specifier if culprit else "",
        required=frozenset(graph.with_dependencies((*callers, *suspects))),
        blames_python=blames_python,
    )


def _culprit(trial: Trial, cause: object, facts: Facts) -> Spec | None:
    if isinstance(cause, MissingName):
        return Spec(cause.provider.name) if cause.provider else _provider(cause, facts)
    if isinstance(cause, BuiltForNumpy1):
        return Spec("numpy", "<2")
    if trial.definer and (owner := facts.get(PackageModules).owner_of_module(trial.definer)):
        return Spec(owner.name)
    return next((Spec(*cap) for words, cap in _CAPS.items() if trial.mentions(words)), None)


def _provider(cause: MissingName, facts: Facts) -> Spec | None:
    """Returns the project for a missing module, by the tables or a requirement, never a guess."""
    if cause.lacking.kind != "module":
        return None
    module = cause.lacking.name
    removed = modules_absent_from(facts.get(Interpreter).version).get(module.partition(".")[0])
    if removed:
        return parse_spec(removed.install) if removed.install else None
    known, plain = list(map(canonical_name, providers_of(module))), canonical_name(module)
    installed = [name for name in known if name in facts.get(Packages)]
    alike = known or [plain, f"python-{plain}", f"py{plain}", f"{plain}-python"]
    optional = set(map(project_of, cause.needed_by.requires if cause.needed_by else ()))
    listed = [name for name in alike if name in optional or facts.get(Project).named(name)]
    return next(map(Spec, installed or listed or known), None)


def _blames_python(trial: Trial, interpreter: Interpreter) -> bool:
    if trial.lacking:
        top_level = trial.lacking.name.partition(".")[0]
        return top_level in {*sys.stdlib_module_names, *modules_absent_from(interpreter.version)}
    return trial.raised_in_stdlib or trial.text.startswith("SyntaxError")


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))
