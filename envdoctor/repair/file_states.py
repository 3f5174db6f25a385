"""What stands at a path, in enough detail to tell later whether it has changed."""

import os
import stat
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

_SECOND = 10**9


class FileState(NamedTuple):
    kind: str
    """`file`, `folder` or `link`."""
    mode: int
    uid: int
    gid: int
    size: int = 0
    modified: int = 0
    """In nanoseconds."""
    inode: int = 0
    target: str = ""
    """A link's."""


def state_of(path: Path) -> FileState | None:
    """Returns None if nothing is there, or what no installer makes: a socket, a junction."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    rights = stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid
    if stat.S_ISLNK(status.st_mode):
        return FileState("link", *rights, target=os.readlink(path))
    if stat.S_ISREG(status.st_mode):
        return FileState("file", *rights, status.st_size, status.st_mtime_ns, status.st_ino)
    is_folder = stat.S_ISDIR(status.st_mode) and not getattr(status, "st_reparse_tag", 0)
    return FileState("folder", *rights) if is_folder else None


def states_under(roots: Iterable[Path], left_out: Collection[Path]) -> dict[Path, FileState]:
    """Returns the roots and all below them, each folder before its entries. Follows no link."""
    states: dict[Path, FileState] = {}
    waiting = list(roots)
    while waiting:
        path = waiting.pop()
        if path not in states and path not in left_out and (state := state_of(path)):
            states[path] = state
            if state.kind == "folder" and os.access(path, os.R_OK | os.X_OK):
                waiting += path.iterdir()
    return states


def looks_same(now: FileState | None, then: FileState | None) -> bool:
    """Whether kind, size and time agree. An image's layer keeps only whole seconds."""
    if now is None or then is None:
        return now is then
    same_age = now.modified in (then.modified, then.modified // _SECOND * _SECOND)
    return same_age and (now.kind, now.size, now.target) == (then.kind, then.size, then.target)
