"""Tries each doubt, and makes one finding for each cause that it confirms."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from envdoctor import Distribution, Finding, Fix, dotted, warning
from envdoctor.facts.imports.impact import Impact, titled
from envdoctor.facts.imports.suspicion import Suspicion, knowledge
from envdoctor.frameworks import Build, Frameworks
from envdoctor.native import Importer, Trial
from envdoctor_checks.packages.compatibility import fixes


class Incompatibility(NamedTuple):
    doubt: Suspicion
    trial: Trial
    fatal: bool
    """The package itself, or a part that the script imports, fails."""

    @property
    def package(self) -> Distribution:
        return self.doubt.package

    @property
    def evidence(self) -> str:
        if self.trial.failed:
            return f"import {self.trial.module}: {self.trial.line}"
        lines = self.trial.stderr.splitlines()
        said = next((line for line in lines if any(s in line for s in self.doubt.signs)), "")
        return f"import {self.trial.module} succeeds, but says: {said.strip()[:200]}"


def try_doubt(doubt: Suspicion, importer: Importer, impact: Impact) -> Incompatibility | None:
    entry = impact.entry(doubt.package, doubt.file)
    if not entry or not importer.sees(doubt.package.location):
        return None
    if doubt.kind == "pair" and not doubt.signs:  # it fails only in use, so the table must do
        return Incompatibility(doubt, Trial(entry, "imported"), fatal=False)
    by_script = impact.imported_by_script(entry.partition(".")[0])
    after = ("torch",) if doubt.kind == "torch" else ()
    survived = None
    for module in filter(None, dict.fromkeys((entry, *by_script, doubt.module))):
        trial = importer.try_import(module, after=after)
        if trial.outcome == "untried":
            return Incompatibility(doubt, trial, fatal=False)
        if trial.failed:
            if not _confirms(doubt, trial):
                return survived
            is_main = module == entry or module in by_script or impact.script_needs(module)
            return Incompatibility(doubt, trial, is_main)
        if doubt.kind in ("numpy", "torch") and any(sign in trial.stderr for sign in doubt.signs):
            survived = survived or Incompatibility(doubt, trial, fatal=False)
    return survived


def _confirms(doubt: Suspicion, trial: Trial) -> bool:
    if doubt.kind == "torch" and trial.outcome == "crash":
        return True
    is_in_stderr = doubt.kind == "numpy" and "NumPy 1.x" in trial.stderr
    if doubt.kind == "torch" and trial.files and "/torch/__init__.py" in trial.files[-1]:
        return False  # torch itself does not load
    return is_in_stderr or any(map(trial.mentions, doubt.signs))


def findings_for(
    misfits: list[Incompatibility], impact: Impact, frameworks: Frameworks
) -> Iterator[Finding]:
    groups: dict[str, list[Incompatibility]] = {}
    for misfit in sorted(misfits, key=lambda failure: (not failure.fatal, failure.package.name)):
        if not _is_only_a_spare(misfit):
            groups.setdefault(_subject(misfit.doubt), []).append(misfit)
    for subject, group in groups.items():
        finding = _describe(group, impact, frameworks.get("torch"))
        seen = (each.evidence for each in group[:3] if each.doubt.signs)
        finding = finding._replace(subject=subject, evidence=(*seen, *finding.evidence))
        fatal = [failure.package for failure in group if failure.fatal]
        yield impact.judged(finding, fatal) if fatal else finding


def _is_only_a_spare(misfit: Incompatibility) -> bool:
    """Packages that work carry generated files that nothing imports."""
    is_declared = any(requirement.startswith("protobuf") for requirement in misfit.package.requires)
    return misfit.doubt.kind == "protobuf" and not misfit.fatal and not is_declared


def _subject(doubt: Suspicion) -> str:
    if doubt.kind == "protobuf":
        return "protobuf" if doubt.detail.startswith("<") else "protobuf-too-old"
    named = {"numpy": "numpy", "removed": doubt.detail}
    return named.get(doubt.kind, doubt.package.name)


def _describe(group: list[Incompatibility], impact: Impact, torch: Build | None) -> Finding:
    doubt, packages = group[0].doubt, [each.package for each in group]
    other = doubt.kind
    if doubt.kind == "numpy":
        cause = f"built for NumPy 1, and {_installed('numpy', impact)} is installed"
        offered = fixes.for_numpy(packages, impact)
    elif doubt.kind == "torch" and torch:
        cause = f"built for {_built_for(doubt, torch)}, and this is {torch.name} ({torch.flavour})"
        offered = fixes.for_torch_add_on(doubt.package, torch, impact)
    elif doubt.kind == "protobuf":
        age = "old" if doubt.detail.startswith("<") else "new"
        cause = f"the generated code is too {age} for {_installed('protobuf', impact)}"
        offered = fixes.for_protobuf([each.doubt for each in group], impact)
    elif doubt.kind == "removed":
        row = knowledge("removed")[doubt.detail]
        cause, offered = f"{doubt.detail} {row['why']}", fixes.for_removed(row, packages, impact)
        return _finding(group, cause, offered, _cured_too(doubt.detail, row))
    else:
        row = knowledge("pairs")[doubt.detail]
        other = row["beside"][0]
        cause = f"{_installed(other, impact)} {row['why']}"
        offered = fixes.for_pair([knowledge("pairs")[each.doubt.detail] for each in group], impact)
    # A declared conflict between the same two is the same fault, and this finding says more.
    declared = impact.packages.get(other)
    objectors = impact.objectors(other, declared.version) if declared else []
    is_declared = any(package.name in objectors for package in packages)
    return _finding(group, cause, offered, [f"version:{other}"] * is_declared)


def _finding(
    group: list[Incompatibility], cause: str, offered: list[Fix], explains: list[str]
) -> Finding:
    effect = "cannot be imported" if all(failure.fatal for failure in group) else "will fail"
    files = [each.doubt.file for each in group if each.doubt.file]
    return warning(
        f"{titled(each.package for each in group)} {effect}: {cause}",
        evidence=[f"Seen in {file}" for file in files[:1]],
        fixes=offered,
        explains=explains,
    )


def _cured_too(module: str, row: dict[str, Any]) -> list[str]:
    """A plain `pip install setuptools` would not bring pkg_resources back, so this owns both."""
    is_setuptools = row.get("install", [""])[0].startswith("setuptools")
    return [f"import:{module}", *["missing:setuptools"] * is_setuptools]


def _installed(name: str, impact: Impact) -> str:
    package = impact.packages.get(name)
    return titled([package]) if package else name


def _built_for(doubt: Suspicion, torch: Build) -> str:
    if not doubt.file:
        return doubt.detail
    if doubt.detail.startswith("libcudart"):
        return f"CUDA {doubt.detail.rpartition('.so.')[2]}"
    if doubt.detail.endswith("_cuda.so") and not torch.cuda:
        return "a CUDA build of PyTorch"
    return f"another PyTorch than {dotted(torch.release[:2])}"
