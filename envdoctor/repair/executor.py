"""Holds the lock and the open run, and applies one fix at a time."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from envdoctor.base.files import text_or_empty
from envdoctor.model.repairs import RunInstaller, Step
from envdoctor.model.settings import Settings
from envdoctor.repair import changes, disk
from envdoctor.repair.failures import CannotRepair, cause_of
from envdoctor.repair.journal import Change, Journal, JournalRun
from envdoctor.repair.running_installers import running_installer
from envdoctor.repair.transaction import Transaction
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
        self._saw_installer = False

    def lock(self) -> bool:
        """Locks, and settles an interrupted run. Returns whether to check again first."""
        if self._locked:
            return False
        home = self.journal.home
        with naming_the_cause(home):
            disk.make_folder(home)
            waited = self._acquire(home / "lock")
            self._locked = True
            self._require_no_installer()
            self._resume()
        return waited or self._saw_installer

    def clear_up_after_interruption(self) -> None:
        if any(map(_is_unsettled, self._writable_runs())):
            self.lock()
        # If it ends during the checks, they may have taken its unfinished work for damage.
        self._saw_installer = bool(self._installer_at_work())

    def apply(self, steps: Sequence[Step], finding: str) -> None:
        """Applies all the steps or, as far as they can be taken back, none."""
        self._require_no_installer()
        first = len(self.run.changes) if self.run else 0
        try:
            for installs, group in itertools.groupby(steps, lambda s: isinstance(s, RunInstaller)):
                (self._install if installs else self._change_files)(list(group), finding)
        except (CannotRepair, KeyboardInterrupt):
            self._roll_back(self.run.changes[first:] if self.run else [])
            raise
        finally:
            self.changed |= bool(self.run and set(self.run.changes[first:]) & self._in_effect())

    def finish(self) -> None:
        # A run left open is only continued by the next one, which loses nothing.
        with contextlib.suppress(OSError):
            if self.run and not self.run.in_state("planned", "copied"):
                self.run.finish()

    def _change_files(self, steps: list[Step], finding: str) -> None:
        for step in steps:
            with naming_the_cause(next(iter(paths_of(step)), self.journal.home).parent):
                self._require_allowed(step)
                if isinstance(step, changes.FileStep) and changes.is_needed(step):
                    changes.make(step, self._open_run(), finding)

    def _install(self, steps: list[Step], finding: str) -> None:
        for step in steps:
            self._require_allowed(step)
        commands = [tuple(map(str, s.command)) for s in steps if isinstance(s, RunInstaller)]
        with naming_the_cause(self.journal.home.parent):
            run = self._open_run()
            Transaction(commands, finding, run, self.policy, self._settings, self._say).apply()

    def _require_allowed(self, step: Step) -> None:
        """Asks again, since an earlier step may have changed where a path leads."""
        if objection := self.policy.objection(step):
            raise CannotRepair(objection)

    def _installer_at_work(self) -> str | None:
        return running_installer(self.policy.prefix) if self.policy.prefix else None

    def _require_no_installer(self) -> None:
        if installer := self._installer_at_work():
            raise Locked(f"{installer} is changing this environment: let it finish")

    def _open_run(self) -> JournalRun:
        self.lock()
        self.run = self.run or self.journal.start_run()
        return self.run

    def _in_effect(self) -> set[Change]:
        return set(self.run.in_state("done", "copied") if self.run else ())

    def _roll_back(self, made: list[Change]) -> None:
        for change in reversed(made):
            if self.run and change in self._in_effect():
                if self.run.states[change.number] == "done":
                    with contextlib.suppress(OSError, CannotRepair):  # `--undo` can still do it
                        changes.take_back(self.run, change)
                if change.backup and change in self._in_effect():
                    return  # what made way for the installer would now be a duplicate

    def _resume(self) -> None:
        runs = self._writable_runs()
        for run in runs:
            for change in run.in_state("planned", "copied"):
                if change.backup and run.states[change.number] == "copied":
                    self._say(f"`{change.command}` was cut short; --undo takes it back.")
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
    """Another `fix`, or an installer, is at work in this environment."""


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
