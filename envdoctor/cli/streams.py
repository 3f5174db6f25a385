"""Standard output that holds the report and nothing else, whoever reads it."""

import contextlib
import io
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

LONGEST_HEALTH_LINE = 1000  # Docker keeps 4096 bytes


def make_streams_forgiving() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # closed by the caller
            setattr(sys, name, io.StringIO())
        elif name == "stdout" and not stream.isatty():
            sys.stdout = _Redirected(
                io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False)),
                _ascii_compatible(stream.encoding),
                "backslashreplace",
                line_buffering=stream.write_through,
            )
        else:
            stream.reconfigure(
                encoding=_ascii_compatible(stream.encoding), errors="backslashreplace"
            )


def _ascii_compatible(encoding: str) -> str:
    """Returns the encoding, or UTF-8 in place of one such as UTF-16, in which no JSON is read."""
    return encoding if "{".encode(encoding) == b"{" else "utf-8"


@contextlib.contextmanager
def stdout_kept_clean() -> Iterator[None]:
    """Sends what a plug-in or its children print to stderr, so that it stays out of the JSON."""
    sys.stdout.flush()
    saved = None
    with contextlib.suppress(OSError):
        saved = os.dup(1)
        os.dup2(2, 1)
    try:
        yield
    finally:
        if saved is not None:
            sys.stdout.flush()
            os.dup2(saved, 1)
            os.close(saved)


class _Pipe(io.FileIO):
    def write(self, data: Any) -> int:
        """Writes, and ignores a reader that has left early, as `head` does."""
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


class _Redirected(io.TextIOWrapper):
    def write(self, text: str) -> int:
        """Writes the main thread's text only: a check that is late may still be printing."""
        if threading.current_thread() is threading.main_thread():
            return super().write(text)
        return sys.stderr.write(text)
