from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from envdoctor import (
    CannotTell,
    Children,
    Finding,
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
    count,
    listed,
    note,
    probe,
)
from envdoctor.native import Importer
from envdoctor.project import Project
from envdoctor.source import Source, Use

if TYPE_CHECKING:  # imported where they are needed, since most runs need few of them
    from envdoctor_checks.python.imports.failed_imports import Attempt
    from envdoctor_checks.python.imports.missing_modules import Absent
    from envdoctor_checks.python.imports.module_locations import ModuleLocations
    from envdoctor_checks.python.imports.removed_names import Removal


class Imports(NamedTuple):
    removed: Mapping["Removal", list[Use]]
    absent: Sequence[tuple["Absent", "ModuleLocations"]]
    optional: Sequence[str]
    """Modules that are not there, but are imported only in a function or a branch."""
    syntax: Finding | None
    attempts: Sequence["Attempt"] = ()
    """With `--deep`."""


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
) -> Imports:
    if not source.files and not source.has_script and not settings.deep:
        raise NotApplicable("no script was named, and the folder has none")

    from envdoctor_checks.python.imports.missing_modules import Absences
    from envdoctor_checks.python.imports.module_locations import locations_of
    from envdoctor_checks.python.imports.removed_names import removed_apis
    from envdoctor_checks.python.imports.syntax import syntax_fault

    removed = removed_apis(source, interpreter, packages)
    known = [removal.name for removal in removed]
    absent, optional = Absences(source, interpreter, site, importer, children).find(known)
    located = [(each, locations_of(each, settings, source.finder)) for each in absent]
    syntax = syntax_fault(source, interpreter, children) if source.has_script else None
    if not settings.deep:
        return Imports(removed, located, optional, syntax)

    from envdoctor_checks.python.imports.failed_imports import import_for_real, required_imports

    known += [each.name for each in absent]
    wanted = list(source.imports)
    if project and not source.has_script:
        wanted += required_imports(project, packages, source)
    wanted = [statement for statement in wanted if not any(map(statement.is_of, known))]
    attempts = import_for_real(wanted, source, interpreter, importer, children)
    return Imports(removed, located, optional, syntax, attempts)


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
    if imports.syntax:
        yield imports.syntax
    if imports.removed or imports.absent or imports.attempts:
        from envdoctor_checks.python.imports.failed_imports import attempt_finding
        from envdoctor_checks.python.imports.findings import Advice
        from envdoctor_checks.python.imports.removed_names import removal_finding

        advice = Advice(settings, interpreter, source, packages, installer, project)
        yield from (removal_finding(*each, source.has_script) for each in imports.removed.items())
        yield from filter(None, (advice.finding(*each) for each in imports.absent))
        yield from filter(None, (attempt_finding(attempt, advice) for attempt in imports.attempts))
    if source.unread and not source.imports:
        raise CannotTell(source.unread[0])
    if source.unread:
        yield note(
            "Some of the code was not examined", subject="unread", evidence=source.unread[:5]
        )
    if not source.files and not source.imports and not imports.attempts:
        raise NotApplicable("no script was named, and the folder has none")
    summary = f"the imports of {count(len(source.files), 'file')} are there"
    if imported := sum(failure.trial.outcome == "imported" for failure in imports.attempts):
        summary += f", and {count(imported, 'module')} imported in a child process"
    if imports.optional:
        summary += f" (not installed, but not always imported: {listed(list(imports.optional))})"
    yield Summary(summary)
