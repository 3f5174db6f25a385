"""Two packages whose releases are known not to work together."""

from collections.abc import Iterator
from typing import NamedTuple

from envdoctor import knowledge
from envdoctor.base.specs import satisfies
from envdoctor.facts.imports.suspicion import Confirm, Suspicion, by_signs, only
from envdoctor.facts.packages.installed import Packages
from envdoctor.model.distribution import Distribution


class KnownPair(NamedTuple):
    other: Distribution
    why: str
    """Follows the other's name."""
    fixes: list[list[str]]
    """Each is a list of requirements."""
    advice: str | None


def suspicions(packages: Packages) -> Iterator[Suspicion]:
    for row in knowledge.table("compatibility")["pairs"].values():
        package, other = packages.get(row["package"][0]), packages.get(row["beside"][0])
        if (
            package
            and other
            and row.get("unless", "-") not in packages
            and satisfies(package.version, row["package"][1])
            and satisfies(other.version, row["beside"][1])
        ):
            cause = KnownPair(other, row["why"], row["fixes"], row.get("advice"))
            confirm = by_signs(cause, row["signs"]) if row["signs"] else _fails_in_use(cause)
            yield Suspicion(package, confirm, parts=only(row.get("module", "")))


def _fails_in_use(cause: KnownPair) -> Confirm:
    return lambda trial, _: None if trial.failed else cause
