"""Pins that have no wheel for the target's Python, and the environment in which they have one."""

import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path

from envdoctor.base import shell
from envdoctor.base.files import names_in
from envdoctor.base.specs import Spec, can_be_met, satisfies
from envdoctor.base.text import canonical_name, listed, version_numbers
from envdoctor.facts.packages.inventory import Inventory
from envdoctor.facts.packages.requirements import Requirements
from envdoctor.facts.project.model import Project
from envdoctor.facts.python.target import find_conda, find_program, interpreter_in
from envdoctor.fixes.installer import Installer
from envdoctor.fixes.no_command import NoCommand
from envdoctor.fixes.project_tools import ProjectTool, Uv
from envdoctor.knowledge.wheels import known_pythons, pythons_with_wheels
from envdoctor.model.settings import Settings

_OLDEST_FROM_UV = (3, 8)


class OtherPython:
    def __init__(
        self,
        settings: Settings,
        installer: Installer,
        project: Project,
        requirements: Requirements,
        inventory: Inventory,
        tool: ProjectTool | None,
    ) -> None:
        self._tool = tool
        self._folder, self._variables = settings.working_folder, settings.variables
        self._installer, self._project, self._inventory = installer, project, inventory
        is_cpython = inventory.markers.get("implementation_name") == "cpython"
        self._python = inventory.markers.get("python_version") if is_cpython else None
        binding = (r for on_it in requirements.on.values() for r in on_it if r.binding)
        self._lines = [requirement.line for requirement in binding if requirement.line]

    def refuse_without_wheels(self, specs: Sequence[Spec]) -> None:
        """Raises NoCommand if these need another Python, or belong to a project that does."""
        pins = [line.spec for line in self._lines if not (line.conda_name or line.constraint)]
        is_projects = not {pin.name for pin in pins}.isdisjoint(spec.name for spec in specs)
        absent = [pin for pin in pins if is_projects and pin.name not in self._inventory.packages]
        wanted = [spec for spec in specs if not self._inventory.meets(spec)]
        lacking = {spec.name: spec for spec in (*wanted, *absent) if self._lacks_wheel(spec)}
        if not lacking:
            return
        names = listed([str(lacking[name]) for name in sorted(lacking)], 3)
        why = f"there is no wheel of {names} for Python {self._python}"
        pythons = self._pythons_for([*pins, *specs])
        if not pythons:
            raise NoCommand(f"Change the pins: {why}, and no other Python suits them all")
        own = {pin.name for pin in pins if pin in specs or not _is_narrowed(pin, specs)}
        more = [spec for spec in specs if spec.name not in own]
        installs = self._install_arguments(more)
        python = next(filter(self._installed_python, pythons), pythons[0])
        advice = f"Make an environment with Python {python} beside this one"
        if isinstance(self._tool, Uv) and not more:
            command = self._tool.sync_elsewhere(self._folder / self._free_name(python), python)
            raise NoCommand(f"{advice}: {why}", command)
        if installs is None:
            advice += ", and install the project's requirements in it"
        raise NoCommand(f"{advice}: {why}", self._command(python, installs or []))

    def _lacks_wheel(self, spec: Spec) -> bool:
        pythons = pythons_with_wheels(spec.name, spec.specifier)
        is_public = not spec.url and spec.name not in self._project.sources
        is_judged = is_public and pythons and self._python in known_pythons()
        return bool(is_judged) and self._python not in pythons and not self._has_own_wheel(spec)

    def _has_own_wheel(self, spec: Spec) -> bool:
        """Whether a folder that pip is told to search has one, as on many clusters."""
        links = (self._variables.get(name, "") for name in ("PIP_FIND_LINKS", "UV_FIND_LINKS"))
        folders = re.findall(r"[^\s,]+", " ".join(links))
        for options in self._project.index_options.values():
            folders += (b for a, b in itertools.pairwise(options) if a in ("--find-links", "-f"))
        tag = "cp" + (self._python or "").replace(".", "")
        files = (name for folder in folders for name in names_in(self._folder / folder))
        wheels = (re.fullmatch(rf"(.+?)-(.+?)-(.*-)?(py3|{tag})-.+\.whl", file) for file in files)
        return any(
            canonical_name(wheel[1]) == spec.name and satisfies(wheel[2], spec.specifier)
            for wheel in filter(None, wheels)
        )

    def _pythons_for(self, specs: list[Spec]) -> list[str]:
        """Returns those that suit them all, the nearest to the target's first."""
        ranges = [spec.specifier for spec in specs if spec.name == "python"]
        known = [found for s in specs if (found := pythons_with_wheels(s.name, s.specifier))]
        suitable = (
            python
            for python in known_pythons()
            if all(python in found for found in known) and can_be_met(f"=={python}.*", *ranges)
        )
        minor = version_numbers(self._python or "")[1]
        return sorted(suitable, key=lambda python: abs(version_numbers(python)[1] - minor))

    def _install_arguments(self, more: list[Spec]) -> list[str] | None:
        """Returns pip's arguments for the project and `more`; None if pip cannot install it."""
        lines = [line for line in self._lines if line.name != "python" and not line.constraint]
        files = dict.fromkeys(line.root for line in lines if line.root.suffix in (".txt", ".in"))
        named = [line for line in lines if line.root not in files]
        special = self._project.with_options
        if (
            not lines
            or self._project.sources
            or any(line.conda_name or line.spec.url or line.root in special for line in named)
        ):
            return None
        paths = (shell.short_path(file, self._folder) for file in files)
        specs = (*(line.spec for line in named), *more)
        words = (str(spec._replace(specifier=spec.specifier.split("||")[-1])) for spec in specs)
        return [*(word for path in paths for word in ("-r", path)), *dict.fromkeys(words)]

    def _free_name(self, python: str) -> str:
        names = (f".venv-py{python}{f'-{n}' if n else ''}" for n in itertools.count())
        return next(name for name in names if not os.path.lexists(self._folder / name))

    def _command(self, python: str, installs: list[str]) -> str | None:
        name = self._free_name(python)
        activate = f"{name}\\Scripts\\Activate.ps1" if shell.POWERSHELL else f"{name}/bin/activate"
        enter, conda = shell.command(".", activate), find_conda(self._variables)
        program = f"{name}\\Scripts\\python.exe" if shell.POWERSHELL else f"{name}/bin/python"
        if found := self._installed_python(python):
            make = shell.command(found, "-m", "venv", name)
        elif self._installer.uv and version_numbers(python) >= _OLDEST_FROM_UV:
            make = shell.command(self._installer.uv, "venv", "--seed", "--python", python, name)
        elif find_program(conda, self._variables):
            # A venv on top of it can be entered in a shell that conda has not been set up in.
            base = self._folder / f"{name}-base"
            create = ("create", "-y", "-p", base, "-c", "conda-forge", f"python={python}")
            inside = base / "python.exe" if shell.POWERSHELL else interpreter_in(base)
            make = shell.chain(
                shell.command(conda, *create), shell.command(inside, "-m", "venv", name)
            )
        else:
            return None
        install = [shell.command(program, "-m", "pip", "install", *installs)] if installs else []
        return shell.chain(make, *install, enter)

    def _installed_python(self, python: str) -> Path | None:
        """Returns it from PATH or pyenv. A shim is there also for versions that it will not run."""
        found = find_program(f"python{python}", self._variables)
        if found and found.parent.name != "shims":
            return found
        home = Path(self._variables.get("HOME", "~"))
        versions = Path(self._variables.get("PYENV_ROOT") or home / ".pyenv") / "versions"
        built = (name for name in names_in(versions) if re.fullmatch(rf"{python}\.\d+", name))
        newest = max(built, key=version_numbers, default=None)
        return interpreter_in(versions / newest) if newest else None


def _is_narrowed(pin: Spec, specs: Sequence[Spec]) -> bool:
    """Whether one of `specs` asks more of this project than the pin does."""
    clauses = set(pin.specifier.split(","))
    asked = (spec.specifier for spec in specs if spec.name == pin.name and spec.specifier)
    return any(not clauses.issuperset(specifier.split(",")) for specifier in asked)
