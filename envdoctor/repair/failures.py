"""Why a change was not made, in the user's terms."""

import errno
import os
from pathlib import Path

_FULL = "the disk that holds {} is full"
_CAUSES = {
    errno.ENOSPC: _FULL,
    getattr(errno, "EDQUOT", -1): "your disk quota for {} is used up",
    errno.EFBIG: "the file size limit (ulimit -f) leaves no space to write in {}",
    errno.EROFS: "{} is on a read-only file system",
    errno.EACCES: "permission denied: {} is read-only for this user",
    errno.EPERM: "permission denied: this user may not change {}",
}
_WINDOWS_FILE_IN_USE = (32, 33)


class CannotRepair(Exception):
    """The message names the cause."""


def cause_of(error: OSError, near: Path) -> CannotRepair:
    """Words the failure. `near` stands in for the file's name, which a failed write lacks."""
    named = error.filename if isinstance(error.filename, str | Path) else near
    if getattr(error, "winerror", None) in _WINDOWS_FILE_IN_USE:
        return CannotRepair(f"another program has {named} open")
    known = _CAUSES.get(error.errno or 0)
    return CannotRepair(known.format(named) if known else f"{named}: {error.strerror or error}")


def require_writable(folder: Path) -> None:
    """Finds out before anything is journalled."""
    if os.path.isdir(folder) and not os.access(folder, os.W_OK | os.X_OK):
        read_only = hasattr(os, "statvfs") and os.statvfs(folder).f_flag & os.ST_RDONLY
        raise CannotRepair(_CAUSES[errno.EROFS if read_only else errno.EACCES].format(folder))
