"""Fixes that put the right NVIDIA libraries where a build looks."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from envdoctor.base import shell
from envdoctor.base.path_lists import entries_of
from envdoctor.base.specs import project_of
from envdoctor.base.text import dotted, listed
from envdoctor.facts.cuda import libdevice
from envdoctor.facts.cuda.compatibility import Machine, cudnn_limit
from envdoctor.facts.cuda.libraries import LibraryCopy, NeededLibrary
from envdoctor.facts.cuda.library_names import WHEELS, file_names, wheel_name
from envdoctor.facts.cuda.workload import GpuWorkload
from envdoctor.facts.frameworks.model import Build
from envdoctor.fixes.installer import Installer
from envdoctor.model.findings import Fix, wish
from envdoctor.model.wishes import CondaInstall, Install, Reinstall, RemoveEntry, Uninstall

_FIRST_WHEELS = (11,)
_ALL_IN_ONE_FOLDER = (13,)
_VERSIONED_LIKE_CUDA = ("cudart", "cublas", "cublasLt", "nvrtc", "cupti", "nvJitLink")
_Libraries = Sequence[NeededLibrary]


def provide(
    missing: _Libraries, build: Build, workload: GpuWorkload, installer: Installer
) -> list[Fix]:
    """Returns the fixes for libraries that the build will not find."""
    if build.loading.only_first:
        return _into_the_toolkit(build, workload, installer)
    nearby = [library.elsewhere for library in missing if library.elsewhere]
    pointing = [_point_at(missing, workload)] if len(nearby) == len(missing) else []
    if unknown := [library for library in missing if library.stem not in WHEELS]:
        known = [library for library in missing if library.stem in WHEELS]
        others = provide(known, build, workload, installer) if known else []
        names = listed([library.name for library in unknown])
        return pointing or [*others, Fix(f"Install {names} where {build.title} looks")]
    has_own_wheels = build.extra or build.requires
    if not build.cuda or (pointing and (not has_own_wheels or all(copy.wheel for copy in nearby))):
        return pointing
    if has_own_wheels:
        return [_from_own_wheels(missing, build, workload), *pointing]
    return install(missing, build, workload, installer)


def install(
    needed: _Libraries, build: Build, workload: GpuWorkload, installer: Installer
) -> list[Fix]:
    """Returns fixes that install conda's packages or NVIDIA's wheels, and set the search path."""
    stems, what = {library.stem for library in needed}, f"CUDA {dotted(build.cuda)}"
    if stems == {"cudnn"}:
        what = f"cuDNN {dotted(build.cudnn[:2])}"
    fixes = []
    if installer.conda:
        folder = installer.prefix / (
            "Library/bin" if workload.machine.system == "windows" else "lib"
        )
        packages = (CondaInstall(spec, "conda-forge") for spec in _conda_specs(build, stems))
        fixes.append(
            wish(f"Install {what} with conda", *packages, _search_first([folder], workload))
        )
    if build.cuda >= _FIRST_WHEELS and not installer.externally_managed:
        fixes.append(
            _from_wheels(what, needed, build, workload, site_folder(build, workload, installer))
        )
    return fixes or [Fix(f"Install {what} from NVIDIA, or use a conda environment, which has it")]


def another_cudnn(
    cudnn: NeededLibrary,
    better: LibraryCopy | None,
    build: Build,
    workload: GpuWorkload,
    installer: Installer,
) -> list[Fix]:
    """Returns fixes after which `better`, or else a newly installed cuDNN, will load."""
    winner = cudnn.copies[0]
    if better and winner.by_variable:
        return [prefer(better, winner, workload)]
    if winner.is_bundled_with(build):
        description = f"Reinstall {build.title}, which has its own cuDNN"
        return [wish(description, Reinstall(build.distribution), replaces_framework=True)]
    if not build.cuda or build.loading.only_first:
        return _into_the_toolkit(build, workload, installer)
    if winner.claimants or (build.requires and not winner.by_variable):  # it will find a wheel
        altered = bool(winner.claimants and not winner.wheel)
        wanted = Install(
            _requirement_for("cudnn", build, workload.machine), not altered, force=altered
        )
        return [wish(f"Install the cuDNN that {build.title} needs", wanted)]
    return install([cudnn], build, workload, installer)


def prefer(good: LibraryCopy, winner: LibraryCopy, workload: GpuWorkload) -> Fix:
    if "LD_PRELOAD" not in winner.why:
        return wish(f"Put the copy in {good.folder} first", _search_first([good.folder], workload))
    name, entries = (
        os.path.basename(winner.path),
        entries_of("LD_PRELOAD", workload.settings.variables),
    )
    named = [entry for entry in entries if os.path.basename(entry) == name] or [winner.path]
    return wish(
        f"Take {name} out of LD_PRELOAD", *(RemoveEntry("LD_PRELOAD", entry) for entry in named)
    )


def reinstall_wheel(copy: LibraryCopy) -> list[Fix]:
    return [wish(f"Reinstall {wheel.name}", Reinstall(wheel)) for wheel in copy.claimants[:1]]


def keep_one_cuda(library: NeededLibrary, build: Build, workload: GpuWorkload) -> Fix:
    """Returns the fix for wheels of two CUDA majors. Uninstalling either deletes both's files."""
    others = (other for other in workload.frameworks.cuda_builds if other.requires)
    if rivals := [other.name for other in others if other.cuda[:1] not in ((), build.cuda[:1])]:
        return Fix(
            f"Move {listed(rivals)} to its own environment, or to a CUDA {build.cuda[0]} build"
        )
    wanted = _requirement_for(library.stem, build, workload.machine)
    names = [wheel.name for wheel in library.copies[0].claimants]
    description = f"Remove {listed(names)}, and install only {project_of(wanted)}"
    return wish(description, *map(Uninstall, names), Install(wanted))


def newer_wheel(stem: str, oldest: tuple[int, ...], build: Build, machine: Machine) -> Fix:
    if stem not in WHEELS:
        return Fix(f"Install {stem} {dotted(oldest)} or newer where {build.title} looks")
    name = wheel_name(stem, build.cuda or oldest)
    limit = cudnn_limit(build.cudnn, machine) if stem == "cudnn" else []
    wanted = limit[0] if limit else f"{name}>={dotted(oldest)},<{oldest[0] + 1}"
    return wish(f"Install a newer {name}", Install(wanted))


def absent_wheels(missing: _Libraries, build: Build, workload: GpuWorkload) -> list[str]:
    """Returns the build's unmet requirements that go with these: either cuDNN's or the rest."""
    absent = (wheel for wheel in build.requires if project_of(wheel) not in workload.packages)
    return [wheel for wheel in absent if ("cudnn" in wheel) == (missing[0].stem == "cudnn")]


def jittors_own_toolkit(workload: GpuWorkload, installer: Installer) -> Fix:
    """Returns the download. Jittor picks one that the driver runs, and prefers it from then on."""
    command = shell.command(installer.python, "-m", "jittor_utils.install_cuda")
    if "nvcc_path" in workload.settings.variables:
        command = shell.chain(shell.unset_variable("nvcc_path"), command)
    return Fix("Let Jittor download a toolkit of its own, with cuDNN 8", command)


def provide_libdevice(
    build: Build, workload: GpuWorkload, installer: Installer, *, count_wheel: bool = True
) -> Fix:
    """Returns the fix that points XLA at NVIDIA's wheel, which has the ptxas that it needs too."""
    if installer.externally_managed:
        return Fix(f"Install CUDA {dotted(build.cuda)}'s toolkit in {libdevice.TOOLKIT}")
    folder = site_folder(build, workload, installer) / libdevice.WHEEL_FOLDER
    others = re.sub(
        libdevice.FLAG_PATTERN, "", workload.settings.variables.get("XLA_FLAGS", "")
    ).strip()
    quoted = f'"{folder}"' if re.search(r"\s", str(folder)) else folder
    command = shell.set_variable("XLA_FLAGS", f"{others} {libdevice.FLAG}={quoted}".strip())
    pointing = Fix("Point XLA at the copy that is already here", command)
    if count_wheel and folder in workload.libdevice.roots:
        return pointing
    wheel = Install("nvidia-cuda-nvcc-cu11")
    return wish("Install NVIDIA's wheel with it, and point XLA there", wheel, pointing)


def site_folder(build: Build, workload: GpuWorkload, installer: Installer) -> Path:
    """Returns where the installer will put a new wheel."""
    folder = workload.site_packages if installer.needs_sudo else workload.writable_site
    return folder or build.distribution.location


def _requirement_for(stem: str, build: Build, machine: Machine) -> str:
    """Returns the build's own requirement for the library's wheel, or else one that suits it."""
    name, cudnn = wheel_name(stem, build.cuda), build.cudnn
    if stem != "cudnn":
        return next((wheel for wheel in build.requires if project_of(wheel) == name), name)
    own = next((wheel for wheel in build.requires if wheel.startswith("nvidia-cudnn")), "")
    if limit := "==" not in own and build.cuda[0] == 12 and cudnn_limit(cudnn, machine):
        return limit[0]
    return own or (f"{name}>={dotted(cudnn[:2])},<{cudnn[0] + 1}" if cudnn else name)


def _into_the_toolkit(build: Build, workload: GpuWorkload, installer: Installer) -> list[Fix]:
    """Returns the fixes for a framework that takes its libraries from nvcc's toolkit."""
    by_hand = Fix(f"Install it, with its headers, where {build.title} looks")
    return (
        [jittors_own_toolkit(workload, installer), by_hand]
        if build.module == "jittor"
        else [by_hand]
    )


def _search_first(folders: Iterable[str | Path], workload: GpuWorkload) -> Fix:
    variable = "PATH" if workload.machine.system == "windows" else "LD_LIBRARY_PATH"
    value = os.pathsep.join(dict.fromkeys(map(str, folders)))
    return Fix("", shell.prepend_to_variable(variable, value))


def _point_at(missing: _Libraries, workload: GpuWorkload) -> Fix:
    copies = [(library, library.elsewhere) for library in missing if library.elsewhere]
    links = [
        Fix("", shell.command("ln", "-sf", Path(copy.path).name, f"{copy.folder}/{library.name}"))
        for library, copy in copies
        if library.needs_link
    ]
    description = "Use the copy that is already here" + (", under that name" if links else "")
    return wish(description, *links, _search_first((copy.folder for _, copy in copies), workload))


def _from_own_wheels(missing: _Libraries, build: Build, workload: GpuWorkload) -> Fix:
    names = sorted({wheel_name(library.stem, build.cuda) for library in missing})
    # Those that are installed have lost their files, or were overwritten.
    installed = [wheel for name in names if (wheel := workload.packages.get(name))]
    majors = [wheel.release[:1] for wheel in installed if build.cudnn and "cudnn" in wheel.name]
    again = [] if set(majors) - {build.cudnn[:1]} else list(map(Reinstall, installed))
    if len(again) == len(names):
        return wish(f"Reinstall {listed(names)}", *again)
    if build.extra:
        pinned = any("cudnn" in wheel and "==" in wheel for wheel in build.requires)
        wanted = [build.extra, *([] if pinned else cudnn_limit(build.cudnn, workload.machine))]
    else:
        wanted = [wheel for wheel in build.requires if project_of(wheel) in names]
        if len(wanted) < len(names):  # torch requires CUDA 13's through cuda-toolkit's extras
            wanted += (wheel for wheel in build.requires if "cuda-toolkit" in wheel)
        wanted = list(dict.fromkeys(wanted + absent_wheels(missing, build, workload))) or names
    description = f"Install the NVIDIA wheels that {build.title} asks for"
    return wish(description, *again, *map(Install, wanted))


def _conda_specs(build: Build, stems: set[str]) -> list[str]:
    if build.cuda < (12,):
        specs = [f"cudatoolkit={dotted(build.cuda)}"]
    else:
        specs = [f"cuda-version={dotted(build.cuda)}", "cuda-libraries-dev"]
    if build.cudnn and "cudnn" in stems:
        specs.append(f"cudnn>={dotted(build.cudnn[:2])},<{build.cudnn[0] + 1}")
    return specs


def _from_wheels(
    what: str, needed: _Libraries, build: Build, workload: GpuWorkload, site: Path
) -> Fix:
    system, wanted, placed = workload.machine.system, [], []
    for library in needed:
        stem, part = library.stem, WHEELS[library.stem].replace("-", "_")
        wheel = wheel_name(stem, build.cuda)
        if stem == "cudnn":
            wheel = _requirement_for(stem, build, workload.machine)
        elif build.cuda >= _ALL_IN_ONE_FOLDER:
            part = f"cu{build.cuda[0]}"
            wheel += f"=={build.cuda[0]}.*" if stem in _VERSIONED_LIKE_CUDA else ""
        wanted.append(Install(wheel))
        for name in file_names(stem, build.cuda, build.cudnn, system)[:1]:
            path = site / "nvidia" / part / ("bin" if system == "windows" else "lib") / name
            copy = LibraryCopy(str(path), "")
            placed.append(library._replace(elsewhere=copy, needs_link=name != library.name))
    pointing = [_point_at(placed, workload)] if placed else []
    return wish(f"Install {what} from NVIDIA's wheels", *dict.fromkeys(wanted), *pointing)
