from collections.abc import Iterator, Mapping
from typing import NamedTuple

from envdoctor import (
    CannotTell,
    Children,
    Finding,
    Installer,
    Interpreter,
    NotApplicable,
    NotTried,
    OwnCommand,
    Packages,
    Result,
    Settings,
    Site,
    Stage,
    Summary,
    Tried,
    check,
    count,
    listed,
    note,
    probe,
)
from envdoctor.base.text import is_under
from envdoctor.facts.imports.causes.missing_name import MissingName
from envdoctor.facts.imports.script_trial import ScriptTrial, StepFailure
from envdoctor.facts.imports.stand_ins import StandIns
from envdoctor.facts.packages.graph import DependencyGraph
from envdoctor.native import Importer
from envdoctor.project import Project
from envdoctor.source import Source, Use
from envdoctor_checks.python.imports.call_needs import UnmetCall, unmet_call_finding, unmet_calls
from envdoctor_checks.python.imports.failures import FailureFindings
from envdoctor_checks.python.imports.findings import MissingModuleFindings
from envdoctor_checks.python.imports.missing_modules import Absent, AbsentModuleSearch
from envdoctor_checks.python.imports.module_locations import ModuleLocations, locations_of
from envdoctor_checks.python.imports.removed_names import Removal, removal_finding, removed_apis
from envdoctor_checks.python.imports.syntax import UnparsedFiles, syntax_findings
from envdoctor_checks.python.imports.trial_failures import (
    Failures,
    is_inconclusive,
    why_inconclusive,
)


class Imports(NamedTuple):
    """What the files on disk show, without the trial."""

    removed: Mapping[Removal, list[Use]]
    absent: list[tuple[Absent, ModuleLocations]]
    optional: list[str]
    """Modules that are not there, but are imported only in a function or a branch."""
    unmet_calls: list[UnmetCall]

    def covers(self, step: StepFailure) -> bool:
        """Returns whether the trial's failure is one of these, which have the better advice."""
        lacking, cause = step.failure.trial.lacking, step.failure.cause
        if lacking is None or (isinstance(cause, MissingName) and cause.needed_by):
            return False
        names = [*(r.name for r in self.removed), *(absent.name for absent, _ in self.absent)]
        ours = f"{lacking.name}."
        return any(ours.startswith(f"{name}.") or name.startswith(ours) for name in names)


@probe
def examine_imports(
    settings: Settings,
    interpreter: Interpreter,
    source: Source,
    site: Site,
    packages: Packages,
    importer: Importer,
    children: Children,
) -> Imports:
    removed = removed_apis(source, interpreter, packages)
    known = [removal.name for removal in removed]
    absent, optional = AbsentModuleSearch(source, interpreter, site, importer, children).find(known)
    located = [(module, locations_of(module, settings, source.finder)) for module in absent]
    calls = unmet_calls(source, packages) if source.files else []
    return Imports(removed, located, optional, calls)


@check("python.imports", stage=Stage.IMPORTS, healthcheck=True)
def imports_work(
    imports: Imports,
    trial: ScriptTrial,
    failures: Failures,
    unparsed: UnparsedFiles,
    stand_ins: StandIns,
    settings: Settings,
    interpreter: Interpreter,
    source: Source,
    packages: Packages,
    graph: DependencyGraph,
    installer: Installer,
    own: OwnCommand,
    project: Project | None,
) -> Iterator[Result]:
    """Do the script's imports work, and do the names that it uses exist?

    It follows the imports of a script or notebook through the project's own modules, without
    running them. A child process then imports the installed packages that the script is certain to
    import, and looks up the names and keyword arguments that it uses, and those that the library
    functions which it calls are certain to use. This step is called the trial. `--quick` and
    `healthcheck` skip it, and only read the files on disk.

    With a folder or no argument it starts from that folder's own scripts (not its tests or
    `setup.py`), and since they may never run, their faults are warnings. It also imports the
    project's main requirements or, if there are neither scripts nor requirements, the frameworks.

    - Error: a module, name or keyword that the script is certain to use does not exist; an import
      raises or crashes (or, with `--deep`, hangs); a file that is certain to run does not parse;
      the project's own extension module was built for another Python.
    - Warning: a name is missing in a function or a branch that may not run; a package is missing,
      but the project changes `sys.path` in a way that cannot be known without running it.
    - Note: an import reached the deadline, or failed because of the trial's restrictions, such as
      having no network.

    It does not report imports under TYPE_CHECKING or any other condition, or in functions that the
    script may never call. An import under `try` is reported only if an installed package raises an
    exception that the `except` does not catch. `pip install` is offered only for a name from the
    project's requirements or from envdoctor's own table.

    It reads up to 500 files, 1 MiB for each and 4 MiB in all. From a folder it takes up to 40
    scripts and 512 KiB.
    """
    modules = MissingModuleFindings(
        settings, interpreter, source, packages, project, bool(installer.conda)
    )
    failed = [(step, logged) for step, logged in failures.found if not imports.covers(step)]
    of_failures = FailureFindings(modules, graph, own)
    absences = filter(None, (modules.finding(*located) for located in imports.absent))
    findings = [
        *map(of_failures.with_search, (*_removals(imports, trial, source), *absences)),
        *filter(None, (of_failures.finding(*failure) for failure in failed)),
        *(unmet_call_finding(unmet, source.has_script) for unmet in imports.unmet_calls),
    ]
    has_faults = any(finding.severity != "note" for finding in findings)
    yield from syntax_findings(unparsed, source, interpreter, has_faults=has_faults)
    yield from _with_distinct_keys(findings)
    yield from _coverage(settings, source, trial, stand_ins)
    for step in filter(is_inconclusive, (step for step, _ in failed)):
        yield NotTried(f"{step.failure.trial.module} ({why_inconclusive(step)})")
    if trial.unfinished:
        yield note(f"The trial of the imports did not finish: {trial.unfinished}", subject="trial")
    if source.unread and not source.imports:
        raise CannotTell(source.unread[0])
    if source.unread:
        yield note(
            "Some of the code was not examined", subject="unread", evidence=source.unread[:5]
        )
    if not source.files and not source.imports and not stand_ins.steps:
        raise NotApplicable("no script was named, and the folder has none")
    yield Summary(_summary(imports, trial, source))


def _removals(imports: Imports, trial: ScriptTrial, source: Source) -> Iterator[Finding]:
    for removal, uses in imports.removed.items():
        # Another package may have put the name back.
        if not any(is_under(name, removal.name) for name in trial.found):
            yield removal_finding(removal, uses, source.has_script)


def _with_distinct_keys(findings: list[Finding]) -> Iterator[Finding]:
    """Numbers a package's further failures, so that `--ignore` takes one at a time."""
    subjects: list[str] = []
    for finding in findings:
        earlier = subjects.count(finding.subject)
        subjects.append(finding.subject)
        yield finding._replace(subject=f"{finding.subject}:{earlier + 1}") if earlier else finding


def _coverage(
    settings: Settings, source: Source, trial: ScriptTrial, stand_ins: StandIns
) -> Iterator[Tried | NotTried]:
    scripts = [file.shown for file in source.files.values() if file.is_script]
    own = f"the imports of {listed(scripts or [settings.module or ''], 3)}"
    if settings.quick:
        by = "healthcheck" if settings.healthcheck else "--quick"
        yield NotTried(f"real imports ({by} leaves the trial out)")
    elif trial.unfinished:
        yield NotTried(f"the rest of the imports ({trial.unfinished})")
    else:
        when = " (remembered from an earlier pass)" if trial.remembered else ""
        things = [own] if source.imports or (source.files and not source.unread) else []
        if things := [*things, *filter(None, [stand_ins.what])]:
            yield Tried(listed(things) + when)
    if not source.files and not source.imports and not source.unread:
        yield NotTried("a script (none was named, and the folder has none)")
    if source.unread:
        yield NotTried(f"code that was not read ({listed(source.unread, 3)})")


def _summary(imports: Imports, trial: ScriptTrial, source: Source) -> str:
    parts = [f"the imports of {count(len(source.files), 'file')} are there"] if source.files else []
    if trial.imported:
        parts.append(f"{count(len(trial.imported), 'module')} imported in a child process")
    summary = ", and ".join(parts) or "nothing was imported"
    if imports.optional:
        summary += f" (not installed, but not always imported: {listed(imports.optional)})"
    return summary
