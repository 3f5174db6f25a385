"""Makes one summary of many nodes, in time linear in their number."""

from collections.abc import Iterable
from typing import NamedTuple

from envdoctor.comparison.outliers import Group, group_reports
from envdoctor.comparison.saved import Named
from envdoctor.comparison.traits import CHECKS, FINDINGS
from envdoctor.fleet.nodes import Node, State
from envdoctor.model.findings import SEVERITIES, Finding


class Silence(NamedTuple):
    state: State
    reason: str
    names: list[str]


class Shared(NamedTuple):
    finding: Finding
    """In the words of the first node that has it."""
    names: list[str]


class Unanswered(NamedTuple):
    check: str
    reason: str
    names: list[str]


class FleetSummary(NamedTuple):
    nodes: list[Node]
    silences: list[Silence]
    faults: list[Shared]
    """Rarest first."""
    unanswered: list[Unanswered]
    groups: list[Group]
    """Nodes with equal facts, outliers first. Their findings are in `faults`."""

    @property
    def reported(self) -> int:
        return sum(node.report is not None for node in self.nodes)

    @property
    def failed(self) -> list[str]:
        return [node.name for node in self.nodes if node.failed]

    @property
    def status(self) -> str:
        seen = {node.report.status if node.report else "error" for node in self.nodes}
        return next((status for status in ("error", "warning", "unknown") if status in seen), "ok")


def summarise(nodes: Iterable[Node]) -> FleetSummary:
    ordered = sorted(nodes, key=lambda node: (len(node.name), node.name))
    reports = [Named(node.name, node.report) for node in ordered if node.report]
    groups = group_reports(reports, leave_out=(FINDINGS, CHECKS))
    return FleetSummary(ordered, _silences(ordered), _faults(reports), _unanswered(reports), groups)


def _silences(nodes: list[Node]) -> list[Silence]:
    found: dict[tuple[State, str], Silence] = {}
    for node in nodes:
        if node.report is None:
            key = node.state, node.reason
            found.setdefault(key, Silence(*key, [])).names.append(node.name)
    return sorted(found.values(), key=lambda silence: len(silence.names))


def _faults(reports: list[Named]) -> list[Shared]:
    found: dict[tuple[str, str], Shared] = {}
    for name, report in reports:
        for key, finding in {(f.key, f.severity): f for f in report.faults}.items():
            found.setdefault(key, Shared(finding, [])).names.append(name)
    return sorted(
        found.values(),
        key=lambda group: (len(group.names), SEVERITIES.index(group.finding.severity)),
    )


def _unanswered(reports: list[Named]) -> list[Unanswered]:
    found: dict[str, Unanswered] = {}
    for name, report in reports:
        for check in report.checks:
            if check.status == "unknown":
                entry = found.setdefault(check.id, Unanswered(check.id, check.summary, []))
                entry.names.append(name)
    return sorted(found.values(), key=lambda group: len(group.names))
