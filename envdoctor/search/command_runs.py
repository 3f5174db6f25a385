"""Runs the command of `fix --run`, which is the only place where the user's own code runs."""

import contextlib
import os
import re
import shlex
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from envdoctor.base.process import Children, ChildResult
from envdoctor.explain.frames import Frame
from envdoctor.facts.python.target import find_program
from envdoctor.search.tracebacks import Raised, exceptions_in

_FIRST_WAIT, _LEAST_WAIT = 300.0, 60.0
_PAST_THE_FAILURE = 3
_TAG = "ENVDOCTOR_RUN_ID"
# A word such as `.venv/bin/python`, where a command may start.
_PROGRAM_PATH = r"""(?<![^\s;&|(])(["']?)([^\s;&|()"'=]*/)([\w.-]+)\1(?![^\s;&|)])"""


class CommandRun(NamedTuple):
    result: ChildResult
    raised: Raised | None
    """The exception that made it fail."""

    @property
    def passed(self) -> bool:
        return self.result.succeeded or (self.result.timed_out and not self.raised)

    @property
    def line(self) -> str:
        """How it ended."""
        result = self.result
        if self.raised:
            return self.raised.line[:400]
        if result.timed_out:
            return f"it was still running after {result.seconds:.0f} s, with no traceback"
        last = (result.stderr.strip() or result.stdout.strip()).rpartition("\n")[2][:300]
        return f"it {result.ending}" + (f": {last}" if last and not self.passed else "")

    @property
    def frame(self) -> Frame | None:
        """The innermost of the project's own frames."""
        return next(reversed(self._own_frames), None)

    @property
    def identity(self) -> str:
        """What went wrong and where, the same in every run that fails in this way."""
        place = f"{Path(self.frame.path).name}:{self.frame.line}" if self.frame else ""
        return place + " " + re.sub(r"\S*[/\\]\S*|0x[\da-f]+|\d+", "", self.line)

    def lead_over(self, other: "CommandRun") -> int:
        """Returns more than 0 if it failed later, less if earlier, and 0 if that is not known.

        Line numbers tell within one function. What was printed tells otherwise, and in a loop.
        """
        printed = self.result.stdout.count("\n") - other.result.stdout.count("\n")
        for mine, theirs in zip(self._own_frames, other._own_frames, strict=False):
            if (mine.path, mine.function) != (theirs.path, theirs.function):
                break
            if mine.line != theirs.line and mine.line and theirs.line:
                lines = int(mine.line) - int(theirs.line)
                return lines if lines * printed >= 0 else 0
        return 0 if self.frame == other.frame else printed

    @property
    def _own_frames(self) -> list[Frame]:
        return self.raised.own_frames if self.raised else []


class UsersCommand(NamedTuple):
    line: str
    """For the shell."""
    folder: Path
    variables: Mapping[str, str]
    seconds: float | None = None
    """From `--run-for`."""

    def wait_after(self, failure: CommandRun | None) -> float:
        """Returns how long a run must last to pass, given a failure that it has to get past."""
        if failure is None:
            return self.seconds or _FIRST_WAIT
        # One that hung after its traceback had failed at some time before the limit.
        factor = 1 if failure.result.timed_out else _PAST_THE_FAILURE
        return max(self.seconds or _LEAST_WAIT, factor * failure.result.seconds)

    def by_name(self, programs: Path) -> "UsersCommand":
        """Returns it with `python` for `.venv/bin/python`, so that PATH decides which one runs."""

        def shortened(word: re.Match[str]) -> str:
            folder = self.folder / os.path.expanduser(os.path.expandvars(word[2]))
            is_program = os.access(programs / word[3], os.X_OK) and word[3] != "activate"
            is_there = is_program and os.path.realpath(folder) == os.path.realpath(programs)
            return shlex.quote(word[3]) if is_there else word[0]

        return self._replace(line=re.sub(_PROGRAM_PATH, shortened, self.line))

    def run(self, first_on_path: Sequence[Path], seconds: float) -> CommandRun:
        """Runs it with no input, and ends all that it started."""
        tag, started = os.urandom(8).hex(), time.time()
        path = [*map(str, first_on_path), self.variables.get("PATH", os.defpath)]
        variables = {
            **self.variables,
            "PATH": os.pathsep.join(path),
            "PYTHONDONTWRITEBYTECODE": "1",  # a candidate's folders are links to the target's
            "PYTHONUNBUFFERED": "1",
            _TAG: tag,
        }
        children = Children(time.monotonic() + seconds, variables)
        try:
            result = children.run(self.words, variables=variables, folder=self.folder)
        finally:
            children.end_all()
            _end_tagged(tag, started)
        if result.succeeded:
            return CommandRun(result, None)
        raised = exceptions_in(result.stdout) + exceptions_in(result.stderr)
        uncaught = [one for one in raised if not one.was_caught_by_a_library]
        return CommandRun(result, next(reversed(uncaught), None))

    @property
    def words(self) -> Sequence[str]:
        if sys.platform == "win32":  # as one string, since cmd has its own rules for quotes
            return f'cmd /d /s /c "{self.line}"'
        if bash := find_program("bash", self.variables):  # `| tee log` must not hide a failure
            return (str(bash), "-o", "pipefail", "-c", self.line)
        return ("/bin/sh", "-c", self.line)


def _end_tagged(tag: str, started: float) -> None:
    """Kills the command's daemons, which have left its process group and lost their parent."""
    import psutil

    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.create_time() >= started - 2 and process.environ().get(_TAG) == tag:
                process.kill()
