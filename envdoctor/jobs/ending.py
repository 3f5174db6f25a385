"""How a job ended."""

import signal
from typing import NamedTuple

_SHELL_OFFSET = 128
# What a shell prints, which `explain` knows. The job itself dies without a word.
_EPITAPHS = {
    "SIGKILL": "Killed",
    "SIGBUS": "Bus error (core dumped)",
    "SIGILL": "Illegal instruction (core dumped)",
    "SIGSEGV": "Segmentation fault (core dumped)",
    "SIGXCPU": "CPU time limit exceeded",
    "SIGXFSZ": "File size limit exceeded",
}
_WINDOWS_EXCEPTIONS = {0xC0000005: "SIGSEGV", 0xC000001D: "SIGILL"}
_REQUESTS_TO_STOP = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGPIPE")


class CannotStart(Exception):
    """The job's program did not start. `status` is the one that a shell gives."""

    def __init__(self, error: OSError, program: str) -> None:
        missing = isinstance(error, FileNotFoundError)
        reason = "command not found, or its interpreter is missing" if missing else error.strerror
        super().__init__(f"{program}: {reason}")
        self.status = 127 if missing else 126


class Ending(NamedTuple):
    status: int
    """Negative for a signal."""
    errors: bytes
    """The end of its stderr."""
    received: frozenset[int] = frozenset()
    """The signals that envdoctor received shortly before."""

    @property
    def signal_name(self) -> str | None:
        """The signal that ended it, also from 128 + N, which is how a shell script passes it on."""
        number = -self.status if self.status < 0 else self.status - _SHELL_OFFSET
        names = {int(member): member.name for member in signal.Signals}
        return names.get(number) or _WINDOWS_EXCEPTIONS.get(self.status)

    @property
    def was_told_to_stop(self) -> bool:
        asked = {member.name for member in signal.Signals if member in self.received}
        return self.signal_name in _REQUESTS_TO_STOP or bool(asked & set(_REQUESTS_TO_STOP))

    def log(self, *, out_of_memory: bool) -> bytes:
        """Its stderr, and then what a shell or the kernel would have said of its death."""
        epitaph = "OOMKilled" if out_of_memory else _EPITAPHS.get(self.signal_name or "")
        if not epitaph:
            return self.errors
        gap = b"\n" if self.errors[-1:] not in (b"", b"\n") else b""
        return self.errors + gap + f"{epitaph}\n".encode()
