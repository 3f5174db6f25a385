"""The NVIDIA libraries that each CUDA build will load. search.py finds them."""

import os
from pathlib import Path
from typing import NamedTuple

from envdoctor.base.text import dotted, version_numbers
from envdoctor.facts.frameworks.model import Build, Refusal, Version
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
        """Whether wheels of different projects install a file at this path."""
        return len({wheel.name for wheel in self.claimants}) > 1

    @property
    def by_variable(self) -> bool:
        return self.why.removeprefix("through ") in ("LD_LIBRARY_PATH", "LD_PRELOAD", "PATH")

    def is_bundled_with(self, build: Build) -> bool:
        return Path(self.path).is_relative_to(build.folder)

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
    needs_link: bool = False
    """The folder of that copy has it only under another name."""
    instead: str = ""
    """For a missing one with no such copy: the path of one of another version."""
    lacks: str = ""
    """A symbol that another library needs from it."""

    def other_cuda(self, build: Build) -> Version:
        """Returns the CUDA major that the winner is for, if that is not the build's."""
        winner = self.copies[0]
        major: Version = ()
        if self.name == "libcublas.so":  # it leads to whichever cuBLAS is there
            major = winner.version[:1]
        elif self.stem == "cudnn" and winner.wheel:
            major = version_numbers(winner.wheel.name.rpartition("-cu")[2])
        return major if build.cuda and major != build.cuda[:1] else ()

    def refusal(self, build: Build) -> Refusal | None:
        version = self.copies[0].version
        own = (refusal for refusal in build.refusals if refusal.stem == self.stem)
        return next((refusal for refusal in own if refusal.since <= version < refusal.fixed), None)


class CudaLibraries(NamedTuple):
    build: Build
    cuda: tuple[NeededLibrary, ...]
    cudnn: NeededLibrary | None
    cudnn_parts: tuple[NeededLibrary, ...] = ()
    foreign_parts: tuple[LibraryCopy, ...] = ()
    """The parts that will load and do not belong to the libcudnn that opens them."""
    hides_own_part: bool = False
    """The first of those wins over a file of that name beside libcudnn."""


def suits(cudnn: Version, build: Build) -> bool:
    """Whether it has the same major and no older minor, as far as both are known."""
    known = min(len(cudnn), len(build.cudnn), 2)
    return not known or (cudnn[0] == build.cudnn[0] and cudnn[:known] >= build.cudnn[:known])
