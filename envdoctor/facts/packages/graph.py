"""Which installed package requires which."""

import functools
from collections.abc import Callable, Iterable, Mapping

from envdoctor.base.specs import Spec, marker_holds, parse_spec
from envdoctor.base.text import canonical_name
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.python.interpreter import Startup
from envdoctor.model.declarations import probe


class DependencyGraph:
    """The requirements in the packages' metadata that apply to the target. Names are canonical."""

    def __init__(self, packages: Packages, markers: Mapping[str, str]) -> None:
        self._packages = packages
        self._holds = functools.cache(lambda marker, extra: marker_holds(marker, markers, extra))
        self._requirements: dict[tuple[str, str], list[Spec]] = {}

    def requirements_of(self, name: str, extra: str = "") -> list[Spec]:
        """Returns what a package always requires or, with `extra`, what that extra adds."""
        if (name, extra) not in self._requirements:
            package = self._packages.get(name)
            texts = package.requires if package else ()
            specs = (parse_spec(text) for text in texts if extra or not _ends_in_an_extra(text))
            applying = [spec for spec in specs if spec and self._applies(spec.marker, extra)]
            self._requirements[name, extra] = applying
        return self._requirements[name, extra]

    def required_by(self, name: str) -> Mapping[str, Spec]:
        """Returns the packages that require it, each with its requirement."""
        return self._required_by.get(name, {})

    def with_dependencies(self, names: Iterable[str]) -> set[str]:
        return _reachable(names, lambda name: (spec.name for spec in self.requirements_of(name)))

    def with_dependants(self, names: Iterable[str]) -> set[str]:
        return _reachable(names, self.required_by)

    def _applies(self, marker: str, extra: str) -> bool:
        if extra and _ends_in_an_extra(f";{marker}") and not _names(marker, extra):
            return False  # evaluating each line for each extra would be most of the graph's cost
        return self._holds(marker, extra) and not (extra and self._holds(marker, ""))

    @functools.cached_property
    def _required_by(self) -> dict[str, dict[str, Spec]]:
        users: dict[str, dict[str, Spec]] = {}
        for package in self._packages:
            for spec in self.requirements_of(package.name):
                users.setdefault(spec.name, {})[package.name] = spec
        return users


@probe
def make_dependency_graph(packages: Packages, startup: Startup) -> DependencyGraph:
    return DependencyGraph(packages, startup.interpreter.markers if startup.interpreter else {})


def _ends_in_an_extra(requirement: str) -> bool:
    """Most lines do, and need not be parsed until that extra is asked for."""
    marker = requirement.rpartition(";")[2]
    return marker.rpartition(" and ")[2].lstrip().startswith("extra ==") and " or " not in marker


def _names(marker: str, extra: str) -> bool:
    return canonical_name(extra) in marker.lower().replace("_", "-").replace(".", "-")


def _reachable(names: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    reached = frontier = set(names)
    while frontier:
        frontier = {other for name in frontier for other in neighbours(name)} - reached
        reached = reached | frontier
    return reached
