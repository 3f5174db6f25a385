"""Linux's table of mounts. Elsewhere it is empty."""

import os
import re
from typing import NamedTuple

from envdoctor.base.files import Unreadable, read_bytes


class Mount(NamedTuple):
    point: str
    root: str
    """The folder of the file system that is mounted there."""
    kind: str
    options: tuple[str, ...]
    """The file system's own."""


def read_mounts(table: str = "/proc/self/mountinfo") -> list[Mount]:
    """Returns the mounts, oldest first. The format is in proc_pid_mountinfo(5)."""
    try:
        lines = os.fsdecode(read_bytes(table)).split("\n")
    except Unreadable:
        return []
    mounts = []
    for line in lines:
        own, _, shared = line.partition(" - ")
        first, last = own.split(" "), shared.split(" ")
        if len(first) > 4 and len(last) > 2:
            options = tuple(last[2].split(","))
            mounts.append(Mount(_unescaped(first[4]), _unescaped(first[3]), last[0], options))
    return mounts


def _unescaped(field: str) -> str:
    if "\\" not in field:
        return field
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), field)
