"""The dynamic loader's search as it goes in the target's process, after ld.so(8) and musl's."""

import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from envdoctor.base.errors import NotApplicable
from envdoctor.base.files import text_or_empty
from envdoctor.base.path_lists import entries_of
from envdoctor.facts.native.elf import Elf, NotElf, read_elf
from envdoctor.facts.native.ld_cache import LdCache
from envdoctor.facts.python.interpreter import Interpreter
from envdoctor.model.declarations import probe
from envdoctor.model.settings import Settings

Reason = Literal[
    "LD_PRELOAD", "RPATH", "LD_LIBRARY_PATH", "RUNPATH", "ld.so.cache", "default folder", "path"
]
_Place = tuple[str, Reason, str | None]
# musl's loader is its C library, and answers to all of these names.
_PARTS_OF_MUSL = ("libc.", "libpthread.", "librt.", "libm.", "libdl.", "libutil.", "libxnet.")


class Copy(NamedTuple):
    """A file that the loader would take for a soname."""

    path: str
    reason: Reason
    owner: str | None = None
    """The binary whose RPATH or RUNPATH leads to it."""

    @property
    def why(self) -> str:
        """To follow the path: `through LD_LIBRARY_PATH`."""
        if self.owner:
            return f"through the {self.reason} of {os.path.basename(self.owner)}"
        plain = {"default folder": "in a default folder", "path": "named by its path"}
        return plain.get(self.reason) or f"through {self.reason}"


class Loader:
    """`needed_by` is the binary that asks for a library, then the one that loaded it, and so on.

    With none, the answer is that for `ctypes.CDLL(soname)`. A library that is already loaded
    wins over any search: `at_start` has the interpreter's; a package's own are for the caller.
    `glibc-hwcaps` subfolders, `$PLATFORM` and DF_1_NODEFLIB are not followed.
    """

    def __init__(self, program: Elf, variables: Mapping[str, str], working_folder: Path) -> None:
        self.program = program
        self.musl = "musl" in os.path.basename(program.interpreter or "")
        self._variables, self._working_folder = variables, working_folder
        self._read: dict[str, Elf | NotElf] = {}
        self._own_folders: dict[str, list[_Place]] = {}
        entries = entries_of("LD_LIBRARY_PATH", variables)
        self.library_path = tuple(self._expand(entry, program) for entry in entries)
        """One folder for each entry of LD_LIBRARY_PATH, absolute."""

    def examine(self, path: str | Path) -> Elf | NotElf:
        """Reads each file once in a run."""
        path = os.fspath(path)
        if path not in self._read:
            try:
                self._read[path] = read_elf(path)
            except NotElf as failure:
                self._read[path] = failure.with_traceback(None)
        return self._read[path]

    def read(self, path: str | Path) -> Elf | None:
        elf = self.examine(path)
        return elf if isinstance(elf, Elf) else None

    def suits(self, elf: Elf) -> bool:
        return elf.machine == self.program.machine and elf.bits == self.program.bits

    def find(self, soname: str, needed_by: Sequence[Elf] = ()) -> Copy | None:
        """The copy that wins."""
        return next(self._search(soname, needed_by), None)

    def copies(self, soname: str, needed_by: Sequence[Elf] = ()) -> list[Copy]:
        """Every distinct copy on the search path, the winner first."""
        distinct: dict[str, Copy] = {}
        for copy in self._search(soname, needed_by):
            distinct.setdefault(os.path.realpath(copy.path), copy)
        return list(distinct.values())

    @functools.cached_property
    def at_start(self) -> Mapping[str, Copy]:
        """By soname, what the interpreter has loaded before any import."""
        loaded = dict(self._preloaded)
        chains: list[tuple[Elf, ...]] = [(self.program,)]
        chains += [(elf,) for copy in loaded.values() if (elf := self.read(copy.path))]
        for chain in chains:
            for soname in chain[0].needed:
                if soname not in loaded and (copy := self.find(soname, chain)):
                    loaded[soname] = copy
                    chains += [(elf, *chain)] if (elf := self.read(copy.path)) else []
        return loaded

    def _search(self, soname: str, needed_by: Sequence[Elf]) -> Iterator[Copy]:
        if soname in self._preloaded:
            yield self._preloaded[soname]
        yield from self._usable(soname, needed_by)

    def _usable(self, soname: str, needed_by: Sequence[Elf]) -> Iterator[Copy]:
        for path, reason, owner in self._candidates(soname, needed_by):
            if path in self._read or os.path.isfile(path):
                elf = self.examine(path)
                # The loader passes over another machine's library, but stops at a damaged one.
                if self.suits(elf) if isinstance(elf, Elf) else os.access(path, os.R_OK):
                    yield Copy(path, reason, owner)

    def _candidates(self, soname: str, needed_by: Sequence[Elf]) -> Iterator[_Place]:
        asking = needed_by[0] if needed_by else self.program
        if "/" in soname:
            yield self._expand(soname, asking), "path", None
            return
        if self.musl and soname.startswith(_PARTS_OF_MUSL):
            yield self.program.interpreter or "", "default folder", None
            return
        for folder, reason, owner in self._folders_before_cache(asking, needed_by):
            yield f"{folder}/{soname}", reason, owner
        if not self.musl:
            yield from ((path, "ld.so.cache", None) for path in self._cache.paths(soname))
        for folder in self._default_folders:
            yield f"{folder}/{soname}", "default folder", None

    def _folders_before_cache(self, asking: Elf, needed_by: Sequence[Elf]) -> Iterator[_Place]:
        chain = (*needed_by, self.program)
        if not self.musl and not asking.runpath:
            for elf in chain:
                yield from self._folders_of(elf) if elf.rpath else ()
        yield from ((folder, "LD_LIBRARY_PATH", None) for folder in self.library_path)
        for elf in chain if self.musl else (asking,) if asking.runpath else ():
            yield from self._folders_of(elf)

    def _folders_of(self, elf: Elf) -> list[_Place]:
        if elf.path not in self._own_folders:
            reason: Reason = "RUNPATH" if elf.runpath else "RPATH"
            entries = elf.runpath or elf.rpath
            folders = (self._expand(entry, elf) for entry in entries if entries != ("",))
            self._own_folders[elf.path] = [(folder, reason, elf.path) for folder in folders]
        return self._own_folders[elf.path]

    def _expand(self, entry: str, elf: Elf) -> str:
        if "$" in entry:
            origin = elf.path.rpartition("/")[0]
            entry = entry.replace("${ORIGIN}", origin).replace("$ORIGIN", origin)
        if "$" in entry:
            lib = self._default_folders[0].removeprefix("/usr").strip("/")
            entry = re.sub(r"\$(LIB\b|\{LIB\})", lambda _: lib, entry)
        return _tidied(entry if entry.startswith("/") else f"{self._working_folder}/{entry}")

    @functools.cached_property
    def _preloaded(self) -> dict[str, Copy]:
        names = f"{self._variables.get('LD_PRELOAD', '')} {text_or_empty('/etc/ld.so.preload')}"
        found = (next(self._usable(name, ()), None) for name in names.replace(":", " ").split())
        elves = [elf for copy in found if copy and (elf := self.read(copy.path))]
        return {e.soname or e.path: Copy(e.path, "LD_PRELOAD") for e in reversed(elves)}

    @functools.cached_property
    def _cache(self) -> LdCache:
        return LdCache()

    @functools.cached_property
    def _default_folders(self) -> tuple[str, ...]:
        loader = self.program.interpreter or "/lib/ld.so"
        if self.musl:
            file = f"/etc/{os.path.basename(loader).partition('.')[0]}.path"
            configured = text_or_empty(file).replace(":", "\n").split()
            return tuple(configured) or ("/lib", "/usr/local/lib", "/usr/lib")
        # They are compiled in, and start with the folder that really holds the loader.
        own = os.path.dirname(os.path.realpath(loader))
        short = own.removeprefix("/usr")
        return tuple(dict.fromkeys((own, short, f"/usr{short}", "/lib", "/usr/lib")))


def _tidied(folder: str) -> str:
    """Without `..`, unless a link on the way gives that another meaning."""
    tidy = os.path.normpath(folder)
    try:
        return tidy if "/.." not in folder or os.path.samefile(folder, tidy) else folder
    except (OSError, ValueError):
        return folder


@probe
def find_loader(interpreter: Interpreter, settings: Settings) -> Loader:
    if not interpreter.platform.startswith("linux"):
        raise NotApplicable("envdoctor follows only Linux's dynamic loader")
    # sys.executable can be a wrapper script.
    versioned = "bin/python{}.{}".format(*interpreter.version)
    for python in (interpreter.executable, interpreter.base_prefix / versioned, "/bin/sh"):
        try:
            program = read_elf(os.path.realpath(python))
        except NotElf:
            continue
        return Loader(program, interpreter.variables, settings.working_folder)
    raise NotApplicable(f"{interpreter.executable} is not an ELF program")
