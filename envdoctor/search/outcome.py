"""How a search ends."""

from typing import NamedTuple

from envdoctor.model.findings import Fix


class SearchStopped(Exception):
    """The search cannot go on. The message says why."""


class SearchResult(NamedTuple):
    fix: Fix | None = None
    modules: frozenset[str] = frozenset()
    """The top-level modules whose failures it set out to cure."""
    tries: int = 0
    why_not: str = ""
    held: tuple[str, ...] = ()
    """The suspects that it was not allowed to change."""
