"""One framework's build, with all that its findings and fixes depend on."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from envdoctor.facts.cuda.compatibility import Machine
from envdoctor.facts.cuda.workload import GpuWorkload
from envdoctor.facts.frameworks.model import Build
from envdoctor.facts.packages.installed import Packages
from envdoctor.fixes.installer import Installer


class BuildContext(NamedTuple):
    build: Build
    workload: GpuWorkload
    installer: Installer

    @property
    def machine(self) -> Machine:
        return self.workload.machine

    @property
    def packages(self) -> Packages:
        return self.workload.packages

    @property
    def variables(self) -> Mapping[str, str]:
        return self.workload.settings.variables

    @property
    def other_cuda_builds(self) -> list[Build]:
        cuda_builds = self.workload.frameworks.cuda_builds
        return [other for other in cuda_builds if other.module != self.build.module]

    @property
    def needs_gpu(self) -> bool:
        """Whether this run depends on the build's GPU support."""
        unused = self.build.told_to_use_cpu or self.workload.leaves_unused(self.build)
        return self.workload.wants_gpu and not unused

    @property
    def site_folder(self) -> Path:
        """Where the installer will put a new wheel."""
        own, writable = self.workload.site_packages, self.workload.writable_site
        return (own if self.installer.needs_sudo else writable) or self.build.distribution.location
