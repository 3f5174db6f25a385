"""The result of a run."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from envdoctor import __version__
from envdoctor.model.findings import Finding, Fix, Glance

SCHEMA = 1
Status = Literal["error", "warning", "unknown", "ok", "skipped"]
_FAULTS: tuple[Status, ...] = ("error", "warning", "unknown")


def area_of(check_id: str) -> str:
    return check_id.partition(".")[0]


class CheckResult(NamedTuple):
    id: str
    status: Status
    summary: str


class Report(NamedTuple):
    python: str | None
    version: str | None
    checks: tuple[CheckResult, ...]
    findings: tuple[Finding, ...]
    """Errors first, then warnings, then notes."""
    facts: Mapping[str, Mapping[str, str]]
    glances: tuple[Glance, ...] = ()
    host: str = ""
    created: str = ""
    strict: bool = False
    tried: tuple[str, ...] = ()
    not_tried: tuple[str, ...] = ()
    """What the verdict does not cover, each with the reason."""

    @property
    def status(self) -> Status:
        seen = {check.status for check in self.checks}
        return next((status for status in _FAULTS if status in seen), "ok")

    @property
    def failed(self) -> bool:
        return self.status in _FAULTS if self.strict else self.status == "error"

    @property
    def faults(self) -> list[Finding]:
        """The errors and warnings, in the order in which to cure them."""
        faults = (finding for finding in self.findings if finding.severity != "note")
        return sorted(faults, key=lambda finding: finding.cure_order)

    @property
    def commands(self) -> list[str]:
        """Each fault's best command, once, in the order in which to run them."""
        best = [finding.fixes[0] for finding in self.faults if finding.fixes]
        # Other commands pin the framework that is installed now, and would bring it back.
        best.sort(key=lambda fix: fix.replaces_framework)
        return list(dict.fromkeys(fix.command for fix in best if fix.command))

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "status": self.status,
            "envdoctor": __version__,
            "host": self.host,
            "created": self.created,
            "target": {"python": self.python, "version": self.version},
            "checks": [check._asdict() for check in self.checks],
            "findings": [finding_to_json(finding) for finding in self.findings],
            "tried": list(self.tried),
            "not_tried": list(self.not_tried),
            "facts": {group: dict(values) for group, values in self.facts.items()},
        }


def finding_to_json(finding: Finding) -> dict[str, Any]:
    return {
        "check": finding.check,
        "key": finding.key,
        "severity": finding.severity,
        "message": finding.message,
        "evidence": list(finding.evidence),
        "fixes": [fix_to_json(fix) for fix in finding.fixes],
    }


def fix_to_json(fix: Fix) -> dict[str, Any]:
    return {"description": fix.description, "command": fix.command, "automatic": fix.automatic}
