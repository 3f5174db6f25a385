"""Runs a job on Windows, where the console itself sends Ctrl-C to every process on it."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from typing import IO

from envdoctor.jobs.ending import CannotStart, Ending
from envdoctor.jobs.errors_kept import KEPT
from envdoctor.jobs.launch import locate

_STDERR = 2
_TIME_TO_DRAIN = 2.0


def run_job(words: Sequence[str], variables: Mapping[str, str]) -> Ending:
    """Runs the job. A console is left to it, for progress bars; a pipe or a file is copied to."""
    received: set[int] = set()
    for number in (signal.SIGINT, getattr(signal, "SIGBREAK", signal.SIGINT)):
        signal.signal(number, lambda *_: received.add(signal.SIGINT))
    # CreateProcess would look beside envdoctor's own Python before it looked on PATH.
    program = locate(words[0], variables) or words[0]
    stderr = None if os.isatty(_STDERR) else subprocess.PIPE
    try:
        job = subprocess.Popen([program, *words[1:]], 0, stderr=stderr, env=variables)
    except OSError as error:
        raise CannotStart(error, words[0]) from None
    kept = bytearray()
    copier = threading.Thread(target=_copy, args=(job.stderr, kept), daemon=True)
    copier.start()
    status = job.wait()
    copier.join(_TIME_TO_DRAIN)  # a child of the job may keep the pipe open
    return Ending(status, bytes(kept), frozenset(received))


def end_like(status: int) -> int:
    """Returns the status as the C int that `os._exit` takes, also for one such as 0xC0000005."""
    return status - (1 << 32) if status >= 1 << 31 else status


def _copy(pipe: IO[bytes] | None, kept: bytearray) -> None:
    if pipe is None:
        return
    with contextlib.suppress(OSError), pipe, open(_STDERR, "wb", closefd=False) as stderr:
        while chunk := pipe.read(1 << 16):
            kept += chunk
            del kept[:-KEPT]
            stderr.write(chunk)
            stderr.flush()
