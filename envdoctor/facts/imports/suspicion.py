"""A reason, read from files, to think that a package will not import."""

from typing import Any, Literal, NamedTuple

from envdoctor.knowledge import table
from envdoctor.model.distribution import Distribution


class Suspicion(NamedTuple):
    kind: Literal["numpy", "torch", "protobuf", "removed", "pair"]
    package: Distribution
    file: str = ""
    """The one that raised the doubt, from the package's location."""
    detail: str = ""
    """The symbol, library, version or module that it needs, or the pair's name in the table."""
    signs: tuple[str, ...] = ()
    """The doubt holds if the failure has one of these."""
    module: str = ""
    """The part to try if the package itself imports."""


def knowledge(topic: str) -> dict[str, Any]:
    rows: dict[str, Any] = table("compatibility")[topic]
    return rows
