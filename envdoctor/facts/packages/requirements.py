"""Who requires which project, and how much it matters if that is not met."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from envdoctor.base import shell
from envdoctor.base.specs import Spec, marker_holds, parse_spec
from envdoctor.facts.packages.inventory import Inventory
from envdoctor.facts.project.model import Project, ProjectRequirement
from envdoctor.knowledge.project_names import meant_by
from envdoctor.model.declarations import probe
from envdoctor.model.distribution import Distribution

Weight = Literal["error", "warning", "note"]
WEIGHTS: tuple[Weight, ...] = ("error", "warning", "note")


class Requirement(NamedTuple):
    spec: Spec
    by: Distribution | ProjectRequirement
    severity: Weight
    met: bool
    extra: str = ""
    """The extra of `by` that asks for it."""

    @property
    def line(self) -> ProjectRequirement | None:
        return self.by if isinstance(self.by, ProjectRequirement) else None

    @property
    def package(self) -> Distribution | None:
        return self.by if isinstance(self.by, Distribution) else None

    def who(self, working_folder: Path) -> str:
        if isinstance(self.by, ProjectRequirement):
            return f"{shell.short_path(self.by.file, working_folder)}:{self.by.line}"
        extra = f"[{self.extra}]" if self.extra else ""
        return f"{self.by.title}{extra} {self.by.version}"

    def describe(self, working_folder: Path) -> str:
        """`requirements.txt:3 requires numpy<2`."""
        verb = "allows only" if self.line and self.line.constraint else "requires"
        conda_name = self.line.conda_name if self.line else ""
        spec = self.spec._replace(name=conda_name or self.spec.name)
        return f"{self.who(working_folder)} {verb} {spec}"


class Requirements(NamedTuple):
    on: dict[str, list[Requirement]]
    """By the required project's canonical name, the weightiest first. `python` is one."""

    def unmet(self) -> dict[str, list[Requirement]]:
        found = {
            name: [d for d in requirements if not d.met] for name, requirements in self.on.items()
        }
        return {name: requirements for name, requirements in sorted(found.items()) if requirements}


@probe
def gather_requirements(project: Project, inventory: Inventory) -> Requirements:
    reader = _PackageReader(inventory)
    requirements = [
        requirement for package in inventory.packages for requirement in reader.own(package)
    ]
    if project.requirements:
        from envdoctor.facts.packages.project_requirements import project_requirements

        requirements += project_requirements(project, inventory, requirements)
    on: dict[str, list[Requirement]] = {}
    for requirement in reader.with_extras(requirements):
        on.setdefault(requirement.spec.name, []).append(_excused(requirement, inventory))
    return Requirements({name: sorted(found, key=_rank) for name, found in on.items()})


def _rank(requirement: Requirement) -> tuple[int, str]:
    return WEIGHTS.index(
        requirement.severity
    ), requirement.package.name if requirement.package else ""


def _excused(requirement: Requirement, inventory: Inventory) -> Requirement:
    if requirement.met or requirement.severity == "note":
        return requirement
    name, package = requirement.spec.name, requirement.package
    twin = inventory.twin(name)
    # A CPU build does not stand in for a GPU build, nor a package for what it requires.
    stands_in = twin and "gpu" not in name and not (package and package.name == twin)
    misnamed = package and (meant := meant_by(name)) and meant in inventory.packages
    managed = package and requirement.severity == "warning" and inventory.is_managed(package)
    return (
        requirement._replace(severity="note") if stands_in or misnamed or managed else requirement
    )


class _PackageReader:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._holds = functools.cache(lambda m, extra: marker_holds(m, inventory.markers, extra))
        self._parse = functools.cache(parse_spec)
        self._meets = functools.cache(inventory.meets)

    def own(self, package: Distribution) -> Iterator[Requirement]:
        """What a package requires without any extra."""
        for python in package.headers.get("requires-python", ())[:1]:
            spec = Spec("python", python.replace(" ", ""))
            yield Requirement(spec, package, "warning", self._meets(spec))
        yield from self._read(package, "", "warning")

    def with_extras(self, requirements: list[Requirement]) -> list[Requirement]:
        """Adds what the extras that are asked for require, with the weight of who asks."""
        asking = [requirement for requirement in requirements if requirement.spec.extras]
        seen = set()
        for severity in WEIGHTS:
            for requirement in asking:  # which grows
                package = self._inventory.packages.get(requirement.spec.name)
                for extra in (
                    requirement.spec.extras if self._severity_of(requirement) == severity else ()
                ):
                    if package and (package.name, extra) not in seen:
                        seen.add((package.name, extra))
                        found = list(self._read(package, extra, severity))
                        requirements += found
                        asking += [each for each in found if each.spec.extras]
        return requirements

    def _severity_of(self, requirement: Requirement) -> Weight:
        managed = requirement.package and requirement.package.installer in ("system", "conda")
        return "note" if managed and requirement.severity == "warning" else requirement.severity

    def _read(self, package: Distribution, extra: str, severity: Weight) -> Iterator[Requirement]:
        for text in package.requires:
            head, _, marker = text.partition("; " if "@" in text else ";")
            if self._applies(marker, extra) and (spec := self._parse(head)):
                yield Requirement(spec, package, severity, self._meets(spec), extra)

    def _applies(self, marker: str, extra: str) -> bool:
        if extra:
            named = extra in marker.lower().replace("_", "-").replace(".", "-")
            return named and self._holds(marker, extra) and not self._holds(marker, "")
        # Most lines belong to extras, and end so.
        head, _, last = marker.rpartition(" and ")
        if last.lstrip().startswith("extra ==") and " or " not in head + last:
            return False
        return self._holds(marker.strip(), "")
