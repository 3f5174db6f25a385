"""Makes a change that works smaller and newer."""

import contextlib
import functools
from typing import NamedTuple

from packaging.version import Version

from envdoctor.search.attempts import Attempt, Attempts, Choices
from envdoctor.search.candidates import Candidates
from envdoctor.search.outcome import SearchStopped
from envdoctor.search.version_ranges import bisect


class Limits(NamedTuple):
    """What the search has learned on its way, which spares tries."""

    newest_possible: set[tuple[str, str]]
    """Names with the last version that is free of a known fault."""
    failing: dict[str, str]
    """By name, the oldest version that was still too new."""


class Refining:
    def __init__(self, candidates: Candidates, attempts: Attempts, found: Attempt) -> None:
        """`found` is known to harm nothing."""
        self._candidates, self._attempts = candidates, attempts
        self._passing = [found]

    def best(self, limits: Limits) -> Attempt:
        with contextlib.suppress(SearchStopped):  # what is proven by then will do
            self._drop_needless_choices()
            for name in self._best.choices:
                if (name, self._best.choices[name]) not in limits.newest_possible:
                    self._raise(name, limits.failing.get(name, ""))
            self._drop_needless_choices()  # a newer release may do without the others
        with contextlib.suppress(SearchStopped):
            for better in reversed(self._passing[1:]):
                if not self._attempts.open_failures(self._attempts.with_harm(better)):
                    return better
        return self._passing[0]

    @property
    def _best(self) -> Attempt:
        return self._passing[-1]

    def _drop_needless_choices(self) -> None:
        """Drops them by halves, then by quarters, and at last one by one."""
        size = len(self._best.choices)
        while size > 1 and len(self._best.choices) > 1:
            size, names = (size + 1) // 2, list(self._best.choices)
            for start in range(0, len(names), size):
                dropped = names[start : start + size]
                if rest := {n: v for n, v in self._best.choices.items() if n not in dropped}:
                    self._keeps(self._attempt(rest))

    def _raise(self, name: str, failing: str) -> None:
        """Bisects between the version that works and one that does not, such as the installed."""
        chosen = self._best.choices[name]
        known = filter(None, (failing, self._candidates.installed.get(name)))
        high = next((version for version in known if Version(version) > Version(chosen)), "")
        release = self._candidates.newest(name, f"=={chosen}")
        if release and not release.is_large:
            bisect(self._candidates, name, chosen, high, functools.partial(self._works, name))

    def _works(self, name: str, version: str) -> bool:
        """A package that moves along may come out too new, and is then kept where it worked."""
        best, choices = self._best, {**self._best.choices, name: version}
        attempt = self._attempt(choices)
        failures = self._attempts.open_failures(attempt) if attempt else []
        blamed = next(iter(failures[0].suspects), "") if failures else ""
        if attempt and blamed in best.change and blamed not in choices:
            attempt = self._attempt({**choices, blamed: best.change[blamed]})
        return self._keeps(attempt)

    def _keeps(self, attempt: Attempt | None) -> bool:
        if attempt is None or self._attempts.open_failures(attempt):
            return False
        # A step that may go on failing must still get as far as it did.
        if {f.identity for f in attempt.failures} - {f.identity for f in self._best.failures}:
            return False
        self._passing.append(attempt)
        return True

    def _attempt(self, choices: Choices) -> Attempt | None:
        """A newer release of a missing package may bring more with it, as any install would."""
        installs_anew = any(name not in self._candidates.installed for name in choices)
        return self._attempts.make(
            choices, float("inf") if installs_anew else len(self._best.change)
        )
