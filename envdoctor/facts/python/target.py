"""Which interpreter to examine, told from the disk alone."""

import os
import re
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from envdoctor.base.errors import NotApplicable, UsageError
from envdoctor.base.files import text_or_empty
from envdoctor.model.declarations import probe
from envdoctor.model.settings import Settings

_WINDOWS = os.name == "nt"
_INTERPRETERS = ("Scripts/python.exe", "python.exe") if _WINDOWS else ("bin/python", "bin/python3")
_THROW_AWAY_MARKS = (
    "pipx_metadata.json",
    "uv-receipt.toml",
    "../CACHEDIR.TAG",
    "../../CACHEDIR.TAG",
)
_BINARY_MARKS = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")  # also PE, Mach-O
_MOST_LINKS = 64


class Target(NamedTuple):
    python: Path | None
    """It may not exist. None if there is no Python to be found."""
    on_path: Path | None
    """What `python` means in the user's shell."""
    activated: Path | None
    """The folder that VIRTUAL_ENV, or else CONDA_PREFIX, names."""
    activated_by: str
    prefix: Path | None
    """The virtual or conda environment that holds `python`."""
    venv: Mapping[str, str]
    """Its pyvenv.cfg."""


@probe
def find_target(settings: Settings) -> Target:
    if settings.env_wrapper:
        raise NotApplicable(f"`{settings.env_wrapper}` chooses its own Python")
    variables = settings.variables
    on_path = find_program("python", variables) or find_program("python3", variables)
    activated_by = next(filter(variables.get, ("VIRTUAL_ENV", "CONDA_PREFIX")), "")
    activated = Path(os.path.abspath(variables[activated_by])) if activated_by else None
    python = settings.python or on_path
    if activated and not settings.python:
        intended = interpreter_in(activated)
        # The shell falls through to another Python without a word. A conda prefix needs none.
        expected = activated_by == "VIRTUAL_ENV" or not _is_conda_without_python(activated)
        if expected and not (on_path and os.access(intended, os.X_OK)):
            python = intended
    prefix = environment_of(python) if python else None
    if python and not prefix:  # it has been deleted, or has lost its pyvenv.cfg
        if activated and python.is_relative_to(activated):
            prefix = activated
        elif _was_a_venv(python):
            prefix = python.parent.parent
    return Target(python, on_path, activated, activated_by, prefix, _venv_config(prefix))


def find_program(name: str, variables: Mapping[str, str]) -> Path | None:
    """What the name means on the user's PATH."""
    found = shutil.which(name, path=variables.get("PATH", os.defpath))
    return Path(os.path.abspath(found)) if found else None


def find_conda(variables: Mapping[str, str]) -> str:
    """How the user's shell reaches conda, mamba or micromamba."""
    on_path = (name for name in ("conda", "mamba", "micromamba") if find_program(name, variables))
    return next(on_path, variables.get("CONDA_EXE") or variables.get("MAMBA_EXE") or "conda")


def interpreter_in(environment: Path) -> Path:
    """Where the environment's interpreter is, or should be."""
    candidates = [environment / relative for relative in _INTERPRETERS]
    return next(filter(os.path.lexists, candidates), candidates[0])


def is_conda_prefix(folder: Path) -> bool:
    return os.path.isdir(folder / "conda-meta")


def environment_of(python: Path) -> Path | None:
    """The virtual or conda environment that an interpreter belongs to."""
    for folder in (python.parent.parent, python.parent):
        if os.path.exists(folder / "pyvenv.cfg"):
            return folder
    real = Path(os.path.realpath(python))
    folder = real.parent if _WINDOWS else real.parent.parent
    return folder if is_conda_prefix(folder) else None


def interpreter_named(given: str, base: Path, variables: Mapping[str, str], setting: str) -> Path:
    """The meaning of `--python`: an interpreter, an environment's folder or a name on PATH."""
    path = Path(os.path.abspath(base / os.path.expanduser(given)))
    if given and os.path.isdir(path):
        for python in (interpreter_in(path), path / "python", path / "python3"):
            if os.path.lexists(python) and not os.path.isdir(python):
                return python
        if os.path.exists(path / "pyvenv.cfg") or is_conda_prefix(path):
            return interpreter_in(path)
        raise UsageError(f"{setting}: the folder {given} holds no Python")
    if given and os.path.lexists(path):
        if path.suffix == ".py":
            raise UsageError(f"{setting} names an interpreter, and {given} is a script")
        return path
    if found := find_program(given, variables):
        return found
    raise UsageError(f"{setting}: {given or 'an empty path'} does not exist")


def is_safe_to_start(python: Path, project: Path) -> bool:
    """Returns whether it is a Python's binary, or a program outside the project named like one."""
    home = Path(os.path.realpath(os.path.expanduser("~")))
    project = Path(os.path.realpath(project))
    above = (folder for folder in project.parents if not home.is_relative_to(folder))
    project = next((folder for folder in above if os.path.exists(folder / ".git")), project)
    for _ in range(_MOST_LINKS):
        python = Path(os.path.realpath(python.parent), python.name)
        is_users_shim = home.is_relative_to(project) and python.parent.name == "shims"
        is_own = python.is_relative_to(project) and not is_users_shim
        if not is_own or not os.path.islink(python):
            break
        python = python.parent / os.readlink(python)
    if not os.path.isfile(python):  # nothing can run, and python.interpreter says why
        return True
    if not re.search("python|pypy", python.name, re.I):
        return False
    if not is_own or not os.access(python, os.R_OK):
        return not is_own
    with open(python, "rb") as file:
        # An empty one is damage to report.
        return (head := file.read(4)).startswith(_BINARY_MARKS) or not head


def users_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Returns them without the PATH entry that `uvx` or `pipx run` added for envdoctor itself."""
    users = dict(variables)
    throw_away = sys.prefix != sys.base_prefix and any(
        os.path.exists(os.path.join(sys.prefix, mark)) for mark in _THROW_AWAY_MARKS
    )
    if throw_away and "PATH" in users and users.get("VIRTUAL_ENV") != sys.prefix:
        own = os.path.realpath(os.path.dirname(sys.executable))
        folders = users["PATH"].split(os.pathsep)
        users["PATH"] = os.pathsep.join(f for f in folders if os.path.realpath(f) != own)
    return users


def _was_a_venv(python: Path) -> bool:
    return "VIRTUAL_ENV" in text_or_empty(python.parent / "activate")


def _is_conda_without_python(prefix: Path) -> bool:
    records = prefix / "conda-meta"
    return os.path.isdir(records) and not any(records.glob("python-[0-9]*.json"))


def _venv_config(prefix: Path | None) -> dict[str, str]:
    lines = text_or_empty(prefix / "pyvenv.cfg").splitlines() if prefix else []
    pairs = (line.partition("=") for line in lines)
    return {key.strip().lower(): value.strip() for key, equals, value in pairs if equals}
