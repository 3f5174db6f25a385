"""Which of a lock's packages apply to the target, and how the installed ones compare."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

from envdoctor.base.specs import Spec, is_version, marker_holds, satisfies
from envdoctor.facts.packages.inventory import Inventory
from envdoctor.facts.project.model import Lock, LockedPackage, Project
from envdoctor.model.declarations import probe


class LockedVersions(NamedTuple):
    """The part of a lock that the project's main requirements reach on the target."""

    lock: Lock | None = None
    packages: dict[str, list[LockedPackage]] = {}  # noqa: RUF012
    differing: tuple[str, ...] = ()
    """Those that are installed in a version that the lock does not have."""

    def version(self, name: str) -> str:
        return sole_version(self.packages.get(name, []))


@probe
def compare_with_lock(project: Project, inventory: Inventory) -> LockedVersions:
    """Of several locks, the one that fits best counts."""
    compared = (_compare(lock, project, inventory) for lock in project.locks)
    found = (versions for versions in compared if versions.packages)
    return min(found, key=lambda versions: len(versions.differing), default=LockedVersions())


def _compare(lock: Lock, project: Project, inventory: Inventory) -> LockedVersions:
    main = [line.spec for line in project.requirements if line.role == "main"]
    packages = reached(lock, main, inventory)
    differing = (
        name
        for name, choices in sorted(packages.items())
        if (installed := inventory.version(name))
        and all(satisfies(installed, f"=={choice.version}") is False for choice in choices)
    )
    return LockedVersions(lock, packages, tuple(differing))


def reached(
    lock: Lock, specs: Iterable[Spec], inventory: Inventory
) -> dict[str, list[LockedPackage]]:
    """Returns the locked packages that these lead to under the target's markers."""
    holds = functools.cache(lambda marker, extra: marker_holds(marker, inventory.markers, extra))
    found: dict[str, list[LockedPackage]] = {}
    seen: set[tuple[str, str]] = set()
    edges = [(spec, "") for spec in specs]
    for spec, asking_extra in edges:  # which grows
        wanted = [extra for extra in ("", *spec.extras) if (spec.name, extra) not in seen]
        if not wanted or spec.name not in lock.packages or not holds(spec.marker, asking_extra):
            continue
        seen.update((spec.name, extra) for extra in wanted)
        for package in lock.packages[spec.name]:
            if holds(package.marker, ""):
                for extra in wanted:
                    required = package.extras.get(extra, ()) if extra else package.requires
                    edges += [(edge, extra) for edge in required]
                if "" in wanted:
                    found.setdefault(spec.name, []).append(package)
    return found


def sole_version(choices: Iterable[LockedPackage]) -> str:
    """Returns the version, or nothing where the lock leaves a choice or names no release."""
    versions = {choice.version for choice in choices}
    return versions.pop() if len(versions) == 1 and all(map(is_version, versions)) else ""
