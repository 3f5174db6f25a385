"""What the trial imports when no script is named, beside what the folder's scripts do."""

from typing import NamedTuple

from envdoctor.base.specs import marker_holds
from envdoctor.facts.imports.script_steps import ScriptStep
from envdoctor.facts.imports.trial import Step
from envdoctor.facts.packages.file_lists import FileList, top_levels_of
from envdoctor.facts.packages.graph import DependencyGraph
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.project.model import Project
from envdoctor.facts.python.interpreter import Interpreter
from envdoctor.facts.source.model import Source
from envdoctor.knowledge.frameworks import framework_of
from envdoctor.knowledge.providers import modules_of
from envdoctor.model.declarations import probe
from envdoctor.model.distribution import Distribution
from envdoctor.model.settings import Settings

# A longer list was written by `pip freeze`, so only what nothing else requires is the project's.
_LONGEST_WRITTEN_LIST = 30


class StandIns(NamedTuple):
    steps: tuple[ScriptStep, ...] = ()
    what: str = ""
    """For the verdict: `importing the main requirements`."""


@probe
def choose_stand_ins(
    settings: Settings,
    source: Source,
    interpreter: Interpreter,
    packages: Packages,
    graph: DependencyGraph,
    project: Project | None,
) -> StandIns:
    if source.has_script or settings.quick:
        return StandIns()
    required = {
        line.name: f"{line.file.name}:{line.line}"
        for line in (project.requirements if project else ())
        if line.role == "main" and not line.constraint and line.name != "python"
        if marker_holds(line.spec.marker, interpreter.markers)
    }
    if len(required) > _LONGEST_WRITTEN_LIST:
        roots = (name for name in required if framework_of(name) or not graph.required_by(name))
        required = {name: required[name] for name in roots}
    steps = [
        ScriptStep(Step("import", module), place, f"{place} requires {name}", essential=True)
        for name, place in required.items()
        if (package := packages.get(name)) and (module := _module_of(package, source))
    ]
    if required or source.files:
        return StandIns(tuple(steps), "importing the main requirements" if steps else "")
    frameworks = dict.fromkeys(filter(None, (framework_of(package.name) for package in packages)))
    found = (name for name in frameworks if source.finder.find(name))
    steps = [ScriptStep(Step("import", name), "", essential=True) for name in found]
    return StandIns(tuple(steps), "importing the installed frameworks" if steps else "")


def _module_of(package: Distribution, source: Source) -> str | None:
    """Returns the module that users import, if the table or the package's files make that plain."""
    names = top_levels_of(package, FileList(package))
    public = [name for name in names if not name.startswith("_")]
    alike = [name for name in public if name.lower() == package.name.replace("-", "_")]
    for name in modules_of(package.name)[:1] or alike or (public if len(public) == 1 else []):
        found = source.finder.find(name.partition(".")[0])
        if found and found.path.startswith(str(package.location)) and (found.code or "." in name):
            return name
    return None
