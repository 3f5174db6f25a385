"""What conda has installed in an environment, from its records in conda-meta."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from envdoctor.base.files import Unreadable, names_in, read_bytes
from envdoctor.base.units import MIB

_LARGEST_RECORD = 64 * MIB


class CondaPackage(NamedTuple):
    name: str
    version: str
    build: str


class CondaRecords:
    """The names are listed at once. A record is read only when it is asked about."""

    def __init__(self, prefix: Path) -> None:
        self._folder = prefix / "conda-meta"
        files = (name for name in sorted(names_in(self._folder)) if name.endswith(".json"))
        parts = (file.removesuffix(".json").rsplit("-", 2) for file in files)
        self.packages = [CondaPackage(*fields) for fields in parts if len(fields) == 3]
        self._contents: dict[CondaPackage, bytes] = {}

    def owner_of(self, path: str) -> CondaPackage | None:
        """`path` is a file or folder, relative to the prefix and with forward slashes."""
        return next((package for package in self.packages if self._lists(package, '"', path)), None)

    def holds(self, package: CondaPackage, name: str) -> bool:
        """Whether it has a file or folder of this name, at any depth."""
        return self._lists(package, "/", name)

    def _lists(self, package: CondaPackage, before: str, path: str) -> bool:
        import json

        if package not in self._contents:
            content, file = b"", self._folder / f"{'-'.join(package)}.json"
            with contextlib.suppress(Unreadable):
                content = read_bytes(file, _LARGEST_RECORD)
            self._contents[package] = content
        start = (before + json.dumps(path)[1:-1]).encode()
        return any(start + after in self._contents[package] for after in (b'"', b"/"))
