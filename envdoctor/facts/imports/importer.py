"""Imports one module in a child of the target, to see what really happens."""

import functools
import os
import shutil
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from envdoctor.base.process import Children, ChildResult, child_script
from envdoctor.base.tasks import Task
from envdoctor.facts.python.interpreter import OLDEST_SUPPORTED, Interpreter
from envdoctor.facts.python.site import Site
from envdoctor.model.declarations import probe
from envdoctor.model.settings import Settings

Outcome = Literal["imported", "exception", "crash", "hang", "untried"]
_Item = TypeVar("_Item")
_Value = TypeVar("_Value")
_LONGEST_IMPORT = 120.0
_MOST_AT_ONCE = 4
_OFFLINE = {"HF_HUB_OFFLINE": "1", "NO_ALBUMENTATIONS_UPDATE": "1", "YOLO_OFFLINE": "true"}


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

    def mentions(self, words: str) -> bool:
        return any(words in text for text in (self.text, *self.causes))


class Importer:
    """Each import is tried once in a run, whichever checks ask, and only a few at a time.

    The child has none of the user's code on its path, no network, and a throw-away home folder.
    Without `--deep` it sees no GPU and refuses to import Jittor, which compiles itself.
    """

    def __init__(
        self, settings: Settings, interpreter: Interpreter, site: Site, children: Children
    ) -> None:
        self._settings, self._interpreter = settings, interpreter
        self._site, self._children = site, children
        self._slots = threading.Semaphore(min(_MOST_AT_ONCE, max(2, os.cpu_count() or 1)))
        self._locks: dict[object, threading.Lock] = {}
        self._trials: dict[object, Trial] = {}

    def try_import(
        self,
        module: str,
        *,
        names: Iterable[str] = (),
        after: Iterable[str] = (),
        variables: Mapping[str, str] | None = None,
        timeout: float = _LONGEST_IMPORT,
    ) -> Trial:
        """`from module import names`. `after` go first, and may fail. `variables` are added."""
        names, after, variables = tuple(names), tuple(after), dict(variables or {})
        key = (module, names, after, tuple(variables.items()))
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._trials:
                with self._slots:
                    self._trials[key] = self._run(module, names, after, variables, timeout)
            return self._trials[key]

    def sees(self, folder: Path) -> bool:
        """Whether the child can import from this sys.path entry, which is then not the user's."""
        return str(folder) in self._search_path

    @staticmethod
    def side_by_side(work: Callable[[_Item], _Value], items: list[_Item]) -> list[_Value]:
        """For work that waits on trials, which the deadline ends."""
        if len(items) < 2:
            return list(map(work, items))
        waiting, done = enumerate(items), {}

        def take_turns() -> None:
            for position, item in waiting:
                done[position] = work(item)

        for worker in [Task(take_turns) for _ in items[:_MOST_AT_ONCE]]:
            worker.result()
        return [done[position] for position in range(len(items))]

    def _run(
        self,
        module: str,
        names: tuple[str, ...],
        after: tuple[str, ...],
        variables: dict[str, str],
        timeout: float,
    ) -> Trial:
        if self._interpreter.version < OLDEST_SUPPORTED:
            return Trial(module, "untried", "this Python is too old")
        temporary = os.environ.get("TMPDIR") or os.environ.get("TEMP") or "/tmp"
        # It comes to exist only if the package writes something.
        scratch = os.path.abspath(os.path.join(temporary, f"envdoctor-{os.urandom(8).hex()}"))
        request = {
            "modules": [*after, module],
            "names": names,
            "deep": self._settings.deep,
            "scratch": scratch,
            "path": self._search_path,
        }
        hidden = {} if self._settings.deep else {"CUDA_VISIBLE_DEVICES": "-1"}
        try:
            result = self._interpreter.run(
                self._children,
                child_script("try_import"),
                ascii(request),
                timeout=timeout,
                variables={**_OFFLINE, **hidden, **variables},
            )
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        # What only the deadline stopped, after a few seconds, may just be slow.
        return _conclude(module, result, patience=min(timeout, 10.0 if self._settings.deep else 60))

    @functools.cached_property
    def _search_path(self) -> list[str]:
        """sys.path without the user's own folders. `pip install --target` folders stay."""
        interpreter, settings = self._interpreter, self._settings

        def holds_packages(folder: Path) -> bool:
            names = self._site.listings.get(folder, ())
            is_own = folder in (settings.project, settings.folder, settings.working_folder)
            installed = folder.name.endswith("-packages")
            return not is_own and (installed or any(n.endswith(".dist-info") for n in names))

        def is_users(folder: Path) -> bool:
            ours = (interpreter.prefix, interpreter.base_prefix, *self._site.folders)
            if folder in (settings.project, settings.folder):
                return folder not in (*self._site.folders, interpreter.stdlib)
            return folder.is_relative_to(settings.project) and not any(
                map(folder.is_relative_to, ours)
            )

        added = filter(holds_packages, interpreter.pythonpath)
        own = (folder for folder in interpreter.path if not is_users(folder))
        return list(map(str, (*added, *own)))


def _conclude(module: str, result: ChildResult, patience: float) -> Trial:
    answers = result.answers
    last = answers[-1] if answers and isinstance(answers[-1], dict) else {}
    trial = Trial(module, "untried", result.ending, stderr=result.stderr[-4000:])
    trial = trial._replace(seconds=result.seconds)
    if "outcome" in last:
        return trial._replace(**{"text": "", **last})
    if not last.get("started"):
        return trial
    if result.timed_out:
        return trial._replace(outcome="hang") if result.seconds >= patience * 0.95 else trial
    return trial._replace(outcome="crash")


@probe
def make_importer(
    settings: Settings, interpreter: Interpreter, site: Site, children: Children
) -> Importer:
    return Importer(settings, interpreter, site, children)
