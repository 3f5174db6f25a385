"""Groups equal reports, and says how each group departs from what is usual.

Reports are grouped by hash and never compared in pairs, so the time is linear in their number.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from envdoctor.base.text import canonical_name, count
from envdoctor.comparison.likelihood import likelihood
from envdoctor.comparison.saved import Named
from envdoctor.comparison.traits import (
    CHECKS,
    FINDINGS,
    Difference,
    Traits,
    lasting_faults,
    traits_of,
)

_FEW_VALUES = 8


class Group(NamedTuple):
    names: tuple[str, ...]
    differences: tuple[Difference, ...]
    """Likeliest cause first. None in the group that is usual in every way."""


class _Alike(NamedTuple):
    traits: Traits
    members: list[Named]


def group_reports(reports: Sequence[Named], leave_out: Collection[str] = ()) -> list[Group]:
    """Returns groups, smallest first and the usual last. Ties go to the healthier or earlier."""
    kinds = _equal_reports(reports, leave_out)
    usual = _usual_traits(kinds)
    messages = _messages(kinds)
    groups = [
        Group(tuple(member.name for member in kind.members), _differences(kind, usual, messages))
        for kind in kinds
    ]
    return sorted(groups, key=lambda group: (not group.differences, len(group.names)))


def _equal_reports(reports: Sequence[Named], leave_out: Collection[str]) -> list[_Alike]:
    kinds: dict[object, _Alike] = {}
    for named in reports:
        traits = {g: values for g, values in traits_of(named.report).items() if g not in leave_out}
        kinds.setdefault(_fingerprint(traits), _Alike(traits, [])).members.append(named)
    if len(reports) == 2:  # before and after
        return list(kinds.values())
    return sorted(kinds.values(), key=lambda k: (-len(k.members), len(k.members[0].report.faults)))


def _fingerprint(traits: Traits) -> object:
    """Returns a flat key: a pair for each of a fleet's packages keeps the collector busy."""
    ordered = ((group, sorted(traits[group])) for group in sorted(traits))
    return tuple((group, *names, *map(traits[group].get, names)) for group, names in ordered)


def _usual_traits(kinds: list[_Alike]) -> Traits:
    """Each trait's commonest value, if that is commoner than its absence."""
    total = sum(len(kind.members) for kind in kinds)
    votes: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for kind in kinds:
        for group, values in kind.traits.items():
            for name, value in values.items():
                votes[group, name][value] += len(kind.members)
    usual: dict[str, dict[str, str]] = {}
    for (group, name), tally in votes.items():
        value, most = tally.most_common(1)[0]
        lead = most - (total - tally.total())
        if lead > 0 or (lead == 0 and name in kinds[0].traits.get(group, ())):
            usual.setdefault(group, {})[name] = value
    return usual


def _messages(kinds: list[_Alike]) -> dict[str, str]:
    """Returns each finding's words, for the groups that lack it."""
    reports = (kind.members[0].report for kind in reversed(kinds))
    return {fault.key: fault.message for report in reports for fault in lasting_faults(report)}


def _differences(kind: _Alike, usual: Traits, messages: dict[str, str]) -> tuple[Difference, ...]:
    report = kind.members[0].report
    own = {finding.key: finding.message for finding in report.findings}
    reasons = {check.id: check.summary for check in report.checks if check.status != "ok"}
    found, said = [], ""
    for departure in _departures(kind.traits, usual):
        message = reasons.get(departure.name, "") if departure.group == CHECKS else ""
        if departure.group == FINDINGS:
            message = own.get(departure.name) or messages[departure.name]
            said += f" {departure.name} {message}"
        found.append(departure._replace(message=message))
    suspects = set(map(canonical_name, re.findall(r"\w+(?:[.-]\w+)*", said)))
    return tuple(sorted(found, key=lambda difference: -likelihood(difference, suspects)))


def _departures(traits: Traits, usual: Traits) -> Iterator[Difference]:
    for group in sorted({*traits, *usual}):
        expected, actual = usual.get(group, {}), traits.get(group, {})
        unrecorded = not (expected and actual) and group not in (FINDINGS, "variables")
        if unrecorded and len(expected or actual) > _FEW_VALUES:
            # Python did not start, or --only was used: that is not 200 missing packages.
            sides = (count(len(v), "entry", "entries") if v else None for v in (expected, actual))
            yield Difference(group, "", next(sides), next(sides))
        elif expected != actual:
            for name in sorted({name for name, _ in expected.items() ^ actual.items()}):
                yield Difference(group, name, expected.get(name), actual.get(name))
