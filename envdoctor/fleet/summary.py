"""Makes one summary of many nodes, in time linear in their number."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple, TypeVar

from envdoctor.comparison.outliers import Group, group_reports
from envdoctor.comparison.saved import Named
from envdoctor.comparison.traits import CHECKS, FINDINGS
from envdoctor.fleet.nodes import Node
from envdoctor.model.findings import SEVERITIES, Finding
from envdoctor.model.report import CheckResult

Thing = TypeVar("Thing")
Shared = tuple[Thing, list[str]]
"""Something as the first node that has it tells it, and the names of all the nodes that have it."""


class FleetSummary(NamedTuple):
    nodes: list[Node]
    silences: list[Shared[Node]]
    faults: list[Shared[Finding]]
    """Rarest first."""
    unanswered: list[Shared[CheckResult]]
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
    silences: dict[Hashable, Shared[Node]] = {}
    faults: dict[Hashable, Shared[Finding]] = {}
    unanswered: dict[Hashable, Shared[CheckResult]] = {}
    for node in ordered:
        if node.report is None:
            _add(node, {(node.state, node.reason): node}, silences)
        else:
            _add(node, {(f.key, f.severity): f for f in node.report.faults}, faults)
            _add(node, {c.id: c for c in node.report.checks if c.status == "unknown"}, unanswered)
    worst_first = sorted(faults.values(), key=lambda fault: SEVERITIES.index(fault[0].severity))
    return FleetSummary(
        ordered,
        _rarest_first(silences.values()),
        _rarest_first(worst_first),
        _rarest_first(unanswered.values()),
        group_reports(reports, leave_out=(FINDINGS, CHECKS)),
    )


def _add(node: Node, own: dict[Hashable, Thing], shared: dict[Hashable, Shared[Thing]]) -> None:
    for key, thing in own.items():
        _, names = shared.setdefault(key, (thing, []))
        names.append(node.name)


def _rarest_first(entries: Iterable[Shared[Thing]]) -> list[Shared[Thing]]:
    return sorted(entries, key=lambda entry: len(entry[1]))
