"""What `run` says before and after a job. All of it goes to stderr."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from envdoctor.base.secrets import redact
from envdoctor.base.text import listed
from envdoctor.jobs.ending import Ending
from envdoctor.model.report import Report
from envdoctor.output.console import Console, Style
from envdoctor.output.progress import ProgressLine
from envdoctor.output.text import print_finding, print_verdict

if TYPE_CHECKING:
    from envdoctor.explain import Explanation

_LOG_EVERY = 300.0


@contextlib.contextmanager
def _stderr() -> Iterator[Console]:
    """Yields a console whose failures are ignored: a full stderr must not affect the job."""
    with contextlib.suppress(OSError):
        yield Console(sys.stderr)
        sys.stderr.flush()


def say(message: str, style: Style = "plain") -> None:
    with _stderr() as console:
        console.paragraph(redact(message), ("envdoctor: ", "bold"), style=style)


def print_preflight(report: Report) -> None:
    """Prints the faults, and nothing for a healthy environment."""
    with _stderr() as console:
        for finding in report.faults:
            print_finding(finding, console, brief=finding.severity != "error" and not report.failed)
            console.line()
        if unknown := [check for check in report.checks if check.status == "unknown"]:
            say(f"no answer from {listed([c.id for c in unknown])}: {unknown[0].summary}")
        if report.failed:
            print_verdict(report, console)


def print_post_mortem(ending: Ending, explanation: "Explanation", *, out_of_memory: bool) -> None:
    from envdoctor.output.explanation import print_explanation

    killed = ending.status < 0 and ending.signal_name
    how = f"died with {killed}" if killed else f"exited with status {ending.status}"
    if out_of_memory:
        how += ", and the kernel killed a process in its control group for lack of memory"
    with _stderr() as console:
        console.line()
        say(f"the job {how}.")
        print_explanation(explanation, console)


class WaitingNotice(ProgressLine):
    """A live line on a terminal. A log gets a line at the start, and then one now and then."""

    def __init__(self, need: str) -> None:
        super().__init__()
        self._need = need
        self.said_at: float | None = None

    def update(self, obstacle: str) -> None:
        now = time.monotonic()
        if self.said_at is None or (now - self.said_at > _LOG_EVERY and not sys.stderr.isatty()):
            say(f"waiting for {self._need}: {obstacle}")
            self.said_at = now
        self.show(obstacle)
