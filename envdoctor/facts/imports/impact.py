"""What a broken package means for this run, and what a fix must leave standing."""

import functools
import os
from collections.abc import Iterable, Mapping

from envdoctor.base.files import names_in
from envdoctor.base.specs import Spec, marker_holds, parse_spec, satisfies
from envdoctor.base.text import listed
from envdoctor.facts.native.binaries import TEST_FOLDERS, top_levels_of
from envdoctor.facts.packages.file_lists import FileLists
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.project.discovery import read_project
from envdoctor.facts.python.interpreter import Interpreter
from envdoctor.facts.source.model import Import, Source
from envdoctor.fixes.installer import Installer
from envdoctor.knowledge.frameworks import is_framework
from envdoctor.model.declarations import probe
from envdoctor.model.distribution import Distribution
from envdoctor.model.findings import Finding, Fix
from envdoctor.model.settings import Settings

_MOST_SCRIPT_IMPORTS = 3
_SAME_IN_CONDA = {"numpy", "scipy", "protobuf", "setuptools", "pyarrow"}


class Impact:
    """Everything here is worked out when first asked for, which a healthy run never does."""

    def __init__(
        self,
        packages: Packages,
        lists: FileLists,
        installer: Installer,
        interpreter: Interpreter | None,
        source: Source | None,
        settings: Settings,
    ) -> None:
        self.packages, self.installer = packages, installer
        self._lists, self._interpreter, self._source = lists, interpreter, source
        self._settings = settings
        self.python = interpreter.version if interpreter else ()

    def top_levels(self, package: Distribution) -> list[str]:
        """The one named like the project first, and private ones last."""
        listing = self._lists.by_record.get(package.record)
        names = set(top_levels_of(package, listing)) - TEST_FOLDERS
        own = package.name.replace("-", "_")
        return sorted(names, key=lambda name: (name.lower() != own, name.startswith("_"), name))

    def is_shared(self, package: Distribution, relative: str) -> bool:
        """Whether another record in its folder lists this file too."""
        top_level = relative.partition("/")[0].partition(".")[0]
        others = (
            other for other in self._owners.get(top_level, ()) if other.record != package.record
        )
        lists = (self._lists.of(other) for other in others if other.location == package.location)
        return any(f"\n{relative}," in f"\n{each.text}" for each in lists)

    def entry(self, package: Distribution, relative: str = "") -> str:
        """What a user imports to get at this file: `google.protobuf`, not the namespace."""
        parts = relative.split("/")
        for depth in range(1, len(parts)):
            folder = parts[:depth]
            is_package = os.path.isfile(os.path.join(package.location, *folder, "__init__.py"))
            if is_package and all(map(str.isidentifier, folder)) and not parts[0].startswith("_"):
                return ".".join(folder)
        return next(iter(self.top_levels(package)), "")

    def imported_by_script(self, top_level: str) -> list[str]:
        """The first few modules of this package that the script is certain to import."""
        imports = self._source.imports if self._source and self._source.has_script else ()
        certain = (
            statement
            for statement in imports
            if statement.certain and statement.top_level == top_level
        )
        named = (
            module
            for statement in certain
            if not statement.own
            for module in self._modules_of(statement)
        )
        return list(dict.fromkeys(named))[:_MOST_SCRIPT_IMPORTS]

    def _modules_of(self, statement: Import) -> list[str]:
        """`from PIL import Image` loads PIL.Image, while PIL itself loads next to nothing."""
        owners = self._owners.get(statement.top_level, ())
        folders = (package.location.joinpath(*statement.module.split(".")) for package in owners)
        inside = {name.partition(".")[0] for folder in folders for name in names_in(folder)}
        submodules = [f"{statement.module}.{name}" for name in statement.names if name in inside]
        return submodules or [statement.module]

    def script_needs(self, module: str) -> bool:
        return bool(self._source and module and self._source.needs(module))

    def source_mentions(self, *words: str) -> bool:
        files = self._source.files.values() if self._source else ()
        return any(word in file.text for file in files for word in words)

    def requirements(self, package: Distribution) -> list[Spec]:
        return self._requirements.get(package.name, [])

    def required_by(self, name: str) -> Mapping[str, Spec]:
        return self._required_by.get(name, {})

    def objectors(self, name: str, version: str) -> list[str]:
        """The installed packages and project files whose requirements rule this version out."""
        users = [*self.required_by(name).items(), *self._projects_wishes.get(name, ())]
        return [user for user, spec in users if satisfies(version, spec.specifier) is False]

    def judged(self, finding: Finding, broken: Iterable[Distribution]) -> Finding:
        """For packages that fail to import: an error, unless the script can do without them."""
        affected = self._with_dependants(broken)
        modules = sorted({name for each in affected for name in self.top_levels(each)})
        finding = finding._replace(explains=(*finding.explains, *(f"import:{m}" for m in modules)))
        source = self._source
        if source and source.has_script and source.needed.isdisjoint(modules):
            spared = "The script is not certain to import it, itself or through another package"
            return finding._replace(severity="warning", evidence=(*finding.evidence, spared))
        return finding._replace(severity="error")

    def install(self, description: str, *arguments: str) -> Fix:
        """Also pins the frameworks that pip might otherwise replace on the way."""
        names = {spec.name for spec in map(parse_spec, arguments) if spec}
        installers = {package.installer for package in map(self.packages.get, names) if package}
        if self.installer.conda and installers == {"conda"} and names <= _SAME_IN_CONDA:
            return self.installer.conda_install(description, *arguments)
        needed = {spec.name for name in names for spec in self._requirements.get(name, ())}
        kept = (self.packages.get(name) for name in sorted(needed - names) if is_framework(name))
        pins = [
            f"{package.name}=={package.version}" for package in kept if package and package.release
        ]
        fix = self.installer.install(description, *arguments, *pins)
        return fix._replace(replaces_framework=any(map(is_framework, names)))

    def reinstall(self, description: str, packages: Iterable[Distribution], *options: str) -> Fix:
        """The same versions again, by whoever installed them."""
        packages = list(packages)
        first = packages[0]
        if first.installer == "hand":
            return Fix(f"{description}: no installer has a record of {first.record}")
        options += _own_index(packages)
        if any(package.installer in ("conda", "system", "hand") for package in packages):
            fix = self.installer.reinstall(description, first, *options)
        else:
            others = (
                f"{package.name}=={package.version}" for package in packages[1:] if package.release
            )
            fix = self.installer.reinstall(description, first, *options, *others)
        return fix._replace(
            replaces_framework=any(is_framework(package.name) for package in packages)
        )

    def _with_dependants(self, broken: Iterable[Distribution]) -> list[Distribution]:
        found = list(broken)
        seen = {each.name for each in found}
        for package in found:
            fresh = self.required_by(package.name).keys() - seen
            seen |= fresh
            found += filter(None, map(self.packages.get, fresh))
        return found

    @functools.cached_property
    def _projects_wishes(self) -> dict[str, list[tuple[str, Spec]]]:
        wishes: dict[str, list[tuple[str, Spec]]] = {}
        for line in read_project(self._settings.project, self._settings.variables).requirements:
            if line.role == "main" and not line.spec.marker:
                wishes.setdefault(line.name, []).append((line.file.name, line.spec))
        return wishes

    @functools.cached_property
    def _owners(self) -> dict[str, list[Distribution]]:
        owners: dict[str, list[Distribution]] = {}
        for package in self.packages.records:
            for name in self._lists.of(package).top_levels:
                owners.setdefault(name, []).append(package)
        return owners

    @functools.cached_property
    def _requirements(self) -> dict[str, list[Spec]]:
        markers = self._interpreter.markers if self._interpreter else {}
        return {
            package.name: [
                spec
                for spec in map(parse_spec, package.requires)
                if spec and (not spec.marker or (markers and marker_holds(spec.marker, markers)))
            ]
            for package in self.packages
        }

    @functools.cached_property
    def _required_by(self) -> dict[str, dict[str, Spec]]:
        users: dict[str, dict[str, Spec]] = {}
        for user, specs in self._requirements.items():
            for spec in specs:
                users.setdefault(spec.name, {})[user] = spec
        return users


@probe
def weigh_impact(
    packages: Packages,
    lists: FileLists,
    installer: Installer,
    interpreter: Interpreter | None,
    source: Source | None,
    settings: Settings,
) -> Impact:
    return Impact(packages, lists, installer, interpreter, source, settings)


def titled(packages: Iterable[Distribution]) -> str:
    """`pandas 2.0.3 and cftime 1.6.2`."""
    return listed(list(dict.fromkeys(f"{p.title} {p.version}".strip() for p in packages)), 4)


def torch_index(version: str) -> tuple[str, ...]:
    """pip's options for a build such as `2.4.0+cu121`, which only PyTorch's own index has."""
    tag = version.partition("+")[2]
    known = tag == "cpu" or tag.startswith(("cu", "rocm", "xpu"))
    return ("--extra-index-url", f"https://download.pytorch.org/whl/{tag}") if known else ()


def _own_index(packages: list[Distribution]) -> tuple[str, ...]:
    pytorch = (
        package for package in packages if package.name in ("torch", "torchvision", "torchaudio")
    )
    return next((torch_index(each.version) for each in pytorch), ())
