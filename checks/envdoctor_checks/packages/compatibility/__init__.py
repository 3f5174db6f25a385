from collections.abc import Iterator
from typing import NamedTuple

from envdoctor import (
    CannotTell,
    FileLists,
    Finding,
    Interpreter,
    Packages,
    Result,
    Settings,
    Site,
    Stage,
    Summary,
    check,
    listed,
    probe,
)
from envdoctor.facts.imports import binary_suspicions, source_suspicions
from envdoctor.facts.imports.impact import Impact
from envdoctor.facts.imports.suspicion import Suspicion
from envdoctor.facts.native.binaries import Binaries
from envdoctor.frameworks import Frameworks
from envdoctor.native import Importer


class Suspicions(NamedTuple):
    found: tuple[Suspicion, ...]


class Incompatibilities(NamedTuple):
    findings: tuple[Finding, ...] = ()
    untried: tuple[str, ...] = ()


@probe
def gather_doubts(
    settings: Settings,
    packages: Packages,
    lists: FileLists,
    binaries: Binaries,
    frameworks: Frameworks,
    site: Site,
    interpreter: Interpreter,
) -> Suspicions:
    torch = frameworks.get("torch")
    return Suspicions(
        (
            *binary_suspicions.built_for_numpy_1(packages, binaries, settings.deep),
            *(binary_suspicions.built_for_another_torch(torch, binaries) if torch else ()),
            *source_suspicions.known_pairs(packages),
            *source_suspicions.generated_protobuf_code(packages, lists),
            *source_suspicions.imports_of_removed_modules(packages, lists, site, interpreter),
        )
    )


@probe
def try_doubts(
    doubts: Suspicions, importer: Importer, impact: Impact, frameworks: Frameworks
) -> Incompatibilities:
    if not doubts.found:
        return Incompatibilities()
    from envdoctor_checks.packages.compatibility.findings import findings_for, try_doubt

    tried = importer.side_by_side(lambda each: try_doubt(each, importer, impact), [*doubts.found])
    known = [failure for failure in tried if failure and failure.trial.outcome != "untried"]
    untried = [failure.trial for failure in tried if failure and failure.trial.outcome == "untried"]
    return Incompatibilities(
        tuple(findings_for(known, impact, frameworks)),
        tuple(f"{trial.module} ({trial.text})" for trial in untried),
    )


@check("packages.compatibility", stage=Stage.VERSIONS, healthcheck=True)
def versions_fit(misfits: Incompatibilities) -> Iterator[Result]:
    """Do versions fit where metadata is silent (NumPy ABI, torch add-ons)?

    Looks for what `pip check` passes, and confirms each by importing the package in a child:

    - modules built for NumPy 1 under NumPy 2, told from the names in their binaries;
    - torchvision, flash-attn and any other add-on that needs a symbol or a library that this
      PyTorch lacks, or that was built for another CUDA;
    - generated protobuf code that is too old or too new for the installed protobuf;
    - packages that import `pkg_resources`, `distutils` or another module that is gone;
    - known pairs, such as Keras 3 with transformers 4, or diffusers with a newer huggingface_hub.

    A package that fails to import is an error, or a warning if the named script does without it.
    One of which only a part fails is a warning, unless the script imports that part. The first
    fix is the smallest that other packages' requirements allow, and keeps the framework.

    Without `--deep`, large binaries are searched only if their package requires NumPy. Symbols
    are compared on Linux only; elsewhere add-ons are judged by their versions.
    """
    yield Summary("no known misfit")
    yield from misfits.findings
    if misfits.untried:
        raise CannotTell(f"could not try {listed(misfits.untried, 3)}, which may not import")
