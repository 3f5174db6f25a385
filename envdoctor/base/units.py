"""Sizes and durations as people write them."""

import re

from envdoctor.base.errors import UsageError

MIB = 1 << 20
GIB = 1 << 30
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_AMOUNT = r"\s*(\d{1,15}(?:\.\d{0,15})?|\.\d{1,15})\s*([a-z]*)\s*"


def size(amount: float) -> str:
    """Returns bytes as text: `64 MiB`, `1.5 GiB`."""
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if abs(amount) < 1024:
            return f"{round(amount, 1):g} {unit}"
        amount /= 1024
    return f"{round(amount, 1):g} TiB"


def parse_size(text: str, setting: str) -> int:
    """Returns bytes. `GiB` and a bare `G` are binary, `GB` is decimal."""
    found = re.fullmatch(_AMOUNT, text.lower())
    unit = re.fullmatch(r"([kmgt])(i?b?)", found[2]) if found else None
    if not found or not unit:
        raise UsageError(f"{setting} needs a size with its unit, such as 20GiB, not {text!r}")
    base: int = 1000 if unit[2] == "b" else 1024
    return int(float(found[1]) * base ** ("kmgt".index(unit[1]) + 1))


def parse_duration(text: str, setting: str) -> float:
    """Seconds, from `90`, `90s`, `30m` or `2h`."""
    found = re.fullmatch(_AMOUNT, text.lower())
    if not found or found[2] not in _SECONDS or not float(found[1]):
        raise UsageError(f"{setting} needs a time above zero, such as 30, 30s or 5m, not {text!r}")
    return float(found[1]) * _SECONDS[found[2]]
