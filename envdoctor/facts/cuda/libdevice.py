"""libdevice, which TensorFlow's XLA compiler reads, and which no library path leads to.

The search is GetLibdeviceDir's, in tensorflow/compiler/xla/service/gpu/nvptx_helper.cc, over the
roots of tensorflow/tsl/platform/default/cuda_libdevice_path.cc.
"""

import glob
import os
import re
from pathlib import Path
from typing import NamedTuple

from envdoctor.base.text import dotted
from envdoctor.facts.frameworks.model import Build
from envdoctor.facts.python.site import Site
from envdoctor.model.settings import Settings

TOOLKIT, WHEEL_FOLDER = "/usr/local/cuda", "nvidia/cuda_nvcc"
FILE = "libdevice.10.bc"
INSIDE = f"nvvm/libdevice/{FILE}"
FLAG = "--xla_gpu_cuda_data_dir"
FLAG_PATTERN = rf"""{FLAG}=("[^"]*"|'[^']*'|\S*)"""
# Keras's optimizers use XLA from 2.11. From 2.15, `tensorflow[and-cuda]` brings the file.
_RELEASES, _FINDS_THE_WHEEL = ((2, 11), (2, 15)), (2, 14)


class Libdevice(NamedTuple):
    may_be_missed: bool = False
    """It is in none of the places where every release looks."""
    roots: frozenset[Path] = frozenset()
    """The toolkits and wheels that have it."""

    def is_missed_by(self, build: Build, *, count_wheel: bool = True) -> bool:
        """Whether XLA will not find it. Builds not from PyPI have another path compiled in."""
        searched = [Path(f"{TOOLKIT}-{dotted(build.cuda)}")]
        if count_wheel and build.release >= _FINDS_THE_WHEEL:
            searched.append(build.distribution.location / WHEEL_FOLDER)
        return (
            self.may_be_missed
            and (build.module, build.cuda[:1]) == ("tensorflow", (11,))
            and _RELEASES[0] <= build.release < _RELEASES[1]
            and build.distribution.installer in ("pip", "uv")
            and "+" not in build.version
            and self.roots.isdisjoint(searched)
        )


def find_libdevice(settings: Settings, site: Site) -> Libdevice:
    flags = settings.variables.get("XLA_FLAGS", "").strip()
    if flags and not flags.startswith("-"):  # it names a file of flags
        return Libdevice()
    given = (value.strip("'\"") for value in re.findall(FLAG_PATTERN, flags))
    files = [Path(FILE), *(Path(root, INSIDE) for root in (*given, "cuda_sdk_lib", TOOLKIT, "."))]
    wheels = (path / WHEEL_FOLDER for path in site.listings)
    roots = [*map(Path, glob.glob(f"{TOOLKIT}-*")), *wheels]
    return Libdevice(
        may_be_missed=not any(os.path.isfile(settings.working_folder / file) for file in files),
        roots=frozenset(root for root in roots if os.path.isfile(root / INSIDE)),
    )
