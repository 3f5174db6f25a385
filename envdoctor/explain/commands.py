"""A signature's commands, as they are when nothing is known of the machine that failed."""

from envdoctor.base import shell
from envdoctor.base.text import canonical_name
from envdoctor.knowledge.frameworks import is_framework
from envdoctor.knowledge.project_names import meant_by
from envdoctor.knowledge.providers import modules_of, providers_of
from envdoctor.model.findings import Fix
from envdoctor.model.wishes import Install, Uninstall

_EVERYWHERE = ("python", "conda", "envdoctor", "git", "nvidia-smi")
RUNS_THE_SCRIPT = "it runs your script several times, so give it the arguments of a short run"
PIP_ACTIONS = {"install": "install", "upgrade": "install --upgrade", "uninstall": "uninstall"}


class Upgrade(Install):
    """A newer release than the installed one."""


class Search(Install):
    """Versions that work, which `envdoctor fix` looks for. This project may have to change."""


class SearchByRunning(Search):
    """The same for a failure inside a call, which only a run of the script shows."""


def search_wish(project: str, script: str | None, *, by_running: bool = False) -> Fix:
    """Returns the `envdoctor fix` to run where the log was written, for its script if known."""
    where = "Where it failed" if script else "In the project's folder where it failed"
    description = f"{where}, search for versions that work"
    words = [f"./{script}" if script.startswith("-") else script] if script else []
    wish = (SearchByRunning if by_running else Search)(project)
    if by_running and words:
        description += f"; {RUNS_THE_SCRIPT}"
        words += ["--run", shell.command("python", words[0])]
    elif by_running:
        description += "; if it finds nothing, add --run with the command that failed"
    if is_framework(project):
        description += f" (this may replace {project})"
        words += ["--only", "python.imports"]
    return Fix(description, shell.command("envdoctor", "fix", *words), wishes=(wish,))


def known_project(name: str) -> str | None:
    """Returns the well-known project on PyPI that has this name, or provides this module."""
    project = canonical_name(name)
    if modules_of(project):
        return project
    return next(iter(providers_of(name)), None) or meant_by(project)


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
