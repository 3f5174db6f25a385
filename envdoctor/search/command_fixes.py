"""Puts the failure of the command of `fix --run` into a report, with the fix that cures it."""

from collections.abc import Callable
from pathlib import Path

from envdoctor.base import shell
from envdoctor.base.secrets import redact
from envdoctor.engine.vetting import vetted_fix
from envdoctor.fixes.installer import find_own_command
from envdoctor.knowledge.frameworks import is_framework
from envdoctor.model.findings import Finding, Fix
from envdoctor.model.report import Report
from envdoctor.model.settings import Settings
from envdoctor.search.command_runs import CommandRun
from envdoctor.search.command_search import CommandOptions, search_for_command
from envdoctor.search.command_suspects import why_not_versions
from envdoctor.search.proven_fixes import ProvenFixes

COMMAND = "command"
"""The key of the finding."""


class CommandFixes:
    """The checks' errors are repaired first, since they explain more than a traceback does."""

    def __init__(
        self,
        settings: Settings,
        options: CommandOptions,
        proven: ProvenFixes,
        offers_in: Callable[[Report], set[str]],
    ) -> None:
        self._settings, self._options, self._say = settings, options, options.say
        self._proven, self._offers_in = proven, offers_in
        self._offered: set[str] = set()
        self._slowest: CommandRun | None = None
        self._searched: tuple[str, list[Fix]] | None = None
        self.fails = False
        """The command failed in its last run."""

    def added_to(self, report: Report) -> Report:
        """Runs the command. Returns the report with only what may be the cause of its failure."""
        run = self._run(report)
        if run.passed:
            return report._replace(findings=())
        errors = [finding for finding in report.findings if finding.severity == "error"]
        if reason := why_not_versions(run, self._options.command.folder):
            errors = [e._replace(fixes=tuple(map(_only_printed, e.fixes))) for e in errors]
            fixes = [Fix(f"No other version of a package was tried, since {_lowered(reason)}")]
        else:
            errors = list(self._proven.added_to(report._replace(findings=tuple(errors))).findings)
            offers = self._offers_in(report._replace(findings=tuple(errors)))
            is_waiting = bool(offers - self._offered) or self._proven.gave_up
            self._offered |= offers
            fixes = [Fix("Repair the other errors first")] if is_waiting else self._search(run)
        return report._replace(findings=(*errors, self._finding(run, fixes)))

    def _run(self, report: Report) -> CommandRun:
        command = self._options.command
        seconds = command.wait_after(self._slowest)
        self._say(f"Running `{command.line}`, for at most {seconds:.0f} s.")
        run = command.run([Path(report.python).parent] if report.python else [], seconds)
        self.fails = not run.passed
        if run.passed:
            is_first = self._slowest is None
            self._say(f"The command {'already passes' if is_first else 'passes now'}: {run.line}.")
            if is_first and run.result.timed_out:
                self._say("If it fails later than that, give it more time with --run-for SECONDS.")
        elif self._slowest is None or run.result.seconds > self._slowest.result.seconds:
            self._slowest = run
        return run

    def _search(self, run: CommandRun) -> list[Fix]:
        """Searches once: that search has already gone on from each failure to the next."""
        if self._searched is None:
            result = search_for_command(self._settings, self._options, run)
            fixes = [result.fix or Fix(result.why_not)]
            framework = next(filter(is_framework, result.held), "")
            if framework and not self._options.frameworks_may_move:
                fixes.append(Fix(f"Search again, and let it replace {framework}", self._again()))
            self._searched = run.identity, fixes
        identity, fixes = self._searched
        if identity == run.identity:
            return fixes
        return [Fix("The first failure is cured. The search found no versions that cure this one")]

    def _again(self) -> str:
        settings, (command, as_of, _, _) = self._settings, self._options
        path = [shell.short_path(settings.script, command.folder)] if settings.script else []
        flags = ["--run", command.line, "--only", "python.imports"]
        flags += ["--run-for", f"{command.seconds:g}"] if command.seconds else []
        flags += ["--as-of", f"{as_of:%Y-%m-%d}"] if as_of else []
        return find_own_command(settings)("fix", *path, *flags)

    def _finding(self, run: CommandRun, fixes: list[Fix]) -> Finding:
        command, place = self._options.command, ""
        if frame := run.frame:
            place = f" at {shell.short_path(Path(frame.path), command.folder)}:{frame.line}"
        message = redact(f"`{command.line}` fails{place}: {run.line}")
        return Finding("error", message, fixes=tuple(map(vetted_fix, fixes)), check=COMMAND)


def _only_printed(fix: Fix) -> Fix:
    return fix._replace(steps=(), automatic=False)


def _lowered(sentence: str) -> str:
    """`The GPU ...` goes on after a comma, and `CUDA ...` keeps its capitals."""
    return sentence[0].lower() + sentence[1:] if sentence[1:2].islower() else sentence
