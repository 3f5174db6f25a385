"""An installed package, as its metadata describes it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from envdoctor.base.files import Unreadable
from envdoctor.base.text import listed, version_numbers


class Distribution(NamedTuple):
    """One dist-info or egg-info. If it is damaged, the name and version come from its path."""

    name: str
    """Canonical: `pyyaml`."""
    version: str
    record: Path
    """The dist-info or egg-info itself, which may be a file."""
    location: Path
    """The sys.path entry that holds its modules."""
    metadata_file: Path
    metadata: bytes | Unreadable
    headers: Mapping[str, tuple[str, ...]]
    """name, version, requires-dist and requires-python, as far as the metadata has them."""
    requires: tuple[str, ...]
    """PEP 508 strings, not validated; an egg's requires.txt is converted."""
    installer: str
    """`pip`, `uv`, `conda`, `system` (the OS's package manager), another tool's name, or ``."""

    @property
    def title(self) -> str:
        """The name as the project spells it: `PyYAML`."""
        return self.headers.get("name", ("",))[0] or self.name

    @property
    def release(self) -> tuple[int, ...]:
        return version_numbers(self.version)


def titled(packages: Iterable[Distribution]) -> str:
    """Returns `pandas 2.0.3 and cftime 1.6.2`."""
    return listed(list(dict.fromkeys(f"{p.title} {p.version}".strip() for p in packages)), 4)
