from collections.abc import Iterator
from typing import NamedTuple

from envdoctor import (
    CannotTell,
    Finding,
    Interpreter,
    Recorded,
    Result,
    Stage,
    Summary,
    System,
    check,
    count,
    listed,
    probe,
)
from envdoctor.facts.imports.impact import Impact
from envdoctor.facts.native.binaries import Binaries
from envdoctor.facts.native.survey import Survey, Suspect
from envdoctor.native import Importer, Loader
from envdoctor.source import Source

_RECORDED = {"glibc": ("libc.so.6", "GLIBC"), "libstdc++": ("libstdc++.so.6", "GLIBCXX")}


class LoaderSurvey(NamedTuple):
    suspects: list[Suspect]
    files: int
    versions: dict[str, str]


class Unloadable(NamedTuple):
    findings: tuple[Finding, ...] = ()
    untried: tuple[str, ...] = ()


@probe
def survey_binaries(loader: Loader, binaries: Binaries, source: Source | None) -> LoaderSurvey:
    versions = {}
    for title, (soname, family) in _RECORDED.items():
        copy = loader.find(soname)
        elf = loader.read(copy.path) if copy else None
        if newest := elf and elf.newest(family):
            versions[title] = newest if family == "GLIBC" else f"{family}_{newest}"
    files = sum(len(package.binaries) for package in binaries.packages)
    survey = Survey(binaries, loader, source.needed if source else ())
    return LoaderSurvey(survey.suspects(), files, versions)


@probe
def try_suspects(
    survey: LoaderSurvey,
    importer: Importer,
    impact: Impact,
    loader: Loader,
    system: System,
    interpreter: Interpreter,
) -> Unloadable:
    """Also finds the cures, since that means searching the disk and trying them."""
    if not survey.suspects:
        return Unloadable()
    from envdoctor.facts.imports.loader_errors import confirm
    from envdoctor_checks.native.libraries.findings import findings_for
    from envdoctor_checks.native.libraries.fixes import Cures

    tried = importer.side_by_side(lambda each: confirm(each, importer, impact), survey.suspects)
    failures = [failure for failure in tried if failure and failure.trial.failed]
    untried = [failure for failure in tried if failure and not failure.trial.failed]
    cures = Cures(impact, loader, importer, system, interpreter)
    return Unloadable(
        tuple(findings_for(failures, cures)),
        tuple(f"{failure.trial.module} ({failure.trial.text})" for failure in untried),
    )


@check("native.libraries", stage=Stage.SHARED_LIBRARIES, healthcheck=True)
def libraries_load(survey: LoaderSurvey, unloadable: Unloadable) -> Iterator[Result]:
    """Will compiled modules find their libraries and symbol versions?

    Reads the headers of each package's binaries and follows the dynamic loader's rules. Only a
    package that this puts in doubt is imported, in a child process. It names:

    - a missing library, with this distribution's package for it or a better cure;
    - a library that lacks a version (`GLIBCXX_3.4.30`) or a symbol, and what put that copy first;
    - a damaged library, and a module compiled here that needs a symbol which nothing defines;
    - modules built for another Python, processor or C library.

    A package that fails to import is an error, or a warning if the named script does without it.
    If it imports, and only submodules lack a library, that is a warning when most of its compiled
    modules do, and otherwise a note. Back ends that a package tries and does without are left
    alone. So is the NVIDIA driver, unless the script imports a package that links to it.

    Linux only. It does not see editable installs, libraries opened by name at run time, or a
    clash that depends on the order of two imports; `python.imports` with `--deep` may.
    """
    yield Recorded("libraries", survey.versions)
    yield Summary(f"{count(survey.files, 'compiled file')}, with the libraries they need")
    yield from unloadable.findings
    if unloadable.untried:
        raise CannotTell(f"could not try {listed(unloadable.untried, 3)}, which may not load")
