"""The tables that facts, checks and fixes share. Each names its source and its date."""

from pathlib import Path
from typing import Any

from envdoctor.base.files import load_table


def table(name: str) -> dict[str, Any]:
    """Returns the parsed `NAME.toml` of this folder."""
    return load_table(Path(__file__).with_name(f"{name}.toml"))
