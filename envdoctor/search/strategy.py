"""The order of the tries: find any change that works, one failure after another."""

from collections.abc import Iterator, Mapping

from packaging.version import Version

from envdoctor.knowledge.frameworks import framework_changed_with, is_framework
from envdoctor.search.attempts import Attempt, Attempts, Choices
from envdoctor.search.candidates import Candidates
from envdoctor.search.outcome import SearchStopped
from envdoctor.search.refining import Limits, Refining
from envdoctor.search.suspects import ImportFailure
from envdoctor.search.timeline import Dates, Timeline
from envdoctor.search.version_ranges import bisect

_TRIES_A_STAGE = 24
_MOST_SUSPECTS = 3
_TRIES_A_GUESS = 2


class Strategy:
    def __init__(self, candidates: Candidates, attempts: Attempts, dates: Dates) -> None:
        self._candidates, self._attempts = candidates, attempts
        self._limits = Limits(set(), {})
        self.timeline = Timeline(candidates, dates, self._limits)
        self._last_try = 0
        self._came_back: object = None
        """A failure that seemed cured, and that curing a later one has brought to light again."""
        self._hidden: set[tuple[object, frozenset[tuple[str, str]]]] = set()
        """Failures, each with a change under which an earlier one only hides it."""
        self.furthest = Attempt({}, {}, [])
        """Of the attempts at the latest failure, the one that got past the most."""
        self.held: dict[str, str] = {}
        """The suspects that may not move, each with the reason."""
        self.stopped = ""

    def find(self, state: Attempt) -> Attempt:
        """Returns the best attempt, with the failures that it could not cure."""
        attempts, given_up = self._attempts, set()
        try:
            while goals := [f for f in state.failures if f.step not in given_up]:
                attempts.tolerated = {failure.step for failure in state.failures} - {goals[0].step}
                given_up.add(goals[0].step)
                state = self._cure(state) or state
        except SearchStopped as reason:
            self.stopped = str(reason)
        attempts.tolerated = {failure.step for failure in state.failures}
        if not state.choices or any(failure.is_harm for failure in state.failures):
            return state
        return Refining(self._candidates, attempts, state).best(self._limits)

    def too_new_for(self, state: Attempt) -> list[str]:
        """Returns the packages that lack what the script uses, even in their oldest wheel here."""
        own = (f.suspects[0] for f in state.failures if f.is_pointed and f.callers == f.suspects)
        return [
            name
            for name in dict.fromkeys(own)
            if name in self._limits.failing and not self._candidates.why_held(name)
        ]

    def _cure(self, start: Attempt) -> Attempt | None:
        """The package that the script imports moves last: the script was written for that one."""
        self.furthest = start
        if not self._first_failure(start).concerns_versions:
            return None
        if found := self._descend_anew(start):
            return found
        for state in (self.furthest, start):
            if (dated := self._as_of_date(state)) and (found := self._descend_anew(dated)):
                return found
        self._last_try = self._attempts.count + _TRIES_A_STAGE
        failure = self._first_failure(start)
        for name in filter(self._may_move, failure.callers[-1:]):
            for attempt in self._other_releases(start, name, failure):
                if found := self._follow(attempt, failure, {}):
                    return found
        return None

    def _descend_anew(self, state: Attempt) -> Attempt | None:
        self._last_try = self._attempts.count + _TRIES_A_STAGE
        return self._descend(state, {})

    def _descend(self, state: Attempt, cured: Mapping[object, Choices]) -> Attempt | None:
        """Cures the first failure, and then what that brings to light.

        `cured` has the earlier failures, each with the choices that seemed to cure it.
        """
        if not self._attempts.open_failures(state):
            return state
        failure = self._first_failure(state)
        if failure.identity in cured:
            if cured[failure.identity].items() <= state.choices.items():
                self._came_back = failure.identity
            return None
        if len(state.choices) > len(self.furthest.choices):
            self.furthest = state
        for attempt in self._moves(state, failure):
            if self._is_as_far_as_versions_go(attempt, failure):
                self._attempts.tolerated.add(failure.step)
                if not self._attempts.open_failures(self._attempts.with_harm(attempt)):
                    return attempt
                self._attempts.tolerated.remove(failure.step)
            if (found := self._follow(attempt, failure, cured)) or self._came_back:
                return found
        return None

    def _follow(
        self, attempt: Attempt, failure: ImportFailure, cured: Mapping[object, Choices]
    ) -> Attempt | None:
        """Goes on from an attempt without this failure, and notes if that was only hidden."""
        found = self._descend(attempt, {**cured, failure.identity: attempt.choices})
        if self._came_back == failure.identity:
            self._hidden.add((failure.identity, frozenset(attempt.change.items())))
            self._came_back = None
        return found

    def _moves(self, state: Attempt, failure: ImportFailure) -> Iterator[Attempt]:
        """Yields attempts without this failure: older suspects first, then newer callers."""
        suspects = list(filter(self._may_move, failure.suspects))[:_MOST_SUSPECTS]
        for name in suspects:
            yield from self._older(state, name, failure, is_likely=failure.is_pointed)
        inner = filter(self._may_move, failure.callers[:-1][:1])
        for name in dict.fromkeys((*suspects, *inner)):
            if name not in state.choices:
                yield from self._newer(state, name, failure)
        # Whatever has just been installed for the script may be too new for it.
        for name in failure.callers[-1:]:
            if name not in (*self._candidates.installed, *suspects) and self._may_move(name):
                yield from self._older(state, name, failure, is_likely=False)

    def _other_releases(
        self, state: Attempt, name: str, failure: ImportFailure
    ) -> Iterator[Attempt]:
        yield from self._newer(state, name, failure)
        if name not in failure.suspects:
            yield from self._older(state, name, failure, is_likely=False)

    def _newer(self, state: Attempt, name: str, failure: ImportFailure) -> Iterator[Attempt]:
        current = self.timeline.version_in(state, name)
        if current and (newer := self._candidates.newest(name, f">{current}")):
            attempt = self._try(state, name, newer.version)
            if attempt and not self._has(attempt, failure):
                yield attempt

    def _older(
        self, state: Attempt, name: str, failure: ImportFailure, *, is_likely: bool
    ) -> Iterator[Attempt]:
        """Goes back until the failure is gone, and then up again if that was too far."""
        failing = self.timeline.version_in(state, name)
        for count, version in enumerate(self.timeline.versions_to_try(state, name, failure)):
            if self._is_spent or (count >= _TRIES_A_GUESS and not is_likely):
                return
            attempt = self._try(state, name, version)
            is_older = bool(failing) and Version(version) < Version(failing)
            has_room_above = is_older and (name, version) not in self._limits.newest_possible
            is_too_old = attempt and has_room_above and self._blames(attempt, name)
            if attempt and not (is_too_old or self._has(attempt, failure)):
                yield attempt
            if attempt and self._has(attempt, failure):  # which following it may have shown
                failing = version if is_older else failing
                if is_older and is_likely:
                    self._limits.failing[name] = version
            elif is_too_old and self.timeline.is_too_late(state, name, failure):
                return
            elif has_room_above:
                newest = self._newest_without(failure, state, name, version, failing)
                yield from filter(None, [newest, attempt if is_too_old else None])
                if newest or attempt:
                    return

    def _newest_without(
        self, failure: ImportFailure, state: Attempt, name: str, low: str, high: str
    ) -> Attempt | None:
        """Bisects for the last release without the failure, but stops at any that passes."""
        found: list[Attempt] = []

        def is_before_the_fault(version: str) -> bool:
            if self._is_spent or (found and not self._attempts.open_failures(found[-1])):
                return False
            attempt = self._try(state, name, version)
            if attempt and self._has(attempt, failure):
                return False
            found.extend(filter(None, [attempt]))
            return True

        bisect(self._candidates, name, low, high, is_before_the_fault)
        return found[-1] if found else None

    def _as_of_date(self, state: Attempt) -> Attempt | None:
        failure = self._first_failure(state)
        if self.timeline.date_of(state, failure.callers[-1:]) and not failure.blames_python:
            for name in filter(is_framework, sorted(failure.required)):
                self._may_move(name)  # which notes that it was held
        choices = self.timeline.choices_of_the_time(state, failure)
        attempt = self._attempts.make(choices) if choices else None
        return self._attempts.with_harm(attempt) if attempt else None

    def _try(self, state: Attempt, name: str, version: str) -> Attempt | None:
        choices = {**state.choices, name: version}
        attempt = None if self._is_spent else self._attempts.make(choices)
        return self._attempts.with_harm(attempt) if attempt else None

    def _is_as_far_as_versions_go(self, attempt: Attempt, cured: ImportFailure) -> bool:
        """Whether it got past the failure, and now lacks only a system library or a network."""
        failures = self._attempts.open_failures(attempt)
        if [(f.step, f.concerns_versions) for f in failures] != [(cured.step, False)]:
            return False
        is_named = cured.is_pointed or not cured.callers
        was_missing = is_named and cured.suspects[0] not in self._candidates.installed
        # Another release might stop earlier, which would only hide the failure.
        offline_in = failures[0].offline_in
        return was_missing or bool(offline_in and attempt.change.keys().isdisjoint(offline_in))

    def _blames(self, attempt: Attempt, name: str) -> bool:
        """Whether its failure says that this package is now too old."""
        failures = self._attempts.open_failures(attempt)
        if failures and failures[0].is_pointed:
            return failures[0].suspects[0] == name
        return bool(failures) and name in (*failures[0].suspects[:1], *failures[0].callers[:1])

    def _has(self, attempt: Attempt, failure: ImportFailure) -> bool:
        is_hidden = (failure.identity, frozenset(attempt.change.items())) in self._hidden
        return is_hidden or any(other.identity == failure.identity for other in attempt.failures)

    @property
    def _is_spent(self) -> bool:
        return self._attempts.count >= self._last_try

    def _first_failure(self, state: Attempt) -> ImportFailure:
        return self._attempts.open_failures(state)[0]

    def _may_move(self, name: str) -> bool:
        for tied in filter(None, (name, framework_changed_with(name))):
            if reason := self._candidates.why_held(tied):
                self.held[tied] = reason
        return not self._candidates.why_held(name)
