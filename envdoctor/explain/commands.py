"""A signature's commands, as they are when nothing is known of the machine that failed."""

from envdoctor.base import shell
from envdoctor.model.findings import Fix
from envdoctor.model.wishes import Install, Uninstall

_EVERYWHERE = ("python", "conda", "envdoctor", "git", "nvidia-smi")
PIP_ACTIONS = {"install": "install", "upgrade": "install --upgrade", "uninstall": "uninstall"}


class Upgrade(Install):
    """A newer release than the installed one."""


def package_fix(description: str, action: str, requirements: str) -> Fix:
    """Returns a fix with wishes for the planner, and pip's plain command to fall back on."""
    kind = {"install": Install, "upgrade": Upgrade, "uninstall": Uninstall}[action]
    words = requirements.split()
    command = shell.command("python", "-m", "pip", *PIP_ACTIONS[action].split(), *words)
    return Fix(description, command, wishes=tuple(map(kind, words)))


def for_this_shell(command: str) -> str | None:
    """Returns the user's shell's form of a POSIX command, or None if it has none."""
    if not shell.POWERSHELL:
        return command
    program, *words = command.split()
    if program == "export":
        return "; ".join(shell.set_variable(*word.split("=", 1)) for word in words)
    if program == "unset":
        return shell.unset_variable(*words)
    return command if program in _EVERYWHERE else None
