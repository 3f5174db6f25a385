"""What differs between reports, for people and as JSON."""

from collections.abc import Sequence
from typing import Any

from envdoctor.base.text import count
from envdoctor.comparison.outliers import Group
from envdoctor.comparison.traits import CHECKS, FINDINGS, Difference
from envdoctor.model.report import SCHEMA
from envdoctor.output.console import Console
from envdoctor.output.names import folded

_SHOWN_OF_EACH = 10
_NOTHING = {FINDINGS: "not found", CHECKS: "not run", "variables": "unset"}
_WIDEST_LABEL = 36


def print_comparison(groups: Sequence[Group], console: Console, *, verbose: bool) -> None:
    total = sum(len(group.names) for group in groups)
    if len(groups) == 1:
        console.line((f"No differences between the {total} reports.", "green"))
    elif total == 2:
        other, first = groups
        heading = f"{count(len(other.differences), 'difference')}, likeliest cause first"
        console.paragraph(f"{first.names[0]} -> {other.names[0]}: {heading}", style="bold")
        _print_differences(other.differences, console)
    else:
        heading = f"{total} reports in {len(groups)} groups, outliers first (usual -> theirs)"
        console.paragraph(heading, style="bold")
        print_groups(groups, "report", console, verbose=verbose)


def print_groups(groups: Sequence[Group], noun: str, console: Console, *, verbose: bool) -> None:
    largest_outlier = max(len(group.names) for group in groups if group.differences)
    for group in groups:
        console.line()
        names = f"{folded(group.names)} ({count(len(group.names), noun)})"
        if not group.differences:
            label = "Usual: " if len(group.names) > largest_outlier else "Compared with: "
            console.paragraph(names, (label, "green"))
            continue
        console.paragraph(names, ("Differs: ", "yellow"), style="bold")
        shown = group.differences if verbose else group.differences[:_SHOWN_OF_EACH]
        _print_differences(shown, console)
        if hidden := len(group.differences) - len(shown):
            console.line((f"  and {hidden} more, which --verbose shows", "dim"))


def comparison_to_json(groups: Sequence[Group]) -> dict[str, Any]:
    return {"schema": SCHEMA, "same": len(groups) == 1, "groups": groups_to_json(groups)}


def groups_to_json(groups: Sequence[Group]) -> list[dict[str, Any]]:
    return [
        {"names": list(group.names), "differences": [d._asdict() for d in group.differences]}
        for group in groups
    ]


def _print_differences(differences: Sequence[Difference], console: Console) -> None:
    labels = [f"{difference.group} {difference.name}" for difference in differences]
    width = max((len(label) for label in labels if len(label) <= _WIDEST_LABEL), default=0)
    for label, difference in zip(labels, differences, strict=True):
        change = f"{_shown(difference, difference.usual)} -> {_shown(difference, difference.value)}"
        if len(label) > _WIDEST_LABEL:
            console.line("  ", (label, "cyan"), "  ", change)
        else:
            console.paragraph(change, "  ", (label.ljust(width), "cyan"), "  ")
        if difference.message:
            console.paragraph(difference.message, "      ", style="dim")


def _shown(difference: Difference, value: str | None) -> str:
    if value is None:
        return _NOTHING.get(difference.group, "absent") if difference.name else "not recorded"
    return value or "empty"
