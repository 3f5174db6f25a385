"""`envdoctor check` as a Python call."""

import os
from collections.abc import Sequence

from envdoctor.engine.config import Options, resolve_settings
from envdoctor.engine.runner import run_checks
from envdoctor.model.report import Report


def examine(
    path: str | os.PathLike[str] | None = None,
    *,
    python: str | os.PathLike[str] | None = None,
    only: Sequence[str] | None = None,
    skip: Sequence[str] | None = None,
    ignore: Sequence[str] | None = None,
    strict: bool | None = None,
    deep: bool | None = None,
    gpus: int | None = None,
    gpu_memory: str | None = None,
    timeout: float | None = None,
    quick: bool | None = None,
) -> Report:
    """Returns the report. The arguments are the flags, and bad usage raises UsageError."""
    flags = dict(locals())  # each is a field of Options
    return run_checks(resolve_settings(Options(**flags)))
