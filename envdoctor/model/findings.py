"""What a check can yield."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from envdoctor.model.repairs import Step
from envdoctor.model.stages import Stage
from envdoctor.model.wishes import RunCommand, Wish

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


class Fix(NamedTuple):
    description: str
    command: str | None = None
    """One line that pastes into the user's shell, or None where no command can do it."""
    steps: tuple[Step, ...] = ()
    """What `envdoctor fix` does for it. Without steps, it is left to the user."""
    automatic: bool = False
    """The steps lose nothing and touch none of the user's files, so `fix` does not ask."""
    replaces_framework: bool = False
    """`fix` offers it only when `--only` names the check."""
    wishes: tuple[Wish, ...] = ()
    """The planner turns these into `command` and `steps`, so a report's fixes have none."""
    search: Literal["", "needed", "preferred"] = ""
    """Set if the command is the search for versions. If it is only `preferred`, `fix` falls back
    on the next fix when the search cannot judge any change."""


def wish(description: str, *changes: Wish | Fix, replaces_framework: bool = False) -> Fix:
    """Returns a fix that makes these changes in turn. Without a description, the planner gives one.

    With `replaces_framework`, the requirements are installed as they are written, also against the
    project's pins.
    """
    wishes: list[Wish] = []
    for change in changes:
        if not isinstance(change, Fix):
            wishes.append(change)
        elif change.wishes or change.command:
            wishes += change.wishes or [RunCommand(change.command or "", change.steps)]
            replaces_framework |= change.replaces_framework
    return Fix(description, replaces_framework=replaces_framework, wishes=tuple(wishes))


class Finding(NamedTuple):
    severity: Severity
    message: str
    subject: str = ""
    """What it is about, the same in every run: the end of the key."""
    evidence: tuple[str, ...] = ()
    fixes: tuple[Fix, ...] = ()
    explains: tuple[str, ...] = ()
    """Effects, such as `import:yaml`, of which this is the cause."""
    symptom_of: tuple[str, ...] = ()
    """The finding is left out when another check's finding explains one of these."""
    stops_job: bool = True
    """False for an error that `healthcheck` passes over: the job itself may have caused it."""
    check: str = ""
    """Filled in by the runner."""
    stage: Stage | None = None
    """When to cure it. The runner fills in its check's."""
    aside: str = ""
    """For a note on something that this project does not use: the few words that stand for it."""

    @property
    def key(self) -> str:
        return f"{self.check}:{self.subject}" if self.subject else self.check

    @property
    def cure_order(self) -> int:
        return self.stage or Stage.LAST


class Summary(NamedTuple):
    """The check's line in the report when it finds no error or warning."""

    text: str


class Recorded(NamedTuple):
    """Facts that a saved report keeps for `envdoctor diff`. Nothing that always moves."""

    group: str
    values: Mapping[str, str]


class Glance(NamedTuple):
    """A line of the overview that opens the text report."""

    label: str
    text: str
    filled: float | None = None
    """From 0 to 1: draws a bar."""


class Tried(NamedTuple):
    """Something that was really done, for the verdict: `the imports of train.py`."""

    text: str


class NotTried(NamedTuple):
    """Something that was left out, with the reason, for the verdict: `big.py (too large)`."""

    text: str


Result = Finding | Summary | Recorded | Glance | Tried | NotTried


class _FindingMaker(NamedTuple):
    severity: Severity

    def __call__(
        self,
        message: str,
        *,
        subject: str = "",
        evidence: Iterable[str] = (),
        fixes: Iterable[Fix | Wish] = (),
        explains: Iterable[str] = (),
        symptom_of: Iterable[str] = (),
        stops_job: bool = True,
        aside: str = "",
    ) -> Finding:
        return Finding(
            self.severity,
            message,
            subject,
            evidence=_several(evidence),
            fixes=tuple(wish("", fix) if isinstance(fix, Wish) else fix for fix in fixes),
            explains=_several(explains),
            symptom_of=_several(symptom_of),
            stops_job=stops_job,
            aside=aside,
        )


def _several(texts: Iterable[str]) -> tuple[str, ...]:
    """Returns them as a tuple. A lone string would otherwise fall into its letters."""
    return (texts,) if isinstance(texts, str) else tuple(texts)


error = _FindingMaker("error")
warning = _FindingMaker("warning")
note = _FindingMaker("note")
