"""TensorFlow: build_info.py, and cuda_config.h for what newer releases leave out of it."""

import os
import re
from pathlib import Path

from envdoctor.base.files import text_or_empty
from envdoctor.base.specs import project_of
from envdoctor.base.text import version_numbers
from envdoctor.facts.frameworks import reading
from envdoctor.facts.frameworks.model import Accelerator, Build, Context, Loading, Version
from envdoctor.model.distribution import Distribution

# It registers no GPU unless it can open every one of these.
_OPENS = ("cudart", "cublas", "cufft", "cusolver", "cusparse", "cudnn")
_BINARIES = ("libtensorflow_framework.so.2", "libtensorflow_framework.so.1")
_FINDS_WHEELS = (2, 14)  # and no longer opens cuRAND
_LAST_GPU_BUILD_FOR_WINDOWS = (2, 10)


def read(installed: tuple[Distribution, ...], context: Context) -> Build:
    owners = _with_files(installed)
    distribution = reading.last_installed(owners)
    folder = reading.package_folder(distribution, "tensorflow", context)
    if os.path.isdir(folder.with_name("tensorflow_core")) and distribution.release < (2, 2):
        folder = folder.with_name("tensorflow_core")
    recorded = text_or_empty(folder / "python/platform/build_info.py")
    accelerator = _accelerator(recorded, distribution, context)
    rivals = reading.rivals_of(distribution, owners)
    build = Build("tensorflow", "TensorFlow", distribution, folder, accelerator, rivals=rivals)
    return _with_cuda(build, recorded, context) if accelerator == "cuda" else build


def _with_files(installed: tuple[Distribution, ...]) -> tuple[Distribution, ...]:
    names = tuple(distribution.name for distribution in installed)

    def is_shell(package: Distribution) -> bool:
        """Whether it holds nothing and requires the project that does, as on some platforms."""
        retired = package.name == "tensorflow-gpu" and package.release >= (2, 12)
        return retired or any(project_of(line) in names for line in package.requires)

    return tuple(package for package in installed if not is_shell(package)) or installed


def _accelerator(recorded: str, distribution: Distribution, context: Context) -> Accelerator:
    name, release = distribution.name, distribution.release
    if reading.assigned(recorded, "is_rocm_build") == "True" or name.endswith("-rocm"):
        return "rocm"
    if context.system == "macos":
        return "apple"
    if "intel-extension-for-tensorflow" in context.packages:
        return "intel"
    stated = reading.assigned(recorded, "is_cuda_build")
    if stated in ("True", "False"):
        return "cuda" if stated == "True" else "cpu"
    if "cuda_version" in recorded or name.endswith("-gpu"):
        return "cuda"
    too_new = context.system == "windows" and release[:2] > _LAST_GPU_BUILD_FOR_WINDOWS
    before_merger = name == "tensorflow" and release < (2, 1)
    return "cpu" if too_new or before_merger or name.endswith(("-cpu", "-intel")) else "unknown"


def _with_cuda(build: Build, recorded: str, context: Context) -> Build:
    headers = build.folder / "include/third_party/gpus"
    config = text_or_empty(headers / "cuda/cuda_config.h") or text_or_empty(
        build.folder / "include/external/local_config_cuda/cuda/cuda/cuda_config.h"
    )
    requires = reading.nvidia_requirements(build.distribution, context.system)
    usual_cuda, usual_cudnn = reading.usual_build("tensorflow", build.release)
    cuda = _refined(
        _stated(recorded, "cuda"),
        _decoded(reading.defined(config, "TF_CUDA_VERSION")),
        reading.lowest_required(requires, "nvidia-cuda-runtime"),
        usual_cuda,
    )
    cudnn = _refined(
        _stated(recorded, "cudnn"),
        reading.cudnn_in_headers(headers / "cudnn/include"),
        reading.lowest_required(requires, "nvidia-cudnn")[:2],
        usual_cudnn,
    )
    has_extra = context.system == "linux" and build.release >= (2, 15, 1)
    return build._replace(
        cuda=cuda[:2],
        cudnn=cudnn,
        archs=_archs(recorded, config),
        loading=_loading(build.folder, build.release, cuda, context),
        requires=requires,
        extra=f"{build.distribution.name}[and-cuda]=={build.version}" if has_extra else "",
    )


def _stated(recorded: str, what: str) -> Version:
    names = (f"{what}_version", f"{what}_version_number")
    return _decoded(next(filter(None, (reading.assigned(recorded, name) for name in names)), ""))


def _decoded(value: str) -> Version:
    """Returns a version. Windows builds have a DLL's ending: `64_112` is 11.2, `64_8` is 8."""
    digits = value.removeprefix("64_")
    windows = digits != value and len(digits) == 3
    return version_numbers(f"{digits[:2]}.{digits[2]}" if windows else digits)


def _refined(*sources: Version) -> Version:
    """Returns the first source's major, with the minor of the first that agrees with it."""
    known = [version for version in sources if version]
    detailed = (version for version in known if version[0] == known[0][0] and version[1:])
    return next(detailed, known[0] if known else ())


def _archs(recorded: str, config: str) -> tuple[str, ...]:
    """Returns its kernels. Its `compute_80` is compiled code and PTX; a header lists PTX last."""
    listed = reading.assigned(recorded, "cuda_compute_capabilities") or ""
    names = re.findall(r"(?:sm|compute)_\d{2,3}[af]?", listed)
    if not names:
        macros = ("TF_CUDA_COMPUTE_CAPABILITIES", "TF_CUDA_CAPABILITIES")
        line = listed + "".join(reading.defined(config, macro) for macro in macros)
        numbers = re.findall(r"\d{2,3}", line.replace(".", ""))
        names = [f"sm_{number}" for number in numbers]
        names += (f"compute_{number}" for number in numbers[-1:])
    compiled = (name.replace("compute_", "sm_") for name in names)
    return tuple(dict.fromkeys((*compiled, *names)))


def _loading(folder: Path, release: Version, cuda: Version, context: Context) -> Loading:
    binaries = reading.binaries(folder, *_BINARIES, "libtensorflow_framework.so")[:1]
    if binaries or os.path.exists(folder / "python/_pywrap_tensorflow_internal.pyd"):
        return Loading(binaries, (*_OPENS, "curand") if release < _FINDS_WHEELS else _OPENS)
    # Without its binary, only what every release needs, and where its RUNPATH would lead.
    finds_wheels = release >= _FINDS_WHEELS and context.system == "linux"
    wheels = reading.wheel_folders(context, cuda) if finds_wheels else ()
    return Loading(opens=("cudart", "cudnn"), last=wheels)
