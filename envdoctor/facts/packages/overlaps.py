"""Packages that installed different files under the same name."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from envdoctor.base.files import text_or_empty
from envdoctor.base.record import ListedFile
from envdoctor.facts.packages.file_lists import FileList, FileLists
from envdoctor.model.distribution import Distribution

# Names that careless wheels install by accident, and that nobody imports.
STRAYS = frozenset(
    (
        *("test", "tests", "testing", "doc", "docs", "example", "examples", "sample", "samples"),
        *("demo", "demos", "script", "scripts", "benchmark", "benchmarks", "build", "bin"),
        *("setup", "conftest", "__init__", "__main__"),
    )
)
# pytest's `py.py` stands in for the `py` package, and means to give way to it.
_STAND_INS = ("py",)
_SHORT = 1000
_Rows = dict[str, ListedFile]


class Overlap(NamedTuple):
    packages: tuple[Distribution, ...]
    paths: frozenset[str]
    """Every importable file that they share."""
    example: str
    """One on whose content they disagree, or the `x.py` that another's `x/` hides."""


def find_overlaps(packages: list[Distribution], lists: FileLists) -> list[Overlap]:
    owners: dict[tuple[object, str], list[Distribution]] = {}
    for package in packages:
        for name in lists.of(package).top_levels - STRAYS:
            owners.setdefault((package.location, name), []).append(package)
    found: dict[frozenset[str], Overlap] = {}
    for (_, name), sharing in owners.items():
        if len(sharing) > 1:
            for overlap in _among(sharing, name, lists):
                found.setdefault(frozenset(package.name for package in overlap.packages), overlap)
    return _merged(list(found.values()))


def _among(sharing: list[Distribution], top_level: str, lists: FileLists) -> list[Overlap]:
    rows = [_importable(lists.of(package), top_level) for package in sharing]
    claims: dict[str, list[int]] = {}
    for index, own in enumerate(rows):
        for path in own:
            claims.setdefault(path, []).append(index)
    disputed: dict[tuple[int, int], list[str]] = {}
    for path, indexes in claims.items():
        # A list without hashes, such as an egg's, cannot show that the contents are the same.
        contents = {index: rows[index][path].digest or index for index in indexes}
        owners = {content: index for index, content in contents.items()}
        if len(owners) > 1 and not _is_namespace(sharing[0], path):
            # One rival for each is enough to join them all, and keeps this linear.
            for index in indexes:
                rival = next(i for content, i in owners.items() if content != contents[index])
                disputed.setdefault((index, rival), []).append(path)
    overlaps = [
        Overlap((sharing[a], sharing[b]), frozenset(rows[a].keys() & rows[b].keys()), paths[0])
        for (a, b), paths in disputed.items()
        if not _only_share_a_folder(rows[a], rows[b], sharing[a].location)
    ]
    return [
        overlap
        for overlap in overlaps or _hidden_by_a_folder(sharing, top_level, claims)
        if {package.installer for package in overlap.packages} not in ({"conda"}, {"system"})
    ]


def _hidden_by_a_folder(
    sharing: list[Distribution], name: str, claims: dict[str, list[int]]
) -> list[Overlap]:
    """They share no file, but Python takes one's `x/` and never the other's `x.py`."""
    paths = (f"{name}/__init__.py", f"{name}.py")
    if name in _STAND_INS or not all(path in claims for path in paths):
        return []
    winner, hidden = (sharing[claims[path][0]] for path in paths)
    are_there = all(os.path.isfile(winner.location / path) for path in paths)
    is_clash = are_there and winner is not hidden
    return [Overlap((winner, hidden), frozenset(), paths[1])] if is_clash else []


def _importable(listing: FileList, top_level: str) -> _Rows:
    return {
        row.path: row
        for row in listing.ending_in(".py", ".so", ".pyd")
        if row.path.startswith((f"{top_level}/", f"{top_level}.")) and "/tests/" not in row.path
    }


def _is_namespace(package: Distribution, path: str) -> bool:
    text = text_or_empty(package.location / path) if path.endswith("/__init__.py") else ""
    return "extend_path" in text or "declare_namespace" in text


def _only_share_a_folder(one: _Rows, other: _Rows, location: Path) -> bool:
    """Each has its own modules, under a short `__init__.py` that both ship and that loads none."""
    shared = one.keys() & other.keys()
    return len(shared) < min(len(one), len(other)) and all(
        path.endswith("/__init__.py")
        and max(rows[path].size or 0 for rows in (one, other)) < _SHORT
        and not _loads_its_parts(location, path)
        for path in shared
    )


def _loads_its_parts(location: Path, init: str) -> bool:
    statement = rf"^(from \.|(from|import) {init.partition('/')[0]}\b)"
    return bool(re.search(statement, text_or_empty(location / init), re.M))


def _merged(overlaps: list[Overlap]) -> list[Overlap]:
    """Three variants of one package are one finding, not three pairs."""
    groups: list[Overlap] = []
    for overlap in overlaps:
        packages = {package.name: package for package in overlap.packages}
        paths = overlap.paths
        for other in [g for g in groups if any(package.name in packages for package in g.packages)]:
            groups.remove(other)
            packages |= {package.name: package for package in other.packages}
            paths |= other.paths
        by_name = tuple(packages[name] for name in sorted(packages))
        groups.append(Overlap(by_name, paths, overlap.example))
    return groups
