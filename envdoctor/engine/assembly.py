"""Makes one report of the checks' results: one finding a cause."""

import os
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

from envdoctor.base.secrets import redact
from envdoctor.base.text import count, dotted, listed, printable
from envdoctor.engine.catalogue import listing_order
from envdoctor.facts.python.interpreter import Startup
from envdoctor.facts.python.target import Target
from envdoctor.model.declarations import Check
from envdoctor.model.findings import (
    SEVERITIES,
    Finding,
    Glance,
    NotTried,
    Recorded,
    Result,
    Summary,
    Tried,
)
from envdoctor.model.report import CheckResult, Report, Status
from envdoctor.model.settings import Settings


class CheckRun(NamedTuple):
    check: Check
    results: list[Result]
    status: Status = "ok"
    reason: str = ""
    crashed: bool = False


def assemble(
    runs: list[CheckRun], settings: Settings, target: Target | None, startup: Startup | None
) -> Report:
    runs = sorted(runs, key=lambda run: listing_order(run.check))
    results = [(run.check, result) for run in runs for result in run.results]
    found = [
        result._replace(check=check.id, stage=result.stage or check.stage)
        for check, result in results
        if isinstance(result, Finding)
    ]
    causes, owners = _without_symptoms(found)
    findings = [_as_requested(finding, settings) for finding in causes]
    findings.sort(key=lambda finding: (SEVERITIES.index(finding.severity), finding.cure_order))
    facts: dict[str, dict[str, str]] = {}
    for _, result in results:
        if isinstance(result, Recorded):
            facts.setdefault(result.group, {}).update(result.values)
    interpreter = startup.interpreter if startup else None
    python = interpreter.executable if interpreter else target.python if target else None
    return Report(
        python=str(python) if python else None,
        version=dotted(interpreter.version) if interpreter else None,
        checks=tuple(_result_of(run, findings, owners.get(run.check.id)) for run in runs),
        findings=tuple(findings),
        facts=facts,
        glances=tuple(result for _, result in results if isinstance(result, Glance)),
        host=os.environ.get("COMPUTERNAME", "") if sys.platform == "win32" else os.uname().nodename,
        created=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        strict=settings.strict,
        tried=tuple(result.text for _, result in results if isinstance(result, Tried)),
        not_tried=tuple(dict.fromkeys(_not_tried(runs, settings))),
    )


def _not_tried(runs: list[CheckRun], settings: Settings) -> Iterator[str]:
    unanswered: dict[str, list[str]] = {}
    for run in runs:
        yield from (result.text for result in run.results if isinstance(result, NotTried))
        if run.status == "unknown":
            reason = "crashed" if run.crashed else redact(run.reason)
            unanswered.setdefault(reason, []).append(run.check.id)
    yield from (f"all of {listed(ids)} ({reason})" for reason, ids in unanswered.items())
    if settings.only:
        yield f"the checks outside {listed(settings.only)}"
    if settings.skip:
        yield f"{listed(settings.skip)} (skipped as asked)"


def _without_symptoms(findings: list[Finding]) -> tuple[list[Finding], dict[str, str]]:
    """Returns the causes and, for each check that lost a finding, which check has its cause.

    A cause takes the severity of its worst symptom: a missing `_lzma` that the script needs.
    """
    explainers: dict[str, list[int]] = {}
    for index, finding in enumerate(findings):
        for effect in finding.explains if finding.severity != "note" else ():
            explainers.setdefault(effect, []).append(index)
    kept = dict(enumerate(findings))
    owners = {}
    for index in sorted(kept, key=lambda index: -findings[index].cure_order):
        symptom = kept[index]
        # `missing:*` explains every `missing:NAME`.
        effects = [
            e for effect in symptom.symptom_of for e in (effect, effect.partition(":")[0] + ":*")
        ]
        candidates = (i for effect in effects for i in explainers.get(effect, ()))
        at = next((i for i in candidates if i in kept and kept[i].check != symptom.check), None)
        if at is None:
            continue
        del kept[index]
        if symptom.severity != "note":
            owners[symptom.check] = kept[at].check
        if symptom.severity == "error" and kept[at].severity != "error":
            evidence = (*kept[at].evidence, symptom.message)
            kept[at] = kept[at]._replace(severity="error", evidence=evidence)
    return list(kept.values()), owners


def _as_requested(finding: Finding, settings: Settings) -> Finding:
    passed_over = settings.job_stoppers_only and not finding.stops_job
    accepted = {finding.key, printable(finding.key), finding.check} & set(settings.ignore)
    return finding._replace(severity="note") if passed_over or accepted else finding


def _result_of(run: CheckRun, findings: list[Finding], owner: str | None) -> CheckResult:
    own = [finding for finding in findings if finding.check == run.check.id]
    faults = [finding for finding in own if finding.severity != "note"]
    if faults:
        more = f" (and {count(len(faults) - 1, 'more finding')})" if len(faults) > 1 else ""
        if run.crashed:
            more += f"; it also {redact(run.reason)}"
        elif run.status == "unknown":
            more += f"; it did not finish: {redact(run.reason)}"
        status: Status = "error" if faults[0].severity == "error" else "warning"
        return CheckResult(run.check.id, status, faults[0].message + more)
    if run.status != "ok":
        return CheckResult(run.check.id, run.status, redact(run.reason))
    if owner:
        return CheckResult(
            run.check.id, "skipped", f"what it found is caused by the {owner} finding"
        )
    summaries = [result.text for result in run.results if isinstance(result, Summary)]
    fallback = own[0].message if own else "nothing wrong"
    return CheckResult(run.check.id, "ok", summaries[-1] if summaries else fallback)
