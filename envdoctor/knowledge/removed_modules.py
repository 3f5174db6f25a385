"""The modules that some Pythons have and others do not."""

from typing import NamedTuple

from envdoctor import knowledge
from envdoctor.base.text import version_numbers


class RemovedModule(NamedTuple):
    name: str
    why: str
    """Follows `which`: `Python 3.12 removed`."""
    install: str
    """The requirement that brings it back, if there is one."""
    instead: str
    shim: str
    """A module in site-packages whose presence means that it is back."""


def modules_absent_from(python: tuple[int, ...]) -> dict[str, RemovedModule]:
    absent = {}
    for row in knowledge.table("removed_modules")["group"]:
        if "removed" in row and python >= version_numbers(row["removed"]):
            why = row.get("text") or f"Python {row['removed']} removed"
        elif python < version_numbers(row.get("added", "0")):
            why = f"came with Python {row['added']}"
        else:
            continue
        for name in row["modules"].split():
            install = row.get("install", "").format(name)
            instead, shim = row.get("instead", ""), row.get("shim", "")
            absent[name] = RemovedModule(name, why, install, instead, shim)
    return absent
