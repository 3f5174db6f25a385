"""One finding for each cause, however many packages it stops."""

import os
import re
from collections.abc import Iterator

from envdoctor import Finding, dotted, error, listed, version_numbers
from envdoctor.facts.imports.impact import titled
from envdoctor.facts.imports.loader_errors import Failure
from envdoctor.facts.native.survey import OF_FRAMEWORKS, WRONG_BUILD, is_of_the_driver
from envdoctor_checks.native.libraries.fixes import Cures


def findings_for(failures: list[Failure], cures: Cures) -> Iterator[Finding]:
    groups: dict[str, list[Failure]] = {}
    for failure in sorted(failures, key=lambda failure: (failure.partial, failure.package.name)):
        groups.setdefault(_subject(failure), []).append(failure)
    for subject, group in groups.items():
        whole = [failure for failure in group if not failure.partial]
        finding = _describe(whole or group, cures)
        if group[0].obstacle.kind in WRONG_BUILD:  # also for those that limp on
            fixes = cures.for_wrong_build([each.package for each in group])
            finding = finding._replace(fixes=tuple(fixes))
        tried = dict.fromkeys(f"import {e.trial.module}: {e.trial.line}" for e in group[:3])
        finding = finding._replace(subject=subject, evidence=(*tried, *finding.evidence))
        if whole:
            yield cures.impact.judged(finding, (each.package for each in whole))
        else:
            most = any(each.share >= 0.5 for each in group)
            yield finding._replace(severity="warning" if most else "note")


def _subject(failure: Failure) -> str:
    obstacle = failure.obstacle
    if obstacle.kind in WRONG_BUILD:
        return f"other-{obstacle.kind}"
    # With no chain the package's own file is at fault, and many are called `_core`.
    return obstacle.library if obstacle.chain else failure.package.name


def _describe(group: list[Failure], cures: Cures) -> Finding:
    kind = group[0].obstacle.kind
    if kind in WRONG_BUILD:
        return _wrong_build(group, cures)
    if kind == "unresolved":
        return _unresolved(group, cures)
    return _missing(group, cures) if kind == "missing" else _wrong_copy(group, cures)


def _who(group: list[Failure]) -> str:
    """`scipy.fft of scipy 1.11.4`, where the package as a whole imports."""
    packages = titled(each.package for each in group)
    module = group[0].trial.module
    return f"{module} of {packages}" if "." in module and not group[1:] else packages


def _missing(group: list[Failure], cures: Cures) -> Finding:
    first, impact = group[0].obstacle, cures.impact
    others = (o.library for each in group for o in each.others if o.kind == "missing")
    sonames = list(dict.fromkeys((first.library, *others)))
    packages = [each.package for each in group]
    causes = [f"library:{first.library}"]
    if is_of_the_driver(first.library):
        causes.append("gpu:driver")
    elif first.library.startswith(OF_FRAMEWORKS):
        causes.append(f"import:{group[0].trial.module}")
    absent = (s for s in impact.requirements(packages[0]) if s.name not in impact.packages)
    unmet = [spec for spec in absent if _may_provide(spec.name, first.library)]
    fixes = cures.for_missing(sonames, group)
    if unmet:
        fixes.insert(0, impact.install("Install what it requires", *map(str, unmet)))
    # Keeping only the headless build also ends a clash between two builds of OpenCV.
    replaced = packages if fixes[0] == cures.headless_opencv(packages) else []
    verb = "is" if len(sonames) == 1 else "are"
    return error(
        f"{_who(group)} cannot be imported: {listed(sonames)} {verb} missing",
        evidence=[f"{first.chain[0].path} needs {first.library}"],
        fixes=fixes,
        explains=[*(f"library:{s}" for s in sonames), *(f"files:{p.name}" for p in replaced)],
        symptom_of=[*causes, *(f"missing:{spec.name}" for spec in unmet)],
    )


def _may_provide(project: str, soname: str) -> bool:
    if is_of_the_driver(soname):
        return False
    if soname.startswith(OF_FRAMEWORKS):
        return project == "torch" or project.startswith(("nvidia-", "cuda-"))
    stem = re.split("[._-]", soname.removeprefix("lib"))[0].lower()
    return len(stem) > 2 and stem in project


def _wrong_copy(group: list[Failure], cures: Cures) -> Finding:
    obstacle = group[0].obstacle
    same = [o for each in group for o in each.others if o[:2] == obstacle[:2]]
    winner, evidence = obstacle.winner, []
    if obstacle.kind == "damaged" or winner is None:
        trouble = obstacle.detail + (f", and is found first, {winner.why}" if winner else "")
    else:
        family = obstacle.detail.rpartition("_")[0]
        kin = [each for each in same if each.detail.startswith(family)]
        obstacle = max(kin, key=lambda each: version_numbers(each.detail.rpartition("_")[2]))
        trouble = f"{winner.path}, found first {winner.why}, lacks {obstacle.detail}"
        evidence = [f"{obstacle.chain[0].path} needs it"]
        elf = cures.loader.read(winner.path)
        if newest := obstacle.kind == "version" and elf and elf.newest(family):
            evidence.append(f"That copy goes up to {family}_{newest}")
    files = {obstacle.library, os.path.basename(os.path.realpath(winner.path)) if winner else ""}
    effects = [f"library:{name}" for name in sorted(files) if name]
    return error(
        f"{_who(group)} cannot be imported: {trouble}",
        evidence=evidence,
        fixes=cures.for_wrong_copy(obstacle, group),
        explains=effects,
        symptom_of=effects,
    )


def _unresolved(group: list[Failure], cures: Cures) -> Finding:
    obstacle, packages = group[0].obstacle, [each.package for each in group]
    if obstacle.detail.startswith(("Py", "_Py")):
        version = dotted(cures.interpreter.version[:2])
        cause = f"built for another Python, and Python {version} lacks {obstacle.detail}"
    else:
        cause = f"{obstacle.library} needs {obstacle.detail}, which none of its libraries defines"
    return error(
        f"{_who(group)} cannot be imported: {cause}",
        fixes=cures.for_wrong_build(packages),
        symptom_of=[f"import:{group[0].trial.module}"],  # as when it was built for another torch
    )


def _wrong_build(group: list[Failure], cures: Cures) -> Finding:
    obstacle, loader = group[0].obstacle, cures.loader
    if obstacle.kind == "python":
        theirs, ours = _spelled_out(obstacle.detail, cures.interpreter.extension_suffixes[0])
        ours = ours or f"Python {dotted(cures.interpreter.version[:2])}"
    elif obstacle.kind == "libc":
        theirs, ours = obstacle.detail, "a musl system" if loader.musl else "a glibc system"
    else:
        theirs, ours = obstacle.detail, f"{loader.program.machine} Linux"
    return error(
        f"{_who(group)} cannot be imported: built for {theirs}, and this is {ours}",
        evidence=[f"{obstacle.library} in {group[0].package.location}"],
    )


def _spelled_out(tag: str, own_suffix: str) -> tuple[str, str]:
    """What a module was built for, and what this is. The tags, unless the versions differ."""
    own_tag = own_suffix.strip(".").rpartition(".")[0]
    theirs, ours = (re.match(r"(?:cpython-|cp)(\d)(\d+)", each) for each in (tag, own_tag))
    if theirs and (not ours or theirs.groups() != ours.groups()):
        return f"Python {theirs[1]}.{theirs[2]}", ""
    return tag or "Windows", own_tag
