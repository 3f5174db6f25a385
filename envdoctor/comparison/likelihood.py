"""Ranks differences, likeliest cause of a failure first."""

import functools
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path

from envdoctor.base.files import load_table
from envdoctor.base.text import version_numbers
from envdoctor.comparison.traits import CHECKS, FINDINGS, Difference

_TABLE = Path(__file__).with_name("likelihood.toml")


def likelihood(difference: Difference, suspects: Collection[str]) -> int:
    """Ranks a difference as a cause. `suspects` are the words of the findings that differ."""
    group, name, usual, value, _ = difference
    table = load_table(_TABLE)
    if group in (FINDINGS, CHECKS):
        # A fault that has appeared says more than one that has gone.
        outcomes: dict[str | None, int] = table["outcomes"]
        return max(outcomes.get(value, 0), outcomes.get(usual, 0) - 1)
    changes: dict[str, int] = table["changes"]
    named = changes["named-by-a-finding"] if group == "packages" and name in suspects else 0
    return _weight(group, name) + changes.get(_kind_of_change(usual, value), 0) + named


@functools.lru_cache(maxsize=4096)
def _weight(group: str, name: str) -> int:
    weights: dict[str, int] = load_table(_TABLE)["facts"]
    return next(
        weight
        for pattern, weight in reversed(weights.items())
        if pattern == group or fnmatchcase(f"{group}.{name}", pattern)
    )


def _kind_of_change(usual: str | None, value: str | None) -> str:
    if usual is None or value is None:
        return "added" if usual is None else "removed"
    old, new = version_numbers(usual), version_numbers(value)
    if old[:1] != new[:1]:
        return "major"
    if usual.partition("+")[2] != value.partition("+")[2]:
        return "build"
    return "minor" if old[:2] != new[:2] else "other"
