"""The command that takes entries out of a path variable."""

import os
from collections.abc import Iterable
from pathlib import Path

from envdoctor.base import shell
from envdoctor.base.path_lists import entries_of, value_without
from envdoctor.model.settings import Settings


def removal_command(name: str, unwanted: Iterable[str | Path], settings: Settings) -> str:
    """Returns a command that also removes the other spellings of each unwanted path."""

    def real(entry: str | Path) -> str:
        return os.path.realpath(settings.working_folder / entry)

    paths = set(map(real, unwanted))
    removed = [entry for entry in entries_of(name, settings.variables) if real(entry) in paths]
    return shell.set_or_unset_variable(name, value_without(name, removed, settings.variables))
