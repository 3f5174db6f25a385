"""The steps of a repair, as data. `envdoctor fix` is the only code that carries them out."""

from pathlib import Path
from typing import NamedTuple


class WriteFile(NamedTuple):
    """Replaces a file's content, or creates the file if `old` is None."""

    path: Path
    old: bytes | None
    new: bytes


class MoveAside(NamedTuple):
    """Moves a file or folder into the journal's backup."""

    path: Path


class Rename(NamedTuple):
    """Never overwrites the destination."""

    path: Path
    destination: Path


class RunInstaller(NamedTuple):
    """Runs pip, uv or conda. What it changes in the environment is backed up."""

    command: tuple[str, ...]


class Remind(NamedTuple):
    """What the user may have to do once the other steps are done. It is only printed."""

    description: str
    command: str | None = None


Step = WriteFile | MoveAside | Rename | RunInstaller | Remind
