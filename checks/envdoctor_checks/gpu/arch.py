from collections.abc import Iterator

from envdoctor import (
    CannotTell,
    Finding,
    NotApplicable,
    Result,
    Stage,
    Summary,
    check,
    dotted,
    listed,
    note,
)
from envdoctor.facts.cuda import compatibility
from envdoctor.facts.cuda.libraries import FrameworkLibraries, NeededLibrary
from envdoctor.facts.cuda.workload import NO_CUDA_BUILD, GpuWorkload, must_be_replaced
from envdoctor.frameworks import Build, Version

_AMPERE, _FIRST_CUDA_FOR_AMPERE = (8, 0), (11,)


@check("gpu.arch", stage=Stage.KERNELS, healthcheck=True)
def has_kernels(job: GpuWorkload, found: FrameworkLibraries | None) -> Iterator[Result]:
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
    builds, capabilities = job.frameworks.cuda_builds, job.machine.capabilities
    if not builds:
        raise NotApplicable(NO_CUDA_BUILD)
    if all(gpu.failure for gpu in job.machine.gpus) and not capabilities:
        raise NotApplicable("none of the job's GPUs answers")
    if not capabilities:
        raise CannotTell("the driver does not tell the GPUs' compute capability")
    cudnns = {stack.build.module: stack.cudnn for stack in found.stacks} if found else {}
    doubts = []
    for build in builds:
        build = _with_usual_archs(build, job)
        verdicts: dict[str, list[Version]] = {}
        for capability in capabilities:
            kernels = compatibility.kernels_for(capability, build.archs, build.cuda, job.machine)
            verdicts.setdefault(kernels, []).append(capability)
        finding = _verdict(build, verdicts, job)
        if not finding or finding.severity == "note":
            finding = _dropped_by_cudnn(build, cudnns.get(build.module), job) or finding
        if finding:
            yield finding
        elif "unknown" in verdicts and (build.cuda or build.module != "jittor"):
            doubts.append(f"{build.name} records no kernels, and the tables do not cover it here")
    if doubts:
        raise CannotTell("; ".join(doubts))
    yield Summary(f"compute capability {listed(list(map(dotted, capabilities)))} is supported")


def _with_usual_archs(build: Build, job: GpuWorkload) -> Build:
    if build.archs:
        return build

    from envdoctor.fixes.framework_builds import usual_archs

    return build._replace(archs=usual_archs(build, job.machine))


def _verdict(build: Build, verdicts: dict[str, list[Version]], job: GpuWorkload) -> Finding | None:
    name, machine = f"{build.name} ({build.flavour})", job.machine
    if lacking := verdicts.get("none"):
        message = (
            f"{name} has no kernels for {_cards(lacking, job)}, so its first operation will fail"
        )
        return _unsuitable(build, message, job)
    if lacking := verdicts.get("ptx-too-new"):
        return _unsuitable(
            build,
            f"{name} has only PTX for {_cards(lacking, job)}, and driver {machine.driver} is too "
            "old to compile it",
            job,
            compatibility.driver_for(build.cuda, machine.system, in_full=True),
        )
    compiled_here = verdicts.get("ptx", [])
    predates = () < build.cuda < _FIRST_CUDA_FOR_AMPERE
    if risky := verdicts.get("doubtful") or [c for c in compiled_here if predates and c >= _AMPERE]:
        message = (
            f"{name} is older than {_cards(risky, job)}, so it may fail, hang or give NaN there"
        )
        return _unsuitable(build, message, job)._replace(severity="warning", explains=())
    if compiled_here:
        message = f"{name} compiles its kernels for {_cards(compiled_here, job)} at its first start"
        return note(f"{message}, which can take minutes", subject=f"{build.module}-ptx")
    return None


def _unsuitable(build: Build, message: str, job: GpuWorkload, driver: str = "") -> Finding:
    has = f"built for {' '.join(build.archs)}" if build.archs else ""
    return job.fault(
        build,
        message,
        evidence=[has] if has else (),
        fixes=job.replacements(build, driver=driver),
        symptom_of=[must_be_replaced(build)],
    )


def _dropped_by_cudnn(
    build: Build, cudnn: NeededLibrary | None, job: GpuWorkload
) -> Finding | None:
    copies = cudnn.copies if cudnn and job.machine.has_old_gpus else ()
    if not cudnn or not copies or copies[0].version < compatibility.CUDNN_WITHOUT_OLD_GPUS:
        return None

    from envdoctor_checks.gpu.cudnn.findings import another_cudnn

    old = [
        capability for capability in job.machine.capabilities if capability < compatibility.TURING
    ]
    lowest, limit = build.cudnn[:2], compatibility.CUDNN_WITHOUT_OLD_GPUS
    better = next((copy for copy in copies if lowest <= copy.version < limit), None)
    fixes = another_cudnn(cudnn, build, job, better) if lowest < limit else job.replacements(build)
    return job.fault(
        build,
        f"{build.name} will load cuDNN {dotted(copies[0].version[:3])}, which no longer supports "
        f"{_cards(old, job)}, so convolutions will fail",
        subject="cudnn",
        evidence=[f"loads {copies[0]}"],
        fixes=fixes,
        explains=[f"version:{wheel.name}" for wheel in copies[0].claimants],
        symptom_of=[must_be_replaced(build)],
    )


def _cards(capabilities: list[Version], job: GpuWorkload) -> str:
    cards = {gpu.name: gpu.capability for gpu in job.machine.gpus}
    named = [f"{name} (sm_{c[0]}{c[1]})" for name, c in cards.items() if c and c in capabilities]
    return f"the {listed(named)}"
