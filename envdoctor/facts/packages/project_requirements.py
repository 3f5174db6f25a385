"""Weighs the project's requirements. Of several ways to install it, one is enough."""

from collections.abc import Iterator
from pathlib import Path

from envdoctor.base.specs import marker_holds
from envdoctor.facts.packages.inventory import Inventory
from envdoctor.facts.packages.requirements import Requirement, Weight
from envdoctor.facts.project.model import Project, ProjectRequirement
from envdoctor.knowledge.project_names import conda_kind


def project_requirements(
    project: Project, inventory: Inventory, others: list[Requirement]
) -> list[Requirement]:
    requirements = list(_applicable(project, inventory))
    alternatives: dict[Path, list[Requirement]] = {}
    for requirement, line in requirements:
        if line.role == "alternative" and line.name != "python":
            alternatives.setdefault(line.root, []).append(requirement)
    main_files = {
        line.file for _, line in requirements if line.role == "main" and line.name != "python"
    }
    chosen = _chosen(project, inventory, alternatives, main_files)
    # requirements-gpu.txt, if it is met, overrules what requirements.txt says of torch.
    overruled = {
        requirement.spec.name
        for found in alternatives.values()
        if all(requirement.met for requirement in found)
        for requirement in found
        if requirement.spec.specifier or (requirement.line and requirement.line.conda_name)
    }
    main = [(d, line) for d, line in requirements if line.role == "main" or line.root == chosen]
    asked = {line.name for _, line in main if not line.constraint}

    def severity(requirement: Requirement, line: ProjectRequirement) -> Weight:
        if (line.role != "main" and line.root != chosen) or (
            not requirement.met and line.name in overruled
        ):
            return "note"
        if line.constraint and line.name not in asked:
            return (
                "warning" if requirement.met or line.name in _pulled_in(asked, others) else "note"
            )
        return (
            _conda_severity(line, inventory) if line.conda_name and not requirement.met else "error"
        )

    weighed = (
        requirement._replace(severity=severity(requirement, line))
        for requirement, line in requirements
    )
    # A file that several others include is read once for each.
    distinct: dict[tuple[object, ...], Requirement] = {}
    for requirement, (_, line) in zip(weighed, requirements, strict=True):
        place = line.file, line.line, line.spec
        if place not in distinct or distinct[place].severity == "note" != requirement.severity:
            distinct[place] = requirement
    return list(distinct.values())


def _applicable(
    project: Project, inventory: Inventory
) -> Iterator[tuple[Requirement, ProjectRequirement]]:
    for line in project.requirements:
        if line.conda_name and not inventory.is_conda and conda_kind(line.conda_name) == "other":
            continue
        if marker_holds(line.spec.marker, inventory.markers):
            idle = line.constraint and inventory.version(line.name) is None
            met = idle or inventory.meets(line.spec, line.conda_name)
            yield Requirement(line.spec, line, "note", met), line


def _chosen(
    project: Project,
    inventory: Inventory,
    alternatives: dict[Path, list[Requirement]],
    main_files: set[Path],
) -> Path | None:
    """The alternative that this environment was evidently made from, if it needs one."""
    for conda in project.conda_files if inventory.is_conda else ():
        lines = [requirement.line for requirement in alternatives.get(conda.file, ())]
        includes_main = any(line and line.file in main_files for line in lines)
        only = len(project.conda_files) == 1
        if lines and only and (includes_main or conda.name == inventory.prefix.name):
            return conda.file
    if main_files:
        return None

    def misfit(root: Path) -> tuple[int, bool]:
        unmet = sum(not requirement.met for requirement in alternatives[root])
        return unmet, (root.suffix.lower() == ".txt") == inventory.is_conda

    return min(alternatives, key=misfit, default=None)


def _conda_severity(line: ProjectRequirement, inventory: Inventory) -> Weight:
    if line.name == "python":
        return "warning"
    kind = conda_kind(line.conda_name)
    if kind == "python" or (kind == "unknown" and line.name in inventory.packages):
        return "error"
    if not inventory.is_conda:
        return "note"
    missing = inventory.version(line.name, line.conda_name) is None
    # An exported file pins every C library that its author happened to have.
    return ("error" if kind == "unknown" else "warning") if missing else "note"


def _pulled_in(names: set[str], requirements: list[Requirement]) -> set[str]:
    needs: dict[str, set[str]] = {}
    for requirement in requirements:
        if requirement.package:
            needs.setdefault(requirement.package.name, set()).add(requirement.spec.name)
    reached, frontier = set(names), set(names)
    while frontier:
        frontier = {need for name in frontier for need in needs.get(name, ())} - reached
        reached |= frontier
    return reached
