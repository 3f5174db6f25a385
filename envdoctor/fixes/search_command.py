"""The fix that tells the user to run `envdoctor fix`, where only a search can find the cure."""

from collections.abc import Collection, Sequence

from envdoctor import knowledge
from envdoctor.base import shell
from envdoctor.base.specs import project_of
from envdoctor.facts.packages.graph import DependencyGraph
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.project.model import Project
from envdoctor.fixes.installer import OwnCommand
from envdoctor.knowledge.frameworks import framework_changed_with, framework_of
from envdoctor.model.distribution import Distribution, titled
from envdoctor.model.findings import Fix
from envdoctor.model.settings import Settings
from envdoctor.model.wishes import Install

_DESCRIPTION = "Search for versions that work, and try them before anything is changed"


def search_fix(own: OwnCommand, settings: Settings, framework: str = "", check: str = "") -> Fix:
    """With a `framework` that may have to change, the command names the `check` to allow that."""
    place = settings.script or settings.folder
    path = (
        []
        if place == settings.working_folder
        else [shell.short_path(place, settings.working_folder)]
    )
    if not framework:
        return Fix(_DESCRIPTION, own("fix", *path), search="needed")
    description = f"{_DESCRIPTION} (this may replace {framework})"
    command = own("fix", *path, "--only", check)
    return Fix(description, command, replaces_framework=True, search="needed")


def search_for_version_of(
    blamed: Distribution | None, packages: Packages, own: OwnCommand, settings: Settings
) -> Fix:
    """Returns the search, which may replace a framework if that goes with the blamed package."""
    name = framework_changed_with(blamed.name) if blamed else ""
    builds = (package for package in packages if framework_of(package.name) == name)
    framework = packages.get(name) or next(builds, None)
    return search_fix(own, settings, titled([framework]) if framework else "", "python.imports")


def with_search(
    known: Sequence[Fix],
    search: Fix,
    failing: Collection[Distribution],
    graph: DependencyGraph,
    project: Project | None,
    settings: Settings,
) -> list[Fix]:
    """Returns the fixes for installed packages that fail to load, with the search in its place.

    The rest of their code has not run, so a known install may only uncover the next failure. The
    search sees past that, and goes first if the project depends on these packages.
    """
    if not any(fix.wishes or fix.command for fix in known):
        return [search, *known]
    wanted = (project_of(wish.requirement) for wish in known[0].wishes if isinstance(wish, Install))
    if not knowledge.table("compatibility")["torch"]["builds"].keys().isdisjoint(wanted):
        return list(known)  # the search cannot build against the environment's torch
    # A lock file has kept the other dependencies at the versions that once worked together.
    lines = project.requirements if project and not project.locks else ()
    required = (line.name for line in lines if line.role == "main")
    from_an_index = (p.name for p in failing if p.installer in ("pip", "uv"))
    is_required = not graph.with_dependants(from_an_index).isdisjoint(required)
    if not (is_required and settings.script) or settings.quick:
        return [*known, search._replace(search="preferred")]
    description = f"{search.description}, since another failure may follow this one"
    return [search._replace(description=description, search="preferred"), *known]
