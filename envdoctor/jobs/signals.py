"""Passes on the signals that were sent to envdoctor alone.

The job shares envdoctor's process group, so a Ctrl-C, `kill -- -GROUP` and Slurm's signals reach
it by themselves, and passing those on would deliver them twice. Nothing in a signal says who else
got it. So a witness, an idle shell in the same group, reports what it receives: a signal that it
did not see was meant for envdoctor's process id only.
"""

import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Iterable

_NAMES = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "XCPU", "URG", "PWR")
PASSED_ON = [
    *(int(member) for member in signal.Signals if member.name.removeprefix("SIG") in _NAMES),
    *range(getattr(signal, "SIGRTMIN", 1), getattr(signal, "SIGRTMAX", 0) + 1),
]
# Slurm and systemd signal a job's processes one after another.
_SPREAD = 0.05
_SAME_EVENT = 1.0


class Witness:
    """Start it while PASSED_ON have handlers: a shell cannot trap a signal that is ignored."""

    def __init__(self) -> None:
        traps = "".join(f"trap 'echo {number:d}; t=1' {number:d}; " for number in PASSED_ON)
        # It echoes each line, and ends with its input. A signal makes `read` fail too.
        script = traps + 'while t=; read -r _ && echo || [ "$t" ]; do :; done'
        self._seen: list[tuple[int, float]] = []
        self._shell: subprocess.Popen[bytes] | None = None
        with contextlib.suppress(OSError):  # an image may have no shell
            pipe, null = subprocess.PIPE, subprocess.DEVNULL
            self._shell = subprocess.Popen(
                ["/bin/sh", "-c", script], 0, stdin=pipe, stdout=pipe, stderr=null, env={}, cwd="/"
            )
        self._catch_up()

    @property
    def descriptors(self) -> list[int]:
        """The descriptors to watch. Call `listen` when one is readable."""
        return [self._shell.stdout.fileno()] if self._shell and self._shell.stdout else []

    def listen(self) -> bool:
        """Notes what the shell has said. True if that includes an echo, or if it has ended."""
        said = os.read(self.descriptors[0], 4096)
        if not said:
            self.close()
        now = time.monotonic()
        self._seen = [event for event in self._seen if now - event[1] < _SAME_EVENT]
        self._seen += [(int(word), now) for word in said.split() if word.isdigit()]
        return not said or b"" in said.splitlines()

    def missed(self, numbers: Iterable[int]) -> list[int]:
        """Returns those of the signals just received that the process group did not get."""
        if not self._shell:
            return [n for n in numbers if not (n == signal.SIGINT and _in_foreground())]
        oldest = time.monotonic() - _SAME_EVENT
        time.sleep(_SPREAD)
        self._catch_up()
        seen, missed = [event for event in self._seen if event[1] > oldest], []
        for number in numbers:
            if match := next((event for event in seen if event[0] == number), None):
                seen.remove(match)
            else:
                missed.append(number)
        self._seen = seen
        return missed

    def close(self) -> None:
        shell, self._shell = self._shell, None
        if shell:
            with shell:
                shell.kill()

    def _catch_up(self) -> None:
        """Waits for an echo, before which a shell runs its pending traps however busy it is."""
        if self._shell and self._shell.stdin:
            with contextlib.suppress(OSError):
                self._shell.stdin.write(b"\n")
                while select.select(self.descriptors, [], [], _SAME_EVENT)[0]:
                    if self.listen():
                        return


def _in_foreground() -> bool:
    for descriptor in range(3):
        with contextlib.suppress(OSError):
            return os.tcgetpgrp(descriptor) == os.getpgrp()
    return False
