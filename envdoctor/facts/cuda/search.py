"""Follows one build to the NVIDIA libraries that it will load, in its own order."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envdoctor.base.errors import NotApplicable
from envdoctor.base.process import Children
from envdoctor.base.text import dotted, version_numbers
from envdoctor.facts.cuda.libraries import (
    ON_REQUEST,
    CudaLibraries,
    LibraryCopy,
    NeededLibrary,
    suits,
)
from envdoctor.facts.cuda.library_names import WHEELS, file_name, file_names, stem_of, wheel_name
from envdoctor.facts.cuda.library_versions import LibraryIdentifier, search_file
from envdoctor.facts.cuda.workload import NO_CUDA_BUILD, GpuWorkload
from envdoctor.facts.frameworks.model import Build
from envdoctor.facts.native.elf import Elf, NotElf
from envdoctor.facts.native.library_folders import likely_folders, system_folders
from envdoctor.facts.native.loader import Loader
from envdoctor.facts.python.interpreter import Interpreter
from envdoctor.facts.python.site import Site
from envdoctor.model.declarations import probe

_Chain = tuple[Elf, ...]
# The parts that a convolution and a recurrent layer open, forward and backward.
_CUDNN_PARTS = {
    8: ("ops_infer", "ops_train", "cnn_infer", "cnn_train", "adv_infer", "adv_train"),
    9: ("graph", "ops", "cnn", "adv", "heuristic", "engines_precompiled"),
}
# Up to 9.10.2 a part on LD_LIBRARY_PATH beats the one beside libcudnn. In 9.24 it does not.
_LAST_THAT_MIXES = (9, 10)


class FrameworkLibraries(NamedTuple):
    by_module: dict[str, CudaLibraries]


@probe
def find_libraries(
    workload: GpuWorkload,
    loader: Loader | None,
    interpreter: Interpreter,
    site: Site,
    children: Children,
) -> FrameworkLibraries:
    builds = workload.frameworks.cuda_builds
    if not builds or not (loader or workload.machine.system == "windows"):
        raise NotApplicable("the loader's search is not known here" if builds else NO_CUDA_BUILD)
    searches = (
        LibrarySearch(build, workload, loader, interpreter, site, children).run()
        for build in builds
    )
    return FrameworkLibraries({found.build.module: found for found in searches})


class LibrarySearch:
    def __init__(
        self,
        build: Build,
        workload: GpuWorkload,
        loader: Loader | None,
        interpreter: Interpreter,
        site: Site,
        children: Children,
    ) -> None:
        self._build, self._loading, self._system = build, build.loading, workload.machine.system
        self._loader, self._interpreter, self._site = loader, interpreter, site
        self._identifier = LibraryIdentifier(build, workload.packages, children)
        self._libraries: dict[str, NeededLibrary] = {}

    def run(self) -> CudaLibraries:
        binaries = tuple(filter(None, map(self._elf, self._loading.binaries)))
        for binary in binaries:
            self._follow((binary,), linked=not self._loading.last_on_request)
        for stem in (*self._loading.opens, *self._loading.may_open):
            if stem not in self._libraries:
                self._open(stem, binaries[:1])
        if self._loading.guessed:
            self._accept_the_runtime()
        self._compare_jit_link()
        cudnn = self._libraries.pop("cudnn", None)
        found = CudaLibraries(self._build, tuple(self._libraries.values()), cudnn)
        return self._with_parts(found, cudnn.copies[0]) if cudnn and cudnn.copies else found

    def _elf(self, path: str | Path) -> Elf | None:
        return self._loader.read(path) if self._loader else None

    def _follow(self, chain: _Chain, *, linked: bool) -> None:
        for name in chain[0].needed:
            if (stem := stem_of(name)) and stem not in self._libraries:
                copies = self._copies(stem, name, chain)
                self._add(NeededLibrary(stem, name, copies, linked), chain)

    def _add(self, library: NeededLibrary, chain: _Chain) -> None:
        if not library.copies:
            if copy := self._elsewhere(library):
                is_named_so = os.path.exists(os.path.join(copy.folder, library.name))
                library = library._replace(elsewhere=copy, needs_link=not is_named_so)
            else:
                library = library._replace(instead=next(self._every_version(library.stem), ""))
        self._libraries[library.stem] = library
        if library.copies and (elf := self._elf(library.copies[0].path)):
            self._follow((elf, *chain), linked=library.linked)

    def _open(self, stem: str, chain: _Chain) -> None:
        names = self._versioned(stem)
        if self._loading.unversioned and self._system != "windows":
            names = [f"lib{stem}.so", *(names if self._loading.guessed else ())]
        for name in names:
            if copies := self._copies(stem, name, chain) or self._in_metadata(stem, name):
                return self._add(NeededLibrary(stem, name, copies), chain)
        if names and stem in self._loading.opens:
            self._add(NeededLibrary(stem, names[0], ()), chain)
        return None

    def _accept_the_runtime(self) -> None:
        for name in self._versioned("cudart"):
            if copies := self._copies("cudart", name, ()) or self._in_metadata("cudart", name):
                known = self._libraries.values()
                kept = {lib.stem: lib for lib in known if lib.copies or lib.stem == "cudnn"}
                self._libraries = {**kept, "cudart": NeededLibrary("cudart", name, copies)}

    def _versioned(self, stem: str) -> list[str]:
        if stem in WHEELS:
            return file_names(stem, self._build.cuda, self._build.cudnn, self._system)
        # The tables do not know a plug-in's library, so any version that is here will do.
        paths = self._every_version(stem, *self._loading.first, *self._loading.last)
        plain = f"{stem}.dll" if self._system == "windows" else f"lib{stem}.so"
        return list(dict.fromkeys((*map(os.path.basename, paths), plain)))

    def _copies(self, stem: str, name: str, chain: _Chain) -> tuple[LibraryCopy, ...]:
        distinct: dict[str, tuple[str, str]] = {}
        for path, why in self._places(name, chain):
            distinct.setdefault(os.path.realpath(path), (path, why))
            if stem not in ("cudnn", "nvJitLink"):
                break  # only for these do the copies that lose matter
        return tuple(self._identify(stem, *place) for place in distinct.values())

    def _identify(self, stem: str, path: str, why: str) -> LibraryCopy:
        found = self._identifier.identify(stem, path, why, may_load=stem == "cudnn")
        elf = self._loader.examine(path) if self._loader else None
        if isinstance(elf, NotElf):
            real = found.altered or (self._loading.binaries and not found.claimants)
            return found._replace(damage=elf.reason) if real else found
        if elf and not found.version:  # `libcublas.so` says its major in its soname
            return found._replace(version=version_numbers((elf.soname or "").partition(".so.")[2]))
        return found

    def _places(self, name: str, chain: _Chain) -> Iterator[tuple[str, str]]:
        loading, own = self._loading, f"where {self._build.title} looks"
        if self._loader and (early := self._loader.at_start.get(name)):
            yield early.path, early.why
        yield from _within(loading.first, name, f"{own} first")
        if not loading.only_first:
            yield from self._by_loader(name, chain)
        yield from _within(loading.last, name, ON_REQUEST if loading.last_on_request else own)

    def _by_loader(self, name: str, chain: _Chain) -> Iterator[tuple[str, str]]:
        if self._loader:
            yield from ((copy.path, copy.why) for copy in self._loader.copies(name, chain))
            return
        # Frameworks on Windows add conda's folder and the toolkit's to the search, or search PATH.
        variables, prefix = self._interpreter.variables, self._interpreter.prefix
        system = Path(variables.get("SYSTEMROOT", "C:/Windows"), "System32")
        beside = prefix, prefix / "Library/bin", system
        yield from _within(beside, name, "beside Python or Windows")
        yield from _within(self._on_path(), name, "through PATH")
        if self._build.module in ("torch", "cupy", "paddle"):
            yield from _within(self._in_cuda_path(), name, "through CUDA_PATH")

    def _in_metadata(self, stem: str, name: str) -> tuple[LibraryCopy, ...]:
        """Returns the copy of a wheel that lists no library at all, and is taken at its word."""
        for wheel in self._identifier.wheels_of(stem):
            right_cuda = wheel.name == wheel_name(stem, self._build.cuda)
            if right_cuda and not self._identifier.files_of(wheel).binaries:
                path = str(wheel.record / name)
                return (LibraryCopy(path, "by its metadata", wheel.release, wheel),)
        return ()

    def _elsewhere(self, library: NeededLibrary) -> LibraryCopy | None:
        """Returns a copy off the search path. `libcudnn.so` is sought with the right version."""
        exact = [] if library.name.endswith(".so") else [library.name]
        for name in exact or self._versioned(library.stem):
            for path, why in _within(self._likely_folders(), name, "is not where it looks"):
                found = self._identify(library.stem, path, why)
                fits = library.stem != "cudnn" or suits(found.version, self._build)
                if fits and not found.damage and not _is_for_cuda_13(path, self._build):
                    return found
        return None

    def _every_version(self, stem: str, *own_folders: Path) -> Iterator[str]:
        pattern = f"{stem}64_*.dll" if self._system == "windows" else f"lib{stem}.so.*"
        for folder in (*own_folders, *self._likely_folders()):
            yield from sorted(glob.glob(os.path.join(glob.escape(str(folder)), pattern)))

    def _likely_folders(self) -> tuple[Path, ...]:
        wheels = (home for entry in self._site.listings for home in sorted(entry.glob("nvidia/*")))
        folders = likely_folders((self._site.prefix, *wheels), self._interpreter.variables)
        if not self._loader:
            return (*self._on_path(), *self._in_cuda_path(), *folders)
        return (*map(Path, self._loader.library_path), *folders, *map(Path, system_folders()))

    def _in_cuda_path(self) -> tuple[Path, ...]:
        home = self._interpreter.variables.get("CUDA_PATH")
        return (Path(home, "bin"), Path(home, "bin/x64")) if home else ()

    def _on_path(self) -> tuple[Path, ...]:
        entries = self._interpreter.variables.get("PATH", "").split(";")
        return tuple(Path(entry.strip('"')) for entry in entries if entry)

    def _compare_jit_link(self) -> None:
        """Records what nvJitLink lacks: cuSPARSE needs symbols that name its own minor release."""
        link, sparse = self._libraries.get("nvJitLink"), self._libraries.get("cusparse")
        if not link or not link.copies:
            return
        winner, cuda = link.copies[0], self._build.cuda[:2]
        if winner.wheel and winner.version[:2] >= cuda:
            return
        user = sparse.copies[0].path if sparse and sparse.copies else ""
        if symbol := search_file(user, rb"__nvJitLinkCreate_\d+_\d+"):
            lacks = "" if search_file(winner.path, symbol.encode()) else symbol
        else:
            older = not user and len(winner.version) > 1 and winner.version[:2] < cuda
            lacks = f"the functions of CUDA {dotted(cuda)}" if older else ""
        self._libraries["nvJitLink"] = link._replace(lacks=lacks)

    def _with_parts(self, found: CudaLibraries, front: LibraryCopy) -> CudaLibraries:
        parts = tuple(self._parts(front))
        foreign = tuple(copy for part in parts for copy in part.copies if not _belongs(copy, front))
        hides = any(
            copy.folder != front.folder and Path(front.folder, Path(copy.path).name).exists()
            for copy in foreign[:1]
        )
        return found._replace(cudnn_parts=parts, foreign_parts=foreign, hides_own_part=hides)

    def _parts(self, front: LibraryCopy) -> Iterator[NeededLibrary]:
        major = front.version[0] if front.version else 0
        parts = _CUDNN_PARTS.get(major, ())
        names = [file_name(f"cudnn_{part}", str(major), self._system) for part in parts]
        if front.claimants:
            lists = list(map(self._identifier.files_of, front.claimants))
            names = [name for name in names if any(files.ending_in(name) for files in lists)]
        elif not any(os.path.lexists(f"{front.folder}/{name}") for name in names):
            names = names if search_file(front.path, rb"cudnn_(graph|ops_infer)") else []
        elf = self._elf(front.path)
        mixes = elf and front.version[:2] <= _LAST_THAT_MIXES and not self._loading.only_first
        for name in names:
            places = list(_within((Path(front.folder),), name, "beside cuDNN"))
            if mixes or not places:
                places = [*self._by_loader(name, (elf,) if elf else ()), *places]
            copies = (self._identifier.identify("cudnn", *place) for place in places[:1])
            yield NeededLibrary("cudnn", name, tuple(copies))


def _belongs(part: LibraryCopy, front: LibraryCopy) -> bool:
    if part.version[1:] and front.version[1:]:
        return part.version[:3] == front.version[:3]
    return os.path.samefile(part.folder, front.folder) and not (front.wheel and part.altered)


def _is_for_cuda_13(path: str, build: Build) -> bool:
    """Whether it is CUDA 13's, which kept the file names that some libraries had in CUDA 12."""
    return build.cuda < (13,) and ("/cu13/" in path or "/cuda-13" in os.path.realpath(path))


def _within(folders: tuple[Path, ...], name: str, why: str) -> Iterator[tuple[str, str]]:
    paths = (f"{folder}{os.sep}{name}" for folder in folders)
    return ((path, why) for path in paths if os.path.isfile(path))
