"""libdevice, which TensorFlow's XLA compiler reads, and which no library path leads to.

The search is GetLibdeviceDir's, in tensorflow/compiler/xla/service/gpu/nvptx_helper.cc, over the
roots of tensorflow/tsl/platform/default/cuda_libdevice_path.cc.
"""

import os
import re
from pathlib import Path

from envdoctor.base import shell
from envdoctor.base.text import dotted
from envdoctor.facts.cuda.workload import GpuWorkload, must_be_replaced
from envdoctor.facts.frameworks.model import Build
from envdoctor.fixes.cuda_libraries import joined
from envdoctor.model.findings import Finding, Fix, warning

# Keras's optimizers use XLA from 2.11. From 2.15, `tensorflow[and-cuda]` brings the file.
_RELEASES, _FINDS_THE_WHEEL = ((2, 11), (2, 15)), (2, 14)
_TOOLKIT = "/usr/local/cuda"
_FILE = "libdevice.10.bc"
_INSIDE = f"nvvm/libdevice/{_FILE}"
_FLAG = "--xla_gpu_cuda_data_dir"
_GIVEN = rf"""{_FLAG}=("[^"]*"|'[^']*'|\S*)"""


def lacks_libdevice(build: Build, job: GpuWorkload, *, count_wheel: bool = True) -> bool:
    """Only PyPI's builds are judged: others have another toolkit's path compiled in."""
    flags = job.settings.variables.get("XLA_FLAGS", "").strip()
    if (
        (build.module, job.machine.system, build.cuda[:1]) != ("tensorflow", "linux", (11,))
        or not _RELEASES[0] <= build.release < _RELEASES[1]
        or build.distribution.installer not in ("pip", "uv")
        or "+" in build.version
        or (flags and not flags.startswith("-"))  # it names a file of flags
    ):
        return False
    roots: list[str | Path] = [given.strip("'\"") for given in re.findall(_GIVEN, flags)]
    roots += ("cuda_sdk_lib", f"{_TOOLKIT}-{dotted(build.cuda)}", _TOOLKIT, ".")
    if count_wheel and build.release >= _FINDS_THE_WHEEL:
        roots.append(_wheel_folder(build, job))
    files = (Path(_FILE), *(Path(root, _INSIDE) for root in roots))
    return not any(os.path.isfile(job.settings.working_folder / file) for file in files)


def libdevice_missing(build: Build, job: GpuWorkload) -> Finding:
    return warning(
        f"{build.name} will not find {_FILE}, so what XLA compiles for the GPU will fail, "
        "Keras's optimizers included",
        subject=f"{build.module}-libdevice",
        evidence=[f"{_INSIDE} is not in {_TOOLKIT}, nor where XLA_FLAGS points"],
        fixes=[supply_libdevice(build, job)],
        symptom_of=[must_be_replaced(build)],
    )


def supply_libdevice(build: Build, job: GpuWorkload, *, count_wheel: bool = True) -> Fix:
    """The wheel also has ptxas, which XLA looks for in the same folder."""
    if job.installer.externally_managed:
        return Fix(f"Install CUDA {dotted(build.cuda)}'s toolkit in {_TOOLKIT}")
    folder = _wheel_folder(build, job)
    others = re.sub(_GIVEN, "", job.settings.variables.get("XLA_FLAGS", "")).strip()
    quoted = f'"{folder}"' if re.search(r"\s", str(folder)) else folder
    pointing = Fix("", shell.set_variable("XLA_FLAGS", f"{others} {_FLAG}={quoted}".strip()))
    if count_wheel and os.path.isfile(folder / _INSIDE):
        return pointing._replace(description="Point XLA at the copy that is already here")
    installing = job.installer.install("", "nvidia-cuda-nvcc-cu11")
    return joined("Install NVIDIA's wheel with it, and point XLA there", installing, pointing)


def _wheel_folder(build: Build, job: GpuWorkload) -> Path:
    return Path(job.site_packages or build.distribution.location, "nvidia", "cuda_nvcc")
