"""`envdoctor fix`."""

import contextlib
import datetime
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from envdoctor.base.errors import CannotTell, NotApplicable, UsageError
from envdoctor.base.process import Children
from envdoctor.base.secrets import redact
from envdoctor.base.text import is_under
from envdoctor.cli import fix_run, options
from envdoctor.cli.examining import ending_children_on_signals, examine_with_progress
from envdoctor.facts.python.interpreter import Startup, start_target
from envdoctor.facts.python.site import find_site
from envdoctor.facts.python.target import find_target
from envdoctor.fixes.installer import find_own_command
from envdoctor.jobs.request import requested_settings
from envdoctor.model.report import Report
from envdoctor.model.settings import Settings
from envdoctor.output import repairs as output
from envdoctor.output.console import Console
from envdoctor.output.formats import write_json
from envdoctor.output.repairs import Terminal
from envdoctor.repair.executor import Executor
from envdoctor.repair.failures import CannotRepair
from envdoctor.repair.offers import FixOptions
from envdoctor.repair.session import Session
from envdoctor.repair.undo import undo
from envdoctor.repair.write_policy import WritePolicy, write_policy_for
from envdoctor.search.command_runs import UsersCommand
from envdoctor.search.proven_fixes import ProvenFixes

_METADATA = "packages.metadata"
# Enough to learn where the target lives. Whether it hangs is for the checks to find out.
_SECONDS_TO_LOCATE = 10.0

EggInfo = Annotated[
    bool,
    typer.Option("--egg-info", help="Repair only package metadata. Loses nothing and never asks."),
]
AsOf = Annotated[
    str | None,
    typer.Option(
        "--as-of", metavar="DATE", help="The date when the project last worked, such as 2022-06-30."
    ),
]
Run = Annotated[
    str | None,
    typer.Option(
        "--run",
        metavar="COMMAND",
        help="Search for versions with which this command passes. It is run several times.",
    ),
]
RunFor = Annotated[
    str | None,
    typer.Option(
        "--run-for",
        metavar="SECONDS",
        help="The command of --run passes if it lasts this long with no traceback.",
    ),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the exact changes and make none.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Apply every repair without asking.")]
Undo = Annotated[
    bool, typer.Option("--undo", help="Take back the last run that changed something.")
]
Json = Annotated[
    bool, typer.Option("--json", help="Print the result as JSON, and the rest to stderr.")
]


def command(
    context: typer.Context,
    job: options.JobArgument = None,
    egg_info: EggInfo = False,
    as_of: AsOf = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    undoing: Undo = False,
    python: options.Python = None,
    only: options.Only = None,
    skip: options.Skip = None,
    ignore: options.Ignore = None,
    deep: options.Deep = None,
    quick: options.Quick = None,
    gpus: options.Gpus = None,
    gpu_memory: options.GpuMemory = None,
    model: options.Model = None,
    timeout: options.Timeout = None,
    as_json: Json = False,
    run: Run = None,
    run_for: RunFor = None,
) -> int:
    """Repair what the checks find, with a backup.

    Asks before it touches your own files or runs an installer. Exits with 0 when done, 1 if an
    available repair was not made, and 2 for bad usage. --timeout applies to each round of checks.
    """
    if undoing and (only or skip or ignore):
        raise UsageError("--undo takes back a whole run: leave out --only, --skip and --ignore")
    last_worked = None if as_of is None else _end_of(as_of)
    if run is None and run_for is not None:
        raise UsageError("--run-for needs --run, which names the command")
    if run is not None and (undoing or egg_info or quick):
        raise UsageError("--run searches for versions: leave out --undo, --egg-info and --quick")
    if run is None:
        to_run, settings = None, requested_settings(job or (), options.given(context))
    else:
        to_run = fix_run.users_command(run, run_for)
        settings = fix_run.settings_for(to_run, job or (), options.given(context))
    named = settings.only if only else ()
    if egg_info:
        settings = _metadata_only(settings, named, skipped=settings.skip if skip else ())
    terminal = Terminal(Console(sys.stderr if as_json else sys.stdout), yes, dry_run)
    policy = _locate(settings)
    try:
        with (
            _sharing_bytecode(settings) as settings,
            Executor(policy, settings, terminal.say) as executor,
        ):
            if undoing:
                return _undo(executor, terminal.console, dry_run, as_json)
            fix_options = FixOptions(policy, egg_info, named)
            return _repair(settings, fix_options, last_worked, to_run, executor, terminal, as_json)
    except CannotRepair as trouble:
        Console(sys.stderr).line(f"envdoctor: {redact(str(trouble))}")
        return 1


@contextlib.contextmanager
def _sharing_bytecode(settings: Settings) -> Iterator[Settings]:
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # with no temporary folder, each trial compiles anew
            made = tempfile.TemporaryDirectory(prefix="envdoctor-", ignore_cleanup_errors=True)
            settings = settings._replace(bytecode_store=Path(stack.enter_context(made), "bytecode"))
        yield settings


def _repair(
    settings: Settings,
    fix_options: FixOptions,
    last_worked: datetime.datetime | None,
    to_run: UsersCommand | None,
    executor: Executor,
    terminal: Terminal,
    as_json: bool,
) -> int:
    proven = ProvenFixes(
        settings,
        as_of=last_worked,
        named_checks=fix_options.named_checks,
        import_path=fix_options.policy.import_path,
        say=terminal.say,
    )
    by_command = None
    if to_run:
        from envdoctor.search.command_fixes import COMMAND, CommandFixes  # it loads the search
        from envdoctor.search.command_search import CommandOptions

        may_move = "python.imports" in fix_options.named_checks
        if may_move:
            fix_options = fix_options._replace(named_checks=(*fix_options.named_checks, COMMAND))
        by_command = CommandFixes(
            settings,
            CommandOptions(to_run, last_worked, may_move, terminal.say),
            proven,
            offers_in=lambda report: {offer.identity for offer in fix_options.offers(report)},
        )

    def examine() -> Report:
        report = examine_with_progress(settings)
        with ending_children_on_signals():
            return (by_command or proven).added_to(report)

    session = Session(examine, fix_options, executor, terminal)
    outcome = session.preview() if terminal.dry_run else session.repair()
    metadata = outcome.report.checks[0] if fix_options.lossless_only else None
    if metadata and metadata.status in ("unknown", "skipped") and not outcome.applied:
        raise CannotRepair(f"the metadata was not examined: {metadata.summary}")
    journal = executor.run.folder if executor.run and executor.changed else None
    output.print_outcome(outcome, fix_options, terminal)
    if journal:
        command = find_own_command(settings)("fix", "--undo")
        output.print_undo_hint(journal, command, terminal.console)
    if as_json:
        write_json(output.outcome_to_json(outcome, fix_options, journal))
    is_unsolved = by_command.fails if by_command else proven.gave_up
    return int(bool(outcome.undone or outcome.unconfirmed or is_unsolved))


def _undo(executor: Executor, console: Console, dry_run: bool, as_json: bool) -> int:
    undoing = undo(executor, dry_run=dry_run)
    output.print_undoing(undoing, console, dry_run=dry_run)
    if as_json:
        write_json(output.undoing_to_json(undoing))
    return int(undoing is not None and not undoing.is_complete)


def _end_of(date: str) -> datetime.datetime:
    try:
        day = datetime.datetime.strptime(date, "%Y-%m-%d")
    except ValueError:
        raise UsageError(f"--as-of must be a date such as 2022-06-30, not {date!r}") from None
    return day.replace(hour=23, minute=59, second=59, tzinfo=datetime.timezone.utc)


def _metadata_only(
    settings: Settings, named: tuple[str, ...], skipped: tuple[str, ...]
) -> Settings:
    excluded = any(is_under(_METADATA, prefix) for prefix in skipped)
    if excluded or not all(is_under(_METADATA, prefix) for prefix in named):
        raise UsageError(f"--egg-info means --only {_METADATA}, and the other flags contradict it")
    return settings._replace(only=(_METADATA,), skip=skipped)


def _locate(settings: Settings) -> WritePolicy:
    if settings.env_wrapper:  # the job's Python is not known, but its own files can be mended
        return WritePolicy(None, (), ())
    target = find_target(settings)
    deadline = time.monotonic() + min(settings.timeout, _SECONDS_TO_LOCATE)
    children = Children(deadline, settings.variables)
    try:
        with ending_children_on_signals():
            startup = start_target(target, settings, children)
    except CannotTell:
        startup = Startup(None)
    finally:
        children.end_all()
    try:
        return write_policy_for(settings, target, find_site(target, startup))
    except NotApplicable:
        return write_policy_for(settings, target, None)
