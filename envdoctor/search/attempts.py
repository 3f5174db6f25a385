"""Tries each change once, and counts the tries."""

import re
import shutil
import tempfile
from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from envdoctor.base.units import GIB
from envdoctor.facts.imports.trial import Step
from envdoctor.knowledge.frameworks import is_framework
from envdoctor.search.candidates import Candidates, Change
from envdoctor.search.outcome import SearchStopped
from envdoctor.search.python_limits import RefusedByPip
from envdoctor.search.suspects import ImportFailure
from envdoctor.search.uv import NotBuilt

MOST_TRIES = 80
_ROOM_PER_BYTE = 4  # a wheel unpacks to about twice its size, and is then installed as well

Choices = Mapping[str, str]
"""The versions that the search chose. The resolver adds what they need, to make the change."""
_Key = frozenset[tuple[str, str]]


class Attempt(NamedTuple):
    choices: Choices
    change: Change
    failures: list[ImportFailure]


class Judge(Protocol):
    """The trial of the imports, or the user's command."""

    def failures_with(self, change: Change) -> list[ImportFailure]: ...
    def harm_of(self, change: Change) -> list[ImportFailure]: ...


class Attempts:
    def __init__(
        self, candidates: Candidates, proof: Judge, report: Callable[[int, Change, str], None]
    ) -> None:
        self._candidates, self._proof, self._report = candidates, proof, report
        self._trials: dict[_Key, list[ImportFailure] | None] = {}
        self._harms: dict[_Key, list[ImportFailure]] = {}
        self.tolerated: set[Step | None] = set()
        """The steps that may go on failing, since they are another failure's."""

    @property
    def count(self) -> int:
        return len(self._trials)

    @property
    def has_judged(self) -> bool:
        return any(failures is not None for failures in self._trials.values())

    def open_failures(self, attempt: Attempt) -> list[ImportFailure]:
        return [f for f in attempt.failures if not f.step or f.step not in self.tolerated]

    def make(self, choices: Choices, most_changes: float = float("inf")) -> Attempt | None:
        """Returns how the trial goes; None if these versions cannot be installed together."""
        change = self._candidates.change_for({name: f"=={v}" for name, v in choices.items()})
        if not change or len(change) > most_changes:
            return None
        key = frozenset(change.items())
        if key not in self._trials:
            if self.count >= MOST_TRIES:
                raise SearchStopped(f"{MOST_TRIES} tries are its limit")
            self._require_room_for(change)
            chosen_first = {**{name: change[name] for name in choices if name in change}, **change}
            try:
                self._trials[key] = found = self._proof.failures_with(change)
                self._tell(Attempt(choices, chosen_first, found))
            except RefusedByPip as refusal:
                is_news = self._candidates.exclude(refusal.args)
                return self.make(choices, most_changes) if is_news else None
            except NotBuilt as reason:
                self._trials[key] = None
                self._report(self.count, chosen_first, str(reason))
        failures = self._trials[key]
        if failures is None:
            return None
        return Attempt(choices, change, [*failures, *self._harms.get(key, ())])

    def with_harm(self, attempt: Attempt) -> Attempt:
        """Adds the imports that it breaks, unless the trial has a failure to cure first."""
        key = frozenset(attempt.change.items())
        if self.open_failures(attempt) or key in self._harms:
            return attempt
        steps = {failure.step for failure in attempt.failures if failure.step}
        self._harms[key] = [f for f in self._proof.harm_of(attempt.change) if f.step not in steps]
        harmed = attempt._replace(failures=[*attempt.failures, *self._harms[key]])
        if self.open_failures(harmed):
            self._tell(harmed)
        return harmed

    def _require_room_for(self, change: Change) -> None:
        """A few releases of a framework would fill the disk, since uv's cache keeps each."""
        if not any(map(is_framework, change)):
            return
        releases = (self._candidates.newest(name, f"=={v}") for name, v in change.items())
        needed = _ROOM_PER_BYTE * sum(release.size for release in releases if release)
        if needed > (free := shutil.disk_usage(tempfile.gettempdir()).free):
            raise SearchStopped(
                f"the next try needs about {needed / GIB:.1f} GiB of disk, and {free / GIB:.1f} "
                "GiB are free. `uv cache clean` frees what the earlier tries took"
            )

    def _tell(self, attempt: Attempt) -> None:
        if failures := self.open_failures(attempt):
            module = failures[0].identity[0] if failures[0].is_harm else ""
            verdict = without_path(failures[0].line)[:100] + (
                f" (this breaks {module})" if module else ""
            )
        else:
            verdict = "cures this failure, but not all" if attempt.failures else "passes"
        self._report(self.count, attempt.change, verdict)


def without_path(line: str) -> str:
    """The path in an ImportError leads into a folder that is gone by the time it is read."""
    return re.sub(r" \(\S*site-packages\S*\)", "", line)
