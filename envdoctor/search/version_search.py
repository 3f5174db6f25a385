"""One search, from the target as it is to a fix with exact pins."""

import datetime
import re
from collections.abc import Callable
from typing import NamedTuple

from envdoctor.base.secrets import redact
from envdoctor.base.text import count, dotted, listed
from envdoctor.engine.vetting import vetted_fix
from envdoctor.facts.packages.requirements import Requirements
from envdoctor.facts.project.model import Project
from envdoctor.facts.python.interpreter import Interpreter
from envdoctor.fixes.resolver import range_of
from envdoctor.knowledge.frameworks import is_framework
from envdoctor.model.findings import Fix
from envdoctor.model.settings import Settings
from envdoctor.search.attempts import Attempt, Attempts
from envdoctor.search.candidates import Change
from envdoctor.search.final_fix import fix_for, say_pins
from envdoctor.search.outcome import SearchResult, SearchStopped
from envdoctor.search.proof import Proof
from envdoctor.search.python_search import PythonFault, PythonSearch
from envdoctor.search.search_tools import SearchTools, last_commit, search_tools
from envdoctor.search.strategy import Strategy
from envdoctor.search.suspects import ImportFailure
from envdoctor.search.timeline import Dates

_MOST_SECONDS = 900.0


class SearchOptions(NamedTuple):
    modules: frozenset[str]
    """The top-level modules whose failures are to be cured."""
    unmet: frozenset[str]
    """The projects on which the requirements are to be met."""
    own_code: frozenset[str]
    """The keys of the findings that only another Python could cure."""
    as_of: datetime.datetime | None
    frameworks_may_move: bool
    say: Callable[[str], None]


def search(settings: Settings, options: SearchOptions) -> SearchResult:
    try:
        with search_tools(settings, _MOST_SECONDS, options.frameworks_may_move) as tools:
            return _Search(tools, options).run()
    except SearchStopped as reason:
        return SearchResult(why_not=redact(f"The search for versions stopped: {reason}"))


class _Search:
    def __init__(self, tools: SearchTools, options: SearchOptions) -> None:
        target, uv, self._candidates, shadow, scratch, deadline = tools
        self._target, self._uv, self._options, self._say = target, uv, options, options.say
        is_special = target.get(Project).with_hashes or any(
            map(self._candidates.why_untouchable, options.unmet)
        )
        self._unmet = frozenset[str]() if is_special else options.unmet
        self._unresolved = ""
        self._proof = Proof(target, shadow, options.modules, self._unmet)
        self._attempts = Attempts(self._candidates, self._proof, self._report)
        dates = Dates(options.as_of, last_commit(target))
        self._strategy = Strategy(self._candidates, self._attempts, dates)
        self._pythons = PythonSearch(target, uv, self._candidates, scratch, deadline, self._say)

    def run(self) -> SearchResult:
        unchanged, unmet = Attempt({}, {}, self._proof.to_cure), self._unmet
        if not (unchanged.failures or unmet):
            why_not = "The search found no failure that another version could cure"
            return SearchResult(why_not=why_not, other_python=self._other_python(unchanged))
        self._say("Searching for versions that work, beside the environment:")
        refused, best = frozenset[str](), self._best_meeting(unmet)
        if best is None:  # the installer then gets its own chance
            self._unresolved = f"The requirements could not be tried: {self._why_unresolved()}"
            self._say(f"  {self._unresolved}")
            unmet = frozenset()
            best = self._best_meeting(unmet) or unchanged
        if harm := _harm_in(best):  # the missing packages may still do without the other pins
            refused = unmet.intersection(self._candidates.installed) or unmet
            best = self._best_meeting(unmet - refused)
            if best is None or _harm_in(best):
                best, refused = unchanged, unmet
        remaining = {failure.identity for failure in best.failures}
        result = SearchResult(
            fix_for(best, self._target) if best.change else None,
            helped=frozenset(
                f.top_level for f in unchanged.failures if f.identity not in remaining
            ),
            left=frozenset(failure.top_level for failure in best.failures),
            met=unmet - refused,
            refused=refused,
            has_judged=self._attempts.has_judged,
            why_not=redact(self._why_not(harm)),
            held=tuple(self._strategy.held),
            other_python=self._other_python(best),
        )
        if not (result.has_judged or self._unresolved):
            self._say(
                f"  {'. '.join(['No other version could be tried', *self._uv.not_built.values()])}"
            )
        say_pins(best.change, self._say)
        self._say("")
        return result

    def _best_meeting(self, unmet: frozenset[str]) -> Attempt | None:
        """Returns None if these requirements cannot be installed."""
        on = self._target.get(Requirements).on
        self._candidates.required = {name: range_of(name, on[name]) for name in sorted(unmet)}
        self._attempts.tolerated = set()
        if unmet:
            self._say(f"      Fetching {listed(sorted(unmet), 4)}, which the project requires")
        start = self._attempts.make({}) if unmet else Attempt({}, {}, self._proof.to_cure)
        if start and unmet:
            self._attempts.tolerated = {failure.step for failure in start.failures}
            start = self._attempts.with_harm(start)
        return self._strategy.find(start) if start else None

    def _why_unresolved(self) -> str:
        why = next(iter(self._uv.not_built.values()), self._uv.conflict)
        return redact(re.sub(r"^.*?cause: | hint: .*", "", why))[:400].rstrip(".")

    def _why_not(self, harm: ImportFailure | None) -> str:
        strategy, tries = self._strategy, self._attempts.count
        tried = f"in {count(tries, 'try', 'tries')}" if tries else "to try"
        first = self._unresolved or f"The search found no working versions {tried}"
        if strategy.stopped:
            first = f"The search for versions stopped: {strategy.stopped}"
        if harm:
            broken = f"`{harm.code}`" if harm.step else "what works"
            first = f"That was tried, and it broke {broken}: {harm.line}. {first}"
        not_built = (why for why in self._uv.not_built.values() if why[:100] not in first)
        held = (f"{name} stays, since it {why}" for name, why in strategy.held.items())
        return ". ".join(filter(None, [first, self._uv.refusal, *not_built, *held]))

    def _other_python(self, best: Attempt) -> Fix | None:
        failures = [
            f for f in (*best.failures, *self._strategy.furthest.failures) if f.concerns_versions
        ]
        failures = failures if best.failures else []
        this = f"Python {dotted(self._target.get(Interpreter).version[:2])}"
        callers = tuple(failure.callers[-1] for failure in failures if failure.callers)
        date, own_code = self._strategy.timeline.date_of(best, callers), self._options.own_code
        # Neither the script's own use of a name nor a missing package points to the Python.
        installed = self._candidates.installed.keys()
        may_be_python = any(
            f.callers not in ((), f.suspects[:1]) and installed >= set(f.suspects) for f in failures
        )
        too_new = [] if own_code else self._strategy.too_new_for(best)
        pointed = dict.fromkeys(f.suspects[0] for f in failures if f.is_pointed)
        late = [
            name
            for name in filter(is_framework, pointed)
            if date and not self._candidates.why_held(name)
            if self._candidates.came_after(name, date)
        ]
        if own_code:
            why = f"the code was not written for {this}"
        elif self._unresolved:
            if not (self._uv.not_built or self._uv.lacked_wheels):
                return None
            why = f"the requirements have wheels for it, and not for {this}"
        elif blamed := [failure for failure in failures if failure.blames_python]:
            why = f"{blamed[0].top_level} was not written for {this}"
        elif date and late:
            why = f"the code is from {date:%Y}, before {listed(late)} had a wheel for {this}"
            fault = PythonFault(why, date, set(callers) - set(late), needs_older_framework=True)
            return self._python_for(fault)
        elif too_new:
            why = f"no wheel of {listed(too_new)} for {this} has what the script uses"
        elif not (date and may_be_python) or any(map(is_framework, self._strategy.held)):
            return None
        else:
            why = ""
        return self._python_for(PythonFault(why, date, callers, own_code, too_new))

    def _python_for(self, fault: PythonFault) -> Fix | None:
        try:
            fix = self._pythons.find(fault)
        except SearchStopped:
            return None
        return fix and vetted_fix(fix)

    def _report(self, number: int, change: Change, verdict: str) -> None:
        tried = listed([f"{name} {version}" for name, version in change.items()], 4)
        self._say(f"  {number:2}. {tried}: {verdict}")


def _harm_in(attempt: Attempt) -> ImportFailure | None:
    return next((failure for failure in attempt.failures if failure.is_harm), None)
