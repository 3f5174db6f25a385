"""ONNX Runtime: build_and_package_info.py, and what its CUDA provider links against."""

import contextlib
from pathlib import Path

from envdoctor.base.files import text_or_empty
from envdoctor.base.text import version_numbers
from envdoctor.facts.frameworks import reading
from envdoctor.facts.frameworks.model import Accelerator, Build, Context, Loading, Version
from envdoctor.facts.native.elf import NotElf, read_elf
from envdoctor.model.distribution import Distribution

_PROVIDER = "libonnxruntime_providers_cuda.so"
_HAS_EXTRAS = (1, 21)
_BY_SUFFIX: dict[str, Accelerator] = {
    "": "cpu",
    "gpu": "cuda",
    "rocm": "rocm",
    "migraphx": "rocm",
    "openvino": "intel",
    "silicon": "apple",
}


def read(installed: tuple[Distribution, ...], context: Context) -> Build:
    folder = reading.package_folder(installed[0], "onnxruntime", context)
    recorded = text_or_empty(folder / "capi/build_and_package_info.py")
    owner = reading.assigned(recorded, "package_name")
    named = (package for package in installed if package.name == owner)
    distribution = next(named, None) or reading.last_installed(installed)
    cuda = version_numbers(reading.assigned(recorded, "cuda_version") or "")[:2]
    accelerator = "cuda" if cuda else _BY_SUFFIX.get(distribution.name.partition("-")[2], "unknown")
    rivals = reading.rivals_of(distribution, installed)
    build = Build("onnxruntime", "ONNX Runtime", distribution, folder, accelerator, rivals=rivals)
    if accelerator != "cuda":
        return build
    binaries = reading.binaries(folder / "capi", _PROVIDER)
    usual_cuda, usual_cudnn = reading.usual_build("onnxruntime", build.release)
    cuda = cuda or _linked_major(binaries, "libcudart.so.") or usual_cuda
    # It finds NVIDIA's wheels only once torch or preload_dlls() has loaded them.
    of_torch = tuple(entry / "torch/lib" for entry in context.path)
    others = reading.wheel_folders(context, cuda) + of_torch
    opens = () if binaries else ("cudart", "cudnn") if cuda < (13,) else ("cudart",)
    has_extras = build.release >= _HAS_EXTRAS
    return build._replace(
        cuda=cuda,
        cudnn=_linked_major(binaries, "libcudnn.so.") or usual_cudnn,
        loading=Loading(binaries, opens, ("cudnn",), last=others, last_on_request=True),
        requires=reading.nvidia_requirements(distribution, context.system),
        extra=f"{distribution.name}[cuda,cudnn]=={build.version}" if has_extras else "",
    )


def _linked_major(binaries: tuple[Path, ...], start: str) -> Version:
    for binary in binaries:
        with contextlib.suppress(NotElf):
            for soname in read_elf(binary).needed:
                if soname.startswith(start):
                    return version_numbers(soname.removeprefix(start))[:1]
    return ()
