"""Who requires which project, and how much it matters if that is not met."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envdoctor.base import shell
from envdoctor.base.specs import Spec
from envdoctor.facts.packages.graph import DependencyGraph
from envdoctor.facts.packages.inventory import Inventory
from envdoctor.facts.packages.locked import LockedVersions
from envdoctor.facts.packages.project_lines import weigh_lines
from envdoctor.facts.project.model import Project, ProjectRequirement
from envdoctor.knowledge.project_names import meant_by
from envdoctor.model.declarations import probe
from envdoctor.model.distribution import Distribution
from envdoctor.model.findings import SEVERITIES, Severity


class Requirement(NamedTuple):
    spec: Spec
    by: Distribution | ProjectRequirement
    severity: Severity
    met: bool
    extra: str = ""
    """The extra of `by` that asks for it."""
    managed: bool = False
    """It is unmet, and the system or conda installed `by`: they go by requirements of their own."""

    @property
    def line(self) -> ProjectRequirement | None:
        return self.by if isinstance(self.by, ProjectRequirement) else None

    @property
    def package(self) -> Distribution | None:
        return self.by if isinstance(self.by, Distribution) else None

    @property
    def binding(self) -> bool:
        """It is no mere note, so a fix must respect it."""
        return self.severity != "note"

    def who(self, working_folder: Path) -> str:
        if isinstance(self.by, ProjectRequirement):
            return f"{shell.short_path(self.by.file, working_folder)}:{self.by.line}"
        extra = f"[{self.extra}]" if self.extra else ""
        return f"{self.by.title}{extra} {self.by.version}"

    def describe(self, working_folder: Path) -> str:
        """Returns `requirements.txt:3 requires numpy<2`."""
        verb = "allows only" if self.line and self.line.constraint else "requires"
        conda_name = self.line.conda_name if self.line else ""
        spec = self.spec._replace(name=conda_name or self.spec.name)
        return f"{self.who(working_folder)} {verb} {spec}"


class Requirements(NamedTuple):
    on: dict[str, list[Requirement]]
    """By the required project's canonical name, the most severe first. `python` is one."""

    def unmet(self) -> dict[str, list[Requirement]]:
        found = {name: [r for r in on_it if not r.met] for name, on_it in self.on.items()}
        return {name: unmet for name, unmet in sorted(found.items()) if unmet}


@probe
def gather_requirements(
    project: Project, inventory: Inventory, graph: DependencyGraph, locked: LockedVersions
) -> Requirements:
    requirements = [
        Requirement(spec, package, "warning", inventory.meets(spec))
        for package in inventory.packages
        for spec in (*_python_required_by(package), *graph.requirements_of(package.name))
    ]
    for line, severity, met in weigh_lines(project, inventory, graph, locked):
        requirements.append(Requirement(line.spec, line, severity, met))
    on: dict[str, list[Requirement]] = {}
    for requirement in (*requirements, *_of_extras(requirements, inventory, graph)):
        on.setdefault(requirement.spec.name, []).append(_excused(requirement, inventory))
    return Requirements({name: sorted(found, key=_rank) for name, found in on.items()})


def _python_required_by(package: Distribution) -> list[Spec]:
    stated = package.headers.get("requires-python", ())[:1]
    return [Spec("python", specifier.replace(" ", "")) for specifier in stated]


def _of_extras(
    requirements: list[Requirement], inventory: Inventory, graph: DependencyGraph
) -> Iterator[Requirement]:
    """Yields what the extras that are asked for require, with the severity of who asks."""
    asking = [requirement for requirement in requirements if requirement.spec.extras]
    seen = set()
    for severity in SEVERITIES:
        for asker in asking:  # which grows
            package = inventory.packages.get(asker.spec.name)
            for extra in asker.spec.extras if _passed_on(asker) == severity else ():
                if package and (package.name, extra) not in seen:
                    seen.add((package.name, extra))
                    for spec in graph.requirements_of(package.name, extra):
                        found = Requirement(spec, package, severity, inventory.meets(spec), extra)
                        asking.append(found)
                        yield found


def _passed_on(asker: Requirement) -> Severity:
    managed = asker.package and asker.package.installer in ("system", "conda")
    return "note" if managed and asker.severity == "warning" else asker.severity


def _rank(requirement: Requirement) -> tuple[int, str]:
    requirer = requirement.package.name if requirement.package else ""
    return SEVERITIES.index(requirement.severity), requirer


def _excused(requirement: Requirement, inventory: Inventory) -> Requirement:
    """Returns it as a note if it is unmet in name only."""
    if requirement.met or not requirement.binding:
        return requirement
    name, package = requirement.spec.name, requirement.package
    if package and requirement.severity == "warning" and inventory.is_managed(package):
        return requirement._replace(severity="note", managed=True)
    twin = inventory.twin(name)
    # A CPU build does not stand in for a GPU build, nor a package for what it requires.
    stands_in = twin and "gpu" not in name and not (package and package.name == twin)
    misnamed = package and (meant := meant_by(name)) and meant in inventory.packages
    return requirement._replace(severity="note") if stands_in or misnamed else requirement
