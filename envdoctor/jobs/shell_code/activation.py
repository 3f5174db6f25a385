"""The lines that choose an environment: `activate`, `conda activate` and `module load`."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from envdoctor.base.files import text_or_empty
from envdoctor.facts.python.target import is_conda_prefix
from envdoctor.jobs import environments
from envdoctor.jobs.shell_code.state import ShellState
from envdoctor.model.command import UNKNOWN

PROFILES = r"(.*/)?\.(bashrc|bash_profile|profile|zshrc|zshenv)|/etc/(profile|bashrc|bash\.bashrc)"
CONDA_HOOK = r"\b(conda|(micro)?mamba)['\"]? +(shell\.\w+ +hook|shell +hook)"
_MODULES_WITH_PYTHON = (
    rf"{UNKNOWN}|python|conda|mamba|forge|torch|tensorflow|keras|jax|\bpy-|\bintel\b|\bai\b|ml-"
    r"|learning|frameworks|singularity|apptainer"
)
_MODULE_CHANGES = r"load|add|purge|restore|swap|switch|unload|rm|reset|force|activate"


def activate(state: ShellState, prefix: Path) -> None:
    """Puts it first on PATH, in the place of an environment of the same kind."""
    is_conda = is_conda_prefix(prefix)
    deactivate(state, "CONDA_PREFIX" if is_conda else "VIRTUAL_ENV")
    for name, value in environments.activation(prefix, state.text_of("PATH")).items():
        state.export(name, value)
    # A venv's script unsets PYTHONHOME, and conda's Python now comes before any venv's.
    state.values.pop("VIRTUAL_ENV" if is_conda else "PYTHONHOME", None)
    state.chooses_python, state.profiles = "", ()


def deactivate(state: ShellState, variable: str) -> None:
    if old := state.text_of(variable):
        folders = state.text_of("PATH").split(":")
        state.set("PATH", ":".join(folder for folder in folders if folder != f"{old}/bin"))
        state.set(variable)


def venv_named_by(script: Path) -> Path:
    """Returns the folder that a venv's `activate` exports, which is the old one after a move."""
    own = script.parent.parent
    for written in re.findall(r"(?m)^\s*(?:export )?VIRTUAL_ENV=(.+)", text_or_empty(script)):
        if re.fullmatch(r"""/[^\s$`'"]+|'/[^']+'|"/[^$`"\\]+\"""", written):
            named = Path(shlex.split(written)[0])
            is_relocatable = "SCRIPT_PATH" in written
            return own if is_relocatable or named.resolve() == own.resolve() else named
    return own


def load_modules(state: ShellState, words: Sequence[str], line: str) -> None:
    """Follows `module`, `ml` or `spack` as far as to know what is now in doubt."""
    is_short_load = words[0] == "ml" and words[1:] and words[1] not in ("list", "avail", "av")
    if is_short_load or any(re.fullmatch(_MODULE_CHANGES, word) for word in words[1:3]):
        has_python = re.search(_MODULES_WITH_PYTHON, " ".join(words[1:]), re.I)
        has_none = not (state.text_of("VIRTUAL_ENV") or state.text_of("CONDA_PREFIX"))
        is_unnamed = {"restore", "activate"} & set(words) and has_none
        state.doubt(line, chooses_python=bool(has_python or is_unnamed))
        state.has_conda_hook = True
