"""Runs a job on Linux or macOS as if envdoctor were not there."""

import contextlib
import errno
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence

from envdoctor.jobs.ending import CannotStart, Ending
from envdoctor.jobs.errors_kept import ErrorsKept, keep_errors
from envdoctor.jobs.launch import locate
from envdoctor.jobs.signals import PASSED_ON, Witness

_PR_SET_PDEATHSIG = 1
_TIME_TO_STOP = 120.0  # a job that fails later than this did not fail because of the signal


def run_job(words: Sequence[str], variables: Mapping[str, str]) -> Ending:
    """Runs the job to its end. Raises CannotStart."""
    watched = [*PASSED_ON, signal.SIGCHLD, signal.SIGWINCH]
    errors = keep_errors()
    arrivals, announce = os.pipe()
    os.set_blocking(announce, False)
    signal.set_wakeup_fd(announce, warn_on_full_buffer=False)
    before = {number: signal.signal(number, lambda *_: None) for number in watched}
    ignored = [number for number in watched if before[number] == signal.SIG_IGN]
    mask = set(map(int, signal.pthread_sigmask(signal.SIG_UNBLOCK, watched)))
    with contextlib.closing(Witness()) as witness:
        # Blocked while the child still has envdoctor's handlers, which would swallow them.
        signal.pthread_sigmask(signal.SIG_BLOCK, watched)
        early = _arrived(arrivals)
        job = _start(words, variables, errors, _preparation(watched, ignored, mask))
        errors.start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, watched)
        for number in set(early) & set(PASSED_ON):
            job.send_signal(number)
        received = _attend(job, arrivals, witness, errors)
    # From here on envdoctor may be waiting on a stalled reader, or explaining: it can be stopped.
    for number in PASSED_ON:
        signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)
    return Ending(job.returncode, errors.finish(), received)


def end_like(status: int) -> int:
    """Dies of the job's signal, so that a shell's loop stops. Returns where it can't, as PID 1."""
    if status >= 0:
        return status
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # or envdoctor's core replaces the job's
    with contextlib.suppress(OSError, ValueError):
        signal.signal(-status, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
    os.kill(os.getpid(), -status)
    return 128 - status


def _preparation(watched: list[int], ignored: list[int], mask: set[int]) -> Callable[[], None]:
    """What the child does before it becomes the job."""
    import ctypes

    prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
    parent = os.getpid()

    def prepare() -> None:
        if prctl:  # `kill -9` of envdoctor was meant for the job
            prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
            if os.getppid() != parent:
                os._exit(128 + signal.SIGKILL)
        for number in watched:
            signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    return prepare


def _start(
    words: Sequence[str],
    variables: Mapping[str, str],
    errors: ErrorsKept,
    prepare: Callable[[], None],
) -> "subprocess.Popen[bytes]":
    try:
        return subprocess.Popen(
            words,
            stdout=errors.stdout,
            stderr=errors.stderr,
            env=variables,
            close_fds=False,  # `3< file` and `<(...)` are the job's
            preexec_fn=prepare,
        )
    except OSError as error:
        script = locate(words[0], variables) if error.errno == errno.ENOEXEC else None
        if script and words[0] != "/bin/sh" and not _is_binary(str(script)):
            return _start(["/bin/sh", str(script), *words[1:]], variables, errors, prepare)
        raise CannotStart(error, words[0]) from None


def _is_binary(path: str) -> bool:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return b"\0" in file.read(128)
    return True


def _attend(
    job: "subprocess.Popen[bytes]", arrivals: int, witness: Witness, errors: ErrorsKept
) -> frozenset[int]:
    """Waits for the job's end. Returns the signals that arrived shortly before it."""
    received: dict[int, float] = {}
    while job.poll() is None:
        if select.select([arrivals, *witness.descriptors], [], [])[0] != [arrivals]:
            witness.listen()
        numbers = _arrived(arrivals)
        received |= dict.fromkeys(numbers, time.monotonic())
        if signal.SIGWINCH in numbers:
            errors.resize()
            job.send_signal(signal.SIGWINCH)  # the terminal's own may have come too early
        if numbers := [number for number in numbers if number in PASSED_ON]:
            missed = witness.missed(numbers)
            for number in missed if _shares_group(job) else numbers:
                job.send_signal(number)
    recent = (number for number, at in received.items() if time.monotonic() - at < _TIME_TO_STOP)
    return frozenset([*recent, *_arrived(arrivals)])


def _arrived(arrivals: int) -> list[int]:
    return list(os.read(arrivals, 256)) if select.select([arrivals], [], [], 0)[0] else []


def _shares_group(job: "subprocess.Popen[bytes]") -> bool:
    try:
        return os.getpgid(job.pid) == os.getpgrp()
    except OSError:
        return False
