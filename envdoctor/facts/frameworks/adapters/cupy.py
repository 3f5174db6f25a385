"""CuPy: the project's name says which CUDA. It compiles its kernels as it needs them."""

import os
from pathlib import Path

from envdoctor.facts.frameworks import reading
from envdoctor.facts.frameworks.model import Build, Context, Loading
from envdoctor.model.distribution import Distribution

_FINDS_WHEELS = (14,)  # through cuda-pathfinder


def read(installed: tuple[Distribution, ...], context: Context) -> Build:
    distribution = reading.last_installed(installed)
    name, folder = distribution.name, reading.package_folder(distribution, "cupy", context)
    rivals = reading.rivals_of(distribution, installed)
    build = Build("cupy", "CuPy", distribution, folder, "cuda", rivals=rivals)
    if "rocm" in name or name.startswith("amd"):
        return build._replace(accelerator="rocm")
    cuda = reading.cuda_in_tag(name.removeprefix("cupy"))
    if not cuda:
        return build  # built from source, or conda's
    guessed = not os.path.isdir(folder.with_name("cupy_backends"))
    if build.release < _FINDS_WHEELS:
        return build._replace(cuda=cuda, loading=Loading(opens=("nvrtc",), guessed=guessed))
    conda, *homes = map(context.variables.get, ("CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"))
    wheels = reading.wheel_folders(context, cuda)
    loading = Loading(
        opens=("nvrtc", "cublas"),
        guessed=guessed,
        first=(*wheels, Path(conda, "lib")) if conda else wheels,
        last=tuple(Path(home, lib) for home in homes if home for lib in ("lib64", "lib", "bin")),
    )
    return build._replace(cuda=cuda, loading=loading, extra=f"{name}[ctk]=={build.version}")
