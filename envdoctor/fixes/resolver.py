"""Works out, without an index, what to ask the installer for so that every requirer is content."""

from collections.abc import Iterable
from typing import NamedTuple

from envdoctor.base.specs import Spec, can_be_met
from envdoctor.facts.frameworks.installed import is_framework
from envdoctor.facts.packages.installed import Distribution
from envdoctor.facts.packages.inventory import Inventory
from envdoctor.facts.packages.requirements import Demand, Demands

_CAPS = ("<", "==", "~=")
_MOST_RANGES = 40  # comparing them takes cubic time


class Plan(NamedTuple):
    wanted: Spec
    """The required project, in the range that suits all who stay."""
    movers: tuple[Distribution, ...] = ()
    """Requirers that must change their version, since no range suits them too."""
    obstacle: str = ""
    """Why no command can do it."""


class Resolver:
    def __init__(self, demands: Demands, inventory: Inventory) -> None:
        self._on, self._inventory = demands.on, inventory
        self._frameworks = [each for each in inventory.packages if is_framework(each.name)]
        self._made_by: dict[str, list[Demand]] = {}
        for demand in (each for found in demands.on.values() for each in found):
            if demand.package:
                self._made_by.setdefault(demand.package.name, []).append(demand)

    def plan(self, name: str, *, keep_version: bool = False) -> Plan:
        """Honours the demands in order of precedence, while a version can meet them all."""
        kept = [f"=={self._inventory.version(name)}"] if keep_version else []
        binding = [each for each in self._on[name] if each.weight != "note"]
        movers: dict[str, Distribution] = {}
        obstacle = ""
        for demand in sorted(binding or self._on[name], key=self._precedence):
            specifier = demand.spec.specifier
            if not specifier or specifier in kept or (keep_version and demand.met):
                continue
            if len(kept) + len(movers) > _MOST_RANGES:
                break
            if can_be_met(*kept, specifier):
                kept.append(specifier)
            elif demand.package:
                movers[demand.package.name] = demand.package
            elif binding:
                obstacle = f"Change the project's files: no version of {name} meets them all"
                break
        for mover in movers.values():
            obstacle = obstacle or self._why_fixed(mover, name)
        asking = (each for each in binding if each.line or not each.met)
        extras = {extra for each in asking for extra in each.spec.extras}
        wanted = Spec(name, _joined(kept[:1] if keep_version else kept), tuple(sorted(extras)))
        return Plan(wanted, tuple(movers.values()), obstacle)

    def arguments(self, plans: Iterable[Plan]) -> list[str]:
        """The plans as pip's arguments, with those that keep pip from breaking something else."""
        specs: dict[str, Spec] = {}
        for plan in plans:
            specs |= {mover.name: self._another_version(mover) for mover in plan.movers}
            specs.setdefault(plan.wanted.name, plan.wanted)
        specs.pop("python", None)
        return [*map(str, specs.values()), *self.safeguards(set(specs))]

    def safeguards(self, changing: set[str]) -> list[str]:
        """pip heeds only what it is named: the frameworks, and others' caps on what may move."""
        pins = [
            f"{each.name}=={each.version}"
            for each in self._frameworks
            if each.name not in changing and each.release and self._can_be_pinned(each)
        ]
        below = {d.spec.name for name in changing for d in self._made_by.get(name, ())}
        caps = []
        for name in sorted(below - changing - {"python"}):
            capping = [
                demand.spec.specifier
                for demand in self._on[name]
                if demand.met
                and demand.weight != "note"
                and any(sign in demand.spec.specifier for sign in _CAPS)
                and not (demand.package and demand.package.name in changing)
            ]
            if capping and name in self._inventory.packages and not is_framework(name):
                # Its own fix may have run by then, and is not to be undone.
                moves = any(not each.met and each.weight != "note" for each in self._on[name])
                caps.append(str(self.plan(name).wanted) if moves else name + _joined(capping))
        return caps + pins

    def frameworks_among(self, names: Iterable[str]) -> list[Distribution]:
        among = set(names)
        return [each for each in self._frameworks if each.name in among]

    def _can_be_pinned(self, framework: Distribution) -> bool:
        """Naming a package makes pip settle its requirements too, which may be impossible."""
        for demand in self._made_by.get(framework.name, ()):
            if not demand.met:
                name = demand.spec.name
                stays = name == "python" or bool(self.frameworks_among([name]))
                if stays or framework in self.plan(name).movers:
                    return False
        return True

    def _precedence(self, demand: Demand) -> tuple[bool, bool, bool, bool]:
        package = demand.package
        if not package:
            return False, False, False, False
        stuck = bool(self._why_fixed(package, demand.spec.name))
        return True, not is_framework(package.name), not stuck, not demand.met

    def _another_version(self, package: Distribution) -> Spec:
        wishes = [d.spec.specifier for d in self._on.get(package.name, ()) if d.weight != "note"]
        return Spec(package.name, _joined([*wishes, f"!={package.version.partition('+')[0]}"]))

    def _why_fixed(self, package: Distribution, needed: str) -> str:
        if self._inventory.is_local(package):
            return f"Change what {package.title} asks of {needed} in its source, and reinstall it"
        if not can_be_met(self._another_version(package).specifier):
            return (
                f"Loosen the pin on {package.title} {package.version}, which does not fit "
                f"the {needed} that is needed here, or give it an environment of its own"
            )
        return ""


def _joined(specifiers: list[str]) -> str:
    """One specifier. Of `a||b`, which pip lacks, the last part that fits the rest is taken."""
    plain = [each for each in specifiers if each and "||" not in each]
    for each in specifiers:
        if "||" in each:
            fitting = [choice for choice in each.split("||") if can_be_met(*plain, choice)]
            plain += fitting[-1:]
    clauses = list(dict.fromkeys(clause for each in plain for clause in each.split(",")))
    exact = [each for each in clauses if each.startswith("==") and "*" not in each]
    if exact and can_be_met(*clauses):
        return max(exact, key=len)
    floors = [each for each in clauses if each.startswith(">=")]
    implied = {a for a in floors for b in floors if can_be_met(a, f"<{b[2:]}")}
    implied |= set([each for each in floors if each not in implied][1:])  # >=2 and >=2.0
    return ",".join(each for each in clauses if each not in implied)
