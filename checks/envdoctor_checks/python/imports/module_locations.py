"""Looks for a missing module in the places where Python does not."""

import os
from pathlib import Path
from typing import NamedTuple

from envdoctor import Settings
from envdoctor.source import Finder, Module, providers_of
from envdoctor_checks.python.imports.missing_modules import Absent, builds_of

_MOST_SUBFOLDERS = 200


class ModuleLocations(NamedTuple):
    root: Path | None = None
    """The folder that has it, among those that a project is usually run from."""
    subfolder: Path | None = None
    """Another of the project's folders that has it."""
    spelling: str | None = None
    """Its name on disk, in another letter case."""
    beaten: Module | None = None
    """The project's folder that has it, and loses to a package for want of __init__.py."""
    other_build: str | None = None
    """Its extension module, built for another Python."""


def locations_of(absent: Absent, settings: Settings, finder: Finder) -> ModuleLocations:
    folders = absent.parent.folders if absent.parent else finder.first
    if builds := builds_of(absent.name.rpartition(".")[2], folders, finder):
        return ModuleLocations(other_build=builds[0])
    if absent.parent:
        return ModuleLocations(beaten=_beaten_folder(absent, finder))
    name, folder, project = absent.name, settings.folder, settings.project
    above = [folder.parent] if os.path.exists(folder / "__init__.py") else []
    roots = [project, settings.working_folder, *above, project / "src"]
    inside = sorted(n for n in finder.listing(str(project)) if "." not in n)[:_MOST_SUBFOLDERS]
    stems = (stem for entry in finder.path for stem in finder.stems(entry))
    spellings = (stem for stem in stems if stem != name and stem.lower() == name.lower())
    return ModuleLocations(
        root=_first_that_has(name, roots, finder),
        subfolder=_first_that_has(name, [project / subfolder for subfolder in inside], finder),
        spelling=next(filter(finder.find, spellings), None),
    )


def _first_that_has(name: str, folders: list[Path], finder: Finder) -> Path | None:
    for folder in folders:
        found = None if str(folder) in finder.path else finder.search(name, [str(folder)])
        if found and (found.code or not providers_of(name)):
            return folder
    return None


def _beaten_folder(absent: Absent, finder: Finder) -> Module | None:
    first = absent.imports[0]
    local = None if first.own else finder.search(first.top_level, finder.first)
    if not local or local.code or finder.descend(local, absent.name)[-1].name != absent.name:
        return None
    return local
