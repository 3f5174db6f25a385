"""Requirement strings, version specifiers and markers: `packaging`, cached and never raising."""

import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envdoctor.base.text import canonical_name, dotted, version_numbers

LONGEST_REQUIREMENT = 4096
_NOT_VALID = (ValueError, SyntaxError, RecursionError)
_parse_marker = functools.lru_cache(maxsize=4096)(Marker)


class Spec(NamedTuple):
    name: str
    """Canonical."""
    specifier: str = ""
    """PEP 440. Poetry's and conda's alternatives are joined by `||`."""
    extras: tuple[str, ...] = ()
    marker: str = ""
    url: str = ""
    """A URL or path. It may hold credentials."""

    def __str__(self) -> str:
        """Without the marker and the URL."""
        return self.name + (f"[{','.join(self.extras)}]" if self.extras else "") + self.specifier


@functools.lru_cache(maxsize=16384)
def parse_spec(text: str) -> Spec | None:
    """Returns a PEP 508 requirement, or None if the text is not one."""
    if len(text) > LONGEST_REQUIREMENT:
        return None
    # A package's lines repeat their markers, which are most of the work. A URL may hold a `;`.
    head, has_marker, tail = (text, "", "") if "@" in text else text.partition(";")
    try:
        parsed = Requirement(head.strip())
        marker = _normal_marker(tail.strip()) if has_marker else str(parsed.marker or "")
    except _NOT_VALID:
        return None
    as_written = sorted(map(str, parsed.specifier), key=text.replace(" ", "").find)
    return Spec(
        name=canonical_name(parsed.name),
        specifier=",".join(as_written),
        extras=tuple(sorted({*map(canonical_name, parsed.extras)})),
        marker=marker,
        url=parsed.url or "",
    )


@functools.lru_cache(maxsize=4096)
def _normal_marker(text: str) -> str:
    return str(_parse_marker(text))


def project_of(requirement: str) -> str:
    """Returns the canonical name with which a requirement starts, whatever follows it."""
    return canonical_name(re.split(r"[^\w.-]", requirement)[0])


def is_version(text: str) -> bool:
    return satisfies(text, ">=0") is not None


@functools.lru_cache(maxsize=4096)
def satisfies(version: str, specifier: str) -> bool | None:
    """Whether an installed version, even a pre-release, fits. None if either is not valid."""
    if "||" in specifier:
        answers = [satisfies(version, choice) for choice in specifier.split("||")]
        return None if None in answers else any(answers)
    try:
        return not specifier or SpecifierSet(specifier).contains(Version(version), prereleases=True)
    except ValueError:
        return None


def can_be_met(*specifiers: str) -> bool:
    """Whether some version could fit them all. If a final one does, one at a bound does."""
    bounds = {"0", *re.findall(r"\d[\w.!+-]*", " ".join(specifiers).replace(".*", ""))}
    candidates = set(bounds)
    for numbers in filter(None, map(version_numbers, bounds)):
        just_above, next_up = (*numbers, 0, 0, 0, 1), (*numbers[:-1], numbers[-1] + 1)
        candidates |= {dotted(numbers), dotted(just_above), dotted(next_up)}
    return any(all(satisfies(version, one) for one in specifiers) for version in candidates)


def marker_holds(marker: str, environment: Mapping[str, str], extra: str = "") -> bool:
    """`environment` is `Interpreter.markers`. A marker that cannot be evaluated does not hold."""
    try:
        return not marker or _parse_marker(marker).evaluate({**environment, "extra": extra})
    except (*_NOT_VALID, KeyError):
        return False
