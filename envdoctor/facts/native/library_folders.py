"""Where shared libraries are usually kept, whether or not the loader looks there."""

import glob
import os
import platform
from collections.abc import Iterable, Mapping
from pathlib import Path


def system_folders() -> list[str]:
    """Returns the distribution's own folders, which may not all exist."""
    multiarch = f"{platform.machine()}-linux-gnu"
    return [f"/usr/lib/{multiarch}", f"/lib/{multiarch}", "/usr/lib64", "/usr/lib"]


def likely_folders(prefixes: Iterable[str | Path], variables: Mapping[str, str]) -> list[Path]:
    """Returns those of CUDA's variables, of conda, of `prefixes` and of what root installed."""
    homes: list[str | Path] = [
        value for name, value in variables.items() if name.startswith(("CUDA_HOME", "CUDA_PATH"))
    ]
    homes += [variables.get("CONDA_PREFIX", ""), *prefixes]
    for pattern in ("/usr/local/cuda*", "/opt/cuda*", "/usr/local/cudnn*", "/usr/local"):
        homes += sorted(glob.glob(pattern))
    inside = ("bin", "Library/bin") if os.name == "nt" else ("lib", "lib64")
    return list(dict.fromkeys(Path(home, folder) for home in homes if home for folder in inside))
