"""Finds modules by the target's import rules, from folder listings alone."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from envdoctor.base.files import text_or_empty
from envdoctor.facts.python.interpreter import Interpreter
from envdoctor.facts.python.site import CROWDED, Site, path_entries


class Module(NamedTuple):
    name: str
    kind: str
    """`built-in`, `file`, `package`, `namespace`, or `archive` for one inside a zip file."""
    path: str = ""
    """The file or the folder."""
    code: str = ""
    """The file that runs when it is imported."""
    folders: tuple[str, ...] = ()
    """Its `__path__`."""


class Finder:
    def __init__(self, interpreter: Interpreter, site: Site, first: Sequence[str]) -> None:
        """`first` is what Python puts before PYTHONPATH: the script's folder."""
        self.first = tuple(first)
        # A target that starts only with -S does not list its site-packages.
        unlisted = [folder for folder in site.folders if folder not in interpreter.path]
        self._at_start = list(map(str, (*interpreter.pythonpath, *interpreter.path, *unlisted)))
        self.path = [*first, *self._at_start]
        self._interpreter = interpreter
        self._site = site
        self._windows = interpreter.platform == "win32"
        source = (".py", ".pyw") if self._windows else (".py",)
        self._suffixes = (*interpreter.extension_suffixes, *source, ".pyc")
        self._listings: dict[str, dict[str, str]] = {}
        self._stems: dict[str, set[str]] = {}
        self._archives: dict[str, frozenset[str]] = {}

    def find(self, name: str) -> Module | None:
        """What `import NAME` gets, for a top-level name."""
        if self.is_built_in(name):
            return Module(name, "built-in")
        if name in self._interpreter.preloaded_modules:
            return self.search(name, self._at_start) or Module(name, "built-in")
        return self.search(name, self.path) or self._editable(name)

    def is_built_in(self, name: str) -> bool:
        return name in self._interpreter.builtin_modules or name in self._interpreter.frozen_modules

    def descend(self, top: Module, dotted: str) -> list[Module]:
        """The modules that importing `dotted` loads, as far as they are on disk."""
        chain = [top]
        for part in dotted.split(".")[1:]:
            child = self.search(f"{chain[-1].name}.{part}", chain[-1].folders)
            if child is None:
                break
            chain.append(child)
        return chain

    def search(self, name: str, folders: Iterable[str]) -> Module | None:
        """Returns the module. A folder without `__init__.py` loses to any real one after it."""
        last, portions = name.rpartition(".")[2], []
        for folder in folders:
            if found := self.candidates(name, folder):
                return found[0]
            if self._has_folder(folder, last):
                portions.append(os.path.join(folder, last))
            elif not self.listing(folder) and last in self._archive(folder):
                return Module(name, "archive", folder)
        if portions and self._interpreter.version >= (3,):
            return Module(name, "namespace", portions[0], folders=tuple(portions))
        return None

    def candidates(self, name: str, folder: str) -> list[Module]:
        """The package and the files of this name in one folder, the winner first."""
        last = name.rpartition(".")[2]
        if last not in self.stems(folder) and not self._is_crowded(folder):
            return []
        found = [Module(name, "file", file, file) for file in self._files(folder, last)]
        if self._has_folder(folder, last):
            package = os.path.join(folder, last)
            if code := self._files(package, "__init__"):
                found.insert(0, Module(name, "package", package, code[0], (package,)))
        return found

    def listing(self, folder: str) -> dict[str, str]:
        """Entries by the name that Python compares: on Windows it ignores the suffix's case."""
        if folder not in self._listings:
            names = path_entries(folder)
            keys = map(_with_lower_suffix, names) if self._windows else names
            self._listings[folder] = dict(zip(keys, names, strict=True))
        return self._listings[folder]

    def stems(self, folder: str) -> set[str]:
        """The entries up to their first dot: all the modules that the folder could have."""
        if folder not in self._stems:
            self._stems[folder] = {name.partition(".")[0] for name in self.listing(folder)}
            if self._is_crowded(folder):  # of the packages left out, those that hide another
                others = (other for other in self.path if not self._is_crowded(other))
                names = {name for other in others for name in self.stems(other)}
                self._stems[folder] |= {name for name in names if self._has_folder(folder, name)}
        return self._stems[folder]

    def hook_files(self) -> list[str]:
        """The modules through which editable installs redirect imports."""
        return [
            os.path.join(folder, name)
            for folder in self._site.folders
            for name in self._site.listings[folder]
            if "editable" in name and name.endswith(".py")
        ]

    def _is_crowded(self, folder: str) -> bool:
        return len(self.listing(folder)) >= CROWDED

    def _has_folder(self, folder: str, name: str) -> bool:
        may_have = name in self.listing(folder) or self._is_crowded(folder)
        return may_have and os.path.isdir(os.path.join(folder, name))

    def _files(self, folder: str, stem: str) -> list[str]:
        listing = self.listing(folder)
        names = (listing[stem + suffix] for suffix in self._suffixes if stem + suffix in listing)
        return [path for name in names if os.path.isfile(path := os.path.join(folder, name))]

    def _editable(self, name: str) -> Module | None:
        """Returns the module that the table of setuptools' `pip install -e` finder names."""
        for hook in self.hook_files():
            entry = rf"^MAPPING\b.*?'{re.escape(name)}': '([^']+)'"
            if mapped := re.search(entry, text_or_empty(hook), re.M):
                folder, stem = os.path.split(mapped[1].replace("\\\\", "\\"))
                if found := self.search(stem, [folder]):
                    return found._replace(name=name)
        return None

    def _archive(self, path: str) -> frozenset[str]:
        """The top-level names in a zip file or an egg on sys.path."""
        if path not in self._archives:
            self._archives[path] = _names_in_zip(path) if os.path.isfile(path) else frozenset()
        return self._archives[path]


def _with_lower_suffix(name: str) -> str:
    stem, dot, suffix = name.partition(".")
    return stem + dot + suffix.lower()


def _names_in_zip(path: str) -> frozenset[str]:
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive:
            return frozenset(re.split(r"[/.]", name)[0] for name in archive.namelist())
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return frozenset()
