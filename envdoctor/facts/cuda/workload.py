"""The job's frameworks beside its driver and GPUs, and how much a fault in each one matters."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from envdoctor.facts.cuda.compatibility import Machine, newest_cuda_of
from envdoctor.facts.frameworks.installed import Frameworks
from envdoctor.facts.frameworks.model import Build
from envdoctor.facts.gpu.model import Driver
from envdoctor.facts.gpu.visible import VisibleGpus
from envdoctor.facts.host.system import System
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.python.interpreter import Interpreter
from envdoctor.facts.python.site import Site
from envdoctor.facts.source.model import Source
from envdoctor.fixes.installer import Installer
from envdoctor.model.declarations import probe
from envdoctor.model.findings import Finding, Fix, error
from envdoctor.model.settings import Settings

NO_CUDA_BUILD = "no framework with a CUDA build is installed"
NO_PYTHON = "the target Python does not start"


class GpuWorkload(NamedTuple):
    machine: Machine
    frameworks: Frameworks
    imported: frozenset[str]
    """The frameworks that the project's own files import."""
    wants_gpu: bool
    installer: Installer
    packages: Packages
    settings: Settings
    site_packages: Path | None = None
    """Where the installer puts a new package."""

    def leaves_unused(self, build: Build) -> bool:
        return bool(self.imported) and build.module not in self.imported

    def needs_gpu_for(self, build: Build) -> bool:
        return self.wants_gpu and not build.told_to_use_cpu and not self.leaves_unused(build)

    def fault(
        self,
        build: Build,
        message: str,
        *,
        subject: str = "",
        evidence: Iterable[str] = (),
        fixes: Iterable[Fix] = (),
        explains: Iterable[str] = (),
        symptom_of: Iterable[str] = (),
    ) -> Finding:
        """An error, unless this run can do without the framework's GPU."""
        finding = error(
            message,
            subject=f"{build.module}-{subject}" if subject else build.module,
            evidence=evidence,
            fixes=fixes,
            explains=(no_gpu_for(build), *explains),
            symptom_of=symptom_of,
        )
        return finding if self.needs_gpu_for(build) else finding._replace(severity="warning")

    def replacements(self, build: Build, *, driver: str = "") -> list[Fix]:
        """A build that suits the machine, and then the driver that would suit this one."""
        from envdoctor.fixes.framework_replacement import replacements

        return replacements(build, self, driver)


def no_gpu_for(build: Build) -> str:
    """The effect of any fault that keeps the framework from computing on the GPU."""
    return f"gpu:{build.module}"


def must_be_replaced(build: Build) -> str:
    """The effect of a fault whose cure is another build, so that this one's others are moot."""
    return f"build:{build.module}"


@probe
def describe_workload(
    driver: Driver,
    visible: VisibleGpus,
    frameworks: Frameworks,
    interpreter: Interpreter,
    source: Source | None,
    system: System,
    installer: Installer,
    packages: Packages,
    settings: Settings,
    site: Site,
) -> GpuWorkload:
    machine = Machine(
        driver.version,
        driver.cuda or newest_cuda_of(driver.version, system.kind),
        visible.gpus or driver.gpus,
        system.kind,
        system.machine.lower().replace("amd64", "x86_64"),
        interpreter.version[:2],
    )
    modules = (build.module for build in frameworks.builds)
    imported = frozenset(module for module in modules if source and source.mentions(module))
    wants_gpu = bool(settings.gpus) or not visible.hidden_on_purpose
    own = next((folder for folder in site.folders if folder.is_relative_to(site.prefix)), None)
    goes_there = own and (installer.needs_sudo or os.access(own, os.W_OK))
    target = own if goes_there else interpreter.user_site
    return GpuWorkload(
        machine, frameworks, imported, wants_gpu, installer, packages, settings, target
    )
