"""Fixes that put the right NVIDIA libraries where a build looks."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from envdoctor.base import shell
from envdoctor.base.text import canonical_name, dotted, listed
from envdoctor.facts.cuda.compatibility import Machine, cudnn_limit
from envdoctor.facts.cuda.libraries import LibraryCopy, NeededLibrary
from envdoctor.facts.cuda.library_names import WHEELS, file_names, wheel_name
from envdoctor.facts.cuda.workload import GpuWorkload
from envdoctor.facts.frameworks.model import Build
from envdoctor.model.findings import Fix

_FIRST_WHEELS = (11,)
_ALL_IN_ONE_FOLDER = (13,)


def project_of(requirement: str) -> str:
    return canonical_name(re.split(r"[^\w.-]", requirement)[0])


def effects_of(libraries: Sequence[NeededLibrary], build: Build) -> list[str]:
    """What other checks would report about these libraries."""
    effects = [f"library:{library.name}" for library in libraries]
    wheels = [wheel_name(library.stem, build.cuda) for library in libraries if build.cuda]
    wheels += [
        w.name for library in libraries for copy in library.copies[:1] for w in copy.claimants
    ]
    effects += (f"{kind}:{name}" for name in wheels for kind in ("missing", "version", "files"))
    return [*effects, *([f"import:{build.module}"] if any(e.linked for e in libraries) else [])]


def joined(description: str, *fixes: Fix) -> Fix:
    """One line. It has no steps if it sets a variable, which `envdoctor fix` cannot do."""
    command = shell.chain(*(fix.command for fix in fixes if fix.command))
    steps = [step for fix in fixes for step in fix.steps] if all(f.steps for f in fixes) else []
    return Fix(description, command, tuple(steps))


def search_first(description: str, folders: Sequence[str], job: GpuWorkload) -> Fix:
    variable = "PATH" if job.machine.system == "windows" else "LD_LIBRARY_PATH"
    value = os.pathsep.join(dict.fromkeys(folders))
    return Fix(description, shell.prepend_to_variable(variable, value))


def prefer(good: LibraryCopy, winner: LibraryCopy, job: GpuWorkload) -> Fix:
    description = f"Put the copy in {good.folder} first"
    if "LD_PRELOAD" not in winner.why:
        return search_first(description, [good.folder], job)
    entries = job.settings.variables.get("LD_PRELOAD", "").replace(":", " ").split()
    name = os.path.basename(winner.path)
    kept = ":".join(entry for entry in entries if os.path.basename(entry) != name)
    command = shell.set_or_unset_variable("LD_PRELOAD", kept)
    return Fix(f"Take {name} out of LD_PRELOAD", command)


def cudnn_requirement(build: Build, machine: Machine) -> str:
    own = next((r for r in build.requires if project_of(r).startswith("nvidia-cudnn")), "")
    if limit := "==" not in own and build.cuda[0] == 12 and cudnn_limit(build.cudnn, machine):
        return limit[0]
    name, cudnn = wheel_name("cudnn", build.cuda), build.cudnn
    return own or (f"{name}>={dotted(cudnn[:2])},<{cudnn[0] + 1}" if cudnn else name)


def jittors_own_toolkit(job: GpuWorkload) -> Fix:
    """It picks one that the driver runs, and from then on prefers it to the one on PATH."""
    command = shell.command(job.installer.python, "-m", "jittor_utils.install_cuda")
    if "nvcc_path" in job.settings.variables:
        command = shell.chain(shell.unset_variable("nvcc_path"), command)
    return Fix("Let Jittor download a toolkit of its own, with cuDNN 8", command)


def reinstall(libraries: Sequence[NeededLibrary], build: Build, job: GpuWorkload) -> list[Fix]:
    """For wheels that are installed, yet whose files are gone or overwritten."""
    names = dict.fromkeys(wheel_name(library.stem, build.cuda) for library in libraries)
    wheels = [wheel for name in names if (wheel := job.packages.get(name))]
    return [job.installer.reinstall(f"Reinstall {wheel.name}", wheel) for wheel in wheels]


def keep_one(copy: LibraryCopy, wanted: str, job: GpuWorkload) -> Fix:
    """Uninstalling either of two wheels deletes the files of both."""
    names = [wheel.name for wheel in copy.claimants]
    description = f"Remove {listed(names)}, and install only {project_of(wanted)}"
    return job.installer.sequence(description, ("uninstall", *names), ("install", wanted))


def supply(missing: Sequence[NeededLibrary], build: Build, job: GpuWorkload) -> list[Fix]:
    nearby = [library.elsewhere for library in missing if library.elsewhere]
    pointing = [_point_at(missing, job)] if len(nearby) == len(missing) else []
    has_own_wheels = build.extra or build.requires
    if not build.cuda or (pointing and (not has_own_wheels or all(c.wheel for c in nearby))):
        return pointing
    if has_own_wheels:
        return [_from_own_wheels(missing, build, job), *pointing]
    return install(missing, build, job)


def not_installed(missing: Sequence[NeededLibrary], build: Build, job: GpuWorkload) -> list[str]:
    """The build's absent wheels that belong with these: either cuDNN's or the rest."""
    is_cudnn = missing[0].stem == "cudnn"
    absent = (
        requirement for requirement in build.requires if project_of(requirement) not in job.packages
    )
    return [requirement for requirement in absent if ("cudnn" in requirement) == is_cudnn]


def install(libraries: Sequence[NeededLibrary], build: Build, job: GpuWorkload) -> list[Fix]:
    """Installs conda's packages or NVIDIA's wheels, and puts them on the search path."""
    stems = {library.stem for library in libraries}
    what = (
        f"cuDNN {dotted(build.cudnn[:2])}" if stems == {"cudnn"} else f"CUDA {dotted(build.cuda)}"
    )
    fixes = []
    if job.installer.conda:
        fixes.append(_from_conda(what, build, job, with_cudnn="cudnn" in stems))
    if build.cuda >= _FIRST_WHEELS and not job.installer.externally_managed:
        fixes.append(_from_wheels(what, libraries, build, job))
    return fixes or [Fix(f"Install {what} from NVIDIA, or use a conda environment, which has it")]


def _point_at(missing: Sequence[NeededLibrary], job: GpuWorkload) -> Fix:
    copies = [(library.name, library.elsewhere) for library in missing if library.elsewhere]
    links = [
        Fix("", shell.command("ln", "-sf", os.path.basename(copy.path), f"{copy.folder}/{name}"))
        for name, copy in copies
        if name != os.path.basename(copy.path) and not os.path.exists(f"{copy.folder}/{name}")
    ]
    folders = [copy.folder for _, copy in copies]
    description = "Use the copy that is already here" + (", under that name" if links else "")
    return joined(description, *links, search_first("", folders, job))


def _from_own_wheels(missing: Sequence[NeededLibrary], build: Build, job: GpuWorkload) -> Fix:
    again = reinstall(missing, build, job)
    names = {wheel_name(library.stem, build.cuda) for library in missing}
    stale = [
        n for n in names if (w := job.packages.get(n)) and _is_other_cudnn(w.release, n, build)
    ]
    if len(again) == len(names) and not stale:
        return joined(f"Reinstall {listed(sorted(names))}", *again)
    if build.extra:
        pinned = any(
            "cudnn" in requirement and "==" in requirement for requirement in build.requires
        )
        wanted = [build.extra, *([] if pinned else cudnn_limit(build.cudnn, job.machine))]
    else:
        named = [requirement for requirement in build.requires if project_of(requirement) in names]
        # torch requires CUDA 13's wheels through the extras of cuda-toolkit.
        through = [r for r in build.requires if len(named) < len(names) and "cuda-toolkit" in r]
        wanted = list(dict.fromkeys((*named, *through, *not_installed(missing, build, job))))
        wanted = wanted or sorted(names)
    description = f"Install the NVIDIA wheels that {build.title} asks for"
    return joined(description, *([] if stale else again), job.installer.install("", *wanted))


def _is_other_cudnn(release: tuple[int, ...], name: str, build: Build) -> bool:
    return "cudnn" in name and bool(build.cudnn) and release[:1] != build.cudnn[:1]


def _from_conda(what: str, build: Build, job: GpuWorkload, *, with_cudnn: bool) -> Fix:
    cuda = dotted(build.cuda)
    if build.cuda < (12,):
        specs = [f"cudatoolkit={cuda}"]
    else:
        specs = [f"cuda-version={cuda}", "cuda-libraries-dev"]
    if build.cudnn and with_cudnn:
        specs.append(f"cudnn>={dotted(build.cudnn[:2])},<{build.cudnn[0] + 1}")
    folder = job.installer.prefix / ("Library/bin" if job.machine.system == "windows" else "lib")
    installing = job.installer.conda_install("", "-c", "conda-forge", *specs)
    return joined(f"Install {what} with conda", installing, search_first("", [str(folder)], job))


def _from_wheels(
    what: str, libraries: Sequence[NeededLibrary], build: Build, job: GpuWorkload
) -> Fix:
    system, wanted, placed = job.machine.system, [], []
    for library in libraries:
        stem, cudnn = library.stem, library.stem == "cudnn"
        wanted.append(
            cudnn_requirement(build, job.machine) if cudnn else _toolkit_wheel(stem, build)
        )
        part = (
            f"cu{build.cuda[0]}" if build.cuda >= _ALL_IN_ONE_FOLDER and not cudnn else WHEELS[stem]
        )
        folder = Path(
            job.site_packages or build.distribution.location, "nvidia", part.replace("-", "_")
        )
        for name in file_names(stem, build.cuda, build.cudnn, system)[:1]:
            path = folder / ("bin" if system == "windows" else "lib") / name
            placed.append(library._replace(elsewhere=LibraryCopy(str(path), "")))
    links = _point_at(placed, job) if placed else Fix("")
    installing = job.installer.install("", *dict.fromkeys(wanted))
    return joined(f"Install {what} from NVIDIA's wheels", installing, links)


def _toolkit_wheel(stem: str, build: Build) -> str:
    name = wheel_name(stem, build.cuda)
    follows_cuda = stem in ("cudart", "cublas", "cublasLt", "nvrtc", "cupti", "nvJitLink")
    return f"{name}=={build.cuda[0]}.*" if follows_cuda and "-cu1" not in name else name
