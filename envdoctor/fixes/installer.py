"""How to change the target's packages, and how to call envdoctor again."""

import itertools
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envdoctor.base import shell
from envdoctor.base.errors import NotApplicable
from envdoctor.facts.host.system import System
from envdoctor.facts.python.interpreter import Interpreter, Startup
from envdoctor.facts.python.pixi import PixiEnvironment, find_pixi, pixi_environment
from envdoctor.facts.python.site import Site
from envdoctor.facts.python.target import Target, find_conda, find_program, is_conda_prefix
from envdoctor.model.declarations import probe
from envdoctor.model.distribution import Distribution
from envdoctor.model.findings import Fix
from envdoctor.model.repairs import MoveAside, RunInstaller, Step
from envdoctor.model.settings import Settings

_Command = tuple[str, ...]


class Installer(NamedTuple):
    """Makes fixes that use the target's own installer. `envdoctor fix` asks before running one."""

    python: Path
    prefix: Path
    kind: str
    """`pip` or `uv`."""
    has_pip: bool
    uv: str | None
    conda: str | None
    """The program that manages the environment, if conda made it."""
    externally_managed: bool
    """The system's own Python, in which pip refuses to install (PEP 668)."""
    free_venv_name: str = ".venv"
    get_ensurepip: str | None = None
    """The system's command for it, where Debian has left it out of this Python."""
    needs_sudo: bool = False
    """The environment is another user's. Outside an environment, pip falls back to `--user`."""
    pixi: PixiEnvironment | None = None
    """Set if pixi made the environment. `conda` is then pixi itself."""

    def install(self, description: str, *arguments: str) -> Fix:
        """`arguments` are pip's: requirements, `-r FILE`, `--index-url URL`, `--no-deps`..."""
        if self.externally_managed:
            return self._install_in_new_venv(description, arguments)
        return self.sequence(description, ("install", *arguments))

    def uninstall(self, description: str, *names: str) -> Fix:
        return self.sequence(description, ("uninstall", *names))

    def reinstall(self, description: str, distribution: Distribution, *arguments: str) -> Fix:
        """The same version again, by whoever installed it, leaving all other packages alone."""
        name, version = distribution.name, distribution.version
        if distribution.installer == "system":
            return Fix(f"{description}, with the system's package manager")
        if distribution.installer == "conda" and self.conda:
            spec = f"{name}={version}" if version else name
            return self.conda_install(description, "--force-reinstall", spec)
        if name == "pip" and not arguments:
            return self._replace_pip(description, distribution)
        pinned = f"{name}=={version}" if distribution.release else name
        again = ("install", "--force-reinstall", "--no-deps", *arguments, pinned)
        return self.sequence(description, again)

    def conda_install(self, description: str, *arguments: str) -> Fix:
        if self.pixi:
            return self._conda_install_with_pixi(description, self.pixi, arguments)
        command = (self.conda or "conda", "install", "-y", "-p", str(self.prefix), *arguments)
        return self.running(description, [command])

    def conda_remove(self, description: str, *names: str) -> Fix:
        """Removes these alone, as pip does. Without `--force`, all that need them would go too."""
        if self.pixi:
            remark = f", with pixi, which changes {self.pixi.manifest.name} and pixi.lock"
            return self.running(description + remark, [self._pixi(self.pixi, "remove", *names)])
        command = (self.conda or "conda", "remove", "-y", "-p", str(self.prefix), "--force", *names)
        return self.running(description, [command])

    def pixi_add(
        self, description: str, pixi: PixiEnvironment, conda: Sequence[str], pypi: Sequence[str]
    ) -> Fix:
        """Adds conda's packages and then PyPI's to the project, and installs the environment."""
        commands = [self._pixi(pixi, "add", *conda)] if conda else []
        commands += [self._pixi(pixi, "add", "--pypi", *pypi)] if pypi else []
        changes = f", which changes {pixi.manifest.name} and pixi.lock" if commands else ""
        if not commands or pixi.name != "default":
            commands.append(self._pixi(pixi, "install", "--environment", pixi.name))
        return self.running(f"{description}, with pixi{changes}", commands)

    def _conda_install_with_pixi(
        self, description: str, pixi: PixiEnvironment, arguments: _Command
    ) -> Fix:
        """The project names its own channels, and its lock the versions to install again."""
        pairs = itertools.pairwise(("", *arguments))
        specs = [word for before, word in pairs if before != "-c" and not word.startswith("-")]
        if "--force-reinstall" not in arguments:
            return self.pixi_add(description, pixi, specs, ())
        names = (re.split("[ <>=!~]", spec)[0] for spec in specs)
        again = self._pixi(pixi, "reinstall", "--environment", pixi.name, *names)
        return self.running(description, [again])

    def _pixi(self, pixi: PixiEnvironment, action: str, *arguments: str) -> _Command:
        return (self.conda or "pixi", action, "--manifest-path", str(pixi.manifest), *arguments)

    def sequence(self, description: str, *calls: Sequence[str]) -> Fix:
        """Several pip calls in one line: `("uninstall", "a"), ("install", "b")`."""
        commands = [self._pip(*call) for call in calls]
        if self.kind == "uv" or self.has_pip:
            return self.running(description, commands)
        return self._with_ensurepip(self.running(description, [self._ensurepip, *commands]))

    def running(self, description: str, commands: Sequence[_Command]) -> Fix:
        """Returns a fix that runs these installers in turn."""
        if not self.needs_sudo:
            line = shell.chain(*(shell.command(*command) for command in commands))
            return Fix(description, line, tuple(map(RunInstaller, commands)))
        # sudo has a PATH of its own, on which uv and conda seldom are.
        as_root = (("sudo", shutil.which(program) or program, *rest) for program, *rest in commands)
        line = shell.chain(*(shell.command(*command) for command in as_root))
        return Fix(f"{description}, as root: you cannot write to {self.prefix}", line)

    @property
    def _ensurepip(self) -> _Command:
        return (str(self.python), "-m", "ensurepip", "--default-pip")

    def _with_ensurepip(self, fix: Fix) -> Fix:
        if not self.get_ensurepip or not fix.command:
            return fix
        return Fix(fix.description, shell.chain(self.get_ensurepip, fix.command))

    def _replace_pip(self, description: str, pip: Distribution) -> Fix:
        """A damaged pip cannot reinstall itself, and ensurepip believes its record."""
        paths = [path for path in (pip.location / "pip", pip.record) if os.path.lexists(path)]
        command = shell.chain(shell.remove(*paths), shell.command(*self._ensurepip))
        steps: tuple[Step, ...] = (*map(MoveAside, paths), RunInstaller(self._ensurepip))
        return self._with_ensurepip(Fix(f"{description}, from Python's own copy", command, steps))

    def _pip(self, action: str, *arguments: str) -> _Command:
        # Only reached for a package that pip has already been made to put there.
        forced = ("--break-system-packages",) if self.externally_managed else ()
        if self.kind == "uv":
            # uv has no --ignore-installed, and reinstalls over a record that it cannot remove.
            words = ("--force-reinstall" if a == "--ignore-installed" else a for a in arguments)
            return (self.uv or "uv", "pip", action, "--python", str(self.python), *forced, *words)
        unasked = ("-y",) if action == "uninstall" else ()
        return (str(self.python), "-m", "pip", action, *unasked, *forced, *arguments)

    def _install_in_new_venv(self, description: str, arguments: _Command) -> Fix:
        venv = self.free_venv_name
        command = shell.chain(
            shell.command(self.python, "-m", "venv", "--system-site-packages", venv),
            shell.command(".", f"{venv}/bin/activate"),
            shell.command(f"{venv}/bin/python", "-m", "pip", "install", *arguments),
        )
        description += ", in a new venv: the system manages this Python"
        return self._with_ensurepip(Fix(description, command))


class OwnCommand(NamedTuple):
    """How the user's shell reaches this envdoctor."""

    program: _Command
    python: Path | None
    job: tuple[str, ...] = ()
    """The arguments that name the check's command or job file, if it had one."""

    def __call__(self, *arguments: shell.Word) -> str:
        """`own_command("fix", "--egg-info")`, with the check's `--python` and job."""
        if self.job:  # it takes the place of a script or a folder after the command's name
            names_a_path = len(arguments) > 1 and not str(arguments[1]).startswith("-")
            flags = arguments[1 + names_a_path :]
            return shell.command(*self.program, *arguments[:1], *flags, *self.job)
        target = ("--python", self.python) if self.python else ()
        return shell.command(*self.program, *arguments, *target)


@probe
def find_installer(
    settings: Settings, target: Target, startup: Startup, site: Site, system: System
) -> Installer:
    interpreter, variables = startup.interpreter, settings.variables
    python = interpreter.executable if interpreter else target.python
    if python is None:
        raise NotApplicable("there is no Python to examine")
    has_pip = any("pip" in names for names in site.listings.values())
    uv = "uv" if find_program("uv", variables) else variables.get("UV")
    conda, pixi = None, None
    if is_conda_prefix(site.prefix):
        pixi = pixi_environment(site.prefix)
        conda = find_pixi(variables) if pixi else find_conda(variables)
    managed = (
        interpreter is not None
        and not target.venv
        and not variables.get("PIP_BREAK_SYSTEM_PACKAGES")
        and os.path.exists(interpreter.stdlib / "EXTERNALLY-MANAGED")
    )
    kind = "uv" if uv and not has_pip else "pip"
    names = (f".venv{number or ''}" for number in itertools.count())
    free = next(name for name in names if not os.path.lexists(settings.working_folder / name))
    get_ensurepip = _ensurepip_from_system(interpreter, system) if interpreter else None
    needs_sudo = bool(target.venv or conda) and _is_another_users(site)
    return Installer(
        python,
        site.prefix,
        kind,
        has_pip,
        uv,
        conda,
        managed,
        free,
        get_ensurepip,
        needs_sudo,
        pixi,
    )


@probe
def find_own_command(settings: Settings) -> OwnCommand:
    own = find_program("envdoctor", {"PATH": os.path.dirname(sys.executable)})
    on_path = find_program("envdoctor", settings.variables)
    launcher = settings.variables.get("ENVDOCTOR_LAUNCHER")  # set by scripts/envdoctor
    started_as = Path(os.path.abspath(sys.argv[0] if sys.argv else ""))
    if launcher:
        program: _Command = (launcher,)
    elif on_path and on_path.resolve() in (own and own.resolve(), started_as.resolve()):
        program = ("envdoctor",)
    elif started_as.stem == "envdoctor" and started_as.is_file():
        program = (str(started_as),)
    else:
        program = (str(own),) if own else (sys.executable, "-m", "envdoctor")
    return OwnCommand(program, settings.python, settings.command.own_arguments)


def _ensurepip_from_system(interpreter: Interpreter, system: System) -> str | None:
    is_there = os.path.exists(interpreter.stdlib / "ensurepip" / "__main__.py")
    if is_there or interpreter.base_prefix != Path("/usr"):
        return None
    return system.install({"apt": f"{interpreter.stdlib.name}-venv"})


def _is_another_users(site: Site) -> bool:
    own = [folder for folder in site.folders if folder.is_relative_to(site.prefix)]
    if sys.platform == "win32" or not own or os.access(own[0], os.W_OK):
        return False
    return os.geteuid() not in (0, own[0].stat().st_uid)
