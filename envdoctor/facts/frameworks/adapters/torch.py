"""PyTorch: torch/version.py, and the headers in which it keeps its build settings."""

import re

from envdoctor.base.files import text_or_empty
from envdoctor.base.text import version_numbers
from envdoctor.facts.frameworks import reading
from envdoctor.facts.frameworks.model import Accelerator, Build, Context, Loading, Version
from envdoctor.model.distribution import Distribution

_BINARIES = (
    *("libtorch_global_deps.so", "libtorch_cuda.so", "libtorch_cuda_cpp.so"),
    *("libtorch_cuda_cu.so", "libtorch.so", "libcaffe2_gpu.so"),
)
# From here on, `import torch` loads the wheels' nvJitLink before the loader can find another.
_PRELOADS = (2, 6)
_SEPARATE_CUDNN = (1, 13)
_SKIP_CUDNN_CHECK = "PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK"


def read(installed: tuple[Distribution, ...], context: Context) -> Build:
    distribution = installed[0]
    folder = reading.package_folder(distribution, "torch", context)
    recorded = text_or_empty(folder / "version.py")
    distribution = _owner_of_the_files(distribution, recorded, context)
    requires = reading.nvidia_requirements(distribution, context.system)
    cuda = _cuda(recorded, distribution.version, requires)
    accelerator = "cuda" if cuda else _without_cuda(recorded, distribution.version, context)
    build = Build("torch", "PyTorch", distribution, folder, accelerator)
    if not cuda:
        return build
    settings = text_or_empty(folder / "include/caffe2/core/macros.h")
    compiled = re.search(r'"CUDNN_VERSION", *"([\d.]+)"', settings)
    pinned = reading.lowest_required(requires, "nvidia-cudnn-cu")[:3]
    flags = text_or_empty(folder / "include/ATen/cuda/CUDAConfig.h")
    cudnn = version_numbers(compiled[1]) if compiled else pinned
    build = build._replace(
        cuda=cuda,
        cudnn=cudnn or reading.usual_build("torch", build.release)[1],
        refuses_older_cudnn=context.variables.get(_SKIP_CUDNN_CHECK) != "1",
        archs=_archs(flags) or _archs(settings),
        requires=requires,
    )
    return build._replace(loading=_loading(build, context))


def _owner_of_the_files(usual: Distribution, recorded: str, context: Context) -> Distribution:
    """Returns the right one of the two records that a failed upgrade leaves."""
    release = version_numbers(reading.assigned(recorded, "__version__") or "")
    records = (record for record in context.packages.records if record.name == usual.name)
    twins = (record for record in records if record.release == release)
    return usual if usual.release == release else next(twins, usual)


def _cuda(recorded: str, version: str, requires: tuple[str, ...]) -> Version:
    stated = reading.assigned(recorded, "cuda")
    if stated is not None:
        return version_numbers(stated)[:2]
    return (
        reading.cuda_in_tag(f"{version} {reading.assigned(recorded, '__version__')}")
        or reading.lowest_required(requires, "nvidia-cuda-runtime")[:2]
        or reading.lowest_required(requires, "cuda-toolkit")[:2]
    )


def _without_cuda(recorded: str, version: str, context: Context) -> Accelerator:
    tags = f"{version} {reading.assigned(recorded, '__version__')}"
    if "+rocm" in tags or version_numbers(reading.assigned(recorded, "hip") or ""):
        return "rocm"
    if "+xpu" in tags or version_numbers(reading.assigned(recorded, "xpu") or ""):
        return "intel"
    if "intel-extension-for-pytorch" in context.packages and "+cpu" not in tags:
        return "intel"
    if context.system == "macos":
        return "apple"
    return "cpu" if "+cpu" in tags or reading.assigned(recorded, "cuda") else "unknown"


def _archs(flags: str) -> tuple[str, ...]:
    codes = " ".join(re.findall(r"code=(\[[^\]]*\]|\w+)", flags))
    return tuple(dict.fromkeys(re.findall(r"(?:sm|compute)_\d{2,3}[af]?", codes)))


def _loading(build: Build, context: Context) -> Loading:
    own = build.folder / "lib"
    binaries = reading.binaries(own, *_BINARIES)
    opens = _certainly_loaded(build, context, has_binaries=bool(binaries))
    maybe = () if binaries else ("cudart", "cudnn", "nvJitLink")
    if context.system == "windows":
        return Loading((), opens, maybe, first=(own,))
    wheels, preloads = reading.wheel_folders(context, build.cuda), build.release >= _PRELOADS
    if not binaries:  # where its RPATH would lead
        early = (folder for folder in wheels if preloads or folder.parent.name != "nvjitlink")
        return Loading((), opens, maybe, first=(own, *early), last=wheels)
    if preloads and build.requires:
        return Loading(binaries, opens, first=wheels)
    return Loading(binaries, opens, last=wheels)


def _certainly_loaded(build: Build, context: Context, *, has_binaries: bool) -> tuple[str, ...]:
    """Returns the stems that a wheel shows it needs: old releases link cuDNN statically."""
    wheels = " ".join(build.requires).replace("cuda-runtime", "cudart")
    if build.release >= _SEPARATE_CUDNN and not has_binaries and context.system == "linux":
        installed = (package.name for package in context.packages)
        wheels += " ".join(name for name in installed if name.startswith("nvidia-cudnn-cu"))
    return tuple(stem for stem in ("cudart", "cudnn") if stem in wheels)
