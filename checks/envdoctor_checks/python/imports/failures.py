"""The imports that fail for no cause that another check owns."""

from typing import NamedTuple

from envdoctor import Finding, Fix, canonical_name, error, note, warning
from envdoctor.explain import diagnose_text
from envdoctor.native import Trial
from envdoctor.source import Import, Source
from envdoctor_checks.python.imports.findings import ImportAdvice


class UnexplainedFailure(NamedTuple):
    trial: Trial
    statement: Import | None
    is_error: bool
    needs_the_project: bool
    """It missed a module that the run would find: the child has none of the user's folders."""
    causes: list[str]
    advice: list[str]
    """What `explain` says of its output. Its commands are written for a log from anywhere."""


def examine_failure(
    trial: Trial, statement: Import | None, is_error: bool, source: Source
) -> UnexplainedFailure:
    missing = trial.missing or ""
    in_project = bool(missing.isidentifier() and source.finder.find(missing))
    log = "\n".join([trial.stderr, *reversed(trial.causes), trial.text])
    known = [found for found in diagnose_text(log).diagnoses if found.blame != "harmless"]
    if known:
        causes, advice = [known[0].cause], [fix.description for fix in known[0].fixes]
    else:
        last_words = trial.stderr.strip().splitlines()[-1:] if trial.outcome != "exception" else []
        causes = [f"It last printed: {line[:200]}" for line in last_words]
        advice = ["See where it stops with `python -X faulthandler -X importtime`"]
    return UnexplainedFailure(trial, statement, is_error, in_project, causes, advice)


def failure_finding(failure: UnexplainedFailure, advice: ImportAdvice) -> Finding:
    trial, statement = failure.trial, failure.statement
    name, missing = trial.module.partition(".")[0], (trial.missing or "").partition(".")[0]
    if trial.outcome == "untried" or failure.needs_the_project or trial.mentions("has no network"):
        return note(f"{trial.module} could not be tried: {trial.line}", subject=f"untried:{name}")
    happened = f"fails with {trial.line}" if trial.outcome == "exception" else trial.line
    evidence = [f"It is wanted at {statement.place}"] if statement else []
    evidence += (f"Raised at {place}" for place in trial.files[-1:])
    symptoms = [f"import:{module}" for module in (name, missing) if module]
    if package := advice.package_for(missing) if missing not in ("", name) else None:
        fixes = list(package.fixes)
        symptoms += package.symptom_of
    else:
        fixes = list(map(Fix, failure.advice))
        evidence += failure.causes
        symptoms += [f"missing:{canonical_name(missing)}"] if missing else []
    named = [n for n in (statement.names if statement else ()) if trial.mentions(f"'{n}'")]
    code = f"from {trial.module} import {named[0]}" if named else f"import {trial.module}"
    return (error if failure.is_error else warning)(
        f"`{code}` {happened}",
        subject=name,
        evidence=evidence,
        fixes=fixes,
        explains=[f"import:{name}"],
        symptom_of=symptoms,
    )
