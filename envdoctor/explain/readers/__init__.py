"""Reasoning that a pattern cannot do. A signature names its reader in the `reader` field."""

from collections.abc import Callable, Mapping

from envdoctor.explain.message import Message
from envdoctor.explain.readers import callers, imports, memory, numbers
from envdoctor.explain.readers.imports import read_traceback
from envdoctor.explain.readers.interpretation import Interpretation

__all__ = ["READERS", "Interpretation", "read_traceback"]

#: A reader gets the message and its named gaps, and returns None to reject the match.
READERS: Mapping[str, Callable[[Message, Mapping[str, str]], Interpretation | None]] = {
    "gpu-memory": memory.read_gpu_memory,
    "host-memory": memory.read_host_memory,
    "free-memory": memory.read_free_memory,
    "ignored-at-exit": callers.read_ignored_at_exit,
    "missing-module": imports.read_missing_module,
    "missing-name": imports.read_missing_name,
    "outdated-call": callers.read_outdated_call,
    "non-finite": numbers.read_non_finite,
    "loss-scale": numbers.read_loss_scale,
}
