"""PaddlePaddle: paddle/version, or for old releases the project's name and version."""

import re
from pathlib import Path

from envdoctor.base.files import text_or_empty
from envdoctor.base.text import version_numbers
from envdoctor.facts.frameworks import reading
from envdoctor.facts.frameworks.model import Accelerator, Build, Context, Loading, Version
from envdoctor.model.distribution import Distribution

_BINARIES = ("libs/libphi_core.so", "libs/libphi.so", "base/libpaddle.so", "fluid/libpaddle.so")
_OLD_BINARIES = ("fluid/core_avx.so", "fluid/core.so")
_FALLBACK = Path("/usr/local/cuda/lib64")


def read(installed: tuple[Distribution, ...], context: Context) -> Build:
    distribution = reading.last_installed(installed)
    folder = reading.package_folder(distribution, "paddle", context)
    files = (folder / "version/__init__.py", folder / "version.py")
    recorded = next(filter(None, map(text_or_empty, files)), "")
    accelerator = _accelerator(recorded, distribution.name)
    rivals = reading.rivals_of(distribution, installed)
    build = Build("paddle", "PaddlePaddle", distribution, folder, accelerator, rivals=rivals)
    if accelerator != "cuda":
        return build
    cuda, cudnn = _versions(recorded, distribution)
    archs = re.findall(r"\d{2,3}", reading.assigned(recorded, "compiled_cuda_archs") or "")
    build = build._replace(
        cuda=cuda,
        cudnn=cudnn,
        archs=tuple(f"sm_{number}" for number in archs),
        refuses_older_cudnn=False,
        requires=reading.nvidia_requirements(distribution, context.system),
    )
    return build._replace(loading=_loading(build, context))


def _accelerator(recorded: str, name: str) -> Accelerator:
    hip = version_numbers(reading.assigned(recorded, "hip_version") or "")
    if hip or name.endswith(("-rocm", "-dcu")):
        return "rocm"
    if name.endswith("-xpu"):
        return "unknown"
    stated = reading.assigned(recorded, "cuda_version")
    is_cuda = name.endswith("-gpu") if stated is None else version_numbers(stated)
    return "cuda" if is_cuda else "cpu"


def _versions(recorded: str, distribution: Distribution) -> tuple[Version, Version]:
    cuda = version_numbers(reading.assigned(recorded, "cuda_version") or "")
    cudnn = version_numbers(reading.assigned(recorded, "cudnn_version") or "")
    if cuda:
        return cuda[:2], cudnn
    suffix = re.search(r"\.post(\d{1,2})(\d)$", distribution.version)
    if not suffix:
        return reading.usual_build("paddle", distribution.release)
    major, last = map(int, suffix.groups())
    if distribution.release < (2,):  # .post107 is CUDA 10.0 with cuDNN 7
        return (major, 0), (last,)
    return (major, last), (8,) if major >= 11 else (7,)


def _loading(build: Build, context: Context) -> Loading:
    """Returns its search. It links CUDA's runtime statically, and opens the rest by name."""
    binaries = reading.binaries(build.folder, *_BINARIES, *_OLD_BINARIES)[:1]
    opens = ("cublas", "curand", "cudnn") if binaries else ("cublas", "cudnn")
    loading = Loading(binaries, opens, guessed=not binaries and context.system == "linux")
    if not build.cuda and not binaries:  # nothing says what it would ask for
        loading = Loading(may_open=opens)
    if build.requires:
        return loading._replace(first=reading.wheel_folders(context, build.cuda))
    flags = (context.variables.get(name) for name in ("FLAGS_cudnn_dir", "FLAGS_cuda_dir"))
    first = tuple(Path(folder) for folder in flags if folder)
    # The RPATH of conda's Python leads there, unless a binary's own RUNPATH turns it off.
    conda = None if binaries else context.variables.get("CONDA_PREFIX")
    last = (_FALLBACK, Path(conda, "lib")) if conda else (_FALLBACK,)
    return loading._replace(unversioned=True, first=first, last=last)
