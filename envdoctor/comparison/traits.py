"""Reduces a report to what is worth comparing."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from envdoctor.model.findings import Finding
from envdoctor.model.report import Report

FINDINGS, CHECKS = "findings", "checks"
Traits = Mapping[str, Mapping[str, str]]
"""Values by group and name."""

# As warnings, these say only that a GPU is in use or hot at this moment.
_MOMENTARY = r"gpu\.memory\b.*|gpu\.health:.*-throttled"


class Difference(NamedTuple):
    group: str
    name: str
    """Empty where one side recorded nothing of a whole group."""
    usual: str | None
    value: str | None
    message: str = ""
    """What the finding or the check says."""


def traits_of(report: Report) -> Traits:
    """Findings count by key and severity: their words hold free memory and temperatures."""
    traits = {group: values for group, values in report.facts.items() if values}
    python = {"version": report.version, "executable": report.python}
    recorded = traits.get("python", {})
    traits["python"] = {**{name: value for name, value in python.items() if value}, **recorded}
    traits[FINDINGS] = {fault.key: fault.severity for fault in reversed(lasting_faults(report))}
    explained = {finding.check for finding in report.faults}
    traits[CHECKS] = {
        check.id: "answered" if check.status == "ok" or check.id in explained else check.status
        for check in report.checks
    }
    return traits


def lasting_faults(report: Report) -> list[Finding]:
    return [
        f for f in report.faults if f.severity == "error" or not re.fullmatch(_MOMENTARY, f.key)
    ]
