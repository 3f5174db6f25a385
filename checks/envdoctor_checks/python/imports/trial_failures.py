"""Gathers the imports and names that fail in a child of the target, with their logged causes."""

from typing import NamedTuple

from envdoctor import probe
from envdoctor.facts.imports.causes.missing_name import MissingName
from envdoctor.facts.imports.causes.trial_condition import (
    TrialCondition,
    condition_behind,
    supplied_by_project,
)
from envdoctor.facts.imports.failures import FailedImports
from envdoctor.facts.imports.package_modules import PackageModules
from envdoctor.facts.imports.script_steps import ScriptStep
from envdoctor.facts.imports.script_trial import ScriptTrial, StepFailure
from envdoctor.facts.imports.trial import Step, Trial
from envdoctor.source import Source


class LoggedCause(NamedTuple):
    """What `explain` says of a failure's output."""

    lines: list[str]
    advice: list[str]
    uses_others: bool = False
    """The file that fails imports another package, whose version may not fit."""
    is_there: bool = False
    """The top-level module that lacks a name can be found."""


class Failures(NamedTuple):
    found: list[tuple[StepFailure, LoggedCause]]


@probe
def collect_failures(
    trial: ScriptTrial, source: Source, modules: PackageModules, failed: FailedImports | None
) -> Failures:
    """Returns the trial's, and those that another check's doubt came upon and cannot explain."""
    found = list(trial.failures)
    tried = {name.partition(".")[0] for name in trial.imported}
    tried |= {at.step.name.partition(".")[0] for at, _ in found}
    for failure in failed.unexplained if failed else ():
        module = failure.trial.module
        if module.partition(".")[0] not in tried:
            need = source.needs(module)
            place, quote = (need.place, source.quote(need.file, need.line)) if need else ("", "")
            cause = condition_behind(failure.trial, hides_gpus=True)
            if (missing := failure.trial.missing or "").isidentifier():
                cause = supplied_by_project(missing, source) or cause
            at = ScriptStep(Step("import", module), place, quote)
            found.append(StepFailure(at, failure._replace(cause=cause, essential=bool(need))))
    return Failures([(step, _examined(step, modules, source)) for step in found])


def _examined(step: StepFailure, modules: PackageModules, source: Source) -> LoggedCause:
    trial, cause, *_ = step.failure
    uses_others = not cause and any(modules.imported_by(f.file) for f in trial.frames[-1:])
    is_there = isinstance(cause, MissingName) and source.finder.find(top_level_asked(step, cause))
    return _logged_cause(trial, cause)._replace(uses_others=uses_others, is_there=bool(is_there))


def top_level_asked(step: StepFailure, cause: MissingName) -> str:
    """Returns the top-level module in which the name or the keyword was looked for."""
    (kind, name), _, _ = cause
    return (step.at.step.name if kind == "keyword" else name).partition(".")[0]


def _logged_cause(trial: Trial, cause: object) -> LoggedCause:
    if cause:
        return LoggedCause([], [])
    from envdoctor.explain import diagnose_text  # a healthy run does without it

    log = "\n".join([trial.stderr, *reversed(trial.causes), trial.text])
    if known := [found for found in diagnose_text(log).diagnoses if found.blame != "harmless"]:
        # Its commands are written for a log from anywhere.
        return LoggedCause([known[0].cause], [fix.description for fix in known[0].fixes])
    last_words = trial.stderr.strip().splitlines()[-1:] if trial.outcome != "exception" else []
    return LoggedCause(
        [f"It last printed: {line[:200]}" for line in last_words],
        ["See where it stops with `python -X faulthandler -X importtime`"],
    )


def is_inconclusive(step: StepFailure) -> bool:
    failure = step.failure
    return failure.trial.outcome == "untried" or isinstance(failure.cause, TrialCondition)


def why_inconclusive(step: StepFailure) -> str:
    cause = step.failure.cause
    return (
        f"the trial {cause.condition}"
        if isinstance(cause, TrialCondition)
        else step.failure.trial.line
    )
