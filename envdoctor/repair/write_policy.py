"""Where `fix` may write and what it may run, whichever check or plug-in asks."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from envdoctor.facts.python.site import Site
from envdoctor.facts.python.target import Target
from envdoctor.model.repairs import MoveAside, Remind, Rename, RunInstaller, Step, WriteFile
from envdoctor.model.settings import Settings

JOURNAL_FOLDER = ".envdoctor"
_SHELL_PROFILE = (
    r"\.(bash|zsh|ksh|csh|tcsh)rc|\.(bash_|z)?(profile|login|logout)|\.bash_aliases|\.zshenv"
    r"|config\.fish|.*profile\.ps1|bash\.bashrc"
)
_SYSTEM_PROFILES = ("/etc/profile", "/etc/bashrc", "/etc/zsh", "/etc/environment")
_INSTALLERS = r"pip[\d.]*|uv|_?conda|(micro)?mamba|poetry|pdm|pixi"
_INSTALLER_MODULES = ("pip", "ensurepip", "uv")


class WritePolicy(NamedTuple):
    prefix: Path | None
    """Real. None if there is no environment to be found."""
    folders: tuple[Path, ...]
    """The target's own, as its paths spell them."""
    import_path: tuple[Path, ...]

    def holds(self, path: Path) -> bool:
        """Whether the file really lies in the target's own folders."""
        return any(_is_below(real_place(path), _real(folder)) for folder in self.folders)

    def needs_consent(self, step: Step) -> bool:
        return isinstance(step, RunInstaller) or not all(map(self.holds, paths_of(step)))

    def objection(self, step: object) -> str | None:
        """Returns why not even a yes allows this step, or None."""
        if isinstance(step, RunInstaller):
            allowed = _is_installer(step.command)
            return None if allowed else "`fix` runs only Python's own installers, such as pip"
        if not _is_well_formed(step):
            return f"the check gave a step that `fix` does not know ({type(step).__name__})"
        return next(filter(None, map(self._objection_to, paths_of(step))), None)

    def _objection_to(self, path: Path) -> str | None:
        real = real_place(path)
        seems_own = any(_is_below(path, folder) for folder in self.folders)
        if seems_own and not self.holds(path):
            return f"{path} leads out of the environment, to {real}"
        if re.fullmatch(_SHELL_PROFILE, real.name, re.I) or str(real).startswith(_SYSTEM_PROFILES):
            return f"{path} is a shell profile, which `fix` never edits"
        if JOURNAL_FOLDER in real.parts:
            return f"{path} is part of the journal"
        if any(_real(folder).is_relative_to(real) for folder in self.folders):
            return f"{path} holds the environment itself"
        return None


def write_policy_for(settings: Settings, target: Target, site: Site | None) -> WritePolicy:
    prefix = site.prefix if site else target.prefix
    folders = list(site.own if site else ())
    # A system Python's prefix is /usr, and `python -m venv .` makes the project the prefix.
    if target.prefix and not _real(settings.folder).is_relative_to(_real(target.prefix)):
        folders.append(target.prefix)
    import_path = tuple(map(_real, site.listings if site else ()))
    known = _real(prefix) if prefix and os.path.isdir(prefix) else None
    return WritePolicy(known, tuple(folders), import_path)


def real_place(path: Path) -> Path:
    """Returns it with its folders' links resolved. A link itself is changed, not followed."""
    path = Path(path)
    return _real(path) if path.name in ("", "..") else _real(path.parent) / path.name


def paths_of(step: object) -> list[Path]:
    if isinstance(step, Rename):
        return [Path(step.path), Path(step.destination)]
    return [Path(step.path)] if isinstance(step, WriteFile | MoveAside) else []


def _is_well_formed(step: object) -> bool:
    def is_path(value: object) -> bool:
        return isinstance(value, str | Path) and "\0" not in str(value)

    if isinstance(step, WriteFile):
        contents = isinstance(step.new, bytes) and isinstance(step.old, bytes | None)
        return contents and is_path(step.path)
    if isinstance(step, MoveAside | Rename):
        return all(map(is_path, step))
    return isinstance(step, Remind)


def _is_installer(command: tuple[str, ...]) -> bool:
    if isinstance(command, str) or not command:
        return False
    program = re.sub(r"\.(exe|bat)$", "", os.path.basename(command[0]).lower())
    if program.startswith(("python", "pypy", "platform-python")):
        return len(command) > 2 and command[1] == "-m" and command[2] in _INSTALLER_MODULES
    return bool(re.fullmatch(_INSTALLERS, program))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _is_below(path: Path, folder: Path) -> bool:
    return path != folder and path.is_relative_to(folder)
