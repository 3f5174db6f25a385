"""The record of each run's changes, written before they are made. docs/fixing.md has the format."""

import contextlib
import hashlib
import json
import os
from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple

from envdoctor import __version__
from envdoctor.base.files import Unreadable, names_in, read_bytes
from envdoctor.base.units import MIB
from envdoctor.repair import disk
from envdoctor.repair.failures import CannotRepair
from envdoctor.repair.write_policy import JOURNAL_FOLDER, WritePolicy

FORMAT = 2
_READABLE_FORMATS = (1, 2)
_LENGTH_MARK = "lines-"
_FILE = "journal.jsonl"
_LIMIT = 64 * MIB
_ACTIONS = ("write", "move-aside", "rename", "install")


class Change(NamedTuple):
    number: int
    action: str
    finding: str
    path: str = ""
    """Relative to the environment where it lies inside, so that a copy undoes its own files."""
    destination: str = ""
    old: str | None = None
    """SHA-256 of the content; None if there was no file."""
    new: str | None = None
    command: str = ""
    backup: str = ""
    """`files` for an install that can be taken back, as none of format 1 can."""


class JournalRun:
    """One folder of the journal. Lines are only ever added to its file."""

    def __init__(self, folder: Path, prefix: Path | None) -> None:
        self.folder = folder
        self.created = ""
        self.changes: list[Change] = []
        self.states: dict[int, str] = {}
        """By change: `planned`, `copied`, `done`, `abandoned`, `superseded` or `undone`."""
        self.finished = False
        self._lines = 0
        """How many numbered lines it has. Format 1 wrote none."""
        self._prefix = prefix

    def in_state(self, *states: str) -> list[Change]:
        return [change for change in self.changes if self.states[change.number] in states]

    def plan(self, action: str, finding: str, **fields: Any) -> Change:
        stored = {k: self.stored(v) if isinstance(v, Path) else v for k, v in fields.items()}
        number = max(self.states, default=0) + 1
        self.append({"change": number, "action": action, "finding": finding, **stored})
        return self.changes[-1]

    def mark(self, change: Change, state: str) -> None:
        self.append({"change": change.number, "state": state})

    def finish(self) -> None:
        self.append({"finished": True})
        with contextlib.suppress(FileExistsError):  # shows later if the last lines are lost
            disk.write_new(self.folder / f"{_LENGTH_MARK}{self._lines}", b"")

    def place(self, stored: str) -> Path:
        return self._prefix / stored if self._prefix else Path(stored)

    def backup_of(self, change: Change) -> Path:
        return self.folder / str(change.number) / Path(change.path).name

    def append(self, entry: Mapping[str, Any]) -> None:
        entry = {**entry, "line": self._lines + 1}
        disk.unshare(self.folder / _FILE)
        # The newline comes first, so that a line cut short by a full disk spoils no other.
        with open(self.folder / _FILE, "ab", buffering=0) as file:
            line = memoryview(b"\n" + json.dumps(entry).encode())
            while line:
                line = line[file.write(line) :]
            self._take_in(entry)  # it is in the file even if syncing fails
            os.fsync(file.fileno())

    def load(self) -> "JournalRun":
        file = self.folder / _FILE
        names = names_in(self.folder)  # first, since another `fix` may be adding to both
        try:
            entries = [_parsed(line) for line in read_bytes(file, _LIMIT).splitlines()]
            version = entries[0]["format"]
            if version not in _READABLE_FORMATS:
                raise CannotRepair(
                    f"{file} has format {version}, and this envdoctor reads up to {FORMAT}: "
                    "use the newer envdoctor that wrote it"
                )
            for entry in entries:
                if not self._follows(entry):
                    raise _lost_lines(file)
                self._take_in(entry)
            if not all(map(self._accounts_for, names)):
                raise _lost_lines(file)
        except Unreadable as failure:
            raise CannotRepair(f"the journal {failure}") from None
        except (LookupError, TypeError):
            raise CannotRepair(
                f"the journal {file} is damaged; its backups are beside it"
            ) from None
        return self

    def _follows(self, entry: Mapping[str, Any]) -> bool:
        """Whether nothing is missing between the lines so far and this one."""
        if entry.get("line", self._lines + 1) != self._lines + 1:
            return False
        if "action" in entry:
            return bool(entry["change"] <= len(self.changes) + 1)
        return "state" not in entry or entry["change"] in self.states

    def _accounts_for(self, name: str) -> bool:
        """Whether the lines reach as far as this backup, or this mark of their number, shows."""
        number = name.removeprefix(_LENGTH_MARK)
        if not (number.isascii() and number.isdigit()):
            return True
        return int(number) <= (len(self.changes) if number == name else self._lines)

    def _take_in(self, entry: Mapping[str, Any]) -> None:
        self._lines = entry.get("line", self._lines)
        if "format" in entry:
            self.created = str(entry["created"])
        elif "action" in entry:
            known = {name: entry[name] for name in Change._fields[1:] if name in entry}
            change = Change(entry["change"], **known)
            texts = all(isinstance(value, str) or value is None for value in known.values())
            is_next = change.number > max(self.states, default=0)
            if change.action not in _ACTIONS or not is_next or not texts:
                raise TypeError
            self.changes.append(change)
            self.states[change.number] = "planned"
        elif "state" in entry:
            self.states[entry["change"]] = entry["state"]
        elif "finished" in entry:
            self.finished = True

    def stored(self, path: Path) -> str:
        if self._prefix and path.is_relative_to(self._prefix):
            return path.relative_to(self._prefix).as_posix()
        return str(path)


class Journal:
    """All runs for one environment."""

    def __init__(self, policy: WritePolicy, variables: Mapping[str, str]) -> None:
        self._prefix = prefix = policy.prefix
        name = hashlib.sha256(os.fsencode(os.path.normcase(prefix or ""))).hexdigest()[:16]
        self._homes = [_state_folder(variables) / "envdoctor" / name]
        beside = prefix / JOURNAL_FOLDER if prefix else None
        if beside and not _is_redirected(beside):
            self._homes.insert(0, beside)
        # On Windows, site.py adds the prefix whenever Python gets that far.
        self._prefix_is_on_path = os.name == "nt" or prefix in policy.import_path

    @property
    def home(self) -> Path:
        """Where new runs go. Old ones are looked for in both places, since sys.path can change."""
        first, fallback = self._homes[0], self._homes[-1]
        writable = os.access(first if os.path.exists(first) else first.parent, os.W_OK | os.X_OK)
        return first if writable and not self._prefix_is_on_path else fallback

    def runs(self) -> tuple[list[JournalRun], list[CannotRepair]]:
        """Returns the runs, oldest first, and what ails an unreadable one that may be newest."""
        runs, troubles = [], []
        for home in self._homes:
            unread = []
            for number in _run_numbers(home):
                folder = home / f"{number:04}"
                if os.path.lexists(folder / _FILE) and not _is_redirected(folder):
                    try:
                        runs.append(JournalRun(folder, self._prefix).load())
                    except CannotRepair as trouble:
                        unread.append(trouble)
                    else:
                        unread = [] if runs[-1].in_state("done", "copied") else unread
            troubles += unread
        # Within one folder the numbers decide, since a clock can be set back.
        if len({run.folder.parent for run in runs}) > 1:
            runs.sort(key=lambda run: run.created)
        return runs, troubles

    def start_run(self) -> JournalRun:
        home = self.home
        run = JournalRun(home / f"{max(_run_numbers(home), default=0) + 1:04}", self._prefix)
        created = datetime.now(timezone.utc).isoformat(timespec="microseconds")
        header = {"format": FORMAT, "envdoctor": __version__, "created": created}
        disk.make_folder(run.folder)
        try:
            disk.write_new(run.folder / "new", json.dumps(header).encode())
            disk.replace(run.folder / "new", run.folder / _FILE)
        except OSError:
            disk.discard(run.folder)
            raise
        return run.load()


def digest(content: bytes | None) -> str | None:
    return None if content is None else hashlib.sha256(content).hexdigest()


def _lost_lines(file: Path) -> CannotRepair:
    return CannotRepair(
        f"the journal {file} has lost lines, so an undo would be partial; its backups are beside it"
    )


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):  # cut short
        return {}
    return entry if isinstance(entry, dict) else {}


def _run_numbers(home: Path) -> list[int]:
    return sorted(int(name) for name in names_in(home) if name.isascii() and name.isdigit())


def _is_redirected(folder: Path) -> bool:
    return os.path.islink(folder) or (os.path.lexists(folder) and not os.path.isdir(folder))


def _state_folder(variables: Mapping[str, str]) -> Path:
    named = variables.get("LOCALAPPDATA" if os.name == "nt" else "XDG_STATE_HOME", "")
    default = os.path.join(os.path.expanduser("~"), ".local", "state")
    return Path(named if os.path.isabs(named) else default)
