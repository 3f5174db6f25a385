"""Works out, without an index, what to ask the installer for so that every requirer is content."""

from collections.abc import Iterable
from typing import NamedTuple

from envdoctor.base.specs import Spec, can_be_met
from envdoctor.facts.frameworks.installed import is_framework
from envdoctor.facts.packages.inventory import Inventory
from envdoctor.facts.packages.requirements import Requirement, Requirements
from envdoctor.model.distribution import Distribution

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
    def __init__(self, requirements: Requirements, inventory: Inventory) -> None:
        self._on, self._inventory = requirements.on, inventory
        self._frameworks = [package for package in inventory.packages if is_framework(package.name)]
        self._made_by: dict[str, list[Requirement]] = {}
        for requirement in (each for found in requirements.on.values() for each in found):
            if requirement.package:
                self._made_by.setdefault(requirement.package.name, []).append(requirement)

    def plan(self, name: str, *, keep_version: bool = False) -> Plan:
        """Honours the demands in order of precedence, while a version can meet them all."""
        kept = [f"=={self._inventory.version(name)}"] if keep_version else []
        binding = [requirement for requirement in self._on[name] if requirement.severity != "note"]
        movers: dict[str, Distribution] = {}
        obstacle = ""
        for requirement in sorted(binding or self._on[name], key=self._precedence):
            specifier = requirement.spec.specifier
            if not specifier or specifier in kept or (keep_version and requirement.met):
                continue
            if len(kept) + len(movers) > _MOST_RANGES:
                break
            if can_be_met(*kept, specifier):
                kept.append(specifier)
            elif requirement.package:
                movers[requirement.package.name] = requirement.package
            elif binding:
                obstacle = f"Change the project's files: no version of {name} meets them all"
                break
        for mover in movers.values():
            obstacle = obstacle or self._why_fixed(mover, name)
        asking = (requirement for requirement in binding if requirement.line or not requirement.met)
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
            f"{package.name}=={package.version}"
            for package in self._frameworks
            if package.name not in changing and package.release and self._can_be_pinned(package)
        ]
        below = {d.spec.name for name in changing for d in self._made_by.get(name, ())}
        caps = []
        for name in sorted(below - changing - {"python"}):
            capping = [
                requirement.spec.specifier
                for requirement in self._on[name]
                if requirement.met
                and requirement.severity != "note"
                and any(sign in requirement.spec.specifier for sign in _CAPS)
                and not (requirement.package and requirement.package.name in changing)
            ]
            if capping and name in self._inventory.packages and not is_framework(name):
                # Its own fix may have run by then, and is not to be undone.
                moves = any(
                    not requirement.met and requirement.severity != "note"
                    for requirement in self._on[name]
                )
                caps.append(str(self.plan(name).wanted) if moves else name + _joined(capping))
        return caps + pins

    def frameworks_among(self, names: Iterable[str]) -> list[Distribution]:
        among = set(names)
        return [framework for framework in self._frameworks if framework.name in among]

    def _can_be_pinned(self, framework: Distribution) -> bool:
        """Naming a package makes pip settle its requirements too, which may be impossible."""
        for requirement in self._made_by.get(framework.name, ()):
            if not requirement.met:
                name = requirement.spec.name
                stays = name == "python" or bool(self.frameworks_among([name]))
                if stays or framework in self.plan(name).movers:
                    return False
        return True

    def _precedence(self, requirement: Requirement) -> tuple[bool, bool, bool, bool]:
        package = requirement.package
        if not package:
            return False, False, False, False
        stuck = bool(self._why_fixed(package, requirement.spec.name))
        return True, not is_framework(package.name), not stuck, not requirement.met

    def _another_version(self, package: Distribution) -> Spec:
        wishes = [d.spec.specifier for d in self._on.get(package.name, ()) if d.severity != "note"]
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
    plain = [specifier for specifier in specifiers if specifier and "||" not in specifier]
    for specifier in specifiers:
        if "||" in specifier:
            fitting = [choice for choice in specifier.split("||") if can_be_met(*plain, choice)]
            plain += fitting[-1:]
    clauses = list(dict.fromkeys(clause for each in plain for clause in each.split(",")))
    exact = [clause for clause in clauses if clause.startswith("==") and "*" not in clause]
    if exact and can_be_met(*clauses):
        return max(exact, key=len)
    floors = [clause for clause in clauses if clause.startswith(">=")]
    implied = {a for a in floors for b in floors if can_be_met(a, f"<{b[2:]}")}
    implied |= set([floor for floor in floors if floor not in implied][1:])  # >=2 and >=2.0
    return ",".join(clause for clause in clauses if clause not in implied)
