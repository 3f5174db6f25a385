"""Finds, in a command's output, the exception that ended it."""

import re
from typing import NamedTuple

from envdoctor.explain.frames import Frame, parse_frame

_START = "Traceback (most recent call last)"
_COLOUR = r"\x1b\[[\d;]*m"
_RANK = r"^\[(?:rank|default)\d+\]: ?"
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
_IGNORED = ("Exception ignored", "--- Logging error ---", "Error in atexit")
# A launcher's own traceback only says that the process which it started has failed.
_WRAPPERS = ("ChildFailedError", "CalledProcessError", "ProcessExitedException")
_ENTRY_POINTS = ("<module>", "_run_module_as_main", "_bootstrap", "_bootstrap_inner")
_LONGEST_LINE = 2000


class Raised(NamedTuple):
    """One exception, as Python printed it."""

    frames: tuple[Frame, ...]
    """The outermost first."""
    line: str
    """`ValueError: ...`."""
    cause: "Raised | None" = None
    """The exception that led to it."""

    @property
    def kind(self) -> str:
        return self.line.partition(":")[0].rpartition(".")[2]

    @property
    def chain(self) -> list["Raised"]:
        """Itself, and then the exceptions that led to it."""
        chain = [self]
        while cause := chain[-1].cause:
            chain.append(cause)
        return chain

    @property
    def own_frames(self) -> list[Frame]:
        """Those in the project's files."""
        return [f for f in self.frames if not f.in_library and not f.path.startswith("<")]

    @property
    def was_caught_by_a_library(self) -> bool:
        """A caught exception's traceback starts in the function that caught it."""
        first = self.frames[0]
        return first.in_library and first.function not in _ENTRY_POINTS


def exceptions_in(output: str) -> list[Raised]:
    """Returns them in the order of printing, without those that only led to another."""
    found: list[Raised] = []
    frames: list[Frame] | None = None
    before = heading = ""
    for printed in output.split("\n"):
        line = re.sub(_RANK, "", re.sub(_COLOUR, "", printed[-_LONGEST_LINE:])).rstrip()
        if _START in line:
            frames, heading = [], before
        elif frames is not None and line[:1] in ("", " ", "│", "╰"):  # rich draws a box
            is_frame = line.lstrip().startswith("File ") or line.startswith("│")
            frames += filter(None, [parse_frame(line.strip("│ "))] if is_frame else [])
        elif frames and re.match(r"[\w.<>]+(:|$)", line):
            cause = found.pop() if found and heading.startswith(_CHAINED) else None
            if not heading.startswith(_IGNORED):
                found.append(Raised(tuple(frames), line, cause))
            frames = None
        before = line or before
    return [raised for raised in found if raised.kind not in _WRAPPERS] or found
