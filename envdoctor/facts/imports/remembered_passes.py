"""Remembers a trial that passed, in the user's cache folder, until what it rested on changes."""

import contextlib
import hashlib
import json
import marshal
import os
import sys
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from envdoctor.base.files import names_in, text_or_empty

_FORMAT = 1
_MOST_KEPT = 100
# Compiled code reads variables unseen, so all of them count, but for those that differ from one
# terminal or job to the next. These count only if Python code read them.
_OF_THE_SESSION = (
    *("OLDPWD", "PWD", "SHLVL", "PS1", "COLUMNS", "LINES", "STY", "WINDOW", "TERM", "TMUX"),
    *("SSH_", "XDG_SESSION_", "DBUS_", "GPG_TTY", "VSCODE_", "ITERM_", "WT_", "SLURM_", "PBS_"),
)


class RememberedPass:
    """The place of one project's pass with one interpreter. No failure to use it is an error."""

    def __init__(self, place: object, inputs: object, variables: Mapping[str, str]) -> None:
        """`inputs` is all that decides the trial, apart from what its child reports."""
        self._variables, self._started = variables, time.time_ns()
        names = [name for name in variables if name != "_" and not name.startswith(_OF_THE_SESSION)]
        self._key = _digest((_FORMAT, inputs, self._values_of(names)))
        folder = _cache_folder(variables)
        self._file = folder / f"{_digest(place)[:32]}.json" if folder else None

    def recall(self) -> Any:
        """Returns what was kept with the pass, or None."""
        checksum, _, text = text_or_empty(self._file or "").partition("\n")
        if checksum != self._checksum(text):
            return None
        kept = json.loads(text)
        same_variables = kept["values"] == _digest(self._values_of(kept["variables"]))
        same = same_variables and kept["states"] == _digest_of_states(map(_state, kept["files"]))
        return kept["result"] if same else None

    def keep(self, result: object, files: list[str], variables: list[str]) -> None:
        states = list(map(_state, files))
        if self._file is None or any(state and state[0] >= self._started for state in states):
            return  # a file changed while the trial ran
        values = _digest(self._values_of(variables))
        kept = {"result": result, "files": files, "variables": variables, "values": values}
        text = json.dumps({**kept, "states": _digest_of_states(states)})
        folder, partial = self._file.parent, self._file.with_suffix(f".{os.getpid()}")
        with contextlib.suppress(OSError):
            try:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                with open(partial, "x", encoding="ascii", newline="") as file:
                    file.write(f"{self._checksum(text)}\n{text}")
                os.replace(partial, self._file)
            finally:
                partial.unlink(missing_ok=True)
            others = sorted((folder / name for name in names_in(folder)), key=os.path.getmtime)
            for old in others[:-_MOST_KEPT]:
                old.unlink()

    def _checksum(self, text: str) -> str:
        return hashlib.sha256((self._key + text).encode(errors="replace")).hexdigest()

    def _values_of(self, names: Iterable[str]) -> list[tuple[str, str | None]]:
        return [(name, self._variables.get(name)) for name in sorted(names)]


def _cache_folder(variables: Mapping[str, str]) -> Path | None:
    home = os.path.expanduser("~")
    usual = variables.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME", "")
    if os.path.isabs(usual):
        return Path(usual, "envdoctor", "passes")
    try:
        # Under sudo, a cache folder made by root would lock the user out of it.
        is_own = sys.platform == "win32" or os.stat(home).st_uid == os.geteuid()
    except OSError:
        return None
    return Path(home, ".cache", "envdoctor", "passes") if is_own else None


def _state(path: str) -> tuple[int, ...]:
    """The time of the last change comes first. Unlike the other, no program can set it back."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ()
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


def _digest_of_states(states: Iterable[tuple[int, ...]]) -> str:
    """There are thousands, and version 2 of marshal writes equal values alike and quickly."""
    return hashlib.sha256(marshal.dumps(list(states), 2)).hexdigest()


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
