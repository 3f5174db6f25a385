"""Holds the lock and the open run, and applies one fix at a time."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from envdoctor.base import shell
from envdoctor.base.files import text_or_empty
from envdoctor.base.secrets import redact
from envdoctor.model.repairs import RunInstaller, Step
from envdoctor.model.settings import Settings
from envdoctor.repair import changes, disk
from envdoctor.repair.failures import CannotRepair, cause_of
from envdoctor.repair.installers import run_installer, running_pip
from envdoctor.repair.journal import Change, Journal, JournalRun
from envdoctor.repair.write_policy import WritePolicy, paths_of

Say = Callable[[str], None]


class Executor(contextlib.ExitStack):
    """Writes nothing, not even the lock, until there is a change to make."""

    def __init__(self, policy: WritePolicy, settings: Settings, say: Say) -> None:
        super().__init__()
        self.policy = policy
        self.journal = Journal(policy, settings.variables)
        self.run: JournalRun | None = None
        self.changed = False
        self._settings = settings
        self._say = say
        self._locked = False

    def lock(self) -> bool:
        """Locks, and settles an interrupted run. Returns whether it waited for another `fix`."""
        if self._locked:
            return False
        home = self.journal.home
        with naming_the_cause(home):
            disk.make_folder(home)
            waited = self._acquire(home / "lock")
            self._locked = True
            if pid := self.policy.prefix and running_pip(self.policy.prefix):
                raise Locked(f"pip (process {pid}) is changing this environment: let it finish")
            self._resume()
        return waited

    def clear_up_after_interruption(self) -> None:
        if any(map(_is_unsettled, self._writable_runs())):
            self.lock()

    def apply(self, steps: Sequence[Step], finding: str) -> None:
        """Applies all the steps or, as far as they can be taken back, none."""
        first = len(self.run.changes) if self.run else 0
        try:
            for step in steps:
                with naming_the_cause(next(iter(paths_of(step)), self.journal.home).parent):
                    self._apply(step, finding)
            self._supersede(self.run.changes[first:] if self.run else [])
        except CannotRepair:
            self._roll_back(self.run.changes[first:] if self.run else [])
            raise
        finally:
            self.changed |= bool(self.run and set(self.run.changes[first:]) & self._done())

    def finish(self) -> None:
        # A run left open is only continued by the next one, which loses nothing.
        with contextlib.suppress(OSError):
            if self.run and not self.run.in_state("planned", "copied"):
                self.run.finish()

    def _apply(self, step: Step, finding: str) -> None:
        # Again, since an earlier step may have changed where a path leads.
        if objection := self.policy.objection(step):
            raise CannotRepair(objection)
        if isinstance(step, RunInstaller):
            run = self._open_run()
            change = run.plan("install", finding, command=redact(shell.command(*step.command)))
            try:
                run_installer(step.command, self._settings, self._say)
            finally:
                run.mark(change, "done")
        elif isinstance(step, changes.FileStep) and changes.is_needed(step):
            changes.make(step, self._open_run(), finding)

    def _open_run(self) -> JournalRun:
        self.lock()
        self.run = self.run or self.journal.start_run()
        return self.run

    def _done(self) -> set[Change]:
        return set(self.run.in_state("done") if self.run else ())

    def _roll_back(self, made: list[Change]) -> None:
        for change in reversed(made):
            if self.run and change in self._done() and change.action != "install":
                with contextlib.suppress(OSError, CannotRepair):  # `--undo` can still do it
                    changes.take_back(self.run, change)

    def _supersede(self, made: list[Change]) -> None:
        """Keeps undo from restoring what made way for an installer, which would be a duplicate."""
        if self.run and made and made[-1].action == "install":
            for change in made:
                if change.action == "move-aside":
                    with contextlib.suppress(OSError):
                        self.run.mark(change, "superseded")

    def _resume(self) -> None:
        runs = self._writable_runs()
        for run in runs:
            for change in run.in_state("planned", "copied"):
                try:
                    changes.settle(run, change)
                except CannotRepair as trouble:
                    self._say(f"An interrupted change could not be cleared up: {trouble}")
                    run.mark(change, "done")  # so its backup stays, and `--undo` names it
        if runs and not runs[-1].finished:
            self.run = runs[-1]
            self._say("An earlier fix was interrupted; --undo treats it and this one as one run.")

    def _writable_runs(self) -> list[JournalRun]:
        return [run for run in self.journal.runs()[0] if os.access(run.folder, os.W_OK)]

    def _acquire(self, file: Path) -> bool:
        from filelock import FileLock, Timeout

        lock, holder = FileLock(file), file.with_name("holder")
        other = ""
        try:
            try:
                lock.acquire(timeout=0)
            except Timeout:
                pid = text_or_empty(holder, 64).strip()
                other = "another envdoctor fix" + (f" (process {pid})" if pid.isdigit() else "")
                self._say(f"Waiting for {other} to finish.")
                lock.acquire(timeout=self._settings.timeout)
        except Timeout:
            raise Locked(f"{other} is still running and holds the lock {file}") from None
        self.callback(lock.release)
        with contextlib.suppress(OSError):  # only a courtesy, and the disk may be full
            disk.inherit_owner(file)
            disk.discard(holder)
            disk.write_new(holder, str(os.getpid()).encode())
        self.callback(_discard_if_possible, holder)
        return bool(other)


class Locked(CannotRepair):
    """Another `fix`, or pip, is at work in this environment."""


@contextlib.contextmanager
def naming_the_cause(near: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise cause_of(error, near) from None


def _is_unsettled(run: JournalRun) -> bool:
    return not run.finished or bool(run.in_state("planned", "copied"))


def _discard_if_possible(path: Path) -> None:
    with contextlib.suppress(OSError):
        disk.discard(path)
