"""Says what a failed run's output means. Importing this is cheap: signatures load on first use."""

from __future__ import annotations

import io
from collections.abc import Iterable
from typing import TYPE_CHECKING, BinaryIO

from envdoctor.explain.model import Blame, Diagnosis, Explanation, Kind, Quote

if TYPE_CHECKING:
    from envdoctor.explain.catalog import Catalog

__all__ = [
    "Blame",
    "Diagnosis",
    "Explanation",
    "Kind",
    "Quote",
    "diagnose_logs",
    "diagnose_stream",
    "diagnose_text",
]


def diagnose_logs(
    logs: Iterable[tuple[str | None, BinaryIO]], catalog: Catalog | None = None
) -> Explanation:
    """Explain the named logs of one run together, such as one for each rank."""
    from envdoctor.explain.catalog import installed_catalog
    from envdoctor.explain.ranking import conclude
    from envdoctor.explain.scanner import Scan

    scan = Scan(catalog or installed_catalog())
    for file, log in logs:
        scan.read(file, log)
    return conclude(scan)


def diagnose_stream(log: BinaryIO, catalog: Catalog | None = None) -> Explanation:
    """Read a log of any size, encoding or compression to its end, in bounded memory."""
    return diagnose_logs([(None, log)], catalog)


def diagnose_text(text: str, catalog: Catalog | None = None) -> Explanation:
    """Explain output that is already in memory, such as one error message."""
    return diagnose_stream(io.BytesIO(text.encode("utf-8", "replace")), catalog)
