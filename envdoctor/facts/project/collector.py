"""Collects what the readers of the project's files find, within limits."""

from collections.abc import Mapping
from pathlib import Path

from envdoctor.base.files import Unreadable, read_text
from envdoctor.base.units import MIB
from envdoctor.facts.project.model import CondaFile, Problem, Project, ProjectRequirement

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
            self.complain(file, f"is past the limit of {MOST_FILES} requirement files")
            raise TooMuch
        try:
            return read_text(file, limit)
        except Unreadable as failure:
            self.complain(file, failure.reason, named_at and f"It is named at {named_at}")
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
        )

    def _count_entry(self, file: Path) -> None:
        self._entries += 1
        if self._entries > MOST_ENTRIES:
            self._problems.pop(file, None)
            self.complain(file, f"is past the limit of {MOST_ENTRIES:,} requirements")
            raise TooMuch
