"""The order of the tries: find any change that works, then make it smaller and newer."""

import contextlib
import datetime
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from packaging.version import Version

from envdoctor.base.text import dotted
from envdoctor.facts.packages.graph import DependencyGraph
from envdoctor.search.candidates import Candidates, Change
from envdoctor.search.outcome import SearchStopped
from envdoctor.search.proof import Proof
from envdoctor.search.suspects import Failure

MOST_TRIES = 60
_TRIES_BEFORE_FALLBACK = 24
_MOST_SUSPECTS = 4
_MOST_STEPS_BACK = 6

_Choices = Mapping[str, str]
"""The versions that the search chose. The resolver adds what they need, to make the change."""


class Attempt(NamedTuple):
    choices: _Choices
    change: Change
    failures: list[Failure]


class Dates(NamedTuple):
    as_of: datetime.datetime | None
    """When the user says that it last worked."""
    last_commit: datetime.datetime | None


class Strategy:
    def __init__(
        self,
        candidates: Candidates,
        proof: Proof,
        graph: DependencyGraph,
        dates: Dates,
        report: Callable[[int, Change, list[Failure]], None],
    ) -> None:
        self._candidates, self._proof, self._graph = candidates, proof, graph
        self._dates, self._report = dates, report
        self._trials: dict[frozenset[tuple[str, str]], list[Failure]] = {}
        self._passing: list[Attempt] = []
        self._furthest = Attempt({}, {}, proof.to_cure)
        self.held: dict[str, str] = {}
        """The suspects that may not move, each with the reason."""

    @property
    def tries(self) -> int:
        return len(self._trials)

    def find(self) -> Change | None:
        """Returns the best change that passes the trial and harms nothing."""
        start = self._furthest
        found = self._descend(start) or self._as_of_date(self._furthest) or self._as_of_date(start)
        if found is None:
            return None
        with contextlib.suppress(SearchStopped):  # what is proven by then will do
            best = self._without_needless_choices(found)
            for name in best.choices:
                best = self._raised(best, name)
        with contextlib.suppress(SearchStopped):
            for better in reversed(self._passing):
                if better.change == found.change or not self._proof.harm_of(better.change):
                    return better.change
        return found.change

    def _descend(self, state: Attempt, seen: frozenset[object] = frozenset()) -> Attempt | None:
        """Cures the first failure, and then what that brings to light."""
        failure = state.failures[0]
        seen |= {failure.identity}
        for name, versions in self._moves(failure, state.choices):
            for version in versions:
                if self.tries >= _TRIES_BEFORE_FALLBACK:
                    return None
                attempt = self._proven(self._attempt({**state.choices, name: version}))
                if attempt and not attempt.failures:
                    return attempt
                if attempt and _is_progress(attempt, name, seen):
                    if len(attempt.choices) > len(self._furthest.choices):
                        self._furthest = attempt
                    if found := self._descend(attempt, seen):
                        return found
        return None

    def _moves(self, failure: Failure, choices: _Choices) -> Iterator[tuple[str, Iterator[str]]]:
        """Yields the suspects' older versions before the callers' newer ones.

        The script was written for the packages that it calls, and not for what they call.
        """
        suspects = [name for name in failure.suspects if self._may_move(name)][:_MOST_SUSPECTS]
        for name in suspects:
            yield name, self._versions_to_try(name, choices, failure)
        for name in dict.fromkeys((*suspects, *failure.callers[:1], *failure.callers[-1:])):
            installed = self._candidates.installed.get(name)
            if installed and name not in choices and self._may_move(name):
                newer = self._candidates.newest(name, f">{installed}")
                yield name, iter([newer.version] if newer else [])

    def _versions_to_try(self, name: str, choices: _Choices, failure: Failure) -> Iterator[str]:
        """Yields the one from the failure's time, and then older ones in growing steps."""
        newest = self._candidates.newest
        current = choices.get(name) or self._candidates.installed.get(name)
        if current is None:
            if not (latest := newest(name)):
                return
            yield (current := latest.version)
        date = self._date_of(failure, name)
        if date and (then := newest(name, "", date)) and Version(then.version) != Version(current):
            yield then.version
        major, minor = _series(current)
        bound = (major, minor)
        for step in range(_MOST_STEPS_BACK):
            if not (older := newest(name, f"<{dotted(bound)}")):
                break
            yield older.version
            major, minor = _series(older.version)
            counts_by_majors = step and major > 2
            bound = (major, 0 if counts_by_majors else max(minor + 1 - 2**step, 0))
        if patch := newest(name, f">={dotted(_series(current))},<{current}"):
            yield patch.version

    def _as_of_date(self, state: Attempt) -> Attempt | None:
        """Takes all that the failing packages require back to their time."""
        failure = state.failures[0]
        date, specifiers = self._date_of(failure), {}
        required = self._graph.with_dependencies((*failure.callers, *failure.suspects))
        for name in sorted(required) if date else ():
            installed = self._candidates.installed.get(name)
            if installed and not self._candidates.why_held(name):
                then = self._candidates.newest(name, "", date)
                if then and Version(then.version) < Version(installed):
                    specifiers[name] = f"<={then.version}"
        chosen = {name: f"=={version}" for name, version in state.choices.items()}
        change = self._candidates.change_for(chosen | specifiers) if specifiers else None
        attempt = self._proven(self._attempt(change)) if change else None
        return attempt if attempt and not attempt.failures else None

    def _without_needless_choices(self, best: Attempt) -> Attempt:
        """Drops them by halves, then by quarters, and at last one by one."""
        size = len(best.choices)
        while size > 1 and len(best.choices) > 1:
            size, names = (size + 1) // 2, list(best.choices)
            for start in range(0, len(names), size):
                dropped = names[start : start + size]
                rest = {name: v for name, v in best.choices.items() if name not in dropped}
                best = (self._improvement(rest, best) if rest else None) or best
        return best

    def _raised(self, best: Attempt, name: str) -> Attempt:
        """Bisects between the version that works and the installed one, which does not."""
        installed = self._candidates.installed.get(name)
        if installed and Version(installed) < Version(best.choices[name]):
            return best
        floor = Version(best.choices[name]).release
        ceiling = _below(installed, best.choices[name]) if installed else ""
        while top := self._candidates.newest(name, f">{best.choices[name]}{ceiling}"):
            middle = _between(floor, Version(top.version).release)
            within = f">{best.choices[name]}{ceiling},<{dotted(middle)}"
            probe = self._candidates.newest(name, within) if middle else top
            floor_if_it_works = middle or floor
            if probe is None:
                floor = floor_if_it_works
            elif better := self._improvement({**best.choices, name: probe.version}, best):
                best, floor = better, floor_if_it_works
            else:
                ceiling = _below(probe.version, best.choices[name])
        return best

    def _improvement(self, choices: _Choices, best: Attempt) -> Attempt | None:
        attempt = self._attempt(choices, most_changes=len(best.change))
        if attempt is None or attempt.failures:
            return None
        self._passing.append(attempt)
        return attempt

    def _attempt(self, choices: _Choices, most_changes: float = float("inf")) -> Attempt | None:
        change = self._candidates.change_for({name: f"=={v}" for name, v in choices.items()})
        if not change or len(change) > most_changes:
            return None
        key = frozenset(change.items())
        if key not in self._trials:
            if self.tries >= MOST_TRIES:
                raise SearchStopped(f"{MOST_TRIES} tries are its limit")
            self._trials[key] = self._proof.failures_with(change)
            self._report(self.tries, change, self._trials[key])
        return Attempt(choices, change, self._trials[key])

    def _proven(self, attempt: Attempt | None) -> Attempt | None:
        """Returns it with what it harms as its failures, if it passed the trial."""
        if attempt and not attempt.failures and (harm := self._proof.harm_of(attempt.change)):
            self._trials[frozenset(attempt.change.items())] = harm
            self._report(self.tries, attempt.change, harm)
            return attempt._replace(failures=harm)
        return attempt

    def _may_move(self, name: str) -> bool:
        if reason := self._candidates.why_held(name):
            self.held[name] = reason
        return not reason

    def _date_of(self, failure: Failure, suspect: str = "") -> datetime.datetime | None:
        if self._dates.as_of:
            return self._dates.as_of
        callers = (name for name in failure.callers if name != suspect)
        dates = filter(None, map(self._candidates.released, callers))
        return min(dates, default=self._dates.last_commit)


def _is_progress(attempt: Attempt, moved: str, seen: frozenset[object]) -> bool:
    """Whether the failure is gone, and the next does not blame the same package."""
    is_gone = all(failure.identity not in seen for failure in attempt.failures)
    blamed = attempt.failures[0].suspects or attempt.failures[0].callers
    return is_gone and blamed[:1] != (moved,)


def _series(version: str) -> tuple[int, int]:
    return Version(version).major, Version(version).minor


def _below(failing: str, working: str) -> str:
    """Returns the clause that rules it out, with its whole series unless that also works."""
    return f",<{failing if _series(failing) == _series(working) else dotted(_series(failing))}"


def _between(low: tuple[int, ...], high: tuple[int, ...]) -> tuple[int, ...]:
    """Returns a bound that halves the numbers from `low` to `high`; () if they are neighbours."""
    low, high = (*low, 0, 0)[:3], (*high, 0, 0)[:3]
    for place, (first, last) in enumerate(zip(low, high, strict=True)):
        if first != last:
            return (*low[:place], (first + last) // 2 + 1) if first < last else ()
    return ()
