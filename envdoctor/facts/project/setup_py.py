"""Reads the requirements that setup.py passes to setup(), without running it."""

import ast
import re
from pathlib import Path
from typing import Any

from envdoctor.base.files import Unreadable
from envdoctor.base.specs import Spec, parse_spec, project_of, satisfies
from envdoctor.base.text import canonical_name, listed
from envdoctor.facts.project.collector import Collector
from envdoctor.facts.project.model import ProjectRequirement, Role
from envdoctor.facts.project.pip_files import PipFiles, logical_lines
from envdoctor.facts.project.setup_flow import follow_setup
from envdoctor.facts.project.setup_values import UNKNOWN, Item, items_of
from envdoctor.facts.source.parsing import parse_exactly, read_code

_LISTS = (".txt", ".in", ".pip")


def read_setup_py(collector: Collector, file: Path) -> None:
    try:
        text, _ = read_code(file)
    except Unreadable as failure:
        collector.give_up(file, failure.reason)
        return
    tree = parse_exactly(text)
    if tree is None:  # it may be for another Python than envdoctor's, so this is no fault
        collector.skip(f"{file.name}, which does not parse")
        return
    keywords, texts = follow_setup(tree, file)
    if keywords is not None:
        _Setup(collector, file, tree, texts).read(keywords)
    elif re.search(r"install_requires|extras_require|\bsetup\(\s*\*\*", text):
        collector.skip(f"{file.name}'s requirements, which only running it would show")


class _Setup:
    def __init__(
        self, collector: Collector, file: Path, tree: ast.Module, texts: dict[Path, str]
    ) -> None:
        self._collector, self._file = collector, file
        self._own_name, self._found_some = "", False
        self._open: dict[str, None] = {}
        """The keywords whose values are not all known."""
        constants = (node for node in ast.walk(tree) if isinstance(node, ast.Constant))
        strings = [(node.lineno, node.value) for node in constants if isinstance(node.value, str)]
        self._places = {file: _places(sorted(strings))}
        for path, text in texts.items():
            if path.suffix.lower() in _LISTS:
                self._places[path] = _places([(1, text)])

    def read(self, keywords: dict[Any, Any]) -> None:
        if isinstance(name := keywords.get("name"), str):
            self._own_name = canonical_name(name)
        self._read_python(keywords.get("python_requires"))
        unpacked = UNKNOWN if UNKNOWN in keywords else None
        self._read_list("install_requires", keywords.get("install_requires", unpacked), "main")
        extras = keywords.get("extras_require") or {}
        for key, entries in (extras if isinstance(extras, dict) else {"*": UNKNOWN}).items():
            extra, _, marker = key.partition(":") if isinstance(key, str) else ("*", "", "")
            self._read_list("extras_require", entries, "optional" if extra else "main", marker)
        if self._open:
            parts = listed(list(self._open))
            whose = f"part of {self._file.name}'s" if self._found_some else f"{self._file.name}'s"
            self._collector.skip(f"{whose} {parts}, which only running it would show")

    def _read_python(self, specifier: Any) -> None:
        if isinstance(specifier, str) and specifier:
            line = self._places[self._file].get(specifier.strip(), 1)
            if satisfies("0", specifier) is None:
                self._collector.reject(self._file, line, specifier)
            else:
                spec = Spec("python", specifier.replace(" ", ""))
                self._collector.add(ProjectRequirement(spec, self._file, line, "main", self._file))
        elif specifier:
            self._open["python_requires"] = None

    def _read_list(self, keyword: str, value: Any, role: Role, marker: str = "") -> None:
        entries: dict[str, bool] = {}
        for text, certain in (
            [Item(value, True)] if isinstance(value, str) else items_of(value or [])
        ):
            if not isinstance(text, str) or (not certain and role == "main"):
                self._open[keyword] = None
            for _, entry in logical_lines(text) if isinstance(text, str) else ():
                entries[entry] = certain or entries.get(entry, False)
        self._found_some |= bool(entries) and keyword in self._open
        files = sorted(self._places, key=lambda path: -len(self._places[path].keys() & entries))
        for entry, certain in entries.items():
            file, line = self._place_of(entry, files)
            spec = parse_spec(entry)
            if spec and marker:
                both = f"({spec.marker}) and ({marker})" if spec.marker else marker
                spec = spec._replace(marker=both)
            if not spec and certain and role == "main":
                self._collector.reject(file, line, entry)
            elif spec and spec.name not in (self._own_name, "python"):
                self._add(ProjectRequirement(spec, file, line, role, file), certain)

    def _add(self, requirement: ProjectRequirement, certain: bool) -> None:
        self._collector.add(requirement if certain else requirement._replace(role="optional"))
        if requirement.file != self._file and requirement.file not in self._collector.roots:
            # For the indexes that it names, which setup.py has to leave out.
            PipFiles(self._collector, requirement.file, "optional").read_root()

    def _place_of(self, entry: str, files: list[Path]) -> tuple[Path, int]:
        """Returns where it is written, or else where its project is."""
        for key in (entry, f"name:{project_of(entry)}"):
            for file in files:
                if key in self._places[file]:
                    return file, self._places[file][key]
        return self._file, 1


def _places(texts: list[tuple[int, str]]) -> dict[str, int]:
    """Returns the first line number of each line of the texts, and of `name:` with its project."""
    places: dict[str, int] = {}
    for start, text in texts:
        for number, line in logical_lines(text):
            places.setdefault(line, start + number - 1)
            places.setdefault(f"name:{project_of(line[:200])}", start + number - 1)
    return places
