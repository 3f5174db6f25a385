"""Keeps the end of a job's stderr, while it still goes where it would have gone."""

import contextlib
import os
import select
import stat
import subprocess
import threading

from envdoctor.base.units import MIB

KEPT = 2 * MIB
_STDOUT, _STDERR = 1, 2
_CHUNK = 1 << 16
# More than a pipe holds, so that it takes in all that the job wrote before it ended.
_LAST_DRAIN = MIB


class ErrorsKept:
    """Keeps nothing by itself, which is all that can be done if stderr is closed."""

    stdout: int | None = None
    stderr: int | None = None
    """What to give the job. None is envdoctor's own."""

    def start(self) -> None: ...

    def resize(self) -> None: ...

    def finish(self) -> bytes:
        """Returns the end of the job's stderr. Call it once the job has ended."""
        return b""


def keep_errors() -> ErrorsKept:
    try:
        status = os.fstat(_STDERR)
    except OSError:
        return ErrorsKept()
    if stat.S_ISREG(status.st_mode):
        with contextlib.suppress(OSError):
            return _ReadBack(os.open(f"/proc/self/fd/{_STDERR}", os.O_RDONLY))
    return _Relay()


class _ReadBack(ErrorsKept):
    """A log file needs no copying: the job writes to it, and its end is read afterwards."""

    def __init__(self, log: int) -> None:
        self._log, self._start = log, os.fstat(log).st_size

    def finish(self) -> bytes:
        with open(self._log, "rb") as log:
            log.seek(max(self._start, os.fstat(self._log).st_size - KEPT))
            return log.read(KEPT)


class _Relay(ErrorsKept):
    """Copies through a pipe, or through a pty so that progress bars still see a terminal."""

    def __init__(self) -> None:
        self._is_terminal = os.isatty(_STDERR)
        self._source, self._sink = _open_pty() if self._is_terminal else os.pipe()
        self.stderr = self._sink
        # After `2>&1 |`, one pipe for both keeps their lines in order.
        self.stdout = self._sink if not self._is_terminal and _streams_are_one() else None
        self._kept = bytearray()
        self._job_ended, self._announce_end = os.pipe()
        self._open = True
        self._copier = threading.Thread(target=self._copy, daemon=True)
        self.resize()

    def start(self) -> None:
        os.close(self._sink)
        self._copier.start()

    def resize(self) -> None:
        import fcntl
        import termios

        if self._is_terminal and self._open:
            with contextlib.suppress(OSError):
                size = fcntl.ioctl(_STDERR, termios.TIOCGWINSZ, bytes(8))
                fcntl.ioctl(self._source, termios.TIOCSWINSZ, size)

    def finish(self) -> bytes:
        os.close(self._announce_end)
        self._copier.join()
        if self._open:
            # A child of the job still holds its stderr, and would get SIGPIPE with no reader.
            with contextlib.suppress(OSError):
                subprocess.Popen(
                    ["/bin/cat"],
                    stdin=self._source,
                    stdout=_STDERR,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    start_new_session=True,
                )
        return bytes(self._kept[-KEPT:])

    def _copy(self) -> None:
        watched = [self._source, self._job_ended]
        while self._open and self._job_ended not in select.select(watched, [], [])[0]:
            self._copy_chunk()
        copied = 0
        while self._open and copied < _LAST_DRAIN and select.select([self._source], [], [], 0)[0]:
            copied += self._copy_chunk()

    def _copy_chunk(self) -> int:
        chunk = b""
        with contextlib.suppress(OSError):  # a pty ends with EIO
            chunk = os.read(self._source, _CHUNK)
        self._kept += chunk
        if len(self._kept) > 2 * KEPT:
            del self._kept[:-KEPT]
        if not chunk or not _write_all(chunk):
            self._open = False
            os.close(self._source)  # the job now finds its reader gone, as it would have
        return len(chunk)


def _write_all(data: bytes) -> bool:
    while data:
        try:
            data = data[os.write(_STDERR, data) :]
        except BlockingIOError:
            select.select([], [_STDERR], [])
        except OSError:
            return False
    return True


def _open_pty() -> tuple[int, int]:
    import termios

    try:
        ours, theirs = os.openpty()
    except OSError:
        return os.pipe()
    modes = termios.tcgetattr(theirs)
    modes[1] &= ~termios.OPOST  # the real terminal turns \n into \r\n
    termios.tcsetattr(theirs, termios.TCSANOW, modes)
    return ours, theirs


def _streams_are_one() -> bool:
    try:
        return os.path.sameopenfile(_STDOUT, _STDERR)
    except OSError:
        return False
