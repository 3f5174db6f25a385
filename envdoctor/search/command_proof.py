"""Judges a change in the shadow by running the user's command there."""

import time

from envdoctor.engine.facts import Facts
from envdoctor.search.candidates import Change
from envdoctor.search.command_runs import CommandRun, UsersCommand
from envdoctor.search.command_suspects import failure_in, why_not_versions
from envdoctor.search.outcome import SearchStopped
from envdoctor.search.proof import Proof
from envdoctor.search.shadow import Shadow
from envdoctor.search.shadow_programs import ShadowPrograms
from envdoctor.search.suspects import ImportFailure


class CommandProof:
    """The command runs once for each change."""

    def __init__(
        self,
        target: Facts,
        shadow: Shadow,
        command: UsersCommand,
        original: CommandRun,
        deadline: float,
    ) -> None:
        """Raises SearchStopped unless the shadow, with no change, fails as the target did."""
        self._shadow, self._original, self._deadline = shadow, original, deadline
        self._programs = ShadowPrograms(target, shadow)
        self._command = command.by_name(self._programs.own_folder)
        self._wait = command.wait_after(original)
        self._runs: dict[frozenset[tuple[str, str]], tuple[CommandRun, ImportFailure]] = {}
        self.accepted = ""
        """The identity of a later failure that will do, since no change gets past it."""
        again, self.failure = self._outcome({})
        if again.identity != original.identity:
            raise SearchStopped(
                "the command must fail in the same way each time, and in its second run, "
                f"with nothing changed, {'it ended with ' if again.raised else ''}{again.line}"
            )
        self._imports = Proof(target, shadow, (), ())

    def run_with(self, change: Change) -> CommandRun:
        return self._outcome(change)[0]

    def failures_with(self, change: Change) -> list[ImportFailure]:
        run, failure = self._outcome(change)
        lead = 0 if run.passed else run.lead_over(self._original)
        # Such as missing data. But if another change passes, it has to do with versions after all.
        is_the_end = lead > 0 and why_not_versions(run, self._command.folder) and run.raised
        if is_the_end and not any(other.passed for other, _ in self._runs.values()):
            return []
        return [] if run.passed or run.identity == self.accepted else [failure]

    def harm_of(self, change: Change) -> list[ImportFailure]:
        broken = [failure for failure in self._imports.failures_with(change) if failure.is_harm]
        return broken or self._imports.harm_of(change)

    def furthest_failure(self) -> str:
        """Returns the identity of the latest failure, if any came later than the original."""
        furthest = self._original
        for run, _ in self._runs.values():
            if run.raised and run.lead_over(furthest) > 0 and run.lead_over(self._original) > 0:
                furthest = run
        return "" if furthest is self._original else furthest.identity

    def verdict_on(self, change: Change) -> str:
        """Returns how its run went, for the line of its try."""
        if frozenset(change.items()) not in self._runs:  # it did not build
            return ""
        run = self.run_with(change)
        if run.passed:
            return "passes" + (f" ({run.line})" if run.result.timed_out else "")
        lead = run.lead_over(self._original)
        return ("fails later: " if lead > 0 else "fails earlier: " if lead else "") + run.line

    def _outcome(self, change: Change) -> tuple[CommandRun, ImportFailure]:
        key = frozenset(change.items())
        if key not in self._runs:
            run = self._run(change)
            lead, folder = run.lead_over(self._original), self._command.folder
            # A failure that is no later may be the change's own doing, which is worth few tries.
            with self._shadow.facts_with(change) as facts:
                self._runs[key] = (
                    run,
                    failure_in(run, facts, folder, guesses=lead > 0 or not change),
                )
            if not run.passed and lead >= 0:
                self._wait = max(self._wait, self._command.wait_after(run))
        return self._runs[key]

    def _run(self, change: Change) -> CommandRun:
        with self._programs.with_change(change) as folders:
            seconds = min(self._wait, self._deadline - time.monotonic())
            run = self._command.run(folders, seconds)
            if run.result.timed_out and seconds < self._wait:
                raise SearchStopped("its time ran out")
            if not change and not self._programs.python_has_started:
                raise SearchStopped(
                    "the command chooses its own Python, so no other versions can be tried with "
                    "it. Let it call `python` from PATH, without activating an environment"
                )
        if run.result.timed_out and self._original.result.stdout and not run.result.stdout:
            stuck = "it hung before it printed what it prints now"
            return run._replace(result=run.result._replace(status=1, timed_out=False, stderr=stuck))
        return run
