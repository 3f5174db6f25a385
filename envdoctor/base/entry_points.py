"""Finds plug-ins in envdoctor's own environment, however damaged its other packages are."""

import os
import sys
from typing import TYPE_CHECKING

from envdoctor.base.files import names_in, text_or_empty

if TYPE_CHECKING:
    from importlib_metadata import EntryPoint


def entry_points(group: str) -> "list[EntryPoint]":
    """Returns the group's. `importlib_metadata.entry_points` raises on any corrupt file."""
    found: dict[tuple[str, str], EntryPoint] = {}
    for folder in filter(None, sys.path):
        for record in names_in(folder):
            if record.endswith((".dist-info", ".egg-info")) and not record.startswith("~"):
                text = text_or_empty(os.path.join(folder, record, "entry_points.txt"))
                if f"[{group}]" in text:
                    found |= {(entry.name, entry.value): entry for entry in _parse(text, group)}
    return [found[key] for key in sorted(found)]


def _parse(text: str, group: str) -> "list[EntryPoint]":
    from importlib_metadata import EntryPoint

    entries = []
    for line in text.partition(f"[{group}]")[2].partition("\n[")[0].splitlines():
        name, _, value = (part.strip() for part in line.partition("="))
        if EntryPoint.pattern.match(value) and not name.startswith("#"):
            entries.append(EntryPoint(name, value, group))
    return entries
