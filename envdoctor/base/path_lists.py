"""Variables that hold a list of paths, split as their readers split them."""

import os
import re
from collections.abc import Collection, Mapping

# From ld.so(8).
_SEPARATORS = {"LD_PRELOAD": "[: ]", "LD_LIBRARY_PATH": "[:;]"}


def entries_of(name: str, variables: Mapping[str, str]) -> list[str]:
    """Returns the entries as written. An empty one means the working folder, but for LD_PRELOAD."""
    value = variables.get(name)
    entries = re.split(_SEPARATORS.get(name, os.pathsep), value) if value else []
    return [entry for entry in entries if entry or name != "LD_PRELOAD"]


def value_without(name: str, removed: Collection[str], variables: Mapping[str, str]) -> str:
    """Returns the variable's value without these entries; empty if no path is left."""
    kept = [entry for entry in entries_of(name, variables) if entry not in removed]
    return os.pathsep.join(kept) if any(kept) else ""
