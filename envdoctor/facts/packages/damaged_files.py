"""The installed files that are damaged, and not stripped, edited or removed on purpose."""

import os
import re
from pathlib import Path
from typing import Literal, NamedTuple

from envdoctor.base.errors import CannotTell
from envdoctor.base.files import Unreadable, names_in, read_bytes, text_or_empty
from envdoctor.base.process import Children, child_script
from envdoctor.base.record import ListedFile
from envdoctor.base.record_comparison import Differences, differences, importable_rows
from envdoctor.base.text import canonical_name, decode
from envdoctor.facts.imports.package_modules import PackageModules
from envdoctor.facts.native.binaries import module_name, trusted_records
from envdoctor.facts.native.elf import NotElf, read_elf
from envdoctor.facts.native.sections import Sections
from envdoctor.facts.packages.file_lists import FileLists
from envdoctor.facts.packages.graph import DependencyGraph
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.packages.overlaps import STRAYS, Overlap, find_overlaps
from envdoctor.facts.packages.scope import Scope
from envdoctor.facts.python.site import Site
from envdoctor.facts.source.parsing import parse_exactly
from envdoctor.model.declarations import probe
from envdoctor.model.distribution import Distribution
from envdoctor.model.settings import Settings

State = Literal["missing", "cut short", "corrupt", "shrunk", "edited"]
"""`shrunk` is damage if the import fails or most of the file is gone. `edited` never is."""

_FILES_SAMPLED = 180
_WORST_FIRST = ("cut short", "corrupt", "missing", "shrunk", "edited")
INSTALLERS = ("pip", "setuptools", "wheel")
_SPARE_FOLDERS = STRAYS - {"testing", "build", "bin", "setup", "script", "scripts"} | {
    *("_examples", "_tests", "unittests", "tutorials", "include")
}


class DamagedFile(NamedTuple):
    path: str
    state: State
    recorded: int | None
    size: int

    @property
    def module(self) -> str:
        return module_name(self.path)

    @property
    def is_binary(self) -> bool:
        return not self.path.endswith(".py")

    @property
    def may_be_an_edit(self) -> bool:
        kept_most = self.is_binary or self.size > (self.recorded or 0) * 0.6
        return self.state == "shrunk" and kept_most

    def __str__(self) -> str:
        if self.state == "missing":
            return f"{self.path} is missing"
        if self.size == self.recorded:
            return f"{self.path} does not have its recorded hash"
        return f"{self.path} has {self.size} bytes" + (
            f" of {self.recorded}" if self.recorded else ""
        )


class DamagedPackage(NamedTuple):
    package: Distribution
    files: list[DamagedFile]
    """The worst first."""


class OverwrittenPackages(NamedTuple):
    overlap: Overlap
    in_use: DamagedPackage
    """The one whose files are on disk, with those of them that are not."""


class FileDamage(NamedTuple):
    compared: int
    packages: list[DamagedPackage]
    """Those that most others need come first, since their damage fails the others' imports too."""
    overlaps: list[OverwrittenPackages]


class _Comparison(NamedTuple):
    files: int
    differences: dict[Path, Differences]
    """By record."""


@probe
def compare_with_records(settings: Settings, site: Site, children: Children) -> _Comparison:
    if settings.errors_only:  # starting the child would cost more than the few files in scope
        return _Comparison(0, {})
    folders = list(site.listings)
    mode = "hashes" if settings.deep else "sizes"
    result = children.run_own_python(child_script("compare_files"), mode, *map(str, folders))
    if not (answers := result.answers):
        raise CannotTell(f"the comparison of the files {result.ending}")
    return _Comparison(
        sum(files for _, _, files, _ in answers[-1]),
        {folders[index] / name: rows for index, name, _, rows in answers[-1] if rows},
    )


@probe
def find_file_damage(
    comparison: _Comparison,
    packages: Packages,
    lists: FileLists,
    graph: DependencyGraph,
    modules: PackageModules,
    scope: Scope,
) -> FileDamage:
    records = trusted_records(packages)
    shared = [o for o in find_overlaps(records, lists) if any(map(scope.includes, o.packages))]
    disputed = {package.name for overlap in shared for package in overlap.packages}
    if scope.reached is not None:
        comparison = _compare(records, lists, scope._replace(reached=scope.reached | disputed))
    differing = comparison.differences
    overlaps = []
    for overlap in shared:
        if overlap.paths:
            in_use = min(overlap.packages, key=lambda p: len(differing.get(p.record, ())))
        else:  # the hidden file is another package's
            in_use = min(overlap.packages, key=lambda p: bool(lists.of(p).row(overlap.example)))
        files = _assess(in_use, differing.get(in_use.record, []))
        overlaps.append(OverwrittenPackages(overlap, DamagedPackage(in_use, files)))
    damaged = []
    for package in records:
        rows = [] if package.name in disputed else differing.get(package.record, [])
        # A file that is there in another package's version is not damaged.
        own = [row for row in rows if row[2] < 0 or not modules.is_shared(package, row[0])]
        if files := _assess(package, own):
            damaged.append(DamagedPackage(package, files))
    damaged.sort(key=lambda found: -len(graph.required_by(found.package.name)))
    return FileDamage(comparison.files, damaged, overlaps)


def _compare(records: list[Distribution], lists: FileLists, scope: Scope) -> _Comparison:
    compared, found = 0, {}
    for package in filter(scope.includes, records):
        rows, prefix = importable_rows(lists.of(package)), f"{package.location}/"
        if (most := scope.share(package, len(rows), _FILES_SAMPLED)) < len(rows):
            sample = _sample(rows, prefix, most)
            if all(
                file.state == "edited" for file in _assess(package, differences(sample, prefix))
            ):
                compared += len(sample)
                continue
        compared += len(rows)
        found[package.record] = differences(rows, prefix)
    return _Comparison(compared, found)


def _sample(rows: list[ListedFile], prefix: str, most: int) -> list[ListedFile]:
    """Returns the entry files, the largest others, and a file of each part that is gone."""
    entries = [row for row in rows if re.fullmatch(r"\w+(/__init__)?\.py", row.path)]
    by_size = sorted(rows, key=lambda row: -(row.size or 0))
    sample = list(dict.fromkeys(entries + by_size))[:most]
    parts = {tuple(row.path.split("/")[:2]): row for row in reversed(rows) if "/" in row.path}
    present = {folder: names_in(prefix + folder) for folder in {folder for folder, _ in parts}}
    return sample + [row for (folder, name), row in parts.items() if name not in present[folder]]


def _assess(package: Distribution, rows: Differences) -> list[DamagedFile]:
    strays = STRAYS - {package.name}
    spare: dict[str, bool] = {}
    found = []
    for path, recorded, size in rows:
        is_source = path.endswith(".py")
        if path.partition("/")[0].removesuffix(".py") in strays:
            continue
        if is_source and (not module_name(path) or _marks_a_namespace(package, path, recorded)):
            continue
        file = f"{package.location}/{path}"
        state: State | None
        if size < 0:
            state = None if _is_spare(package, path, spare) or _has_stand_in(file) else "missing"
        elif size == recorded and is_source and package.name in INSTALLERS:
            # Distributors patch the copies that come with Python, and leave RECORD as it was.
            state = "edited" if parse_exactly(text_or_empty(file)) else "corrupt"
        elif size == recorded:
            state = "corrupt" if package.installer not in ("conda", "system") else None
        else:
            state = (_state_of_source if is_source else _state_of_binary)(file, recorded, size)
        if state == "shrunk" and package.installer in ("conda", "system"):
            continue  # it held the long path at which the package was built
        if state:
            found.append(DamagedFile(path, state, recorded, size))
    return sorted(found, key=lambda file: (_WORST_FIRST.index(file.state), file.path.count("/")))


def _marks_a_namespace(package: Distribution, path: str, recorded: int | None) -> bool:
    """`backports/__init__.py` is overwritten or removed along with any of its other owners."""
    folder, _, name = path.rpartition("/")
    is_part = package.name.startswith(canonical_name(folder.replace("/", "-")) + "-")
    is_marker = name == "__init__.py" and (recorded == 0 or (is_part and (recorded or 0) < 1000))
    return is_marker and os.path.isdir(package.location / folder)


def _state_of_source(file: str, recorded: int | None, size: int) -> State | None:
    if recorded is None:
        return None
    if size > recorded:
        return "edited"
    if not size:
        return "cut short"
    try:
        content = read_bytes(file)
    except Unreadable:
        return None
    # Editors end a file with a line break, and a full disk does not.
    is_open_ended, lost_much = not content.endswith(b"\n"), size < recorded * 0.9
    if not is_open_ended and not lost_much:
        return "edited"
    is_cut = (is_open_ended and lost_much) or not parse_exactly(decode(content))
    return "cut short" if is_cut else "shrunk"


def _state_of_binary(file: str, recorded: int | None, size: int) -> State | None:
    if not size:
        return "cut short"
    is_smaller = recorded is not None and size < recorded
    try:
        read_elf(file)
        with Sections(file) as sections:
            return "cut short" if is_smaller and sections.lost_its_end else None
    except NotElf as failure:
        if failure.reason == "is a macOS binary":  # stripping or thinning shrinks it too
            return "shrunk" if is_smaller else None
        if failure.reason in ("is a Windows binary", "cannot be read"):
            return "cut short" if is_smaller and "Windows" in failure.reason else None
        return "cut short" if is_smaller else "corrupt"


def _has_stand_in(file: str) -> bool:
    """Some images keep only bytecode, or only the source of a module that was also compiled."""
    folder, _, name = file.rpartition("/")
    stem = f"{folder}/{name.partition('.')[0]}"
    return os.path.exists(f"{stem}.pyc") or (
        not name.endswith(".py") and os.path.isfile(f"{stem}.py")
    )


def _is_spare(package: Distribution, path: str, known: dict[str, bool]) -> bool:
    """In a deleted `docs` or `examples` that no module beside it imports. botocore's does."""
    parts = path.split("/")
    depth = next((i for i, part in enumerate(parts[:-1]) if i and part in _SPARE_FOLDERS), None)
    if depth is None:
        return False
    folder = "/".join(parts[: depth + 1])
    if folder not in known:
        parent, dotted = package.location.joinpath(*parts[:depth]), r"\.".join(parts[:depth])
        statement = rf"^(from|import) ({dotted})?\.{parts[depth]}\b"
        # Beside `tests` lie conftest.py and helpers, which import it and which no job loads.
        ending = "__init__.py" if parts[depth] == "tests" else ".py"
        sources = (name for name in names_in(parent) if name.endswith(ending))
        known[folder] = not module_name(path) or not any(
            re.search(statement, text_or_empty(parent / name), re.M) for name in sources
        )
    return known[folder]
