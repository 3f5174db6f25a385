from collections.abc import Iterator, Mapping
from typing import NamedTuple

from envdoctor import (
    OLDEST_SUPPORTED,
    CannotTell,
    Children,
    Installer,
    Interpreter,
    NotApplicable,
    Packages,
    Result,
    Settings,
    Site,
    Stage,
    Summary,
    check,
    child_script,
    count,
    dotted,
    listed,
    note,
    probe,
    warning,
)
from envdoctor.facts.imports.failures import FailedImports
from envdoctor.facts.imports.script_imports import import_for_real, required_imports
from envdoctor.native import Importer
from envdoctor.project import Project
from envdoctor.source import Source, Use, parse_exactly
from envdoctor_checks.python.imports.failures import (
    UnexplainedFailure,
    examine_failure,
    failure_finding,
)
from envdoctor_checks.python.imports.findings import ImportAdvice
from envdoctor_checks.python.imports.missing_modules import Absences, Absent
from envdoctor_checks.python.imports.module_locations import ModuleLocations, locations_of
from envdoctor_checks.python.imports.removed_names import Removal, removal_finding, removed_apis


class Imports(NamedTuple):
    removed: Mapping[Removal, list[Use]]
    absent: list[tuple[Absent, ModuleLocations]]
    optional: list[str]
    """Modules that are not there, but are imported only in a function or a branch."""
    syntax_errors: list[tuple[str, str]]
    """Each with its place."""
    failures: list[UnexplainedFailure]
    imported: int


@probe
def examine_imports(
    settings: Settings,
    interpreter: Interpreter,
    source: Source,
    site: Site,
    packages: Packages,
    importer: Importer,
    children: Children,
    project: Project | None,
    failed: FailedImports | None,
) -> Imports:
    removed = removed_apis(source, interpreter, packages)
    known = [removal.name for removal in removed]
    absent, optional = Absences(source, interpreter, site, importer, children).find(known)
    located = [(module, locations_of(module, settings, source.finder)) for module in absent]
    known += [module.name for module in absent]
    wanted = list(source.imports) if settings.deep else []
    if settings.deep and project and not source.has_script:
        wanted += required_imports(project, packages, source)
    wanted = [statement for statement in wanted if not any(map(statement.is_of, known))]
    attempts = import_for_real(wanted, source, interpreter, importer, children)
    failures = {
        failure.trial.module: (failure.trial, need, bool(need))
        for failure in (failed.unexplained if failed else ())
        for need in [source.needs(failure.trial.module)]
    }
    for statement, trial in attempts:
        if trial.outcome != "imported":
            failures[trial.module] = trial, statement, source.has_script and statement.certain
    return Imports(
        removed,
        located,
        optional,
        _syntax_errors(source, interpreter, children),
        [examine_failure(*failure, source) for failure in failures.values()],
        imported=sum(trial.outcome == "imported" for _, trial in attempts),
    )


def _syntax_errors(
    source: Source, interpreter: Interpreter, children: Children
) -> list[tuple[str, str]]:
    """The target has the last word, since its syntax may be newer or older than envdoctor's."""
    script = next((file for file in source.files.values() if file.is_script), None)
    if not script or not source.has_script or script.cell_starts or parse_exactly(script.text):
        return []
    if interpreter.version < OLDEST_SUPPORTED:
        return []
    answers = interpreter.run(children, child_script("compile_script"), str(script.path)).answers
    return [(script.place(line), reason) for line, reason in answers]


@check("python.imports", stage=Stage.IMPORTS, healthcheck=True)
def imports_are_there(
    imports: Imports,
    settings: Settings,
    interpreter: Interpreter,
    source: Source,
    packages: Packages,
    installer: Installer,
    project: Project | None,
) -> Iterator[Result]:
    """Are the script's imports there? With `--deep`: do they import?

    It follows the imports of a script or notebook through the project's own modules, without
    running them. With a folder or no argument it starts from that folder's own scripts (not its
    tests or `setup.py`), and since they may never run, it gives warnings in place of errors.

    - Error: a module or submodule that the script is certain to import is not there, or the script
      is certain to use a well-known API that the installed version has removed (`np.int`). With
      `--deep`: importing a package, or a name from it, raises, crashes or hangs.
    - Warning: a removed API in a function or a branch; a missing package where the project changes
      `sys.path` in a way that only a run would show; a named script that does not parse.

    Left alone: imports under `try`, TYPE_CHECKING or any other condition, and those in functions
    that the script is not certain to call. `pip install` is offered only for a name from the
    project's requirements or from envdoctor's own table.

    It reads up to 500 files of 1 MiB each and 4 MiB in all; for a folder, 40 scripts and 512 KiB.
    """
    for place, reason in imports.syntax_errors:
        message = f"{place} does not parse in Python {dotted(interpreter.version)}: {reason}"
        yield warning(message, subject="syntax")
    advice = ImportAdvice(settings, interpreter, source, packages, project, bool(installer.conda))
    yield from (removal_finding(*used, source.has_script) for used in imports.removed.items())
    yield from filter(None, (advice.finding(*located) for located in imports.absent))
    yield from (failure_finding(failure, advice) for failure in imports.failures)
    if source.unread and not source.imports:
        raise CannotTell(source.unread[0])
    if source.unread:
        yield note(
            "Some of the code was not examined", subject="unread", evidence=source.unread[:5]
        )
    if not source.files and not source.imports and not imports.imported:
        raise NotApplicable("no script was named, and the folder has none")
    summary = f"the imports of {count(len(source.files), 'file')} are there"
    if imports.imported:
        summary += f", and {count(imports.imported, 'module')} imported in a child process"
    if imports.optional:
        summary += f" (not installed, but not always imported: {listed(imports.optional)})"
    yield Summary(summary)
