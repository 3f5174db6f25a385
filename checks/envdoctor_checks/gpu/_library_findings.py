"""What can be wrong with the CUDA libraries that a build will load."""

import os
from collections.abc import Iterator

from envdoctor import Finding, Fix, dotted, listed
from envdoctor.facts.cuda.compatibility import cudnn_limit, driver_runs
from envdoctor.facts.cuda.libraries import CudaLibraries, NeededLibrary
from envdoctor.facts.cuda.library_names import wheel_name
from envdoctor.facts.cuda.workload import GpuWorkload, must_be_replaced
from envdoctor.fixes import cuda_libraries
from envdoctor.frameworks import Build, Refusal


def library_faults(stack: CudaLibraries, job: GpuWorkload) -> Iterator[Finding]:
    build = stack.build
    if missing := [library for library in stack.cuda if not library.copies]:
        yield missing_libraries(f"CUDA {dotted(build.cuda)}".strip(), missing, build, job)
    for library in (library for library in stack.cuda if library.copies):
        winner = library.copies[0]
        if library.lacks:
            yield _old_jit_link(library, build, job)
        elif winner.damage:
            yield damaged(library, build, job)
        elif winner.contested:
            yield overwritten(library, build, job)
        elif library.other_cuda(build):
            yield of_another_cuda(library, build, job)
        elif refusal := library.refusal(build):
            yield refused(library, refusal, build, job)


def consequence(libraries: list[NeededLibrary], build: Build) -> str:
    if any(library.linked for library in libraries):
        return f"`import {build.module}` will fail"
    return "it cannot use the GPU"


def missing_libraries(
    what: str, missing: list[NeededLibrary], build: Build, job: GpuWorkload
) -> Finding:
    names = listed([library.name for library in missing])
    if len(missing) == 1 and missing[0].instead:
        names += f" (there is only {os.path.basename(missing[0].instead)})"
    along = map(cuda_libraries.project_of, cuda_libraries.not_installed(missing, build, job))
    wheels = (job.packages.get(wheel_name(library.stem, build.cuda or (0,))) for library in missing)
    lacking = [
        f"{wheel.name} {wheel.version} is installed, without it" for wheel in wheels if wheel
    ]
    astray = [
        f"{library.elsewhere.path} {library.elsewhere.why}"
        for library in missing
        if library.elsewhere
    ]
    others = [f"{library.instead} is another version" for library in missing if library.instead]
    confined = build.loading.only_first
    fixes = toolkit_fixes(build, job) if confined else cuda_libraries.supply(missing, build, job)
    finding = job.fault(
        build,
        f"{build.name} needs {what} but will not find {names}, so {consequence(missing, build)}",
        subject="missing",
        evidence=(astray or [*lacking, *others])[:3],
        fixes=fixes or [Fix(f"Install the {what} that this release was built for")],
        explains=[
            *cuda_libraries.effects_of(missing, build),
            *(f"missing:{name}" for name in along),
        ],
        symptom_of=[must_be_replaced(build)],
    )
    return finding._replace(severity="warning") if _is_a_bystander(build, job) else finding


def _is_a_bystander(build: Build, job: GpuWorkload) -> bool:
    """Such as a TensorFlow that came without `[and-cuda]`, beside a torch that has its wheels."""
    others = (
        package
        for package in job.frameworks.cuda_builds
        if package is not build and package.requires
    )
    equipped = any(
        all(cuda_libraries.project_of(r) in job.packages for r in o.requires) for o in others
    )
    optional = bool(build.extra) or build.module == "cupy"  # vLLM brings a CuPy, through Ray
    return equipped and optional and not job.imported


def toolkit_fixes(build: Build, job: GpuWorkload) -> list[Fix]:
    """For a framework that takes its libraries from nvcc's toolkit."""
    by_hand = Fix(f"Install it, with its headers, where {build.title} looks")
    return (
        [cuda_libraries.jittors_own_toolkit(job), by_hand]
        if build.module == "jittor"
        else [by_hand]
    )


def damaged(library: NeededLibrary, build: Build, job: GpuWorkload) -> Finding:
    winner = library.copies[0]
    return job.fault(
        build,
        f"{winner.path} {winner.damage}, so {consequence([library], build)}",
        subject=library.stem,
        fixes=[job.installer.reinstall(f"Reinstall {w.name}", w) for w in winner.claimants[:1]]
        or [Fix("Remove that file, or install it again")],
        explains=cuda_libraries.effects_of([library], build),
    )


def refused(library: NeededLibrary, refusal: Refusal, build: Build, job: GpuWorkload) -> Finding:
    winner, name = library.copies[0], wheel_name(library.stem, build.cuda)
    limit = cudnn_limit(build.cudnn, job.machine) if library.stem == "cudnn" else []
    wanted = limit or [f"{name}>={dotted(refusal.fixed)},<{refusal.fixed[0] + 1}"]
    return job.fault(
        build,
        f"{build.name} refuses {library.name} {dotted(winner.version[:3])} and needs "
        f"{dotted(refusal.fixed)} or newer, so it cannot use the GPU",
        subject=f"{library.stem}-refused",
        evidence=[f"loads {winner}"],
        fixes=[job.installer.install(f"Install a newer {name}", *wanted)],
        explains=cuda_libraries.effects_of([library._replace(linked=False)], build),
        symptom_of=[must_be_replaced(build)],
    )


def overwritten(library: NeededLibrary, build: Build, job: GpuWorkload) -> Finding:
    winner, right = library.copies[0], wheel_name(library.stem, build.cuda or (0,))
    wrong = winner.wheel is not None and winner.wheel.name != right
    outcome = (
        f"{build.name}, built for CUDA {build.cuda[0]}, gets the files of {winner.origin}"
        if wrong and build.cuda
        else "removing or upgrading either will break the other"
    )
    names = listed([f"{wheel.name} {wheel.version}" for wheel in winner.claimants])
    finding = job.fault(
        build,
        f"{names} are installed over each other, so {outcome}",
        subject=f"{library.stem}-overlap",
        evidence=[str(winner)],
        fixes=_one_cuda(library, build, job) if build.cuda else [],
        explains=cuda_libraries.effects_of([library._replace(linked=False)], build),
        symptom_of=[must_be_replaced(build)],
    )
    return finding if wrong else finding._replace(severity="warning")


def _old_jit_link(library: NeededLibrary, build: Build, job: GpuWorkload) -> Finding:
    winner, *others = library.copies
    better = next((copy for copy in others if copy.wheel or copy.version > winner.version), None)
    name = wheel_name("nvJitLink", build.cuda)
    wanted = _as_required(name, build)
    upgrade = job.installer.install(f"Install a newer {name}", "--upgrade", wanted)
    outcome = consequence(
        [library._replace(linked=library.linked or build.module == "torch")], build
    )
    return job.fault(
        build,
        f"An older nvJitLink wins and lacks {library.lacks}, so {outcome}",
        subject="nvjitlink",
        evidence=[f"loads {winner}", *(f"not {copy}" for copy in others)],
        fixes=[
            cuda_libraries.prefer(better, winner, job) if better and not winner.wheel else upgrade
        ],
        explains=[*cuda_libraries.effects_of([library], build), f"import:{build.module}"],
        symptom_of=[must_be_replaced(build)],
    )


def of_another_cuda(library: NeededLibrary, build: Build, job: GpuWorkload) -> Finding:
    winner, other = library.copies[0], library.other_cuda(build)
    runs = driver_runs(other, job.machine)
    finding = job.fault(
        build,
        f"{build.name} was built for {build.flavour}, but its {library.name} will be that of CUDA "
        f"{other[0]}, " + ("with which it may crash" if runs else "which this driver cannot run"),
        subject=f"{library.stem}-cuda",
        evidence=[f"loads {winner}"],
        fixes=_one_cuda(library, build, job)
        if winner.wheel and library.stem == "cudnn"
        else cuda_libraries.install([library], build, job),
        explains=cuda_libraries.effects_of([library._replace(linked=False)], build),
        symptom_of=[must_be_replaced(build)],
    )
    return finding._replace(severity="warning") if runs else finding


def _one_cuda(library: NeededLibrary, build: Build, job: GpuWorkload) -> list[Fix]:
    others = [
        other for other in job.frameworks.cuda_builds if other.cuda[:1] not in ((), build.cuda[:1])
    ]
    if rivals := [package.name for package in others if package.requires]:
        return [
            Fix(f"Move {listed(rivals)} to its own environment, or to a CUDA {build.cuda[0]} build")
        ]
    wanted = _as_required(wheel_name(library.stem, build.cuda), build)
    if library.stem == "cudnn":
        wanted = cuda_libraries.cudnn_requirement(build, job.machine)
    return [cuda_libraries.keep_one(library.copies[0], wanted, job)]


def _as_required(project: str, build: Build) -> str:
    """The build's own requirement for a wheel, or else its bare name."""
    return next(
        (
            requirement
            for requirement in build.requires
            if cuda_libraries.project_of(requirement) == project
        ),
        project,
    )
