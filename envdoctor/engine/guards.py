"""Holds checks to judging and probes to looking. Only tests and strict runs load this."""

import contextlib
import gc
import os
import sys
import types
from collections.abc import Iterator
from typing import Any

from envdoctor.base.files import load_table
from envdoctor.model.findings import Finding, Fix

_IO_MODULES = {"io", "_io", "posix", "nt", "_socket"}
_IO_CALLS = {
    *("open", "stat", "lstat", "statvfs", "access", "readlink", "listdir", "scandir"),
    *("mkdir", "remove", "unlink", "rename", "replace", "system", "fork", "posix_spawn"),
    *("getaddrinfo", "gethostbyname"),
}
_IO_CLASSES = {"subprocess": "subprocess.Popen", "socket": "socket.socket"}
_STDLIB = (os.path.dirname(os.__file__), "<frozen")
_NOT_DATA = (type, types.ModuleType, types.FunctionType, types.FrameType)


class RuleBroken(AssertionError):
    """A check did I/O, or a probe returned a finding or a fix."""


@contextlib.contextmanager
def no_io() -> Iterator[None]:
    """Raises RuleBroken on leaving, where the check cannot catch it, if this thread did I/O.

    It watches as a profiler, since `stat`, `access` and `readlink` raise no audit event.
    """
    calls: dict[str, None] = {}

    def watch(frame: types.FrameType, event: str, called: Any) -> None:
        name = None
        if event == "c_call" and called.__name__ in _IO_CALLS and called.__module__ in _IO_MODULES:
            name = called.__name__
        elif event == "call" and frame.f_code.co_name == "__init__":
            name = _IO_CLASSES.get(frame.f_globals.get("__name__", ""))
        if name and (place := _place(frame)):
            calls[f"{name}() {place}"] = None

    before = sys.getprofile()
    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(before)
        if calls:
            raise RuleBroken(f"a check must leave I/O to a probe: {'; '.join(list(calls)[:3])}")


def _place(frame: types.FrameType | None) -> str | None:
    """Returns where the call was made, or None if it is part of an import or of `load_table`."""
    places = []
    while frame and frame.f_globals.get("__name__") != f"{__package__}.runner":
        code = frame.f_code
        if code is load_table.__wrapped__.__code__ or "importlib._bootstrap" in code.co_filename:
            return None
        standard = code.co_filename.startswith(_STDLIB) and "-packages" not in code.co_filename
        if not standard and frame.f_globals.get("__name__") != load_table.__module__:
            places.append(f"{os.path.basename(code.co_filename)}:{frame.f_lineno}")
        frame = frame.f_back
    return "at " + " from ".join(places[:3])


def require_plain_fact(fact: object) -> None:
    """Raises RuleBroken if the fact holds a finding or a fix, at any depth."""
    seen, waiting = set(), [fact]
    while waiting:
        value = waiting.pop()
        if isinstance(value, Finding | Fix):
            kinds = f"{type(fact).__name__} holds a {type(value).__name__}"
            raise RuleBroken(f"a probe must leave judging to a check: {kinds}")
        if id(value) not in seen and not isinstance(value, _NOT_DATA):
            seen.add(id(value))
            waiting += gc.get_referents(value)
