"""The NVIDIA libraries that each CUDA build will load: a fact. `_search` does the looking."""

import os
from typing import NamedTuple

from envdoctor.base.errors import NotApplicable
from envdoctor.base.process import Children
from envdoctor.base.text import dotted, version_numbers
from envdoctor.facts.cuda.workload import NO_CUDA_BUILD, GpuWorkload
from envdoctor.facts.frameworks.model import Build, Refusal, Version
from envdoctor.facts.native.loader import Loader
from envdoctor.facts.python.interpreter import Interpreter
from envdoctor.facts.python.site import Site
from envdoctor.model.declarations import probe
from envdoctor.model.distribution import Distribution

ON_REQUEST = "once the program has imported torch or called preload_dlls()"


class LibraryCopy(NamedTuple):
    """One copy of a library."""

    path: str
    why: str
    """Follows the path: `through LD_LIBRARY_PATH`."""
    version: Version = ()
    wheel: Distribution | None = None
    """The wheel whose file it still is."""
    claimants: tuple[Distribution, ...] = ()
    """Every wheel that installs a file at this path."""
    altered: bool = False
    """It is not the file that a wheel put there."""
    damage: str = ""

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path)

    @property
    def origin(self) -> str:
        return self.wheel.name if self.wheel else self.folder

    @property
    def contested(self) -> bool:
        """Wheels of different projects install a file at this path."""
        return len({wheel.name for wheel in self.claimants}) > 1

    @property
    def by_variable(self) -> bool:
        return self.why.removeprefix("through ") in ("LD_LIBRARY_PATH", "LD_PRELOAD", "PATH")

    def __str__(self) -> str:
        version = f" ({dotted(self.version[:3])})" if self.version[1:] else ""
        return f"{self.path}{version}, {self.why}"


class NeededLibrary(NamedTuple):
    stem: str
    """`cublas`."""
    name: str
    """As it is asked for: `libcublas.so.12`."""
    copies: tuple[LibraryCopy, ...]
    """The one that loads comes first."""
    linked: bool = False
    """The framework does not import without it."""
    elsewhere: LibraryCopy | None = None
    """For a missing one: a copy of the right version where the framework does not look."""
    instead: str = ""
    """For a missing one with no such copy: the path of one of another version."""
    lacks: str = ""
    """A symbol that another library needs from it."""

    def other_cuda(self, build: Build) -> Version:
        """The CUDA major that the winner is for, if that is not the build's."""
        winner = self.copies[0]
        major: Version = ()
        if self.name == "libcublas.so":  # it leads to whichever cuBLAS is there
            major = winner.version[:1]
        elif self.stem == "cudnn" and winner.wheel:
            major = version_numbers(winner.wheel.name.rpartition("-cu")[2])
        return major if build.cuda and major != build.cuda[:1] else ()

    def refusal(self, build: Build) -> Refusal | None:
        own = (library for library in build.refusals if library.stem == self.stem)
        return next((r for r in own if r.since <= self.copies[0].version < r.fixed), None)

    def is_sound(self, build: Build) -> bool:
        if not self.copies or self.lacks or self.other_cuda(build) or self.refusal(build):
            return False
        return not (self.copies[0].damage or self.copies[0].contested)


class CudaLibraries(NamedTuple):
    build: Build
    cuda: tuple[NeededLibrary, ...]
    cudnn: NeededLibrary | None
    cudnn_parts: tuple[NeededLibrary, ...]
    lacks_libdevice: bool = False

    @property
    def foreign_parts(self) -> list[LibraryCopy]:
        """Those that do not belong to the libcudnn that opens them."""
        if not self.cudnn or not self.cudnn.copies:
            return []
        front = self.cudnn.copies[0]

        def belongs(part: LibraryCopy) -> bool:
            if part.version[1:] and front.version[1:]:
                return part.version[:3] == front.version[:3]
            return os.path.samefile(part.folder, front.folder) and not (
                front.wheel and part.altered
            )

        return [
            part for library in self.cudnn_parts for part in library.copies if not belongs(part)
        ]


def suits(cudnn: Version, build: Build) -> bool:
    """The same major, and no older minor. What is not known is not held against it."""
    known = min(len(cudnn), len(build.cudnn), 2)
    return not known or (cudnn[0] == build.cudnn[0] and cudnn[:known] >= build.cudnn[:known])


class FrameworkLibraries(NamedTuple):
    stacks: tuple[CudaLibraries, ...]


@probe
def find_libraries(
    job: GpuWorkload,
    loader: Loader | None,
    interpreter: Interpreter,
    site: Site,
    children: Children,
) -> FrameworkLibraries:
    builds = job.frameworks.cuda_builds
    if not builds or not (loader or job.machine.system == "windows"):
        raise NotApplicable("the loader's search is not known here" if builds else NO_CUDA_BUILD)

    from envdoctor.facts.cuda.search import Search

    stacks = (Search(build, job, loader, interpreter, site, children).run() for build in builds)
    return FrameworkLibraries(tuple(_with_libdevice(stack, job) for stack in stacks))


def _with_libdevice(stack: CudaLibraries, job: GpuWorkload) -> CudaLibraries:
    if stack.build.module != "tensorflow" or not stack.build.loading.binaries:
        return stack
    from envdoctor.facts.cuda.libdevice import lacks_libdevice

    return stack._replace(lacks_libdevice=lacks_libdevice(stack.build, job))
