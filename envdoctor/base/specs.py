"""Requirement strings, version specifiers and markers.

Importing `packaging` and parsing with it would cost more than the rest of the check. So plain forms
are settled here and all others are passed to it; a property test holds the two equal.
"""

import functools
import operator
import re
from collections.abc import Mapping
from typing import NamedTuple

from envdoctor.base.text import canonical_name, dotted, version_numbers

LONGEST_REQUIREMENT = 4096
_NAME = r"[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?"
_RELEASE = r"\d{1,18}(?:\.\d{1,18})*"
_PRE_AND_POST = r"(?:(?:a|b|rc)\d*)?(?:\.post\d+)?(?:\.?dev\d*)?"
_REQUIREMENT = (
    rf"(?a)({_NAME}) *(?:\[([\w., -]*)\] *)?(?:\(([^();]+)\) *|([<>=!~][^();]*))?(?:;(.+))?"
)
_CLAUSE = rf"(?a) *([<>]=?|[=!~]=) *({_RELEASE})(\.\*|{_PRE_AND_POST}) *"
_VERSION = rf"(?a)({_RELEASE})({_PRE_AND_POST})(?:\+[a-z0-9]+(?:\.[a-z0-9]+)*)?"
_COMPARISON = r"""(?a)\b([a-z_]+) *([<>]=?|[=!]=) *(?:"([\w.-]*)"|'([\w.-]*)')"""
_TEXT_VARIABLES = {
    "extra",
    "implementation_name",
    "os_name",
    "platform_machine",
    "platform_python_implementation",
    "platform_system",
    "sys_platform",
}
_VERSION_VARIABLES = {"python_version", "python_full_version"}
_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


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


def parse_spec(text: str) -> Spec | None:
    """A PEP 508 requirement, or None if it is not one."""
    if len(text) > LONGEST_REQUIREMENT:
        return None
    return _plain_spec(text.strip()) or _any_spec(text.strip())


@functools.lru_cache(maxsize=4096)
def satisfies(version: str, specifier: str) -> bool | None:
    """Whether an installed version, even a pre-release, fits. None if either is not valid."""
    if "||" in specifier:
        answers = [satisfies(version, choice) for choice in specifier.split("||")]
        return None if None in answers else any(answers)
    if not specifier:
        return True
    answers = [_plainly_satisfies(version, clause) for clause in specifier.split(",")]
    if None not in answers:
        return all(answers)
    from packaging.specifiers import SpecifierSet
    from packaging.version import Version

    try:
        return SpecifierSet(specifier).contains(Version(version), prereleases=True)
    except ValueError:
        return None


def can_be_met(*specifiers: str) -> bool:
    """Whether some version could fit them all. If a final one does, one at a bound does."""
    bounds = {"0", *re.findall(r"\d[\w.!+-]*", " ".join(specifiers).replace(".*", ""))}
    candidates = set(bounds)
    for numbers in filter(None, map(version_numbers, bounds)):
        just_above, next_up = (*numbers, 0, 0, 0, 1), (*numbers[:-1], numbers[-1] + 1)
        candidates |= {dotted(numbers), dotted(just_above), dotted(next_up)}
    return any(
        all(satisfies(version, specifier) for specifier in specifiers) for version in candidates
    )


def marker_holds(marker: str, environment: Mapping[str, str], extra: str = "") -> bool:
    """`environment` is `Interpreter.markers`. A marker that cannot be evaluated does not hold."""
    if not marker:
        return True
    values = {**environment, "extra": extra}
    answer = _plain_marker(marker, values)
    if answer is not None:
        return answer
    from packaging.markers import Marker

    try:
        return Marker(marker).evaluate(values)
    except (ValueError, KeyError, RecursionError):
        return False


def _plain_spec(text: str) -> Spec | None:
    found = re.fullmatch(_REQUIREMENT, text)
    if not found:
        return None
    name, extras, enclosed, bare, marker = found.groups("")
    specifier = enclosed or bare
    named = [each.strip() for each in extras.split(",")] if extras else []
    plain = (
        all(re.fullmatch(_NAME, each) for each in named)
        and (not specifier or all(map(_plain_clause, specifier.split(","))))
        and (not marker or _is_plain_marker(marker))
    )
    if not plain:
        return None
    wanted = tuple(sorted({*map(canonical_name, named)}))
    return Spec(canonical_name(name), specifier.replace(" ", ""), wanted, marker.strip())


def _any_spec(text: str) -> Spec | None:
    from packaging.requirements import Requirement

    try:
        parsed = Requirement(text)
    except (ValueError, SyntaxError, RecursionError):
        return None
    extras = tuple(sorted({*map(canonical_name, parsed.extras)}))
    marker = str(parsed.marker or "")
    return Spec(
        canonical_name(parsed.name), str(parsed.specifier), extras, marker, parsed.url or ""
    )


@functools.cache
def _plain_clause(clause: str) -> tuple[str, tuple[int, ...], str] | None:
    found = re.fullmatch(_CLAUSE, clause)
    if not found:
        return None
    sign, release, suffix = found[1], tuple(map(int, found[2].split("."))), found[3]
    invalid = (suffix == ".*" and sign not in ("==", "!=")) or (sign == "~=" and len(release) < 2)
    return None if invalid else (sign, release, suffix)


def _plainly_satisfies(version: str, clause: str) -> bool | None:
    """None unless the release numbers alone decide it."""
    found, parsed = re.fullmatch(_VERSION, version), _plain_clause(clause)
    if not found or not parsed:
        return None
    sign, wanted, suffix = parsed
    have = tuple(map(int, found[1].split(".")))
    have += (0,) * (len(wanted) - len(have))
    if suffix == ".*":
        return (have[: len(wanted)] == wanted) == (sign == "==")
    padded = wanted + (0,) * (len(have) - len(wanted))
    if have == padded and (suffix or found[2]):
        return None
    if sign == "~=":
        return None if suffix else have >= padded and have[: len(wanted) - 1] == wanted[:-1]
    return bool(_OPERATORS[sign](have, padded))


@functools.cache
def _is_plain_marker(marker: str) -> bool:
    sample = dict.fromkeys(_TEXT_VARIABLES, "") | dict.fromkeys(_VERSION_VARIABLES, "0")
    return _plain_marker(marker, sample) is not None


def _plain_marker(marker: str, values: Mapping[str, str]) -> bool | None:
    """Turns each comparison into 1 or 0, then folds the brackets from the inside out."""
    if "0" in (bare := re.sub(_COMPARISON, "", marker)) or "1" in bare:
        return None
    text = re.sub(_COMPARISON, lambda found: _compare(found, values), marker)
    while ")" in text:
        before, _, after = text.partition(")")
        before, opened, inner = before.rpartition("(")
        text = f"{before} {_fold(inner) if opened else '?'} {after}"
    return {"1": True, "0": False}.get(_fold(text))


def _compare(found: "re.Match[str]", values: Mapping[str, str]) -> str:
    variable, sign, wanted = found[1], found[2], found[3] or found[4] or ""
    answer = None
    if variable in _VERSION_VARIABLES:
        answer = _plainly_satisfies(values[variable], sign + wanted)
    elif variable in _TEXT_VARIABLES and sign in ("==", "!=") and not wanted[:1].isdigit():
        wanted = canonical_name(wanted) if variable == "extra" else wanted
        answer = _OPERATORS[sign](values[variable], wanted)
    return " ? " if answer is None else f" {answer:d} "


def _fold(text: str) -> str:
    words = text.split()
    if len(words) % 2 == 0 or {*words[::2]} - {"0", "1"} or {*words[1::2]} - {"and", "or"}:
        return "?"
    return "1" if any("0" not in part for part in "".join(words).split("or")) else "0"
