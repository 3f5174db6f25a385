"""Turns "this package at that version" into a whole change that every requirer accepts."""

import datetime
import functools
import os
import zipfile
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from packaging.version import Version

from envdoctor.base.specs import is_version
from envdoctor.facts.packages.graph import DependencyGraph
from envdoctor.facts.packages.inventory import Inventory
from envdoctor.facts.packages.requirements import Requirement, Requirements
from envdoctor.facts.project.model import Project
from envdoctor.fixes.resolver import joined_specifier
from envdoctor.knowledge.frameworks import is_framework
from envdoctor.model.distribution import Distribution
from envdoctor.search.uv import Release, Uv

Change = Mapping[str, str]
"""The version to install, by canonical name."""


class Candidates:
    """uv sees each installed package as a wheel with only its metadata.

    So a package that stays is never looked up, and need not be on any index.
    """

    def __init__(
        self,
        uv: Uv,
        inventory: Inventory,
        requirements: Requirements,
        graph: DependencyGraph,
        project: Project,
        *,
        site_folder: Path,
        scratch: Path,
        frameworks_may_move: bool,
    ) -> None:
        self._uv, self._inventory, self._graph = uv, inventory, graph
        self._on, self._site_folder = requirements.on, site_folder
        self._frameworks_may_move = frameworks_may_move
        self._private = {name for name, source in project.sources.items() if not source.serves_all}
        self._private |= {line.name for line in project.requirements if line.spec.url}
        self._stubs = scratch / "installed"
        self._stubs.mkdir()
        versioned = (package for package in inventory.packages if is_version(package.version))
        self.installed = {package.name: package.version for package in versioned}
        self.newest = functools.cache(self._newest)

    def why_held(self, name: str) -> str:
        """Returns why the search leaves it alone, to follow its name; empty if it may move."""
        package = self._inventory.packages.get(name)
        if name in self._private or (package and self._has_own_source(package)):
            return "comes from a source of its own"
        if is_framework(name) and not self._frameworks_may_move:
            return "is a framework"
        if package is None:
            return ""
        if self._inventory.is_managed(package):
            return "belongs to conda or the system"
        if package.location != self._site_folder or name not in self.installed:
            return "is not the installer's to replace"
        pins = (r for r in self._on.get(name, ()) if r.line and r.binding and r.met)
        exact = any(r.spec.specifier.startswith("==") and "*" not in r.spec.specifier for r in pins)
        return "is pinned by the project" if exact else ""

    def released(self, name: str) -> datetime.datetime | None:
        """Returns when the installed version was uploaded, if the index says."""
        package = self._inventory.packages.get(name)
        if not package or name in self._private or self._has_own_source(package):
            return None
        release = self._uv.newest(f"{name}=={package.version}") if name in self.installed else None
        return release.uploaded if release else None

    def change_for(self, specifiers: Mapping[str, str]) -> Change | None:
        """Returns what must be installed to meet these, or None if nothing can.

        Other packages move only if they must.
        """
        related = self._graph.with_dependencies(specifiers) | self._graph.with_dependants(
            specifiers
        )
        movable = {name for name in related if not self.why_held(name)}
        change = self._resolve(specifiers, ())
        if change is None and movable.difference(specifiers):
            change = self._resolve(specifiers, movable)
        return change

    def _newest(
        self, name: str, specifier: str = "", before: datetime.datetime | None = None
    ) -> Release | None:
        """Returns the newest release that the project and the packages that stay allow."""
        firm = (r for r in self._on.get(name, ()) if r.binding and self._is_firm(r))
        allowed = joined_specifier([specifier, *(r.spec.specifier for r in firm)])
        return self._uv.newest(name + allowed, before)

    def _is_firm(self, requirement: Requirement) -> bool:
        package = requirement.package
        return not package or (requirement.met and bool(self.why_held(package.name)))

    def _resolve(self, specifiers: Mapping[str, str], movable: Collection[str]) -> Change | None:
        others = {name: v for name, v in self.installed.items() if name not in specifiers}
        stubs = {name: self._stub(name) for name in others}
        held = {name for name in others if name not in movable}
        wanted = [name + specifier for name, specifier in specifiers.items()]
        wanted += (f"{name} @ {stubs[name].as_uri()}" if name in held else name for name in others)
        versions = self._uv.resolve(wanted, self._constraints(held), others, self._stubs)
        if versions is None:
            return None
        change = {name: v for name, v in sorted(versions.items()) if not self._is_there(name, v)}
        return None if any(map(self.why_held, change)) else change

    def _is_there(self, name: str, version: str) -> bool:
        return name in self.installed and Version(self.installed[name]) == Version(version)

    def _constraints(self, held: Collection[str]) -> Iterable[str]:
        for name, on_it in self._on.items():
            lines = [r.spec.specifier for r in on_it if r.line and r.binding]
            if any(lines) and name != "python" and name not in held:
                yield name + joined_specifier(lines)
        # No release is below 0, so a private name is never taken from the common index.
        yield from (f"{name}<0" for name in self._private if name not in self.installed)

    def _stub(self, name: str) -> Path:
        """Returns a wheel that requires what the installed package does, as far as that is met."""
        version = Version(self.installed[name])
        stem = f"{name.replace('-', '_')}-{version}"
        wheel = self._stubs / f"{stem}-py3-none-any.whl"
        if not wheel.exists():
            lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
            lines += (
                f"Requires-Dist: {required}{r.spec.specifier}"
                for required in self.installed
                for r in self._on.get(required, ())
                if r.met and r.package and r.package.name == name and required != name
            )
            with zipfile.ZipFile(wheel, "w") as archive:
                archive.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines) + "\n")
        return wheel

    def _has_own_source(self, package: Distribution) -> bool:
        """Whether it is a checkout, a file or a special build, whose name may be a stranger's."""
        if "+" in package.version or self._inventory.is_local(package):
            return True
        is_direct = os.path.exists(package.record / "direct_url.json")
        return is_direct and not self._inventory.is_managed(package)
