"""The commands that meet unmet requirements."""

import functools
import re
from pathlib import Path

from envdoctor.base import shell
from envdoctor.base.text import listed
from envdoctor.facts.frameworks.installed import is_framework
from envdoctor.facts.packages.inventory import Inventory
from envdoctor.facts.packages.requirements import Requirement, Requirements
from envdoctor.facts.project.model import Project, ProjectRequirement
from envdoctor.fixes.installer import Installer
from envdoctor.fixes.resolver import Plan, Resolver
from envdoctor.knowledge.project_names import meant_by
from envdoctor.model.findings import Fix
from envdoctor.model.settings import Settings

_MOST_NAMED = 8


class Fixer:
    def __init__(
        self,
        settings: Settings,
        project: Project,
        requirements: Requirements,
        inventory: Inventory,
        installer: Installer,
    ) -> None:
        self._settings, self._project, self._unmet = settings, project, requirements.unmet()
        self._requirements, self._inventory, self._installer = requirements, inventory, installer
        self._required = [
            name
            for name, (first, *_) in self._unmet.items()
            if first.line and first.severity != "note" and not inventory.twin(name)
        ]
        self._resolver = Resolver(requirements, inventory)
        self._plan = functools.cache(self._resolver.plan)
        self._for_all_from = functools.cache(self._all_from_file)
        self._for_all_missing = functools.cache(self._all_missing_for)

    def fixes(self, name: str) -> list[Fix]:
        first, twin = self._unmet[name][0], self._inventory.twin(name)
        if name == "python":
            return self._for_python(first)
        if first.severity == "note" and (twin or first.package or self._is_settled(name)):
            return []
        if advice := self._needs_editing(name):
            return [Fix(advice)]
        if twin:
            calls = ("uninstall", twin), ("install", str(self._plan(name).wanted))
            swap = self._installer.sequence(f"Replace {twin} with {name}", *calls)
            return [swap._replace(replaces_framework=is_framework(twin))]
        if self._is_framework(name) and not first.line:
            return self._keeping_framework(name)
        if tied := self._tied_to_framework(name):
            return [self._for(tied)]
        if first.line and first.severity != "note" and self._joins_others(name):
            return [self._for_all_from(first.line.root, self._by_conda(name) is not None)]
        if requirer := self._missing_for(name):
            return [self._for_all_missing(requirer)]
        return [self._for([name])]

    def _for_python(self, first: Requirement) -> list[Fix]:
        if first.line:
            return [Fix(f"Make the environment with Python {first.spec.specifier}")]
        if first.severity == "note":
            return []
        return [self._carry_out([self._plan("python", keep_version=True)])]

    def _keeping_framework(self, name: str) -> list[Fix]:
        keeping = self._carry_out([self._plan(name, keep_version=True)], stays=name)
        replacing = self._for([name])
        fixes = list(dict.fromkeys([keeping, replacing]))
        # jax and jaxlib: one of them must go, and it is the one that is required.
        return [replacing] if keeping.replaces_framework else fixes

    def _joins_others(self, name: str) -> bool:
        """Whether it can be part of the one command for all that its file or package lacks."""
        alone = name == "python" or self._is_framework(name) or self._inventory.twin(name)
        if alone or self._needs_editing(name) or self._tied_to_framework(name):
            return False
        plan, first = self._plan(name), self._unmet[name][0]
        by_file = first.line and first.line.root.suffix.lower() == ".txt"
        unnameable = first.spec.url and not by_file and not _is_public_url(first.spec.url)
        return not (unnameable or plan.movers or plan.obstacle)

    def _tied_to_framework(self, name: str) -> list[str]:
        """The project's torch and torchvision fit only each other, so they change together."""
        for framework in self._resolver.frameworks_among(self._required):
            movers = {mover.name for mover in self._plan(framework.name).movers}
            tied = [n for n in self._required if n.startswith(framework.name) or n in movers]
            if name in tied:
                return tied
        return []

    def _needs_editing(self, name: str) -> str:
        """What to change, if pip would fail on the requirement as it is written."""
        first = self._unmet[name][0]
        if first.line and first.line.path_is_gone:
            return f"Restore the path that {name} is to come from, or require it by version"
        by_name = not (first.spec.url or (first.line and first.line.conda_name))
        if by_name and name not in self._inventory.packages and (meant := meant_by(name)):
            return f"Have it require {meant} instead: pip cannot install that as {name}"
        return ""

    def _all_from_file(self, root: Path, by_conda: bool) -> Fix:
        names = [
            name
            for name in self._required
            if (line := self._unmet[name][0].line)
            and line.root == root
            and self._joins_others(name)
            and (self._by_conda(name) is not None) == by_conda
        ]
        return self._for(names)

    def _missing_for(self, name: str) -> str | None:
        """The installed package that lacks it, if one command can bring it with the others."""
        first = self._unmet[name][0]
        missing = first.severity != "note" and self._inventory.version(name) is None
        requirer = first.package.name if first.package else None
        return requirer if missing and self._joins_others(name) else None

    def _all_missing_for(self, requirer: str) -> Fix:
        own = (n for n, (d, *_) in self._unmet.items() if d.package and d.package.name == requirer)
        return self._for([name for name in own if self._missing_for(name)])

    def _for(self, names: list[str]) -> Fix:
        plans = [self._plan(name) for name in names]
        line = self._unmet[names[0]][0].line
        simple = not any(plan.movers or plan.obstacle for plan in plans)
        if simple and self._by_conda(names[0]):
            return self._with_conda(plans, line)
        if simple and line and self._is_better_by_file(names, line.root):
            return self._from_file(line.root, plans)
        return self._carry_out(plans)

    def _is_better_by_file(self, names: list[str], root: Path) -> bool:
        """`-r` may do more than is asked, such as replace the framework, or fail on a bad line."""
        if root.suffix.lower() != ".txt":
            return False
        urls = [each.spec.url for name in names for each in self._unmet[name] if each.spec.url]
        secret = self._index_options(root) is None or not all(map(_is_public_url, urls))
        if secret or root in self._project.with_hashes:
            return True
        wordy = urls or root in self._project.with_options or len(names) > _MOST_NAMED
        return bool(wordy) and not self._project.problems and self._unmet_in(root) <= set(names)

    def _index_options(self, root: Path) -> tuple[str, ...] | None:
        """None if they may hold a secret."""
        options = self._project.index_options.get(root, ())
        urls = [f"{option}/" for option in options if "://" in option or "${" in option]
        has_token = any(re.search(r"/[\w-]{16,}/", url) for url in urls)  # some hosts put it there
        return options if all(map(_is_public_url, urls)) and not has_token else None

    def _unmet_in(self, root: Path) -> set[str]:
        unmet = self._unmet.items()
        return {name for name, found in unmet for d in found if d.line and d.line.root == root}

    def _from_file(self, root: Path, plans: list[Plan]) -> Fix:
        file = shell.short_path(root, self._settings.working_folder)
        changing = self._unmet_in(root)
        arguments = ["-r", file]
        if root not in self._project.with_hashes:
            own = {
                (name, d.spec.specifier) for name in changing for d in self._unmet[name] if d.line
            }
            narrowed = [p.wanted for p in plans if (p.wanted.name, p.wanted.specifier) not in own]
            arguments += [*map(str, narrowed), *self._resolver.safeguards(changing)]
        fix = self._installer.install(f"Install what {file} lists", *arguments)
        return self._marked(fix, changing)

    def _carry_out(self, plans: list[Plan], stays: str = "") -> Fix:
        if obstacle := next((plan.obstacle for plan in plans if plan.obstacle), ""):
            return Fix(obstacle)
        names = [plan.wanted.name for plan in plans]
        line = self._unmet[names[0]][0].line
        options = self._index_options(line.root) if line else ()
        if options is None:
            return Fix(f"Install {listed(names)} from the index that the project names")
        arguments = [*options, *self._resolver.arguments(plans)]
        for plan in plans:
            name = plan.wanted.name
            if url := next((d.spec.url for d in self._unmet[name] if d.spec.url), ""):
                if not _is_public_url(url):
                    return Fix(f"Install {name} from its own source, with the project's installer")
                located = f"{plan.wanted._replace(specifier='')} @ {url}"
                arguments = [located if each == str(plan.wanted) else each for each in arguments]
        movers = [mover for plan in plans for mover in plan.movers]
        description = f"Install {listed([str(plan.wanted) for plan in plans], 3)}"
        if movers:
            moving = listed([mover.title for mover in movers], 3)
            description = f"Find a release of {moving} that fits {plans[0].wanted}"
        changing = {*names, *(mover.name for mover in movers)} - {stays}
        return self._marked(self._installer.install(description, *arguments), changing)

    def _with_conda(self, plans: list[Plan], line: ProjectRequirement | None) -> Fix:
        names = {plan.wanted.name for plan in plans}
        specs = [f"{self._by_conda(p.wanted.name)}{p.wanted.specifier}" for p in plans]
        pins = [
            f"{owner}=={package.version.partition('+')[0]}"
            for package in self._inventory.packages
            if is_framework(package.name) and package.name not in names
            if (owner := self._inventory.conda_owner(package))
        ]
        files = [file for file in self._project.conda_files if line and file.file == line.root]
        named = [
            name for each in files for name in each.channels if re.fullmatch(r"\w[\w/.-]*", name)
        ]
        channels = [word for name in named if name != "nodefaults" for word in ("-c", name)]
        fix = self._installer.conda_install(f"Install {listed(specs, 3)}", *channels, *specs, *pins)
        return self._marked(fix, names)

    def _by_conda(self, name: str) -> str | None:
        """Its conda name, if conda is to install it: pip would overwrite conda's files."""
        if not self._installer.conda:
            return None
        installed, line = self._inventory.packages.get(name), self._unmet[name][0].line
        owner = self._inventory.conda_owner(installed) if installed else None
        return owner or (None if installed or not line else line.conda_name or None)

    def _is_settled(self, name: str) -> bool:
        """A mere note does not move a framework, or what a main requirement has a say in."""
        binding = (
            requirement
            for requirement in self._requirements.on[name]
            if requirement.severity != "note"
        )
        return self._is_framework(name) or any(each.line for each in binding)

    def _is_framework(self, name: str) -> bool:
        return bool(self._resolver.frameworks_among([name]))

    def _marked(self, fix: Fix, changing: set[str]) -> Fix:
        replaced = [f"{f.title} {f.version}" for f in self._resolver.frameworks_among(changing)]
        if not replaced:
            return fix
        description = f"{fix.description} (this replaces {listed(replaced)})"
        return fix._replace(description=description, replaces_framework=True)


def _is_public_url(url: str) -> bool:
    """It has no login, query or variable, any of which may be a secret."""
    return bool(re.fullmatch(r"[a-z+]+://(git@)?[\w.:-]*/[^?$\s]*", url))
