from collections.abc import Iterator

from envdoctor import (
    CannotTell,
    Finding,
    Installer,
    NotApplicable,
    Result,
    Stage,
    Summary,
    check,
    dotted,
    error,
    listed,
    note,
)
from envdoctor.facts.cuda import compatibility
from envdoctor.facts.cuda.compatibility import CUDNN_WITHOUT_OLD_GPUS, TURING, Kernels
from envdoctor.facts.cuda.libraries import NeededLibrary
from envdoctor.facts.cuda.search import FrameworkLibraries
from envdoctor.facts.cuda.workload import NO_CUDA_BUILD, GpuWorkload
from envdoctor.fixes import cuda_libraries
from envdoctor.fixes.build_context import BuildContext
from envdoctor.fixes.framework_builds import usual_archs
from envdoctor.fixes.framework_replacement import replacements
from envdoctor.frameworks import Version
from envdoctor_checks.gpu._findings import about_build

_AMPERE, _FIRST_CUDA_FOR_AMPERE = (8, 0), (11,)


@check("gpu.arch", stage=Stage.KERNELS, healthcheck=True)
def has_kernels(
    workload: GpuWorkload, installer: Installer, searched: FrameworkLibraries | None
) -> Iterator[Result]:
    """Has the framework kernels for this GPU?

    Compiled code serves GPUs of its own major and no older minor (sm_86 serves 8.9). PTX serves
    any newer GPU, if the driver is as new as the build's CUDA. Only the job's GPUs count.

    - Error: the build has neither for one of them, its CUDA has dropped the GPU, or the driver is
      too old for its PTX. The fix installs a build that suits all of them.
    - Error: cuDNN 9.11 or later will load on a GPU older than Turing.
    - Warning: the build's CUDA is older than the GPU, so that its libraries have no code for it.
    - Note: it will compile PTX at its first start.

    A build that records no list of kernels is judged by what its CUDA supports, and is `unknown`
    if the GPU or the CUDA is newer than the tables. Errors are warnings for a framework that the
    project does not import while it imports another.
    """
    builds, capabilities = workload.frameworks.cuda_builds, workload.machine.capabilities
    if not builds:
        raise NotApplicable(NO_CUDA_BUILD)
    if all(gpu.failure for gpu in workload.machine.gpus) and not capabilities:
        raise NotApplicable("none of the job's GPUs answers")
    if not capabilities:
        raise CannotTell("the driver does not tell the GPUs' compute capability")
    unknowns = []
    for build in builds:
        build = build._replace(archs=build.archs or usual_archs(build, workload.machine))
        context = BuildContext(build, workload, installer)
        verdicts = compatibility.capabilities_by_kernels(build.archs, build.cuda, workload.machine)
        finding = _verdict(verdicts, context)
        cudnn = searched.by_module[build.module].cudnn if searched else None
        if cudnn and cudnn.copies and (not finding or finding.severity == "note"):
            finding = _dropped_by_cudnn(cudnn, context) or finding
        if finding:
            yield finding
        elif "unknown" in verdicts and (build.cuda or build.module != "jittor"):
            unknowns.append(f"{build.name} records no kernels, and the tables do not cover it here")
    if unknowns:
        raise CannotTell("; ".join(unknowns))
    yield Summary(f"compute capability {listed(list(map(dotted, capabilities)))} is supported")


def _verdict(verdicts: dict[Kernels, list[Version]], context: BuildContext) -> Finding | None:
    build = context.build
    name, machine = f"{build.name} ({build.flavour})", context.machine

    def unsuitable(message: str, driver: str = "") -> Finding:
        evidence = [f"built for {' '.join(build.archs)}"] if build.archs else []
        fixes = replacements(context, driver)
        return about_build(error(f"{name} {message}", evidence=evidence, fixes=fixes), context)

    if lacking := verdicts.get("none"):
        return unsuitable(
            f"has no kernels for {_cards(lacking, context)}, so its first operation will fail"
        )
    if lacking := verdicts.get("ptx-too-new"):
        return unsuitable(
            f"has only PTX for {_cards(lacking, context)}, and driver {machine.driver} is too "
            "old to compile it",
            compatibility.driver_for(build.cuda, machine.system, in_full=True),
        )
    compiled_here = verdicts.get("ptx", [])
    predates = () < build.cuda < _FIRST_CUDA_FOR_AMPERE
    ampere = [capability for capability in compiled_here if predates and capability >= _AMPERE]
    if risky := verdicts.get("doubtful") or ampere:
        message = f"is older than {_cards(risky, context)}, so it may fail, hang or give NaN there"
        return unsuitable(message)._replace(severity="warning", explains=())
    if compiled_here:
        message = f"{name} compiles its kernels for {_cards(compiled_here, context)} at its first"
        return note(f"{message} start, which can take minutes", subject=f"{build.module}-ptx")
    return None


def _dropped_by_cudnn(cudnn: NeededLibrary, context: BuildContext) -> Finding | None:
    winner, lowest, limit = cudnn.copies[0], context.build.cudnn[:2], CUDNN_WITHOUT_OLD_GPUS
    old = [capability for capability in context.machine.capabilities if capability < TURING]
    if not old or winner.version < limit:
        return None
    if lowest < limit:
        better = next((copy for copy in cudnn.copies if lowest <= copy.version < limit), None)
        fixes = cuda_libraries.another_cudnn(cudnn, better, context)
    else:
        fixes = replacements(context)
    finding = error(
        f"{context.build.name} will load cuDNN {dotted(winner.version[:3])}, which no longer "
        f"supports {_cards(old, context)}, so convolutions will fail",
        subject="cudnn",
        evidence=[f"loads {winner}"],
        fixes=fixes,
    )
    return about_build(finding, context, *(f"version:{wheel.name}" for wheel in winner.claimants))


def _cards(capabilities: list[Version], context: BuildContext) -> str:
    cards = {gpu.name: gpu.capability for gpu in context.machine.gpus if gpu.capability}
    named = [f"{name} (sm_{sm[0]}{sm[1]})" for name, sm in cards.items() if sm in capabilities]
    return f"the {listed(named)}"
