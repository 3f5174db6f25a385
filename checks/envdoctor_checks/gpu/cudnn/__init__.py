from collections.abc import Iterator
from pathlib import Path

from envdoctor import (
    CannotTell,
    Finding,
    Fix,
    Glance,
    Installer,
    NotApplicable,
    Recorded,
    Result,
    Stage,
    Summary,
    check,
    dotted,
    listed,
    load_table,
    probe,
    text_or_empty,
    version_numbers,
    warning,
)
from envdoctor.facts.cuda.libraries import CudaLibraries, FrameworkLibraries, NeededLibrary, suits
from envdoctor.facts.cuda.workload import NO_CUDA_BUILD, NO_PYTHON, GpuWorkload
from envdoctor.frameworks import Build, Frameworks
from envdoctor.gpu import DriverState

_KNOWN_BAD = Path(__file__).with_name("known_bad.toml")


class BadReleases(list[tuple[Build, dict[str, str]]]):
    """The installed frameworks that the table lists, each with its row."""


@probe
def look_up_releases(frameworks: Frameworks) -> BadReleases:
    text = text_or_empty(_KNOWN_BAD)  # parsed only if it names an installed framework
    return BadReleases(
        (build, row)
        for build in frameworks.builds
        if f"[[{build.module}]]" in text
        for row in load_table(_KNOWN_BAD)[build.module]
        if version_numbers(row.get("from", "0")) <= build.release < version_numbers(row["fixed"])
    )


@check("gpu.cudnn", stage=Stage.CUDNN, healthcheck=True)
def cudnn_suits(
    bad: BadReleases,
    installer: Installer,
    state: DriverState,
    job: GpuWorkload | None,
    found: FrameworkLibraries | None,
) -> Iterator[Result]:
    """Does the cuDNN that will load suit the framework?

    It follows the framework's own search (wheels, RPATH, LD_LIBRARY_PATH, conda, the system) and
    judges only the copy that wins. Errors, or warnings for a framework that the project does not
    import while it imports another:

    - No cuDNN of the right major is found, or it is an older minor release than the build's.
      PaddlePaddle tolerates an older minor, so there it is a warning. JAX also refuses 9.10.0.
    - One of cuDNN's parts is missing, or comes from another copy.
    - The `-cu12` and `-cu13` wheels are installed over each other. If the right one won, that is a
      warning.

    A release with a known cuDNN fault, such as Jittor before 1.3.3.13, is a warning even without
    a GPU. The rest is skipped without a working driver. A newer minor release, and other copies
    that do not load, are left alone.
    """
    yield from (_known_bad(build, row, installer) for build, row in bad)
    if not job:
        raise (CannotTell if state.status == "unknown" else NotApplicable)(
            state.reason or NO_PYTHON
        )
    if not job.frameworks.cuda_builds:
        raise NotApplicable(NO_CUDA_BUILD)
    if not found:
        raise CannotTell("the frameworks' libraries could not be looked for")
    users = [(stack, stack.cudnn) for stack in found.stacks if stack.cudnn]
    if not users:
        raise NotApplicable("no framework is known to load a separate cuDNN")
    for stack, cudnn in users:
        yield from _judge(stack, cudnn, job)
    loaded = [(stack.build, cudnn.copies[0]) for stack, cudnn in users if cudnn.copies]
    if silent := [copy.path for build, copy in loaded if build.cudnn[1:] and not copy.version[1:]]:
        raise CannotTell(f"{silent[0]} does not tell its version")
    yield Summary(listed([f"{dotted(c.version[:3])} suits {build.title}" for build, c in loaded]))


def _judge(stack: CudaLibraries, cudnn: NeededLibrary, job: GpuWorkload) -> Iterator[Result]:
    build = stack.build
    whole = all(part.copies for part in stack.cudnn_parts) and not stack.foreign_parts
    if not (whole and cudnn.is_sound(build) and suits(cudnn.copies[0].version, build)):
        from envdoctor_checks.gpu.cudnn.findings import cudnn_fault

        yield cudnn_fault(stack, cudnn, job)
    for copy in cudnn.copies[:1]:
        version = dotted(copy.version[:3])
        yield Glance("cuDNN", f"{version} from {copy.origin}, for {build.title}".strip())
        yield Recorded("gpu", {f"{build.module} cudnn": version})


def _known_bad(build: Build, row: dict[str, str], installer: Installer) -> Finding:
    wanted = f"{build.distribution.name}>={row['fixed']}"
    upgrade = installer.install(f"Upgrade {build.title}", "--upgrade", wanted)
    workaround = [Fix(row["workaround"])] if "workaround" in row else []
    return warning(
        f"{build.name} {row['fault']}",
        subject=f"{build.module}-release",
        evidence=[f"fixed in {row['fixed']}"],
        fixes=[upgrade._replace(replaces_framework=True), *workaround],
    )
