from collections.abc import Iterator

from envdoctor import (
    CannotTell,
    Fix,
    Installer,
    NotApplicable,
    Packages,
    Recorded,
    Result,
    Settings,
    Startup,
    Summary,
    check,
    count,
    shell,
    warning,
)
from envdoctor.facts.packages.inventory import Inventory
from envdoctor.facts.packages.requirements import Requirements
from envdoctor.project import Project


@check("packages.requirements")
def requirements_are_met(
    settings: Settings,
    project: Project,
    startup: Startup,
    packages: Packages | None,
    inventory: Inventory | None,
    requirements: Requirements | None,
    installer: Installer | None,
) -> Iterator[Result]:
    """Are the packages' and the project's requirements met?

    It reads requirements*.txt, requirements/, pyproject.toml and environment.yml, and what each
    installed package requires, by the target's markers and with the extras that are asked for.

    - Error: a main requirement of the project is missing or has the wrong version.
    - Warning: installed packages conflict, or a project file cannot be read or parsed.
    - Note: an unmet dev, docs or optional requirement, or one of a package that the system or
      conda installed, or another build (opencv-python-headless) in place of the one named.

    Of alternative files, such as requirements-cpu.txt and requirements-gpu.txt, the one that fits
    best counts, and only if there is no main file. A fix names the range that suits every requirer
    and pins the installed frameworks; one that replaces a framework says so. It uses the indexes
    that the project names.

    No index is asked, so a fix may ask for a release that does not exist. setup.py, setup.cfg,
    remote `-r` files and paths without a project name are not read. The limits are 200 files of
    4 MiB (256 KiB of YAML) and 10,000 requirements.
    """
    for problem in project.problems:
        yield warning(
            f"{shell.short_path(problem.file, settings.working_folder)} {problem.reason}",
            subject=shell.short_path(problem.file, project.folder),
            evidence=problem.details,
            fixes=[Fix("Repair the file: until then, its requirements are not all checked")],
        )
    if packages is not None:
        yield Recorded("packages", {package.name: package.version for package in packages})
    if startup.interpreter is None:
        raise NotApplicable("the target Python does not start")
    if inventory is None or requirements is None:
        raise CannotTell("the installed packages' requirements could not be read")
    whose = count(len(inventory.packages), "package") + (
        " and the project" if project.requirements else ""
    )
    unmet = requirements.unmet()
    yield Summary(f"{'nothing essential' if unmet else 'nothing'} is unmet for {whose}")
    if unmet:
        from envdoctor.fixes.requirements import Fixer
        from envdoctor_checks.packages._unmet import Wording

        fixer = Fixer(settings, project, requirements, inventory, installer) if installer else None
        yield from Wording(settings, requirements, inventory).findings(fixer)
