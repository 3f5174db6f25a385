"""Imports each module with two file calls, where Python's own finder and loader make six.

On a network disk each call is a round trip, and a run imports some 350 modules. Each folder is
listed once here, and whatever is not a plain module or package is left to Python's own finder.
"""

import os
import sys
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    ExtensionFileLoader,
    ModuleSpec,
    PathFinder,
    SourceFileLoader,
)
from stat import S_ISREG

_SUFFIXES = (*EXTENSION_SUFFIXES, ".py", ".pyc")  # in the order in which Python tries them


def install() -> None:
    if PathFinder in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), ListingFinder())


class ListingFinder:
    """A finder for `sys.meta_path` that takes the folders to be as they were when first listed."""

    def __init__(self) -> None:
        self._listings: dict[str, frozenset[str]] = {}

    def invalidate_caches(self) -> None:
        self._listings.clear()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        folders, last = sys.path if path is None else path, name.rpartition(".")[2]
        try:
            for folder in folders if isinstance(folders, list) else ():
                if not os.path.isabs(folder):
                    return None
                is_package = last in self._names(folder)
                holder = os.path.join(folder, last) if is_package else folder
                stem, names = "__init__" if is_package else last, self._names(holder)
                if file := next((stem + end for end in _SUFFIXES if stem + end in names), None):
                    return _spec(name, os.path.join(holder, file), [holder] if is_package else None)
                if is_package:  # a namespace, or no package at all
                    return None
        except (OSError, TypeError, ValueError):  # a zip file, for one
            return None
        return None

    def _names(self, folder: str) -> frozenset[str]:
        if (names := self._listings.get(folder)) is None:
            try:
                names = frozenset(os.listdir(folder))
            except FileNotFoundError:
                names = frozenset()
            self._listings[folder] = names
        return names


def _spec(name: str, file: str, inner_path: list[str] | None) -> ModuleSpec | None:
    status = os.stat(file)
    if file.endswith(".pyc") or not S_ISREG(status.st_mode):
        return None
    is_source = file.endswith(".py")
    loader = _SourceLoader(name, file, status) if is_source else ExtensionFileLoader(name, file)
    spec = ModuleSpec(name, loader, origin=file)
    spec.has_location, spec.submodule_search_locations = True, inner_path
    return spec


class _SourceLoader(SourceFileLoader):
    def __init__(self, name: str, file: str, status: os.stat_result) -> None:
        super().__init__(name, file)
        self._stats = {"mtime": status.st_mtime, "size": status.st_size}

    def path_stats(self, path: str) -> dict[str, float]:
        return self._stats

    def get_data(self, path: str) -> bytes:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            return b"".join(iter(lambda: os.read(descriptor, 1 << 16), b""))
        finally:
            os.close(descriptor)
