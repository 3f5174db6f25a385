"""Finds the installed frameworks and asks each one's adapter what it was built for."""

import importlib
from collections.abc import Iterator
from typing import NamedTuple

from envdoctor.base.entry_points import entry_points
from envdoctor.base.process import Children, child_script
from envdoctor.facts.frameworks.model import Adapter, Build, Context
from envdoctor.facts.host.system import System
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.python.site import Site
from envdoctor.knowledge.frameworks import FRAMEWORK_PROJECTS, is_framework
from envdoctor.model.declarations import probe
from envdoctor.model.distribution import Distribution
from envdoctor.model.settings import Settings

PLUGIN_GROUP = "envdoctor.frameworks"


class Frameworks(NamedTuple):
    builds: tuple[Build, ...]
    adapters: dict[str, Adapter]
    """By the module of each build."""
    troubles: tuple[str, ...] = ()
    """Adapters that crashed."""

    def get(self, module: str) -> Build | None:
        """Returns the build with this import name: `frameworks.get("torch")`."""
        return next((build for build in self.builds if build.module == module), None)

    @property
    def cuda_builds(self) -> tuple[Build, ...]:
        return tuple(build for build in self.builds if build.accelerator == "cuda")


@probe
def find_frameworks(
    settings: Settings, packages: Packages, site: Site, system: System, children: Children
) -> Frameworks:
    context = Context(packages, settings.variables, system.kind, tuple(site.listings), children)
    candidates = [package for package in packages if is_framework(package.name)]
    troubles: list[str] = []
    builds, adapters = [], {}
    sources = [(_built_in(module), candidates) for module in FRAMEWORK_PROJECTS]
    sources += [(adapter, list(packages)) for adapter in _plugged_in(troubles)]
    for adapter, among in sources:
        if installed := adapter.installed(among):
            try:
                build = adapter.read(installed, context)
                adapters[build.module] = adapter
                builds.append(build)
            except Exception as failure:  # one adapter must not cost the others their verdict
                troubles.append(f"the adapter for {installed[0].name} failed: {failure!r}")
    return Frameworks(tuple(builds), adapters, tuple(troubles))


def _built_in(module: str) -> Adapter:
    def read(installed: tuple[Distribution, ...], context: Context) -> Build:
        adapter = importlib.import_module(f"envdoctor.facts.frameworks.adapters.{module}")
        build: Build = adapter.read(installed, context)
        return build

    projects = tuple(FRAMEWORK_PROJECTS[module].split())
    return Adapter(projects, read, child_script(f"compute_{module}"))


def _plugged_in(troubles: list[str]) -> Iterator[Adapter]:
    for entry in entry_points(PLUGIN_GROUP):
        try:
            adapter = entry.load()
        except Exception as failure:
            adapter = failure
        if isinstance(adapter, Adapter):
            yield adapter
        else:
            troubles.append(f"the framework plug-in {entry.name} gave {adapter!r}, not an Adapter")
