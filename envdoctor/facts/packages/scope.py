"""Whose files are examined. `healthcheck` looks at few, since a network disk makes each slow."""

from typing import NamedTuple

from envdoctor.base.text import canonical_name
from envdoctor.facts.packages.file_lists import FileLists, top_levels_of
from envdoctor.facts.packages.graph import DependencyGraph
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.source.model import Source
from envdoctor.model.declarations import probe
from envdoctor.model.distribution import Distribution
from envdoctor.model.settings import Settings


class Scope(NamedTuple):
    reached: frozenset[str] | None = None
    """The packages that are examined in full. None stands for all."""
    sampled: int = 0
    """How many others there are, if a few files of each are examined for signs of a fault."""

    def is_whole(self, package: Distribution) -> bool:
        return self.reached is None or canonical_name(package.name) in self.reached

    def includes(self, package: Distribution) -> bool:
        return bool(self.sampled) or self.is_whole(package)

    def share(self, package: Distribution, usual: int, budget: int, least: int = 1) -> int:
        """Returns how many files to read: `usual`, none, or its part of the samples' `budget`."""
        if self.is_whole(package):
            return usual
        return min(usual, max(least, budget // self.sampled)) if self.sampled else 0


@probe
def choose_scope(
    settings: Settings,
    packages: Packages,
    lists: FileLists,
    graph: DependencyGraph,
    source: Source | None,
) -> Scope:
    if not settings.errors_only:
        return Scope()
    imports = source.imports if source else ()
    modules = {found.top_level for found in imports if found.certain and not found.own}
    owners = (p.name for p in packages if modules.intersection(top_levels_of(p, lists.of(p))))
    reached = frozenset(graph.with_dependencies({*owners, *map(canonical_name, modules)}))
    if source and source.has_script:  # a fault in any other package is at most a warning
        return Scope(reached)
    return Scope(reached, max(1, sum(package.name not in reached for package in packages)))
