"""Where a package is to come from. Its name alone may mean a stranger's on the public index."""

import json
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from urllib.parse import urlsplit

from envdoctor.base.files import Unreadable, read_bytes, text_or_empty
from envdoctor.base.specs import Spec, parse_spec, satisfies
from envdoctor.facts.packages.graph import DependencyGraph
from envdoctor.facts.packages.inventory import Inventory
from envdoctor.facts.packages.locked import reached, sole_version
from envdoctor.facts.packages.requirements import Requirements
from envdoctor.facts.project.model import LockedPackage, PackageSource, Project, ProjectRequirement
from envdoctor.facts.project.pip_files import logical_lines
from envdoctor.facts.python.site import Site
from envdoctor.knowledge.frameworks import REQUIRE_TORCHVISION, TORCH_COMPANIONS, torch_index
from envdoctor.model.distribution import Distribution
from envdoctor.model.wishes import Reinstall

_MOST_NAMED = 8


class PackageSources:
    def __init__(
        self,
        project: Project,
        requirements: Requirements,
        inventory: Inventory,
        graph: DependencyGraph,
        site: Site,
    ) -> None:
        self._project, self._on, self._unmet = project, requirements.on, requirements.unmet()
        self._inventory, self._graph, self._site = inventory, graph, site

    def line_for(self, spec: Spec) -> ProjectRequirement | None:
        """Returns the project's line for it. An optional one has no say in another's version."""
        on_it = self._on.get(spec.name, ())
        lines = [r.line for r in on_it if r.line and (r.binding or not spec.specifier)]
        return min(lines, key=lambda line: line.constraint, default=None)

    def is_optional(self, spec: Spec) -> bool:
        """Whether it is absent, and only the project's extras and groups ask for it."""
        on_it = self._on.get(spec.name, ())
        is_absent = spec.name not in self._inventory.packages
        return is_absent and bool(on_it) and all(r.line and not r.binding for r in on_it)

    def conda_name(self, spec: Spec) -> str | None:
        """Returns its name for conda, if conda is to install it: pip would overwrite its files."""
        if installed := self._inventory.packages.get(spec.name):
            return self._inventory.conda_owner(installed)
        line = self.line_for(spec)
        return line.conda_name if line and line.conda_name else None

    def channels(self, specs: Iterable[Spec]) -> list[str]:
        roots = {line.root for line in map(self.line_for, specs) if line}
        files = (file for file in self._project.conda_files if file.file in roots)
        named = (name for file in files for name in file.channels if name != "nodefaults")
        return [name for name in named if re.fullmatch(r"\w[\w/.-]*", name)]

    def root_with_options(self, spec: Spec) -> Path | None:
        """Returns the file that names an index or hashes for it, or for what pulls it in."""
        special = self._project.with_options | self._project.with_hashes
        if (source := self._project.sources.get(spec.name)) and source.serves_all:
            return source.file
        if line := self.line_for(spec):
            return line.root if line.root in special else None
        users = sorted(self._graph.with_dependants([spec.name])) if special else ()
        lines = (self.line_for(Spec(user, "*")) for user in users)
        return next((line.root for line in lines if line and self.index_options(line.root)), None)

    def index_options(self, root: Path | None) -> tuple[str, ...] | None:
        """Returns pip's options for the file's indexes; None if they may hold a secret."""
        options = self._project.index_options.get(root, ()) if root else ()
        return options if can_be_printed(options) else None

    def private_among(self, specs: list[Spec]) -> list[tuple[Spec, PackageSource]]:
        """Returns what installing these could fetch that must not come from PyPI.

        Each is pinned to its locked version where that fits.
        """
        sources, wanted = self._project.sources, {spec.name: spec for spec in specs}
        locked: dict[str, list[LockedPackage]] = {}
        for lock in self._project.locks if sources else ():
            locked |= reached(lock, specs, self._inventory)
        names = wanted.keys() | locked.keys()
        if any(name in sources for name in wanted):  # it may require the project's other ones
            names |= {name for name, unmet in self._unmet.items() if unmet[0].binding}
        private = []
        for name in sorted(names & sources.keys()):
            specifier = wanted[name].specifier if name in wanted else ""
            version = sole_version(locked.get(name, ()))
            if version and satisfies(version, specifier):
                specifier = f"=={version}"
            private.append((Spec(name, specifier), sources[name]))
        return private

    def torch_index_for(self, names: Collection[str]) -> str:
        """Returns PyTorch's own index, if it has the companion that these would install."""
        torch = self._inventory.packages.get("torch")
        lacks_vision = "torchvision" not in self._inventory.packages
        wanted = (*TORCH_COMPANIONS, *(REQUIRE_TORCHVISION if lacks_vision else ()))
        needed = torch and "torch" not in names and any(name in wanted for name in names)
        return torch_index(torch.version) if torch and needed else ""

    def file_to_install(self, specs: list[Spec]) -> Path | None:
        """Returns the file to pass with `-r`, which may do more than is asked or fail on a line."""
        names = {spec.name for spec in specs}
        lines = [line for line in map(self.line_for, specs) if line]
        for root in dict.fromkeys(
            line.root for line in lines if line.root.suffix.lower() == ".txt"
        ):
            if not self.unmet_in(root).isdisjoint(self._project.sources):
                continue  # a list that was exported from a lock has lost the lock's sources
            urls = [line.spec.url for line in lines if line.root == root and line.spec.url]
            secret = self.index_options(root) is None or not all(map(is_public_url, urls))
            if secret or self.has_hashes(root):
                return root
            wordy = urls or root in self._project.with_options or len(lines) > _MOST_NAMED
            unmet = self.unmet_in(root)
            if wordy and not self._project.problems and unmet and unmet <= names:
                return root
        return None

    def has_hashes(self, root: Path) -> bool:
        return root in self._project.with_hashes

    def unmet_in(self, root: Path) -> set[str]:
        unmet = self._unmet.items()
        return {name for name, found in unmet for r in found if r.line and r.line.root == root}

    def serves_as_constraints(self, file: Path, changing: Collection[str]) -> bool:
        """Whether `-c FILE` is valid, and would move nothing that is to stay."""
        try:
            text = read_bytes(file).decode("utf-8-sig")
        except (Unreadable, UnicodeError):
            return False
        staying = (name for name in self._unmet if name not in changing)
        moved = {name for name in staying if name in self._inventory.packages}
        specs = (parse_spec(line) for _, line in logical_lines(text))
        plain = (s and not s.extras and not s.url and s.name not in moved for s in specs)
        return file.suffix.lower() == ".txt" and all(plain)

    def of_installed(self, wish: Reinstall) -> tuple[list[str], list[str]] | None:
        """Returns pip's options and requirement; None if pip cannot put it back where it is."""
        package = wish.distribution
        name, location = package.name, package.location
        if wish.record_is_damaged and location not in self._site.own:
            checkout = _checkout_of(package)
            return ([], ["-e", str(checkout)]) if checkout else None
        if not re.fullmatch(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", name):
            return None
        in_home = location in self._site.own and not location.is_relative_to(self._site.prefix)
        user = ["--user"] if in_home and wish.record_is_damaged else []
        if direct := _direct_source(name, text_or_empty(package.record / "direct_url.json")):
            return user, direct
        known = wish.same_version and re.fullmatch(r"\d[\w.!+]*", package.version)
        options = self.index_options(self.root_with_options(Spec(name, "*")))
        if index := torch_index(package.version) if "torch" in name else "":
            options = ("--index-url", index)
        elif source := self._project.sources.get(name):
            options = source.options if source.options and can_be_printed(source.options) else None
        if options is None:
            return None
        return [*user, *options], [f"{name}=={package.version}" if known else name]


def is_public_url(url: str) -> bool:
    """Whether it has no login, query or variable, any of which may be a secret."""
    return bool(re.fullmatch(r"[a-z+]+://(git@)?[\w.:-]*/[^?$\s]*", url))


def can_be_printed(options: Iterable[str]) -> bool:
    """Whether pip's arguments for an index are free of what may be a secret."""
    urls = [f"{option}/" for option in options if "://" in option or "$" in option]
    remote = (url for url in urls if not url.startswith("file:"))
    has_token = any(re.search(r"/[\w-]{16,}/", url) for url in remote)  # some hosts put it there
    return all(map(is_public_url, urls)) and not has_token


def _checkout_of(package: Distribution) -> Path | None:
    folders = (package.location, package.location.parent)
    marks = (folder / name for folder in folders for name in ("setup.py", "pyproject.toml"))
    found = next(filter(os.path.exists, marks), None)
    return found.parent if found and package.record.suffix == ".egg-info" else None


def _direct_source(name: str, direct_url: str) -> list[str]:
    """Reads PEP 610's file. A local archive that is gone, as conda's builds name, is no source."""
    try:
        origin = json.loads(direct_url)
        url, parts = origin["url"], urlsplit(origin["url"])
        inner = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
        if vcs := origin.get("vcs_info"):
            return [f"{name} @ {vcs['vcs']}+{url}@{vcs['commit_id']}{inner}"]
        if parts.scheme != "file":
            return [f"{name} @ {url}{inner}"]
        from urllib.request import url2pathname

        path = url2pathname(parts.path)
        if origin.get("dir_info", {}).get("editable"):
            return ["-e", path]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return []
    return [path] if os.path.exists(path) else []
