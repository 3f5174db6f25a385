"""What is installed, counting what conda and zipped eggs provide without readable metadata."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from envdoctor.base.files import text_or_empty
from envdoctor.base.specs import Spec, satisfies
from envdoctor.base.text import canonical_name, dotted
from envdoctor.facts.packages.conda import CondaRecords
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.python.interpreter import Interpreter, Startup
from envdoctor.facts.python.site import Site
from envdoctor.knowledge.project_names import twins_of
from envdoctor.model.declarations import probe
from envdoctor.model.distribution import Distribution

_BACKPORTED_AS = {"enum34": "enum", "futures": "concurrent"}


def eggs_among(entries: Iterable[Path]) -> Iterator[tuple[Path, str, str]]:
    """Each egg whose file name gives a version, with its project and that version."""
    for entry in entries:
        if entry.suffix == ".egg" and len(parts := entry.stem.split("-")) > 1:
            yield entry, canonical_name(parts[0]), parts[1]


class Inventory:
    def __init__(self, packages: Packages, site: Site, interpreter: Interpreter | None) -> None:
        self.packages, self.prefix, self._interpreter = packages, site.prefix, interpreter
        self.markers = interpreter.markers if interpreter else {}
        eggs = eggs_among(interpreter.path if interpreter else ())
        self._versions = {name: version for _, name, version in eggs}
        self._versions |= {package.name: package.version for package in packages}
        self._versions["python"] = dotted(interpreter.version) if interpreter else ""
        self._conda = CondaRecords(self.prefix)
        self._conda_versions = {package.name: package.version for package in self._conda.packages}

    @property
    def is_conda(self) -> bool:
        return bool(self._conda.packages)

    def version(self, name: str, conda_name: str = "") -> str | None:
        return self._versions.get(name, self._conda_versions.get(conda_name))

    def meets(self, spec: Spec, conda_name: str = "") -> bool:
        """A version that cannot be compared passes: packages.metadata reports it."""
        in_conda = self._conda_versions.get(conda_name)
        if in_conda and satisfies(in_conda, spec.specifier) is not False:
            return True
        version = self._versions.get(spec.name)
        if version is None:
            return not conda_name and self._is_standard(_BACKPORTED_AS.get(spec.name, spec.name))
        return satisfies(version, spec.specifier) is not False

    def _is_standard(self, module: str) -> bool:
        """Old packages still ask for `typing` or `dataclasses`, and a backport would do harm."""
        if self._interpreter is None:
            return False
        files = (f"{self._interpreter.stdlib}/{module}{end}" for end in (".py", "/__init__.py"))
        return module in self._interpreter.builtin_modules or any(map(os.path.isfile, files))

    def twin(self, name: str) -> str | None:
        """Another build of a project that is itself not installed."""
        if name in self._versions:
            return None
        if name.startswith("opencv-") and "py-opencv" in self._conda_versions:
            return "py-opencv"
        return next((twin for twin in twins_of(name) if twin in self._versions), None)

    def conda_owner(self, distribution: Distribution) -> str | None:
        """The conda package that holds it. INSTALLER may be absent, or name conda-build's pip."""
        name, version = distribution.name, distribution.version
        for package in self._conda.packages:
            alike = package.version == version or canonical_name(package.name) == name
            if alike and self._conda.holds(package, distribution.record.name):
                return package.name
        return None

    def under_conda_name(self, name: str) -> str:
        """Returns the conda package that holds the project of this name; else the name itself."""
        package = None if name in self._conda_versions else self.packages.get(name)
        return (package and self.conda_owner(package)) or name

    def is_managed(self, distribution: Distribution) -> bool:
        """The system or conda installed it, and they go by requirements of their own."""
        return distribution.installer in ("system", "conda") or bool(self.conda_owner(distribution))

    def is_local(self, distribution: Distribution) -> bool:
        """It came from a checkout, so its name on the index may be a stranger's."""
        origin = text_or_empty(distribution.record / "direct_url.json")
        in_site = os.path.basename(distribution.location).endswith(("-packages", ".egg"))
        return "dir_info" in origin or "vcs_info" in origin or not in_site


@probe
def take_inventory(packages: Packages, site: Site, startup: Startup) -> Inventory:
    return Inventory(packages, site, startup.interpreter)
