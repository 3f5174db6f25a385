"""Tells whose file a library is, and which version, from disk wherever the disk says."""

import functools
import mmap
import os
import re
from pathlib import Path

from envdoctor.base.process import Children, child_script
from envdoctor.base.record import ListedFile, Record
from envdoctor.base.text import version_numbers
from envdoctor.facts.cuda.libraries import LibraryCopy
from envdoctor.facts.cuda.library_names import WHEELS
from envdoctor.facts.frameworks.model import Build, Version
from envdoctor.facts.frameworks.reading import cudnn_in_headers
from envdoctor.facts.packages.installed import Packages
from envdoctor.model.distribution import Distribution

_LOAD_SECONDS = 10


class LibraryIdentifier:
    def __init__(self, build: Build, packages: Packages, children: Children) -> None:
        self._build, self._children = build, children
        self._wheels = [record for record in packages.records if record.name.startswith("nvidia-")]
        self._read_record = functools.cache(Record)

    def wheels_of(self, stem: str) -> list[Distribution]:
        name = f"nvidia-{WHEELS.get(stem, stem)}"
        return [
            wheel for wheel in self._wheels if name in (wheel.name, wheel.name.rpartition("-cu")[0])
        ]

    def files_of(self, wheel: Distribution) -> Record:
        return self._read_record(wheel.record)

    def identify(self, stem: str, path: str, why: str, *, may_load: bool = False) -> LibraryCopy:
        wheels = self.wheels_of(stem)
        rows = [(wheel, row) for wheel in wheels if (row := self._row_in(wheel, path))]
        actual = os.path.getsize(path) if rows else 0
        intact = [wheel for wheel, row in rows if row.size == actual]
        # If two wheels' files are equally long, the later one has overwritten the other.
        wheel = max(intact, key=lambda package: os.stat(package.record).st_mtime_ns, default=None)
        named = version_numbers(os.path.realpath(path).rpartition(".so.")[2])
        version, claimants = wheel.release if wheel else named, tuple(wheel for wheel, _ in rows)
        if may_load and len(version) < 2:
            version = self._cudnn_version(path, claimants) or version
        altered = not intact and any(row.size is not None for _, row in rows)
        return LibraryCopy(path, why, version, wheel, claimants, altered=altered)

    def _row_in(self, wheel: Distribution, path: str) -> ListedFile | None:
        if path.endswith(".so") and os.path.islink(path):  # a link that the user added
            path = os.path.join(os.path.dirname(path), os.readlink(path))
        relative = path.removeprefix(f"{wheel.location}{os.sep}").replace(os.sep, "/")
        files = self.files_of(wheel)
        unlisted = relative.startswith("nvidia/") and not files.binaries
        return ListedFile(relative, "", None) if unlisted else files.row(relative)

    def _came_with_the_build(self, path: str) -> bool:
        """Whether it is the build's own. On Windows, people copy another over torch's cuDNN."""
        if not Path(path).is_relative_to(self._build.folder):
            return False
        row = self._row_in(self._build.distribution, path)
        return not row or row.size in (None, os.path.getsize(path))

    def _cudnn_version(self, path: str, claimants: tuple[Distribution, ...]) -> Version:
        if self._build.cudnn[1:] and self._came_with_the_build(path):
            return self._build.cudnn
        # A header is often left behind by another copy, so the library has the first word.
        script = child_script("ask_cudnn")
        for number in self._children.run_own_python(script, path, timeout=_LOAD_SECONDS).answers:
            return decoded_cudnn(number)
        in_header = cudnn_in_headers(Path(path).parent.parent / "include")
        return in_header or (claimants[0].release if claimants else ())


def decoded_cudnn(number: int) -> Version:
    """Returns 8.9.2 for 8902. From 9 on the minor has two digits: 92400 is 9.24.0."""
    major, rest = divmod(number, 10000 if number >= 90000 else 1000)
    return (major, *divmod(rest, 100)) if major else ()


def search_file(path: str, pattern: bytes) -> str:
    """Returns the first match in a file of any size, or nothing."""
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            found = re.search(pattern, data)
            text = found[0].decode() if found else ""
            del found  # it would keep the map from closing
            return text
    except (OSError, ValueError):
        return ""
