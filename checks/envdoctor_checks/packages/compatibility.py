from collections.abc import Iterator
from typing import Any

from envdoctor import (
    CannotTell,
    CondaInstall,
    Distribution,
    Finding,
    Fix,
    Install,
    Interpreter,
    OwnCommand,
    Packages,
    Result,
    Settings,
    Stage,
    Summary,
    check,
    dotted,
    knowledge,
    listed,
    version_numbers,
    wish,
)
from envdoctor.facts.imports.causes import numpy_abi, torch_abi
from envdoctor.facts.imports.causes.known_pair import KnownPair
from envdoctor.facts.imports.causes.numpy_abi import BuiltForNumpy1
from envdoctor.facts.imports.causes.protobuf import ProtobufMismatch
from envdoctor.facts.imports.causes.torch_abi import BuiltForAnotherTorch
from envdoctor.facts.imports.failures import FailedImport, FailedImports
from envdoctor.facts.imports.package_modules import combined
from envdoctor.facts.packages.graph import DependencyGraph
from envdoctor.fixes.search_command import search_for_version_of, with_search
from envdoctor.fixes.versions import for_numpy_1_builds, upgrade
from envdoctor.frameworks import Build, Frameworks
from envdoctor.knowledge.frameworks import companion_release
from envdoctor.knowledge.removed_modules import RemovedModule
from envdoctor.model.distribution import titled
from envdoctor.project import Project, satisfies

_CAUSES = BuiltForNumpy1, BuiltForAnotherTorch, ProtobufMismatch, RemovedModule, KnownPair
_Group = list[tuple[FailedImport, Any]]


@check("packages.compatibility", stage=Stage.VERSIONS, healthcheck=True)
def versions_fit(
    failures: FailedImports,
    packages: Packages,
    graph: DependencyGraph,
    frameworks: Frameworks,
    interpreter: Interpreter,
    settings: Settings,
    own: OwnCommand,
    project: Project | None,
) -> Iterator[Result]:
    """Are there version conflicts that metadata does not show (NumPy ABI, torch add-ons)?

    It looks for conflicts that `pip check` misses, and confirms each one by importing the package
    in a child process:

    - modules built for NumPy 1 under NumPy 2, recognised by the symbol names in their binaries;
    - torchvision, flash-attn and any other add-on that needs a symbol or a library that this
      PyTorch lacks, or that was built for another CUDA;
    - generated protobuf code that is too old or too new for the installed protobuf;
    - packages that import `pkg_resources`, `distutils` or another module that has been removed;
    - pairs that are known to conflict, such as Keras 3 with transformers 4, or diffusers with a
      newer huggingface_hub.

    A package that fails to import is an error, or a warning if you name a script that does not need
    it. If only part of a package fails, that is a warning, unless the script imports that part. The
    first fix is the smallest change that other packages' requirements allow, and keeps the
    framework. If you name a script, and the project's requirements include the package that fails,
    `envdoctor fix` comes first, since a second failure may lie behind the first.

    Without `--deep`, large binaries are searched only if their package requires NumPy. Symbols are
    compared on Linux only; elsewhere add-ons are judged by their versions.

    `healthcheck` skips the packages that the named script does not need. If you name no script, it
    only samples the packages that the folder's scripts do not import, and reads fewer files of each
    in a larger environment.
    """
    yield Summary("no known incompatibility")
    groups: dict[str, _Group] = {}
    found: _Group = failures.caused_by(*_CAUSES)
    for failure, cause in sorted(found, key=lambda pair: (not pair[0].essential, _name(pair[0]))):
        groups.setdefault(_subject(failure, cause), []).append((failure, cause))
    for subject, group in groups.items():
        why, other, fixes = _cause_and_fixes(group, packages, frameworks, interpreter)
        finding = _finding(
            subject, group, why, fixes, _also_explained(group, other, packages, graph)
        )
        # The search knows no more of an add-on's builds than its own fix does, and moves no pin.
        is_add_on = isinstance(group[0][1], BuiltForAnotherTorch)
        can_search = not (is_add_on or _pins_all(project, [other, _name(group[0][0])]))
        if finding.severity == "error" and settings.script and can_search:
            blamed = None if any(fix.wishes for fix in fixes) else packages.get(other)
            search = search_for_version_of(blamed, packages, own, settings)
            fixes = with_search(fixes, search, _packages_of(group), graph, project, settings)
            finding = finding._replace(fixes=tuple(fixes))
        yield finding
    if untried := failures.untried(*_CAUSES):
        raise CannotTell(f"could not try {untried}, which may not import")


def _pins_all(project: Project | None, names: list[str]) -> bool:
    lines = [project.named(name) if project else None for name in names]
    return all(line and line.spec.specifier.startswith("==") for line in lines)


def _name(failure: FailedImport) -> str:
    return failure.package.name if failure.package else ""


def _packages_of(group: _Group) -> list[Distribution]:
    return [failure.package for failure, _ in group if failure.package]


def _subject(failure: FailedImport, cause: object) -> str:
    if isinstance(cause, ProtobufMismatch):
        return "protobuf" if cause.needed.startswith("<") else "protobuf-too-old"
    if isinstance(cause, RemovedModule):
        return cause.name
    return "numpy" if isinstance(cause, BuiltForNumpy1) else _name(failure)


def _finding(
    subject: str, group: _Group, why: str, fixes: list[Fix], explains: list[str]
) -> Finding:
    essential = [failure for failure, _ in group if failure.essential]
    impact = combined(failure.impact for failure in essential)
    effect = "cannot be imported" if len(essential) == len(group) else "will fail"
    evidence = [line for failure, _ in group[:3] for line in _seen_in(failure)]
    if file := getattr(group[0][1], "file", ""):
        evidence.append(f"Seen in {file}")
    return Finding(
        impact.severity,
        f"{titled(_packages_of(group))} {effect}: {why}",
        subject,
        evidence=(*evidence, *impact.evidence),
        fixes=tuple(fixes),
        explains=(*explains, *impact.effects),
    )


def _seen_in(failure: FailedImport) -> list[str]:
    trial, signs = failure.trial, (*numpy_abi.SIGNS, *torch_abi.SIGNS)
    if trial.failed:
        return [failure.evidence]
    said = [line.strip() for line in trial.stderr.splitlines() if any(s in line for s in signs)]
    return [f"import {trial.module} succeeds, but says: {line[:200]}" for line in said[:1]]


def _also_explained(
    group: _Group, other: str, packages: Packages, graph: DependencyGraph
) -> list[str]:
    cause = group[0][1]
    if isinstance(cause, RemovedModule):
        # A plain `pip install setuptools` would not bring pkg_resources back, so this owns both.
        is_setuptools = cause.install.startswith("setuptools")
        return [f"import:{cause.name}", *(["missing:setuptools"] if is_setuptools else [])]
    # A declared conflict between the same two is the same fault, and this finding says more.
    installed, users = packages.get(other), graph.required_by(other)
    ranges = (users[p.name].specifier for p in _packages_of(group) if p.name in users)
    conflicts = installed and any(satisfies(installed.version, r) is False for r in ranges)
    effects = ["abi:numpy"] if isinstance(cause, BuiltForNumpy1) else []
    if isinstance(cause, BuiltForAnotherTorch):
        effects.append(f"build:{_name(group[0][0])}")
    return [*effects, f"version:{other}"] if conflicts else effects


def _cause_and_fixes(
    group: _Group, packages: Packages, frameworks: Frameworks, interpreter: Interpreter
) -> tuple[str, str, list[Fix]]:
    """Returns the cause in words, the other package's name, and the fixes."""
    cause, failing = group[0][1], _packages_of(group)

    def installed(name: str) -> str:
        return titled(filter(None, [packages.get(name)]))

    if isinstance(cause, BuiltForNumpy1):
        why = f"built for NumPy 1, and {installed('numpy')} is installed"
        return why, "numpy", for_numpy_1_builds(failing, interpreter.version)
    if isinstance(cause, BuiltForAnotherTorch) and (torch := frameworks.get("torch")):
        why = f"built for {cause.built_for}, and this is {torch.name} ({torch.flavour})"
        return why, "torch", _for_torch_add_on(failing[0], torch)
    if isinstance(cause, ProtobufMismatch):
        age = "old" if cause.needed.startswith("<") else "new"
        why = f"the generated code is too {age} for {installed('protobuf')}"
        return why, "protobuf", _for_protobuf([cause.needed for _, cause in group], failing)
    if isinstance(cause, RemovedModule):
        back = [wish("Install the package that provides it", Install(cause.install))]
        fixes = [*(back if cause.install else []), upgrade(failing)]
        return f"it needs {cause.name}, which {cause.why}", "", fixes
    pairs = [pair for _, pair in group if isinstance(pair, KnownPair)]
    fixes = [_for_pair(requirements, frameworks) for pair in pairs for requirements in pair.fixes]
    fixes += [Fix(pair.advice) for pair in pairs if pair.advice]
    return f"{titled([cause.other])} {cause.why}", cause.other.name, fixes


def _for_protobuf(needs: list[str], failing: list[Distribution]) -> list[Fix]:
    description = "Install a protobuf that reads this code"
    if needs[0].startswith("<"):
        return [wish(description, Install(f"protobuf{needs[0]}")), upgrade(failing)]
    # Within one major release, since the next may refuse other packages' code.
    least = max(version_numbers(needed.removeprefix(">=")) for needed in needs)
    return [wish(description, Install(f"protobuf>={dotted(least)},<{least[0] + 1}"))]


def _for_pair(requirements: list[str], frameworks: Frameworks) -> Fix:
    if requirements == ["tf-keras"] and (tensorflow := frameworks.get("tensorflow")):
        # Any other release, or its requirements, would bring another TensorFlow.
        matching = f"tf-keras=={dotted(tensorflow.release[:2])}.*"
        return wish(f"Install {matching}", Install(matching, dependencies=False))
    return wish(f"Install {listed(requirements)}", *map(Install, requirements))


def _for_torch_add_on(package: Distribution, torch: Build) -> list[Fix]:
    """Returns fixes that change only the add-on."""
    name = package.name
    anew = Install(name, dependencies=False, force=True)
    description = f"Install the {package.title} that was made for {torch.name}"
    if package.installer == "conda":
        specs = name, f"pytorch={dotted(torch.release)}"
        return [wish(description, *(CondaInstall(spec, force=True) for spec in specs))]
    if release := companion_release(name, torch.release):
        pinned = f"{name}=={dotted(release)}{'' if release[2:] else '.*'}"
        return [wish(description, anew._replace(requirement=pinned))]
    rebuild = wish(
        f"Compile {package.title} against this PyTorch, which needs a compiler and takes a while",
        anew._replace(requirement=f"{name}=={package.version.partition('+')[0]}", from_source=True),
    )
    if name not in knowledge.table("compatibility")["torch"]["from_pyg"]:
        return [rebuild]
    flavour = f"cu{''.join(map(str, torch.cuda[:2]))}" if torch.cuda else "cpu"
    page = f"https://data.pyg.org/whl/torch-{dotted(torch.release[:2])}.0+{flavour}.html"
    return [wish(description, anew._replace(find_links=page)), rebuild]
