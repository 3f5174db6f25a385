"""Who requires which project, and how much it matters if that is not met."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from envdoctor.base import shell
from envdoctor.base.specs import Spec, marker_holds, parse_spec
from envdoctor.facts.packages.installed import Distribution
from envdoctor.facts.packages.inventory import Inventory
from envdoctor.facts.project.model import Project, ProjectRequirement
from envdoctor.knowledge.project_names import meant_by
from envdoctor.model.declarations import probe

Weight = Literal["error", "warning", "note"]
WEIGHTS: tuple[Weight, ...] = ("error", "warning", "note")


class Demand(NamedTuple):
    spec: Spec
    by: Distribution | ProjectRequirement
    weight: Weight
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

    def wish(self, working_folder: Path) -> str:
        """`requirements.txt:3 requires numpy<2`."""
        verb = "allows only" if self.line and self.line.constraint else "requires"
        conda_name = self.line.conda_name if self.line else ""
        spec = self.spec._replace(name=conda_name or self.spec.name)
        return f"{self.who(working_folder)} {verb} {spec}"


class Demands(NamedTuple):
    on: dict[str, list[Demand]]
    """By the required project's canonical name, the weightiest first. `python` is one."""

    def unmet(self) -> dict[str, list[Demand]]:
        found = {name: [d for d in demands if not d.met] for name, demands in self.on.items()}
        return {name: demands for name, demands in sorted(found.items()) if demands}


@probe
def gather_demands(project: Project, inventory: Inventory) -> Demands:
    reader = _PackageReader(inventory)
    demands = [demand for package in inventory.packages for demand in reader.own(package)]
    if project.requirements:
        from envdoctor.facts.packages.project_requirements import project_demands

        demands += project_demands(project, inventory, demands)
    on: dict[str, list[Demand]] = {}
    for demand in reader.with_extras(demands):
        on.setdefault(demand.spec.name, []).append(_excused(demand, inventory))
    return Demands({name: sorted(found, key=_rank) for name, found in on.items()})


def _rank(demand: Demand) -> tuple[int, str]:
    return WEIGHTS.index(demand.weight), demand.package.name if demand.package else ""


def _excused(demand: Demand, inventory: Inventory) -> Demand:
    if demand.met or demand.weight == "note":
        return demand
    name, package = demand.spec.name, demand.package
    twin = inventory.twin(name)
    # A CPU build does not stand in for a GPU build, nor a package for what it requires.
    stands_in = twin and "gpu" not in name and not (package and package.name == twin)
    misnamed = package and (meant := meant_by(name)) and meant in inventory.packages
    managed = package and demand.weight == "warning" and inventory.is_managed(package)
    return demand._replace(weight="note") if stands_in or misnamed or managed else demand


class _PackageReader:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._holds = functools.cache(lambda m, extra: marker_holds(m, inventory.markers, extra))
        self._parse = functools.cache(parse_spec)
        self._meets = functools.cache(inventory.meets)

    def own(self, package: Distribution) -> Iterator[Demand]:
        """What a package requires without any extra."""
        for python in package.headers.get("requires-python", ())[:1]:
            spec = Spec("python", python.replace(" ", ""))
            yield Demand(spec, package, "warning", self._meets(spec))
        yield from self._read(package, "", "warning")

    def with_extras(self, demands: list[Demand]) -> list[Demand]:
        """Adds what the extras that are asked for require, with the weight of who asks."""
        asking = [demand for demand in demands if demand.spec.extras]
        seen = set()
        for weight in WEIGHTS:
            for demand in asking:  # which grows
                package = self._inventory.packages.get(demand.spec.name)
                for extra in demand.spec.extras if self._weight_of(demand) == weight else ():
                    if package and (package.name, extra) not in seen:
                        seen.add((package.name, extra))
                        found = list(self._read(package, extra, weight))
                        demands += found
                        asking += [each for each in found if each.spec.extras]
        return demands

    def _weight_of(self, demand: Demand) -> Weight:
        managed = demand.package and demand.package.installer in ("system", "conda")
        return "note" if managed and demand.weight == "warning" else demand.weight

    def _read(self, package: Distribution, extra: str, weight: Weight) -> Iterator[Demand]:
        for text in package.requires:
            requirement, _, marker = text.partition("; " if "@" in text else ";")
            if self._applies(marker, extra) and (spec := self._parse(requirement)):
                yield Demand(spec, package, weight, self._meets(spec), extra)

    def _applies(self, marker: str, extra: str) -> bool:
        if extra:
            named = extra in marker.lower().replace("_", "-").replace(".", "-")
            return named and self._holds(marker, extra) and not self._holds(marker, "")
        # Most lines belong to extras, and end so.
        head, _, last = marker.rpartition(" and ")
        if last.lstrip().startswith("extra ==") and " or " not in head + last:
            return False
        return self._holds(marker.strip(), "")
