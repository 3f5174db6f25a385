"""Each package's compiled files, from its file list or else from its folders."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envdoctor.base.files import names_in, text_or_empty
from envdoctor.facts.packages.file_lists import FileList, FileLists, top_levels_of
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.packages.scope import Scope
from envdoctor.facts.python.interpreter import Interpreter
from envdoctor.facts.python.site import Site
from envdoctor.model.declarations import probe
from envdoctor.model.distribution import Distribution

TEST_FOLDERS = frozenset(("tests", "test", "__pycache__"))
_MOST_FOLDERS_WALKED = 400
_FOLDERS_SAMPLED = 200


class Binary(NamedTuple):
    path: str
    relative: str
    """With `/`, from the package's location."""
    module: str
    """Its dotted name if it is named like an extension module, else empty."""
    foreign: bool
    """Its suffix is another Python's, so this one does not see it."""
    size: int = 0
    """As recorded, if it is."""

    @property
    def name(self) -> str:
        return self.relative.rpartition("/")[2]


class Compiled(NamedTuple):
    package: Distribution
    binaries: tuple[Binary, ...]

    @property
    def modules(self) -> list[Binary]:
        return [binary for binary in self.binaries if binary.module and not binary.foreign]


class Binaries(NamedTuple):
    packages: tuple[Compiled, ...]


def trusted_records(packages: Packages) -> list[Distribution]:
    """Without the projects that have two records in one folder: either may be the stale one."""
    copies = Counter((package.name, package.location) for package in packages.records)
    return [package for package in packages if copies[package.name, package.location] == 1]


def wheel_tags(package: Distribution) -> str:
    """The text of its WHEEL file, if it came in one."""
    return text_or_empty(f"{package.record}/WHEEL")


def front_of(binary: Binary, package: Distribution) -> str:
    """The `__init__.py` of the top-level package that holds it."""
    return text_or_empty(f"{package.location}/{binary.relative.partition('/')[0]}/__init__.py")


def module_name(relative: str) -> str:
    """`a/b.abi3.so` gives `a.b`, and `a/__init__.py` gives `a`. Empty if nothing can import it."""
    *folders, file = relative.split("/")
    parts = [*folders, file.partition(".")[0]]
    importable = all(map(str.isidentifier, parts))
    return ".".join(parts).removesuffix(".__init__") if importable else ""


def spelled_out(tag: str, interpreter: Interpreter) -> tuple[str, str]:
    """Returns what a module with this tag was built for, and what the target is."""
    own_tag = interpreter.extension_suffixes[0].strip(".").rpartition(".")[0]
    theirs, ours = (re.match(r"(?:cpython-|cp)(\d)(\d+)", text) for text in (tag, own_tag))
    python = "Python {}.{}".format(*interpreter.version)
    if theirs and (not ours or theirs.groups() != ours.groups()):
        return f"Python {theirs[1]}.{theirs[2]}", python
    return tag or "Windows", own_tag or python


@probe
def list_binaries(
    packages: Packages, lists: FileLists, site: Site, interpreter: Interpreter, scope: Scope
) -> Binaries:
    found = []
    loose = {at: list(filter(_is_compiled, names)) for at, names in site.listings.items()}
    for package in (*packages, *_unrecorded(packages, lists, site)):
        listing = lists.by_record.get(package.record)
        sizes = _compiled_files(package, listing, loose.get(package.location, []), scope)
        location, suffixes = str(package.location), interpreter.extension_suffixes
        binaries = tuple(
            _binary(location, relative, size, suffixes)
            for relative, size in sizes.items()
            if TEST_FOLDERS.isdisjoint(relative.split("/"))
        )
        if binaries:
            found.append(Compiled(package, binaries))
    return Binaries(tuple(found))


def _compiled_files(
    package: Distribution, listing: FileList | None, loose: list[str], scope: Scope
) -> dict[str, int]:
    """Returns each with its recorded size. `loose` are those that lie directly in its location."""
    rows = listing.binaries if listing else []
    listed = {row.path: row.size or 0 for row in rows if _is_compiled(row.path)}
    # A short list may have been cut, or written before the module was compiled in its place.
    if listed or (listing and not listing.is_short):
        return listed
    names = top_levels_of(package, listing)
    most = scope.share(package, _MOST_FOLDERS_WALKED, _FOLDERS_SAMPLED)
    if listing and listing.ending_in(".py"):  # a namespace's folder holds others' files too
        names = [name for name in names if listing.row(f"{name}/__init__.py")]
        most = scope.share(package, _MOST_FOLDERS_WALKED, _FOLDERS_SAMPLED // 8, least=0)
    own = (name for name in loose if name.partition(".")[0] in names)
    return dict.fromkeys((*own, *_on_disk(package.location, names, most)), 0)


def _binary(location: str, relative: str, size: int, suffixes: tuple[str, ...]) -> Binary:
    stem, _, ending = relative.rpartition("/")[2].partition(".")
    if ".cpython-" in ending:  # mpi4py picks one of MPI.mpich.cpython-… and its siblings
        ending = ending[ending.index("cpython-") :]
    # Not PySide's libshiboken6.abi3.so.6.8, which is a library.
    tagged = ending.startswith(("cp", "pypy", "abi3")) and ending.endswith((".so", ".pyd"))
    is_module = tagged or ending == "pyd" or (ending == "so" and not stem.startswith("lib"))
    module = module_name(relative) if is_module else ""
    path = relative if relative.startswith("/") else f"{location}/{relative}"
    return Binary(path, relative, module, bool(module) and f".{ending}" not in suffixes, size)


def _on_disk(location: Path, top_levels: list[str], most: int) -> Iterator[str]:
    folders = list(top_levels)
    for folder in itertools.islice(folders, most):
        for name in names_in(f"{location}/{folder}"):
            if "." not in name and name not in TEST_FOLDERS:
                folders.append(f"{folder}/{name}")
            elif _is_compiled(name):
                yield f"{folder}/{name}"


def _is_compiled(name: str) -> bool:
    return name.endswith(".pyd") or name.rstrip("0123456789.").endswith(".so")


def _unrecorded(packages: Packages, lists: FileLists, site: Site) -> Iterator[Distribution]:
    """Modules that were copied into site-packages, each dressed as a package of its own."""
    owned = {name for record in packages.records for name in lists.of(record).top_levels}
    for folder in site.folders:
        for entry in site.listings[folder]:
            name = entry.partition(".")[0]
            is_module = entry == name or entry.endswith((".so", ".pyd"))
            if is_module and name.isidentifier() and name not in owned and name not in packages:
                yield _as_package(name, folder / entry)


def _as_package(name: str, path: Path) -> Distribution:
    installer = "system" if os.fspath(path).startswith("/usr/lib") else "hand"
    return Distribution(name, "", path, path.parent, path, b"", {}, (), installer)
