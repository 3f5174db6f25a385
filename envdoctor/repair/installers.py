"""Runs pip, uv or conda, and says why it failed."""

import subprocess
from collections import deque
from collections.abc import Callable, Sequence

from envdoctor.base import shell
from envdoctor.facts.python.target import find_program
from envdoctor.model.findings import Fix
from envdoctor.model.settings import Settings
from envdoctor.repair.failures import CannotRepair

_KEPT_LINES = 2000
_LONGEST_LINE = 4096


class InstallerFailed(CannotRepair):
    def __init__(self, message: str, fixes: Sequence[Fix] = ()) -> None:
        super().__init__(message)
        self.fixes = tuple(fixes)


def run_installer(command: Sequence[str], settings: Settings, say: Callable[[str], None]) -> None:
    """Runs it with no deadline: a download may take an hour, and a killed pip leaves damage."""
    program = find_program(str(command[0]), settings.variables)
    if program is None:
        raise CannotRepair(f"{command[0]} was not found")
    tail: deque[str] = deque(maxlen=_KEPT_LINES)
    child = subprocess.Popen(
        [program, *command[1:]],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=settings.variables,
        cwd=settings.working_folder,
    )
    try:
        with child:
            for raw in child.stdout or ():
                tail.append(raw[:_LONGEST_LINE].decode("utf-8", "replace").rstrip())
                say(f"  | {tail[-1]}")
    finally:
        child.wait()  # also after Ctrl-C: nothing can be taken back while it still writes
    if child.returncode:
        raise _failure(f"`{shell.command(*command)}` exited with status {child.returncode}", tail)


def _failure(ending: str, output: Sequence[str]) -> InstallerFailed:
    from envdoctor.explain import diagnose_text

    for diagnosis in diagnose_text("\n".join(output)).diagnoses:
        if diagnosis.blame != "harmless":
            return InstallerFailed(f"{ending}: {diagnosis.cause}", diagnosis.fixes)
    lines = [line.strip() for line in output if line.strip()]
    telling = [line for line in lines if "error" in line.lower()] or lines
    return InstallerFailed(f"{ending}: {telling[-1]}" if telling else ending)
