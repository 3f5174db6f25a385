"""The findings about a library that a build will load, which gpu.cuda and gpu.cudnn share."""

import os

from envdoctor import Finding, Fix, dotted, error, listed, warning
from envdoctor.base.specs import project_of
from envdoctor.facts.cuda.compatibility import driver_runs
from envdoctor.facts.cuda.libraries import NeededLibrary
from envdoctor.facts.cuda.library_names import wheel_name
from envdoctor.fixes import cuda_libraries
from envdoctor.fixes.build_context import BuildContext
from envdoctor.frameworks import Build
from envdoctor_checks.gpu._findings import about_build


def about_libraries(
    finding: Finding, libraries: list[NeededLibrary], context: BuildContext
) -> Finding:
    """Returns the build's fault, as the cause of what other checks find about these libraries."""
    cuda = context.build.cuda
    wheels = [wheel_name(library.stem, cuda) for library in libraries if cuda]
    winners = (library.copies[0] for library in libraries if library.copies)
    wheels += (wheel.name for winner in winners for wheel in winner.claimants)
    effects = [f"library:{library.name}" for library in libraries]
    effects += (f"{kind}:{name}" for name in wheels for kind in ("missing", "version", "files"))
    return about_build(finding, context, *effects)


def with_consequence(finding: Finding, build: Build, *, linked: bool) -> Finding:
    """Returns the finding with what follows from a library that does not load."""
    if not linked:
        return finding._replace(message=f"{finding.message}, so it cannot use the GPU")
    message = f"{finding.message}, so `import {build.module}` will fail"
    return finding._replace(message=message, explains=(*finding.explains, f"import:{build.module}"))


def missing_libraries(what: str, missing: list[NeededLibrary], context: BuildContext) -> Finding:
    build = context.build
    names = listed([library.name for library in missing])
    if len(missing) == 1 and missing[0].instead:
        names += f" (there is only {os.path.basename(missing[0].instead)})"
    projects = (wheel_name(library.stem, build.cuda) for library in missing)
    wheels = filter(None, map(context.packages.get, projects))
    nearby = filter(None, (library.elsewhere for library in missing))
    evidence = [f"{wheel.name} {wheel.version} is installed, without it" for wheel in wheels]
    evidence += (f"{library.instead} is another version" for library in missing if library.instead)
    absent = cuda_libraries.absent_wheels(missing, context)
    fixes = cuda_libraries.provide(missing, context)
    finding = (warning if _is_probably_unused(context) else error)(
        f"{build.name} needs {what} but will not find {names}",
        subject="missing",
        evidence=([f"{copy.path} {copy.why}" for copy in nearby] or evidence)[:3],
        fixes=fixes or [Fix(f"Install the {what} that this release was built for")],
        explains=[f"missing:{project_of(requirement)}" for requirement in absent],
    )
    finding = with_consequence(finding, build, linked=any(library.linked for library in missing))
    return about_libraries(finding, missing, context)


def _is_probably_unused(context: BuildContext) -> bool:
    """Whether it only came along, like a TensorFlow without `[and-cuda]` beside a whole torch."""
    build = context.build
    others = (other.requires for other in context.other_cuda_builds if other.requires)
    equipped = any(all(project_of(line) in context.packages for line in lines) for lines in others)
    optional = bool(build.extra) or build.module == "cupy"  # vLLM brings a CuPy, through Ray
    return equipped and optional and not context.workload.imported


def wrong_copy(library: NeededLibrary, context: BuildContext) -> Finding | None:
    """Returns the first thing that is wrong with the copy that will load."""
    build = context.build
    winner, stem = library.copies[0], library.stem
    if winner.damage:
        by_hand = Fix("Remove that file, or install it again")
        fixes = cuda_libraries.reinstall_wheel(winner) or [by_hand]
        finding = error(f"{winner.path} {winner.damage}", subject=stem, fixes=fixes)
        finding = with_consequence(finding, build, linked=library.linked)
        return about_libraries(finding, [library], context)._replace(symptom_of=())
    if winner.contested:
        return overwritten(library, context)
    if other := library.other_cuda(build):
        runs = driver_runs(other, context.machine)
        if winner.wheel and stem == "cudnn":
            fixes = [cuda_libraries.keep_one_cuda(library, context)]
        else:
            fixes = cuda_libraries.install([library], context)
        outcome = "with which it may crash" if runs else "which this driver cannot run"
        finding = (warning if runs else error)(
            f"{build.name} was built for {build.flavour}, but its {library.name} will be that of "
            f"CUDA {other[0]}, {outcome}",
            subject=f"{stem}-cuda",
            fixes=fixes,
        )
    elif refusal := library.refusal(build):
        finding = error(
            f"{build.name} refuses {library.name} {dotted(winner.version[:3])} and needs "
            f"{dotted(refusal.fixed)} or newer, so it cannot use the GPU",
            subject=f"{stem}-refused",
            fixes=[cuda_libraries.newer_wheel(stem, refusal.fixed, context)],
        )
    else:
        return None
    return about_libraries(finding._replace(evidence=(f"loads {winner}",)), [library], context)


def overwritten(library: NeededLibrary, context: BuildContext) -> Finding:
    build = context.build
    winner, outcome = library.copies[0], "removing or upgrading either will break the other"
    wrong = winner.wheel is not None and winner.wheel.name != wheel_name(library.stem, build.cuda)
    if wrong and build.cuda:
        outcome = f"{build.name}, built for CUDA {build.cuda[0]}, gets the files of {winner.origin}"
    names = listed([f"{wheel.name} {wheel.version}" for wheel in winner.claimants])
    finding = (error if wrong else warning)(
        f"{names} are installed over each other, so {outcome}",
        subject=f"{library.stem}-overlap",
        evidence=[str(winner)],
        fixes=[cuda_libraries.keep_one_cuda(library, context)] if build.cuda else [],
    )
    return about_libraries(finding, [library], context)
