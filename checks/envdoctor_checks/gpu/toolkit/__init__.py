from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from envdoctor import (
    Children,
    Installer,
    Interpreter,
    NotApplicable,
    Packages,
    Result,
    Settings,
    Stage,
    Summary,
    System,
    check,
    dotted,
    listed,
    note,
    probe,
)
from envdoctor.frameworks import Build, Frameworks
from envdoctor.gpu import VisibleGpus
from envdoctor.project import Project, marker_holds
from envdoctor.source import Source

if TYPE_CHECKING:
    from envdoctor_checks.gpu.toolkit.findings import Setup

# These have no wheel on PyPI that pip could take, and run nvcc while they are installed.
_BUILT_WITH_NVCC = (
    *("flash-attn", "apex", "mamba-ssm", "causal-conv1d", "pycuda", "tinycudann"),
    *("diff-gaussian-rasterization", "simple-knn"),
)
_PROJECT_OF_REPOSITORY = {"flash-attention": "flash-attn", "tiny-cuda-nn": "tinycudann"}
# These run nvcc when they are used: by project, the module that is imported.
_COMPILING_AT_RUN_TIME = {"deepspeed": "deepspeed", "pycuda": "pycuda", "gsplat": "gsplat"}
_OWN_EXTENSIONS = "torch.utils.cpp_extension"


class Compilation(NamedTuple):
    who: str
    certain: bool
    """The run, or installing the project's main requirements, depends on it."""
    build: Build | None
    setup: "Setup | None"


class Compilations(NamedTuple):
    planned: tuple[Compilation, ...]


@probe
def find_compilations(
    frameworks: Frameworks,
    packages: Packages,
    project: Project | None,
    source: Source | None,
    visible: VisibleGpus | None,
    interpreter: Interpreter,
    installer: Installer,
    settings: Settings,
    children: Children,
) -> Compilations:
    torch, jittor = frameworks.get("torch"), frameworks.get("jittor")
    users: dict[str, bool] = {}
    if (torch.accelerator == "cuda") if torch else visible:
        users = _to_be_installed(project, packages, interpreter)
        users = (_compiling_later(project, packages, source) if visible else {}) | users
    wanted = [(listed(list(users)), any(users.values()), torch)] if users else []
    if jittor and jittor.accelerator == "cuda" and visible:
        wanted.append(("Jittor", True, jittor))
    if not wanted:
        raise NotApplicable("nothing here compiles CUDA code, so no nvcc is needed")

    from envdoctor_checks.gpu.toolkit.findings import examine_setup

    def setup_for(build: Build | None) -> "Setup | None":
        if build and build is jittor and not build.nvcc:
            return None
        return examine_setup(build, installer, settings.variables, children)

    return Compilations(tuple(Compilation(*need, setup_for(need[2])) for need in wanted))


def _to_be_installed(
    project: Project | None, packages: Packages, interpreter: Interpreter
) -> dict[str, bool]:
    requirements = (*project.requirements, *project.unnamed) if project else ()
    return {
        name: line.role == "main"
        for line in sorted(requirements, key=lambda entry: entry.role == "main")
        if (name := _PROJECT_OF_REPOSITORY.get(line.name, line.name)) in _BUILT_WITH_NVCC
        and name not in packages
        and not (line.constraint or line.conda_name or line.role == "optional")
        and ".whl" not in line.spec.url
        and marker_holds(line.spec.marker, interpreter.markers)
    }


def _compiling_later(
    project: Project | None, packages: Packages, source: Source | None
) -> dict[str, bool]:
    requirements = project.requirements if project else ()
    wanted = {line.name for line in requirements if line.role == "main" and not line.constraint}
    modules = {n: m for n, m in _COMPILING_AT_RUN_TIME.items() if n in packages or n in wanted}
    users = {name: bool(source and source.needs(module)) for name, module in modules.items()}
    own = source.mentions(_OWN_EXTENSIONS) if source else None
    return users | ({f"the extension in {own.place}": False} if own else {})


@check("gpu.toolkit", stage=Stage.GPU_WORK)
def toolkit_suits(
    compilations: Compilations, visible: VisibleGpus | None, installer: Installer, system: System
) -> Iterator[Result]:
    """Does `nvcc` suit the framework and the host compiler?

    It looks only when something will compile CUDA code: the project requires flash-attn, apex or
    the like and they are not installed yet, DeepSpeed or Jittor is to run on a GPU machine, or
    the project uses torch.utils.cpp_extension. A machine with only wheels needs no nvcc.

    - There is no nvcc, or CUDA_HOME names a folder without one.
    - nvcc is of another CUDA major than PyTorch, or does not know the GPU.
    - gcc is newer than this nvcc accepts.

    Each is an error when the script or the project's main requirements depend on it, and otherwise
    a warning. Another minor release of nvcc is a note. Clang and MSVC are not judged.
    """
    from envdoctor_checks.gpu.toolkit.findings import toolkit_faults

    gpus: list[tuple[int, ...]] = [
        g.capability for g in (visible.gpus if visible else ()) if g.capability
    ]
    for who, certain, build, setup in compilations.planned:
        if setup is None:
            yield note(f"{who} finds no nvcc, and will download a CUDA toolkit", subject="download")
            continue
        for finding in toolkit_faults(who, build, setup, gpus, installer, system):
            relaxed = finding.severity == "error" and not certain
            subject = f"jittor-{finding.subject}" if build and build.nvcc else finding.subject
            yield finding._replace(
                severity="warning" if relaxed else finding.severity, subject=subject
            )
        yield Summary(f"nvcc {dotted(setup.toolkit.version)} suits {who}")
