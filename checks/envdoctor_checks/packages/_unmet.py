"""Words the unmet requirements: one finding for each required project."""

from collections.abc import Iterator

from envdoctor import Finding, Settings, count, listed, note
from envdoctor.facts.packages.inventory import Inventory
from envdoctor.facts.packages.requirements import WEIGHTS, Requirement, Requirements
from envdoctor.fixes.requirements import Fixer

_MOST_FAULTS = 200
_MOST_NOTES = 5
_MOST_EVIDENCE = 6


class Wording:
    def __init__(
        self, settings: Settings, requirements: Requirements, inventory: Inventory
    ) -> None:
        self._folder, self._requirements, self._inventory = (
            settings.working_folder,
            requirements,
            inventory,
        )

    def findings(self, fixer: Fixer | None) -> Iterator[Finding]:
        unmet = sorted(
            self._requirements.unmet().values(), key=lambda u: WEIGHTS.index(u[0].severity)
        )
        faults = [each for each in unmet if each[0].severity != "note"]
        notes = unmet[len(faults) :]
        optional = [each for each in notes if each[0].line]
        if len(optional) > _MOST_NOTES:
            notes = [each for each in notes if not each[0].line]
            yield self._many(optional, "optional or alternative requirement", "optional")
        for each in faults[:_MOST_FAULTS] + notes:
            fixes = fixer.fixes(each[0].spec.name) if fixer else []
            yield self._finding(each)._replace(fixes=tuple(fixes))
        if rest := faults[_MOST_FAULTS:]:
            yield self._many(rest, "more requirement", "more")._replace(
                severity=rest[0][0].severity
            )

    def _many(self, unmet: list[list[Requirement]], noun: str, subject: str) -> Finding:
        by_file: dict[str, list[str]] = {}
        for first, *_ in unmet:
            who = first.who(self._folder)
            source = who.rpartition(":")[0] if first.line else who
            by_file.setdefault(source, []).append(str(first.spec))
        return note(
            f"{count(len(unmet), noun)} unmet: {listed([u[0].spec.name for u in unmet], 8)}",
            subject=f"({subject})",
            evidence=[f"{file}: {listed(specs, 30)}" for file, specs in by_file.items()][:30],
        )

    def _finding(self, unmet: list[Requirement]) -> Finding:
        first, name = unmet[0], unmet[0].spec.name
        version = self._inventory.version(name, first.line.conda_name if first.line else "")
        twin = self._inventory.twin(name)
        if name == "python":
            state = f"but this is Python {version}"
        elif version is not None:
            state = f"but {name} {version} is installed"
        else:
            state = "which is not installed" + (f" ({twin} has the same modules)" if twin else "")
        others = [each for each in self._requirements.on[name] if each is not first]
        telling = [requirement for requirement in others if not requirement.met]
        if name != "python":
            telling += [d for d in others if d.met and d.spec.specifier and d.severity != "note"]
        evidence = [requirement.describe(self._folder) for requirement in telling[:_MOST_EVIDENCE]]
        if len(telling) > _MOST_EVIDENCE:
            evidence.append(f"and {len(telling) - _MOST_EVIDENCE} more")
        if first.severity == "note" and first.package and self._inventory.is_managed(first.package):
            evidence.append("The system or conda installed it, and goes by requirements of its own")
        effects: tuple[str, ...] = (f"version:{name}",)
        if version is None:
            effects = f"missing:{name}", f"import:{name.replace('-', '_')}"
        causes = effects[:1]
        if len(unmet) == 1 and first.package:  # its own version may be what is wrong
            causes += (f"version:{first.package.name}",)
        message = f"{first.describe(self._folder)}, {state}"
        return Finding(first.severity, message, name, tuple(evidence), (), effects, causes)
