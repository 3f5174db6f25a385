"""What can be wrong with the cuDNN that a build will load."""

import os
from pathlib import Path

from envdoctor import Finding, Fix, dotted, listed
from envdoctor.facts.cuda.libraries import CudaLibraries, LibraryCopy, NeededLibrary, suits
from envdoctor.facts.cuda.workload import GpuWorkload, must_be_replaced
from envdoctor.fixes import cuda_libraries
from envdoctor.frameworks import Build
from envdoctor_checks.gpu import _library_findings


def cudnn_fault(stack: CudaLibraries, cudnn: NeededLibrary, job: GpuWorkload) -> Finding:
    """The first thing that is wrong: its cure brings a whole cuDNN."""
    build = stack.build
    if not cudnn.copies:
        what = f"cuDNN {dotted(build.cudnn[:2])}".strip()
        return _library_findings.missing_libraries(what, [cudnn], build, job)
    if cudnn.copies[0].contested:
        return _library_findings.overwritten(cudnn, build, job)
    if cudnn.copies[0].damage:
        return _library_findings.damaged(cudnn, build, job)
    if not suits(cudnn.copies[0].version, build):
        return _wrong_version(cudnn, build, job)
    if cudnn.other_cuda(build):
        return _library_findings.of_another_cuda(cudnn, build, job)
    if refusal := cudnn.refusal(build):
        return _library_findings.refused(cudnn, refusal, build, job)
    if missing := [part for part in stack.cudnn_parts if not part.copies]:
        return _incomplete(cudnn, missing, build, job)
    return _mixed(stack, cudnn, job)


def another_cudnn(
    cudnn: NeededLibrary, build: Build, job: GpuWorkload, better: LibraryCopy | None
) -> list[Fix]:
    """Fixes after which `better`, or else a newly installed cuDNN, is the one that loads."""
    winner = cudnn.copies[0]
    if better and winner.by_variable:
        return [cuda_libraries.prefer(better, winner, job)]
    if _is_bundled(winner, build):
        description = f"Reinstall {build.title}, which has its own cuDNN"
        again = job.installer.reinstall(description, build.distribution)
        return [again._replace(replaces_framework=True)]
    if not build.cuda or build.loading.only_first:
        return _library_findings.toolkit_fixes(build, job)
    finds_wheel = winner.claimants or (build.requires and not winner.by_variable)
    if finds_wheel:
        wanted = cuda_libraries.cudnn_requirement(build, job.machine)
        forced = ["--force-reinstall", "--no-deps"] if winner.claimants and not winner.wheel else []
        return [
            job.installer.install(f"Install the cuDNN that {build.title} needs", *forced, wanted)
        ]
    return cuda_libraries.install([cudnn], build, job)


def _is_bundled(copy: LibraryCopy, build: Build) -> bool:
    return Path(copy.path).is_relative_to(build.folder)


def _wrong_version(cudnn: NeededLibrary, build: Build, job: GpuWorkload) -> Finding:
    winner, *others = cudnn.copies
    better = next(
        (copy for copy in others if copy.version[1:] and suits(copy.version, build)), None
    )
    fatal = build.refuses_older_cudnn or winner.version[0] != build.cudnn[0]
    own_files = [f"files:{build.distribution.name}"] if _is_bundled(winner, build) else []
    outcome = "convolutions and recurrent layers will fail" if fatal else "it may misbehave"
    finding = job.fault(
        build,
        f"{build.name} was built for cuDNN {dotted(build.cudnn[:3])} but will load "
        f"{dotted(winner.version[:3])}, so {outcome}",
        subject="version",
        evidence=[f"loads {winner}", *(f"not {copy}" for copy in others)],
        fixes=another_cudnn(cudnn, build, job, better),
        explains=[*cuda_libraries.effects_of([cudnn._replace(linked=False)], build), *own_files],
        symptom_of=[must_be_replaced(build)],
    )
    return finding if fatal else finding._replace(severity="warning")


def _whole_again(cudnn: NeededLibrary, build: Build, job: GpuWorkload) -> list[Fix]:
    front = cudnn.copies[0]
    again = [job.installer.reinstall(f"Reinstall {w.name}", w) for w in front.claimants[:1]]
    return again or another_cudnn(cudnn, build, job, next(iter(cudnn.copies[1:]), None))


def _incomplete(
    cudnn: NeededLibrary, missing: list[NeededLibrary], build: Build, job: GpuWorkload
) -> Finding:
    return job.fault(
        build,
        f"The cuDNN that {build.name} will load lacks {listed([p.name for p in missing], 3)}, so "
        "the process will abort when it needs that part",
        subject="parts",
        evidence=[f"loads {cudnn.copies[0]}"],
        fixes=_whole_again(cudnn, build, job),
        explains=cuda_libraries.effects_of([cudnn._replace(linked=False), *missing], build),
        symptom_of=[must_be_replaced(build)],
    )


def _mixed(stack: CudaLibraries, cudnn: NeededLibrary, job: GpuWorkload) -> Finding:
    build, parts = stack.build, stack.foreign_parts
    front, stray = cudnn.copies[0], parts[0]
    from_outside = stray.folder != front.folder
    whole = from_outside and os.path.exists(f"{front.folder}/{os.path.basename(stray.path)}")
    # libcudnn only forwards calls, so a full set of parts that is new enough may well work.
    full_set = len(parts) == len(stack.cudnn_parts) and suits(stray.version, build)
    fatal = not from_outside or (len(stray.version) > 1 and not full_set)
    finding = job.fault(
        build,
        f"{build.name} will load cuDNN {dotted(front.version[:3])} with parts of another copy, "
        f"which {'fails' if fatal else 'may fail'} with undefined symbols or a version mismatch",
        subject="mixed",
        evidence=[f"loads {front}", *(f"with {part}" for part in parts[:3])],
        fixes=[cuda_libraries.prefer(front, stray, job)]
        if whole
        else _whole_again(cudnn, build, job),
        explains=cuda_libraries.effects_of([cudnn._replace(linked=False)], build),
        symptom_of=[must_be_replaced(build)],
    )
    return finding if fatal else finding._replace(severity="warning")
