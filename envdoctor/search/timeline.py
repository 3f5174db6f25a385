"""Tells from release dates when a failing package worked, and which versions to try for that."""

import datetime
from collections.abc import Iterator
from typing import NamedTuple

from packaging.version import Version

from envdoctor.search.attempts import Attempt, Choices
from envdoctor.search.candidates import Candidates
from envdoctor.search.refining import Limits
from envdoctor.search.suspects import ImportFailure
from envdoctor.search.version_ranges import steps_back


class Dates(NamedTuple):
    as_of: datetime.datetime | None
    """When the user says that it last worked."""
    last_commit: datetime.datetime | None


class Timeline:
    def __init__(self, candidates: Candidates, dates: Dates, limits: Limits) -> None:
        self._candidates, self._dates, self._limits = candidates, dates, limits

    def date_of(self, state: Attempt, names: tuple[str, ...]) -> datetime.datetime | None:
        """Returns the time of the oldest of these packages, or else of the project."""
        if self._dates.as_of:
            return self._dates.as_of
        # The newest release of what was missing says nothing of when the project worked.
        dated = (
            n for n in names if n in self._candidates.installed or self._candidates.why_held(n)
        )
        versions = ((name, self.version_in(state, name)) for name in dated)
        dates = (self._candidates.released(name, v) for name, v in versions if v)
        return min(filter(None, dates), default=self._dates.last_commit)

    def version_in(self, state: Attempt, name: str) -> str:
        return state.change.get(name) or self._candidates.installed.get(name, "")

    def versions_to_try(self, state: Attempt, name: str, failure: ImportFailure) -> Iterator[str]:
        """Yields what is known to work, the release of the failure's time, and older ones."""
        candidates, current = self._candidates, self.version_in(state, name)
        known_range = failure.known_range if failure.suspects[:1] == (name,) else ""
        if known_range or not current:
            latest = candidates.newest(name, known_range)
            if latest and latest.version != current:
                self._limits.newest_possible.add((name, latest.version))
                yield (current := latest.version)
        if not current:
            return
        date = self.date_of(state, tuple(other for other in failure.callers if other != name))
        then = candidates.as_of(name, date) if date else None
        if then and Version(then.version) != Version(current):
            yield then.version
            current = min(current, then.version, key=Version)
        yield from steps_back(candidates, name, current)

    def is_too_late(self, state: Attempt, name: str, failure: ImportFailure) -> bool:
        """Whether all its wheels are later than the code, and too large to bisect."""
        date = self.date_of(state, tuple(other for other in failure.callers if other != name))
        first = self._candidates.oldest(name)
        return bool(first and first.is_large and date and self._candidates.came_after(name, date))

    def choices_of_the_time(self, state: Attempt, failure: ImportFailure) -> Choices:
        """Takes all that the failing packages require back to the time of the outermost."""
        date, specifiers = self.date_of(state, failure.callers[-1:]), {}
        for name in dict.fromkeys((*failure.suspects, *sorted(failure.required))):
            current = self.version_in(state, name)
            if date and current and not self._candidates.why_held(name):
                then = self._candidates.as_of(name, date)
                if then and Version(then.version) < Version(current):
                    specifiers[name] = f"<={then.version}"
        if not specifiers:
            return {}
        chosen = {name: f"=={version}" for name, version in state.choices.items()}
        change = self._candidates.change_for(self._with_fitting(chosen, list(specifiers.items())))
        return {n: v for n, v in (change or {}).items() if n in chosen or state.change.get(n) != v}

    def _with_fitting(self, kept: dict[str, str], more: list[tuple[str, str]]) -> dict[str, str]:
        """Adds those of the ranges that can be met together. A few may have no wheel that fits."""
        if self._candidates.change_for(kept | dict(more)) is not None:
            return kept | dict(more)
        half = len(more) // 2
        return (
            self._with_fitting(self._with_fitting(kept, more[:half]), more[half:]) if half else kept
        )
