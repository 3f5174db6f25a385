"""Jittor records nothing: it compiles itself with the nvcc that it finds, so that is read.

The orders are those of jittor/compiler.py and compile_extern.py in 1.3.11.0.
"""

import os
import platform
import re
from pathlib import Path

from envdoctor.base.files import names_in, text_or_empty
from envdoctor.base.text import version_numbers
from envdoctor.facts.frameworks import reading
from envdoctor.facts.frameworks.model import Build, Context, Loading
from envdoctor.facts.python.target import find_program
from envdoctor.model.distribution import Distribution

_OPENS = ("cublas", "cudnn")
_USUAL_PLACES = "/usr/local/cuda/bin:/usr/bin:/opt/cuda/bin"


def read(installed: tuple[Distribution, ...], context: Context) -> Build:
    folder = reading.package_folder(installed[0], "jittor", context)
    if context.variables.get("nvcc_path") == "" or context.system == "macos":
        why = "is told by an empty nvcc_path to use no CUDA"
        return Build("jittor", "Jittor", installed[0], folder, "cpu", why_cpu=why)
    build = Build("jittor", "Jittor", installed[0], folder, "cuda", refuses_older_cudnn=False)
    nvcc = _nvcc(context)
    if nvcc is None:
        return build  # it will download a toolkit
    root = Path(os.path.realpath(nvcc)).parent.parent
    cuda = reading.nvcc_version(nvcc, context.children)
    machine = platform.machine()
    inside = ("bin", "lib64", "lib", f"targets/{machine}-linux/lib")
    folders = (*(root / subfolder for subfolder in inside), Path(f"/usr/lib/{machine}-linux-gnu"))
    known = os.path.exists(folder / "compile_extern.py")
    loading = Loading(
        opens=_OPENS if known else (),
        may_open=_OPENS,
        unversioned=True,
        first=(*folders, Path("/usr/lib")),
        only_first=True,
    )
    # With CUDA 11 and later it opens parts of cuDNN by the names that only version 8 has.
    cudnn = (8,) if cuda >= (11,) and build.release < (1, 4) else ()
    return build._replace(cuda=cuda, cudnn=cudnn, loading=loading, nvcc=nvcc)


def _nvcc(context: Context) -> Path | None:
    variables = context.variables
    if variables.get("nvcc_path"):
        return find_program(variables["nvcc_path"], variables) or Path(variables["nvcc_path"])
    own = _home(context) / ".cache/jittor/jtcuda"
    bundles = sorted(names_in(own), key=lambda name: version_numbers(name[4:]), reverse=True)
    search = [str(own / bundle / "bin") for bundle in bundles]
    if context.system != "windows":
        search += [variables.get("PATH", ""), _USUAL_PLACES]
    return find_program("nvcc", {"PATH": os.pathsep.join(search)})


def _home(context: Context) -> Path:
    variables = context.variables
    home = variables.get("HOME") or variables.get("USERPROFILE") or os.path.expanduser("~")
    saved = text_or_empty(Path(home, ".cache/jittor/config.json"))
    moved = re.search(r'"JITTOR_HOME":\s*"([^"]+)"', saved)
    return Path(variables.get("JITTOR_HOME") or (moved[1] if moved else home))
