"""What `envdoctor fix` prints and asks."""

import contextlib
import difflib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from envdoctor.base import shell
from envdoctor.base.secrets import redact
from envdoctor.base.text import count, unicode_codec
from envdoctor.model.findings import Fix
from envdoctor.model.repairs import MoveAside, Remind, Rename, RunInstaller, Step, WriteFile
from envdoctor.model.report import SCHEMA, finding_to_json
from envdoctor.output.console import Console
from envdoctor.output.text import print_finding, print_fixes
from envdoctor.repair.failures import CannotRepair
from envdoctor.repair.installers import InstallerFailed
from envdoctor.repair.offers import FixOptions, OfferedRepair
from envdoctor.repair.session import ONLY_SHOWN, Outcome
from envdoctor.repair.undo import Reversal, Undoing

_LONGEST_LINE = 2000
_LONGEST_REPEATED = 400


class Terminal(NamedTuple):
    """The dialogue of a session."""

    console: Console
    yes: bool
    dry_run: bool

    def say(self, text: str) -> None:
        self.console.line((redact(text), "dim"))
        self.console.stream.flush()

    def show(self, offer: OfferedRepair) -> None:
        console, in_full = self.console, offer.asks or self.dry_run
        print_finding(offer.finding._replace(fixes=(offer.fix._replace(command=None),)), console)
        for step in () if offer.objection else offer.fix.steps:
            if not isinstance(step, Remind):
                console.line("    ", redact(describe(step)))
            for line in _difference(step) if in_full and isinstance(step, WriteFile) else ():
                console.line("      ", (redact(line), "green" if line[0] == "+" else "dim"))
        console.line()
        console.stream.flush()

    def agrees(self, offer: OfferedRepair) -> bool:
        if self.yes or not (sys.stdin and sys.stdin.isatty()):
            return self.yes
        asked_on = self.console.stream if self.console.stream.isatty() else sys.stderr
        about = "" if asked_on is self.console.stream else f" ({offer.finding.key!a})"
        print(f"Apply it{about}? [y/N] ", end="", file=asked_on, flush=True)
        with contextlib.suppress(OSError, UnicodeError):
            return sys.stdin.readline().strip().lower() in ("y", "yes")
        return False

    def failed(self, trouble: CannotRepair) -> None:
        self.console.paragraph(redact(str(trouble)), ("Not done: ", "red"))
        if isinstance(trouble, InstallerFailed):
            print_fixes(trouble.fixes, self.console)
        self.console.line()


def describe(step: Step) -> str:
    if isinstance(step, WriteFile):
        return f"{'create' if step.old is None else 'rewrite'} {step.path}"
    if isinstance(step, MoveAside):
        return f"move aside {step.path}"
    if isinstance(step, Rename):
        return f"rename {step.path} to {step.destination}"
    if isinstance(step, RunInstaller):
        return f"run {shell.command(*step.command)}"
    return step.description


def print_outcome(outcome: Outcome, fix_options: FixOptions, terminal: Terminal) -> None:
    console = terminal.console
    for finding in outcome.cured:
        console.line(console.symbol("ok"), " cured  ", finding.key)
    for finding in outcome.unconfirmed:
        console.line(console.symbol("unknown"), " not confirmed  ", finding.key)
    for key in sorted(outcome.undone.keys() - {fault.key for fault in outcome.report.faults}):
        console.paragraph(
            redact(f"{key}: {outcome.undone[key]}"), console.symbol("error"), " failed "
        )
    for check in outcome.report.checks:
        if check.status == "unknown":
            console.paragraph(f"{check.id}: {check.summary}", console.symbol("unknown"), " ")
    printed: dict[tuple[str, str | None], str] = {}
    for finding in outcome.report.faults:
        lead = (console.symbol(finding.severity), " left   ")
        reason = outcome.undone.get(finding.key)
        if reason == ONLY_SHOWN:
            continue
        if reason:
            console.paragraph(redact(f"{finding.key}: {reason}"), *lead)
            continue
        console.paragraph(f"{finding.key}: {finding.message}", *lead)
        print_fixes(tuple(_once(fix, finding.key, printed) for fix in finding.fixes), console)
        if fix_options.holds_back(finding) and not fix_options.lossless_only:
            hint = f"This replaces a framework, so fix offers it only with --only {finding.check}"
            console.paragraph(hint, "  ", style="dim")
    steps = (step for offer in outcome.applied for step in offer.fix.steps)
    for reminder in (step for step in steps if isinstance(step, Remind)):
        console.paragraph(redact(reminder.description), ("Next: ", "yellow"))
        if reminder.command:
            console.command(redact(reminder.command), indent=6)
    verdict = _verdict(outcome, terminal.dry_run)
    console.paragraph(verdict, style="red" if outcome.undone else "green")


def _once(fix: Fix, key: str, printed: dict[tuple[str, str | None], str]) -> Fix:
    """A command with all the pins of an environment is too long to print for each finding."""
    first = printed.setdefault((fix.description, fix.command), key)
    is_repeat = first != key and len(fix.command or "") > _LONGEST_REPEATED
    return Fix(f"Run the command that is given for {first}") if is_repeat else fix


def print_undo_hint(folder: Path, command: str, console: Console) -> None:
    console.paragraph(f"The journal and backups are in {folder}. To take this run back:")
    console.command(command)


def outcome_to_json(
    outcome: Outcome, fix_options: FixOptions, journal: Path | None
) -> dict[str, Any]:
    def steps(offer: OfferedRepair | None) -> list[str]:
        sound = offer.fix.steps if offer and not offer.objection else ()
        return [redact(describe(step)) for step in sound]

    left = [
        finding_to_json(finding)
        | {"reason": redact(outcome.undone.get(finding.key, "")) or None}
        | {"steps": steps(fix_options.offer_for(finding))}
        for finding in outcome.report.faults
    ]
    return {
        "schema": SCHEMA,
        "applied": [{"key": offer.finding.key, "steps": steps(offer)} for offer in outcome.applied],
        "cured": [finding.key for finding in outcome.cured],
        "left": left,
        "journal": str(journal) if journal else None,
    }


def print_undoing(undoing: Undoing | None, console: Console, *, dry_run: bool) -> None:
    if undoing is None:
        console.line("Nothing to undo.")
        return
    for reversal in undoing.reversals:
        status = "error" if reversal.refusal else "ok"
        status = "warning" if reversal.change.command and not reversal.change.backup else status
        console.paragraph(_describe_reversal(reversal, dry_run), console.symbol(status), " ")
    if not undoing.is_complete:
        console.paragraph(
            "Not everything was taken back. Remove what blocks it and undo again, or give "
            f"up by deleting {undoing.run.folder}",
            style="red",
        )
    elif dry_run:
        console.line("Dry run: nothing was changed.")


def undoing_to_json(undoing: Undoing | None) -> dict[str, Any]:
    changes = [
        {
            "action": change.action,
            "path": str(path) if change.path else None,
            "command": change.command or None,
            "refusal": refusal,
        }
        for change, path, refusal, _ in (undoing.reversals if undoing else ())
    ]
    return {"schema": SCHEMA, "changes": changes}


def _describe_reversal(reversal: Reversal, dry_run: bool) -> str:
    change = reversal.change
    if change.action == "install" and not change.backup:
        return f"an installer's run cannot be undone: {change.command}"
    if reversal.refusal:
        return f"not restored: {reversal.refusal}"
    if change.action == "install":
        kept = f"; the newer files are in {reversal.displaced}" if reversal.displaced else ""
        return f"{'would take' if dry_run else 'took'} back {change.command}{kept}"
    if change.action == "write" and change.old is None:
        return f"{'would remove' if dry_run else 'removed'} {reversal.path}"
    return f"{'would restore' if dry_run else 'restored'} {reversal.path}"


def _verdict(outcome: Outcome, dry_run: bool) -> str:
    left, offered = len(outcome.report.faults), len(outcome.undone)
    if dry_run and offered:
        return f"Dry run: nothing was changed. {count(offered, 'repair')} on offer."
    if not outcome.cured and not left and not offered:
        silent = any(check.status == "unknown" for check in outcome.report.checks)
        return "Nothing to repair" + (" in the checks that answered." if silent else ".")
    return f"{len(outcome.cured)} cured, {left} left."


def _difference(step: WriteFile) -> Iterator[str]:
    old = step.old or b""
    if codec := unicode_codec(old):
        yield f"(it is now in {codec})"
        old = old.decode(codec, "replace").encode()
    before, after = ([*map(_as_text, data.splitlines())] for data in (old, step.new))
    lines = difflib.unified_diff(before, after, n=0, lineterm="")
    yield from (line for number, line in enumerate(lines) if number > 1)


def _as_text(line: bytes) -> str:
    try:
        return line.decode()[:_LONGEST_LINE]
    except UnicodeDecodeError:
        return line[:_LONGEST_LINE].decode("ascii", "backslashreplace")
