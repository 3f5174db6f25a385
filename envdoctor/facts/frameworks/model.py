"""What an adapter says about a framework, so that the checks are written once."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from envdoctor.base.process import Children
from envdoctor.base.text import dotted, version_numbers
from envdoctor.facts.packages.installed import Packages
from envdoctor.knowledge.frameworks import is_among
from envdoctor.model.distribution import Distribution

Version = tuple[int, ...]
Accelerator = Literal["cuda", "cpu", "rocm", "apple", "intel", "unknown"]


class Loading(NamedTuple):
    """How a build reaches NVIDIA's libraries."""

    binaries: tuple[Path, ...] = ()
    """Its ELF files in loading order: their DT_NEEDED and search paths count."""
    opens: tuple[str, ...] = ()
    """Libraries that it must open at run time, by stem: `cublas`. Of one that envdoctor's tables
    do not know, such as `cutensor`, any version will do."""
    may_open: tuple[str, ...] = ()
    """Stems that are judged if they are there, and not missed if they are not."""
    guessed: bool = False
    """Its own files did not confirm `opens`: any usual name will do, and CUDA's runtime for all."""
    unversioned: bool = False
    """It asks for `libcublas.so`, a link that NVIDIA's wheels do not have."""
    first: tuple[Path, ...] = ()
    """Folders that it tries before it asks the system's loader."""
    last: tuple[Path, ...] = ()
    """Folders that it tries when the loader has failed."""
    last_on_request: bool = False
    """It tries `last` only if the program tells it to."""
    only_first: bool = False
    """It never asks the loader."""


class Refusal(NamedTuple):
    """Releases of a library with which a build will not start its GPU support."""

    stem: str
    since: Version
    fixed: Version


class Build(NamedTuple):
    """An installed framework. An empty version or list means "not recorded", never "none"."""

    module: str
    """Its import name: `torch`."""
    title: str
    distribution: Distribution
    folder: Path
    accelerator: Accelerator
    cuda: Version = ()
    cudnn: Version = ()
    """What it was compiled against. A major alone accepts every release of that major."""
    archs: tuple[str, ...] = ()
    """`sm_86` is compiled code, `compute_90` is PTX."""
    loading: Loading = Loading()
    refuses_older_cudnn: bool = True
    """An older minor release of cuDNN is fatal, and not only risky."""
    refusals: tuple[Refusal, ...] = ()
    requires: tuple[str, ...] = ()
    """The NVIDIA wheels that its metadata asks for, extras included, as pip takes them."""
    extra: str = ""
    """A requirement that brings those wheels: `tensorflow[and-cuda]==2.19.1`."""
    nvcc: Path | None = None
    """The compiler with which it builds its kernels on this machine; `cuda` is its version."""
    why_cpu: str = "is a CPU-only build"
    """Follows its name, if it has only the CPU."""
    told_to_use_cpu: bool = False
    """One of its own variables keeps it off the GPU."""
    rivals: tuple[Distribution, ...] = ()
    """Other installed projects that write to the same folder."""

    @property
    def version(self) -> str:
        return self.distribution.version

    @property
    def release(self) -> Version:
        return version_numbers(self.version)

    @property
    def name(self) -> str:
        """`PyTorch 2.14.1`."""
        return f"{self.title} {self.version}"

    @property
    def flavour(self) -> str:
        """`CUDA 13.0`, `CPU only`, `ROCm`..."""
        if self.accelerator == "cuda":
            return f"CUDA {dotted(self.cuda[:2])}".strip()
        return _FLAVOURS[self.accelerator]


_FLAVOURS = {
    "cpu": "CPU only",
    "rocm": "ROCm",
    "apple": "Apple GPU",
    "intel": "Intel GPU",
    "unknown": "build not recorded",
}


class Context(NamedTuple):
    """What an adapter may consult besides the framework's own files."""

    packages: Packages
    variables: Mapping[str, str]
    system: str
    """`linux`, `windows` or `macos`."""
    path: tuple[Path, ...]
    """The folders on the target's sys.path."""
    children: Children


class Adapter(NamedTuple):
    """Teaches the gpu checks a framework. Plug-ins name one in `envdoctor.frameworks`."""

    projects: tuple[str, ...]
    """Canonical names of the projects that install it. `cupy-cuda*` matches by prefix."""
    read: Callable[[tuple[Distribution, ...], Context], Build]
    """Gets the installed ones. It reads files, and must not import the framework."""
    compute_script: Path | None = None
    """For `gpu.compute`: see envdoctor/children/compute_framework.py."""

    def installed(self, packages: Iterable[Distribution]) -> tuple[Distribution, ...]:
        return tuple(package for package in packages if is_among(package.name, self.projects))
