"""What is left on disk of an environment whose Python does not start or has lost its packages."""

import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from envdoctor import (
    Children,
    Settings,
    Startup,
    Target,
    dotted,
    find_conda,
    names_in,
    probe,
    text_or_empty,
    version_numbers,
)
from envdoctor.facts.python.target import is_conda_prefix

_MISSING_LIBRARY = (
    r"error while loading shared libraries: ([^:\n]+): cannot open|Library not loaded: (\S+)"
)
_MOST_NEIGHBOURS = 200


class BrokenEnvironment(NamedTuple):
    """What is on disk. It is empty for an interpreter that starts and fits its environment."""

    exists: bool = False
    executable: bool = False
    is_named_python: bool = True
    link: str | None = None
    environment_exists: bool = False
    moved_to: Path | None = None
    """A venv that was made where the activated one should be."""
    version: str = ""
    """The minor version that the environment's packages were installed for."""
    stranded_packages: Path | None = None
    """A venv's site-packages that its interpreter no longer looks in."""
    replacement: Path | None = None
    """Another Python of that version."""
    library: str | None = None
    library_folder: Path | None = None
    """Where the library that the loader missed is."""
    conda: str | None = None
    """The program that manages the environment, if conda made it."""
    conda_pip: Path | None = None
    """conda's record of pip."""


@probe
def inspect_broken_environment(
    settings: Settings, target: Target, startup: Startup, children: Children
) -> BrokenEnvironment:
    python, prefix = target.python, target.prefix
    version = _environments_version(target)
    stranded = _stranded_packages(target, startup, version)
    if python is None or (startup.interpreter and not stranded):
        return BrokenEnvironment()
    real = Path(os.path.realpath(python))
    missed = re.search(_MISSING_LIBRARY, startup.result.stderr if startup.result else "")
    library = os.path.basename(missed[1] or missed[2]) if missed else None
    homes = [real.parent.parent, Path(target.venv.get("home", real.parent)).parent]
    folders = (home / name for home in homes for name in ("lib", "lib64"))
    records = prefix / "conda-meta" if prefix and is_conda_prefix(prefix) else None
    is_deleted = prefix and not os.path.isdir(prefix)
    bases = _other_pythons(version, target, settings) if version and not records else []
    return BrokenEnvironment(
        exists=os.path.exists(python),
        executable=os.access(python, os.X_OK),
        is_named_python=bool(re.search("python|pypy", f"{python.name} {real.name}", re.I)),
        link=str(real) if os.path.islink(python) else None,
        environment_exists=not is_deleted,
        moved_to=_moved_venv(prefix, settings) if prefix and is_deleted else None,
        version=version,
        stranded_packages=stranded,
        replacement=next((base for base in bases if _makes_venvs(base, children)), None),
        library=library,
        library_folder=next((f for f in folders if library and os.path.exists(f / library)), None),
        conda=find_conda(settings.variables) if records else None,
        conda_pip=next(records.glob("pip-[0-9]*.json"), None) if records else None,
    )


def _environments_version(target: Target) -> str:
    configured = version_numbers(target.venv.get("version") or target.venv.get("version_info", ""))
    folders = names_in(target.prefix / "lib") if target.prefix and not configured else []
    laid_out = (version_numbers(name.removeprefix("python")) for name in folders)
    numbers = configured or max((n for n in laid_out if len(n) == 2), default=())
    return dotted(numbers[:2])


def _stranded_packages(target: Target, startup: Startup, version: str) -> Path | None:
    interpreter, prefix = startup.interpreter, target.prefix
    if not interpreter or not prefix or not startup.starts:
        return None
    if target.venv and version == dotted(interpreter.version[:2]):
        return None
    real = os.path.realpath(prefix)
    in_use = any(Path(os.path.realpath(f)).is_relative_to(real) for f in interpreter.path)
    packages = prefix / "lib" / f"python{version}" / "site-packages"
    has_something_to_lose = names_in(packages) if target.venv else os.path.isdir(packages)
    return packages if has_something_to_lose and not in_use else None


def _moved_venv(old: Path, settings: Settings) -> Path | None:
    """Returns the venv whose activate script still names `old` as its place."""
    for folder in dict.fromkeys((settings.working_folder, settings.project, old.parent)):
        for name in sorted(names_in(folder))[:_MOST_NEIGHBOURS]:
            script = text_or_empty(folder / name / "bin" / "activate")
            if re.search(rf"""VIRTUAL_ENV=["']?{re.escape(str(old))}["']?$""", script, re.M):
                return folder / name
    return None


def _other_pythons(version: str, target: Target, settings: Settings) -> list[Path]:
    home = Path(os.path.expanduser("~"))
    pyenv = Path(settings.variables.get("PYENV_ROOT") or home / ".pyenv")
    collections = pyenv / "versions", home / ".local/share/uv/python", Path(sys.base_prefix).parent
    patterns = (f"{version}.*/bin", f"cpython-{version}.*/bin")
    folders = [
        Path(target.venv.get("home") or (target.python or Path()).parent),
        *map(Path, settings.variables.get("PATH", "").split(os.pathsep)),
        *(f for c in collections for p in patterns for f in sorted(c.glob(p), reverse=True)),
        Path(sys.base_prefix, "bin"),
        Path("/usr/bin"),
    ]
    candidates = [Path(os.path.realpath(folder / f"python{version}")) for folder in folders]
    if os.name == "nt" and version == "{}.{}".format(*sys.version_info):
        candidates.append(Path(sys.base_prefix, "python.exe"))
    # Not a shim, a venv's copy, or a link that now leads to another version.
    return [
        candidate
        for candidate in dict.fromkeys(candidates)
        if candidate.name.startswith((f"python{version}", "python.exe"))
        and candidate.parent.name != "shims"
        and not os.path.exists(candidate.parent.parent / "pyvenv.cfg")
    ]


def _makes_venvs(python: Path, children: Children) -> bool:
    command = (python, "-I", "-B", "-c", "import venv")
    return os.path.isfile(python) and children.run(command, timeout=5).succeeded
