"""The trial: one child of the target imports what the script will, and looks up what it uses."""

import os
import platform
from collections.abc import Iterator
from typing import Any, NamedTuple

from envdoctor import __version__
from envdoctor.base.files import names_in
from envdoctor.base.path_lists import entries_of
from envdoctor.base.process import Children, child_script
from envdoctor.facts.gpu.state import any_sign_of_a_driver
from envdoctor.facts.imports.causes.missing_name import missing_name_in
from envdoctor.facts.imports.causes.numpy_abi import numpy_1_build_in
from envdoctor.facts.imports.causes.trial_condition import (
    TrialCondition,
    condition_behind,
    supplied_by_project,
)
from envdoctor.facts.imports.failures import FailedImport
from envdoctor.facts.imports.importer import Importer, RunOptions
from envdoctor.facts.imports.package_modules import ImportImpact, PackageModules
from envdoctor.facts.imports.remembered_passes import RememberedPass
from envdoctor.facts.imports.script_steps import (
    ScriptStep,
    ScriptSteps,
    is_patched,
    optional_imports,
    steps_of,
    tried_imports,
)
from envdoctor.facts.imports.stand_ins import StandIns
from envdoctor.facts.imports.trial import Lacking, Step, Trial
from envdoctor.facts.imports.trial_rounds import TrialRounds
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.python.interpreter import OLDEST_SUPPORTED, Interpreter
from envdoctor.facts.source.model import Source
from envdoctor.knowledge.providers import providers_of
from envdoctor.knowledge.removed_modules import modules_absent_from
from envdoctor.model.declarations import probe
from envdoctor.model.distribution import Distribution
from envdoctor.model.settings import Settings

_HUNG_AFTER = 10.0  # with --deep
_ANY_FUTURE_PYTHON = (99,)


class StepFailure(NamedTuple):
    at: ScriptStep
    failure: FailedImport


class ScriptTrial(NamedTuple):
    imported: list[str]
    """The modules, in order."""
    found: list[str]
    """The dotted names that were looked up, and are there."""
    failures: list[StepFailure]
    unfinished: str = ""
    """Why some steps were not taken."""
    remembered: bool = False


class _RawTrial(NamedTuple):
    """Before its failures have causes, which take facts that the child need not wait for."""

    plan: ScriptSteps
    failures: dict[int, Trial]
    passed: ScriptTrial
    hides_gpus: bool = False


@probe
def run_trial(
    settings: Settings,
    interpreter: Interpreter,
    source: Source,
    stand_ins: StandIns,
    importer: Importer,
    children: Children,
) -> _RawTrial:
    if settings.quick or not (tried_imports(source) or optional_imports(source) or stand_ins.steps):
        return _RawTrial(ScriptSteps([]), {}, ScriptTrial([], [], []))
    if interpreter.version < OLDEST_SUPPORTED:
        return _RawTrial(ScriptSteps([]), {}, ScriptTrial([], [], [], "this Python is too old"))
    has_gpu = any_sign_of_a_driver(settings.variables) or os.path.exists("/dev/kfd")
    hides_gpus = not settings.deep and (has_gpu or not interpreter.platform.startswith("linux"))
    own = _project_modules(source, importer)
    inputs = (
        *(__version__, interpreter.build, interpreter.flags, importer.search_path, hides_gpus),
        *([file.text for file in source.files.values()], source.imports, stand_ins.steps, own),
    )
    place = platform.node(), interpreter.executable, settings.working_folder, settings.folder
    memory = RememberedPass((*place, settings.script, settings.module), inputs, settings.variables)
    if not settings.deep and (kept := memory.recall()):
        return _recalled(*kept)

    plan = steps_of(source)
    plan = plan._replace(steps=[*plan.steps, *stand_ins.steps])
    options = RunOptions(
        hides_gpus,
        patience=_HUNG_AFTER if settings.deep else float("inf"),
        mirrors=True,
        project_modules=own,
        unknown_variables=(*plan.unknown_variables, *([""] if settings.local_ranks else [])),
    )
    try:
        with children.with_more_time(settings.trial_overtime) as patient:
            rounds = TrialRounds([at.step for at in plan.steps], importer, patient, options)
            rounds.take_all(alone_too=not source.has_script)
    except OSError as failure:  # no temporary folder
        return _RawTrial(plan, {}, ScriptTrial([], [], [], f"it could not be set up: {failure}"))
    passed, failures = (
        ScriptTrial(rounds.imported, rounds.found, [], rounds.unfinished),
        {i: t for i, t in rounds.failures.items() if not _may_be_patched(t, plan.patched)},
    )
    # A name that is missing where the script may never get to does not stop it from starting.
    doubts = [(plan.steps[index], trial.lacking) for index, trial in failures.items()]
    if not (settings.deep or passed.unfinished) and all(
        at.step.kind == "peek" and lacking for at, lacking in doubts
    ):
        files = [*rounds.files, *_always_read(interpreter, importer)]
        memory.keep((passed.imported, passed.found, doubts), files, rounds.variables)
    return _RawTrial(plan, failures, passed, hides_gpus)


@probe
def explain_trial(
    raw: _RawTrial, source: Source, stand_ins: StandIns, packages: Packages, modules: PackageModules
) -> ScriptTrial:
    failures = []
    standing_in = {at.step.name for at in stand_ins.steps}
    for index, trial in raw.failures.items():
        cause = (
            _own_doing(trial, index, raw, source)
            or numpy_1_build_in(trial, packages)
            or missing_name_in(trial, modules)
        )
        at, package = raw.plan.steps[index], _failing_package(trial, modules)
        for file in (f for f in source.files.values() if trial.script_line and f.is_script):
            line = trial.script_line
            at = at._replace(place=file.place(line), quote=source.quote(file.path, line))
        loading = {trial.module, *(f.module for f in trial.frames if f.function == "<module>")}
        essential = at.essential or (at.step.kind == "import" and bool(loading & standing_in))
        failure = FailedImport(trial, cause, package, essential, ImportImpact())
        failures.append(StepFailure(at, failure))
    return raw.passed._replace(failures=failures)


def _may_be_patched(trial: Trial, patched: frozenset[str]) -> bool:
    """Whether a call would fail in packages whose functions the project may have replaced."""
    names = (*(f.module for f in trial.frames), trial.definer, *(trial.lacking or ())[1:])
    involved = {name.partition(".")[0] for name in names} if trial.script_line else ()
    return any(name.partition(".")[0] in involved for name in patched)


def _failing_package(trial: Trial, modules: PackageModules) -> Distribution | None:
    """Returns the owner of the innermost module that was being imported."""
    bodies = (frame.file for frame in reversed(trial.frames) if frame.function == "<module>")
    owners = filter(None, map(modules.owner_of_file, bodies))
    return next(owners, None) or modules.owner_of_module(trial.module)


def _own_doing(trial: Trial, index: int, raw: _RawTrial, source: Source) -> TrialCondition | None:
    if trial.lacking and trial.lacking.kind != "keyword":
        name, is_module = trial.lacking.name, trial.lacking.kind == "module"
        if is_module and "." not in name and (supplied := supplied_by_project(name, source)):
            return supplied
        if is_patched(name, raw.plan.patched) or (is_module and _may_supply(source, name, trial)):
            return TrialCondition(f"does not supply {name}, as the project may")
    untaken = [touch for step, touch in raw.plan.untaken if step <= index and not trial.script_line]
    return condition_behind(trial, raw.hides_gpus, untaken)


def _may_supply(source: Source, module: str, trial: Trial) -> bool:
    """Whether it puts the module in sys.modules, or changes the search in an unknown way."""
    texts = [file.text for file in source.files.values()] if source.unknown_path_edit else []
    named = any(f"{quote}{module}{quote}" in text for text in texts for quote in "'\"")
    is_a_dependency = trial.frames and (
        providers_of(module) or module in modules_absent_from(_ANY_FUTURE_PYTHON)
    )
    return named or (bool(texts) and "." not in module and not is_a_dependency)


def _project_modules(source: Source, importer: Importer) -> tuple[str, ...]:
    folders = [folder for folder in source.finder.path if folder not in importer.search_path]
    names = (name for folder in folders for name in source.finder.listing(folder))
    return tuple(sorted(name[:-3] for name in names if name.endswith(".py"))[:1000]) + tuple(
        sorted({statement.top_level for statement in source.imports if statement.own})
    )


def _always_read(interpreter: Interpreter, importer: Importer) -> Iterator[str]:
    """Yields what decides an import before the child can watch, or without its seeing it."""
    yield from (str(interpreter.executable), str(interpreter.prefix / "pyvenv.cfg"))
    yield from ("/etc/ld.so.cache", "/etc/ld.so.preload", *importer.search_path)
    yield from filter(None, entries_of("LD_LIBRARY_PATH", interpreter.variables))
    parts = (
        f"trial_{part}" for part in ("calls", "guards", "keywords", "names", "source", "values")
    )
    yield from map(str, map(child_script, ("try_import", *parts)))
    for folder in importer.search_path:
        yield from (
            os.path.join(folder, name) for name in names_in(folder) if name.endswith(".pth")
        )


def _recalled(imported: list[str], found: list[str], doubts: list[Any]) -> _RawTrial:
    steps = [
        ScriptStep(Step(kind, name, tuple(keywords)), *rest)
        for ((kind, name, keywords), *rest), _ in doubts
    ]
    failures = {
        index: Trial(steps[index].step.name, "exception", lacking=Lacking(*lacking))
        for index, (_, lacking) in enumerate(doubts)
    }
    return _RawTrial(
        ScriptSteps(steps), failures, ScriptTrial(imported, found, [], remembered=True)
    )
