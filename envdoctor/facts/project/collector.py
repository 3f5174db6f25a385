"""Collects what the readers of the project's files find, within limits."""

import os
from collections.abc import Mapping
from pathlib import Path

from envdoctor.base.files import Unreadable, read_text
from envdoctor.base.text import printable
from envdoctor.base.units import MIB
from envdoctor.facts.project.model import (
    CondaFile,
    Lock,
    PackageSource,
    Problem,
    Project,
    ProjectRequirement,
    Role,
)

LARGEST_FILE = 4 * MIB
MOST_FILES = 200
MOST_ENTRIES = 10_000
_MOST_DETAILS = 5
_LONGEST_DETAIL = 120


class TooMuch(Exception):
    """The project is past a limit, so reading stops."""


class Collector:
    def __init__(self, folder: Path, variables: Mapping[str, str]) -> None:
        self.folder = folder
        self.variables = variables
        self.extras: set[Path] = set()
        """Files that stay optional whoever includes them."""
        self.with_options: set[Path] = set()
        self.with_hashes: set[Path] = set()
        self.conda_files: list[CondaFile] = []
        self.locks: list[Lock] = []
        self.sources: dict[str, PackageSource] = {}
        self.roots: set[Path] = set()
        """The pip files that have been read in their own right."""
        self._unread: dict[str, None] = {}
        self._index_options: dict[Path, tuple[str, ...]] = {}
        self._requirements: list[ProjectRequirement] = []
        self._unnamed: list[ProjectRequirement] = []
        self._problems: dict[Path, Problem] = {}
        self._files = 0
        self._entries = 0

    def text_of(self, file: Path, *, limit: int = LARGEST_FILE, named_at: str = "") -> str:
        """Empty, with a problem noted, if it cannot be read."""
        self._files += 1
        if self._files > MOST_FILES:
            self.give_up(file, f"is past the limit of {MOST_FILES} requirement files")
            raise TooMuch
        try:
            return read_text(file, limit)
        except Unreadable as failure:
            self.give_up(file, failure.reason, named_at and f"It is named at {named_at}")
            return ""

    def add(self, requirement: ProjectRequirement) -> None:
        self._count_entry(requirement.file)
        self._requirements.append(requirement)

    def add_unnamed(self, requirement: ProjectRequirement) -> None:
        self._count_entry(requirement.file)
        self._unnamed.append(requirement)

    def add_index_option(self, root: Path, *words: str) -> None:
        self._count_entry(root)
        self.with_options.add(root)
        self._index_options[root] = (*self._index_options.get(root, ()), *words)

    def reject(self, file: Path, line: int, entry: object) -> None:
        self._count_entry(file)
        # What follows `://` may be a login, which cutting the line short would hide from redaction.
        start, is_url, _ = str(entry).partition("://")
        shown = start[:_LONGEST_DETAIL] + ("://..." if is_url else "")
        self.complain(
            file, f"does not parse: line {line} is no requirement", f"line {line}: {shown}"
        )

    def complain(self, file: Path, reason: str, detail: str = "") -> None:
        """A file has one problem: its first, with the details of the next few."""
        known = self._problems.setdefault(file, Problem(file, reason))
        detail = detail or (f"It also {reason}" if reason != known.reason else "")
        if detail and detail not in known.details and len(known.details) < _MOST_DETAILS:
            self._problems[file] = known._replace(details=(*known.details, detail))

    def give_up(self, file: Path, reason: str, detail: str = "") -> None:
        """Notes a problem that leaves the whole file unread."""
        self.complain(file, reason, detail)
        self.skip(self.name_of(file))

    def skip(self, phrase: str) -> None:
        self._unread[printable(phrase)] = None

    def name_of(self, file: Path) -> str:
        inside = file.is_relative_to(self.folder)
        return os.fspath(file.relative_to(self.folder) if inside else file)

    def has_main(self, *names: str) -> bool:
        """Whether a file with one of these lower-case names has given a main requirement."""
        lines = (line for line in self._requirements if line.role == "main")
        return any(line.name != "python" and line.root.name.lower() in names for line in lines)

    def has_any(self, name: str) -> bool:
        """Whether the file with this lower-case name has given a requirement of any role."""
        lines = (line for line in self._requirements if line.name != "python")
        return any(line.root.name.lower() == name for line in lines)

    def role_of_another_way(self) -> Role:
        """Returns the role of a Pipfile or a lone lock: main, unless other files serve too."""
        lines = (line for line in self._requirements if line.name != "python")
        return "alternative" if any(line.role != "optional" for line in lines) else "main"

    def result(self) -> Project:
        return Project(
            self.folder,
            tuple(self._requirements),
            tuple(self._problems.values()),
            frozenset(self.with_options),
            frozenset(self.with_hashes),
            tuple(self.conda_files),
            self._index_options,
            tuple(self._unnamed),
            tuple(self._unread),
            tuple(self.locks),
            self.sources,
        )

    def _count_entry(self, file: Path) -> None:
        self._entries += 1
        if self._entries > MOST_ENTRIES:
            self._problems.pop(file, None)
            self.complain(file, f"is past the limit of {MOST_ENTRIES:,} requirements")
            self.skip(f"the requirements past the first {MOST_ENTRIES:,}")
            raise TooMuch
