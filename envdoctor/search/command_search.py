"""One search for versions with which the user's command passes."""

import datetime
from collections.abc import Callable
from typing import NamedTuple

from envdoctor.base.secrets import redact
from envdoctor.base.text import count, listed
from envdoctor.model.findings import Fix
from envdoctor.model.settings import Settings
from envdoctor.search.attempts import Attempt, Attempts, without_path
from envdoctor.search.candidates import Change
from envdoctor.search.command_proof import CommandProof
from envdoctor.search.command_runs import CommandRun, UsersCommand
from envdoctor.search.final_fix import fix_for, say_pins
from envdoctor.search.outcome import SearchStopped
from envdoctor.search.search_tools import SearchTools, last_commit, search_tools
from envdoctor.search.strategy import Strategy
from envdoctor.search.timeline import Dates

_MOST_SECONDS = 3600.0
_LEAST_WAITS = 15
_MOST_FOLLOWED = 4


class CommandOptions(NamedTuple):
    command: UsersCommand
    as_of: datetime.datetime | None
    frameworks_may_move: bool
    say: Callable[[str], None]


class CommandResult(NamedTuple):
    fix: Fix | None = None
    why_not: str = ""
    held: tuple[str, ...] = ()
    """The suspects that it was not allowed to change."""


def search_for_command(
    settings: Settings, options: CommandOptions, failed: CommandRun
) -> CommandResult:
    seconds = max(_MOST_SECONDS, _LEAST_WAITS * options.command.wait_after(failed))
    try:
        with search_tools(settings, seconds, options.frameworks_may_move) as tools:
            return _CommandSearch(tools, options, failed).run()
    except SearchStopped as reason:
        return CommandResult(why_not=redact(f"The search for versions stopped: {reason}"))


class _CommandSearch:
    def __init__(self, tools: SearchTools, options: CommandOptions, failed: CommandRun) -> None:
        self._tools, self._as_of, self._say = tools, options.as_of, options.say
        self._say("Searching for versions that work. The command runs again for each try:")
        self._proof = CommandProof(
            tools.target, tools.shadow, options.command, failed, tools.deadline
        )
        self._told: dict[frozenset[tuple[str, str]], int] = {}
        self._held: dict[str, str] = {}
        self._stopped = ""

    def run(self) -> CommandResult:
        proof = self._proof
        if not proof.failure.concerns_versions:
            return CommandResult(why_not="No installed package has a part in this failure")
        best = self._find()
        if best is None and (furthest := proof.furthest_failure()):
            proof.accepted = furthest
            best = self._find()
        if best is None:
            self._say("")
            return CommandResult(why_not=redact(self._why_not()), held=tuple(self._held))
        run = proof.run_with(best.change)
        passed, further = "with which the command passed", "with which the command gets further"
        say_pins(best.change, self._say)
        self._say("")
        outcome = passed if run.passed else f"{further}, to {without_path(run.line)}"
        return CommandResult(fix_for(best, self._tools.target, outcome))

    def _find(self) -> Attempt | None:
        """Tries a little of each suspect, and then follows the likeliest further back."""
        candidates, failure = self._tools.candidates, self._proof.failure
        attempts = Attempts(candidates, self._proof, self._report)
        movable = [name for name in failure.suspects if not candidates.why_held(name)]
        followed = (
            failure._replace(suspects=(name,), is_pointed=True, known_range="")
            for name in movable[:_MOST_FOLLOWED]
        )
        dates = self._dates()
        for start in (failure, *(() if failure.is_pointed else followed)):
            strategy = Strategy(candidates, attempts, dates)
            best = strategy.find(Attempt({}, {}, [start]))
            self._held, self._stopped = self._held or strategy.held, strategy.stopped
            if best.change and not best.failures:
                return best
            if strategy.stopped:
                break
        return None

    def _dates(self) -> Dates:
        """The packages in a call's traceback may all be new, so an older commit goes first."""
        candidates, commit = self._tools.candidates, last_commit(self._tools.target)
        callers = (n for n in self._proof.failure.callers if n in candidates.installed)
        released = (candidates.released(name, candidates.installed[name]) for name in callers)
        earliest = min(filter(None, (commit, *released)), default=None)
        return Dates(self._as_of or earliest, commit)

    def _why_not(self) -> str:
        tried = f"in {count(len(self._told), 'try', 'tries')}" if self._told else "to try"
        first = f"The search found no working versions {tried}"
        if self._stopped:
            first = f"The search for versions stopped: {self._stopped}"
        held = (f"{name} stays, since it {why}" for name, why in list(self._held.items())[:4])
        return ". ".join(filter(None, [first, self._tools.uv.refusal, *held]))

    def _report(self, _: int, change: Change, verdict: str) -> None:
        """Each change is told once, and again if it turns out to break an import."""
        key, is_harm = frozenset(change.items()), "(this breaks " in verdict
        if key in self._told and not is_harm:
            return
        number = self._told.setdefault(key, len(self._told) + 1)
        if not is_harm and (own := self._proof.verdict_on(change)):
            verdict = without_path(own)[:120]
        tried = listed([f"{name} {version}" for name, version in change.items()], 4)
        self._say(f"  {number:2}. {tried}: {verdict}")
