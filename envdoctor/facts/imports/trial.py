"""The steps of a trial, and what its child said of each."""

import sys
from typing import Any, Literal, NamedTuple

from envdoctor.base.process import ChildResult

Outcome = Literal["imported", "exception", "crash", "hang", "untried"]


class Step(NamedTuple):
    kind: Literal["import", "from", "variable", "default", "patch", "use", "peek", "calls"]
    """`peek` is a `use` that may not run, and so loads nothing that is lazy. `calls` reads
    the functions that the script is certain to call."""
    name: str
    """A module, a dotted name or a variable."""
    detail: str | tuple[str, ...] = ""
    """The name after `from`, the value that is set, the keywords of a call, the exceptions
    that the script catches around an import, or for `calls` the script's text."""


class Frame(NamedTuple):
    file: str
    line: int
    module: str
    function: str
    indented: bool


class Touch(NamedTuple):
    """A module met one of the trial's own conditions."""

    condition: str
    """Follows `the trial`: `has no network`."""
    module: str
    file: str = ""


class Lacking(NamedTuple):
    kind: Literal["module", "name", "member", "submodule", "keyword"]
    """A `member` is a class's or a registry's. A `submodule` is there, but is not imported."""
    name: str


class Trial(NamedTuple):
    module: str
    outcome: Outcome
    """`untried` says nothing about the module: the deadline came, or it must not be imported."""
    text: str = ""
    """`ImportError: ...` in full, `died with SIGBUS`, or why it was not tried."""
    causes: tuple[str, ...] = ()
    """The exceptions that led to it, the first one last, each as `text`."""
    missing: str | None = None
    """The module that a ModuleNotFoundError names."""
    files: tuple[str, ...] = ()
    """The traceback's `path:line`s, the innermost last."""
    stderr: str = ""
    seconds: float = 0.0
    lacking: Lacking | None = None
    """What it, or an exception that led to it, says is not there."""
    frames: tuple[Frame, ...] = ()
    """The traceback, down to where that was missed."""
    touches: tuple[Touch, ...] = ()
    definer: str = ""
    """Another package's module, which defines the class or function that the error names."""
    used: tuple[str, ...] = ()
    """The modules of what the traceback's last lines name, the innermost line's first."""
    script_line: int = 0
    """Where the script makes the call that would fail. `module` is then the function."""

    @property
    def failed(self) -> bool:
        return self.outcome in ("exception", "crash", "hang")

    @property
    def line(self) -> str:
        """One line: packages often wrap the loader's short message in a page of advice."""
        short = (text for text in (self.text, *self.causes) if "\n" not in text.strip())
        first = self.text.strip().partition("\n")[0]
        whole = first if first.endswith(".") else self.text
        return " ".join(next(short, whole).split())[:400]

    @property
    def raised_in_stdlib(self) -> bool:
        return any(f.module.partition(".")[0] in sys.stdlib_module_names for f in self.frames[-1:])

    def mentions(self, words: str) -> bool:
        return any(words in text for text in (self.text, *self.causes))


class TrialRun(NamedTuple):
    """One child's answers."""

    failures: dict[int, Trial]
    """By step, those that did not pass. The last is where the child ended, if it ended early."""
    finished: bool
    stderr: str
    files: list[str]
    """All that it loaded, opened or looked for."""
    variables: list[str]
    """Those that Python code read."""


def read_run(steps: list[Step], result: ChildResult, patience: float) -> TrialRun:
    """A child that the deadline stopped after less than `patience` seconds may just be slow."""
    at, touches, done = None, [], None
    said: dict[int, dict[str, Any]] = {}
    for kind, *details in result.answers:
        if kind == "start":
            at = details[0]
        elif kind == "failed":
            said[details[0]] = details[1]
        elif kind == "touch":
            touches.append(Touch(*details))
        elif kind == "incomplete":
            touches.append(Touch(f"cannot show all of {details[0]}", ""))
        elif kind == "done":
            done = details
    if done is None:
        is_hung = result.timed_out and result.seconds >= patience * 0.95
        ending = "hang" if is_hung else "untried" if at is None or result.timed_out else "crash"
        said[at or 0] = {"outcome": ending, "text": result.ending}
    stderr = result.stderr[-4000:]
    failures = {}
    for index, fields in said.items():
        lacking, frames = fields.pop("lacking", None), fields.pop("frames", ())
        failures[index] = Trial(**{"module": steps[index].name, **fields})._replace(
            stderr=stderr,
            seconds=result.seconds,
            lacking=Lacking(*lacking) if lacking else None,
            frames=tuple(Frame(*frame) for frame in frames),
            touches=tuple(touches),
        )
    files, variables = done or ([], [])
    return TrialRun(failures, done is not None, stderr, files, variables)
