"""What is left on disk of an environment whose Python does not start, and how to rebuild it."""

import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from envdoctor import (
    Children,
    Fix,
    Settings,
    Startup,
    Target,
    dotted,
    find_conda,
    names_in,
    probe,
    shell,
    text_or_empty,
    version_numbers,
)

_MISSING_LIBRARY = (
    r"error while loading shared libraries: ([^:\n]+): cannot open|Library not loaded: (\S+)"
)
_MOST_NEIGHBOURS = 200


class BrokenEnvironment(NamedTuple):
    """Empty for an interpreter that starts and fits its environment."""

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
    records = prefix / "conda-meta" if prefix and os.path.isdir(prefix / "conda-meta") else None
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


def rebuild_fix(target: Target, environment: BrokenEnvironment) -> Fix:
    prefix, wanted = target.prefix, f"Python {environment.version}".strip()
    if not prefix:
        return Fix("Reinstall this Python the way it was installed")
    if environment.conda:
        return Fix("Reinstall the environment's Python", _conda_reinstall(prefix, environment))
    if not environment.replacement:
        return Fix(f"Install {wanted} again, then check again for the command that reattaches it")
    shared = target.venv.get("include-system-site-packages", "").lower() == "true"
    options = ["--without-pip", *["--system-site-packages"] * shared]
    # With -I, since this cure comes before those for PYTHONPATH and for a logging.py here.
    attach = shell.command(environment.replacement, "-I", "-m", "venv", *options, prefix)
    if not shell.POWERSHELL:  # venv leaves existing links as they are, even dead ones
        names = dict.fromkeys(("python", "python3", f"python{environment.version}"))
        attach = shell.chain(
            shell.command("rm", "-f", *(prefix / "bin" / n for n in names)), attach
        )
    return Fix(f"Attach the environment to a working {wanted}; its packages stay", attach)


def _conda_reinstall(prefix: Path, environment: BrokenEnvironment) -> str:
    conda, spec = (
        environment.conda or "conda",
        f"python={environment.version}" if environment.version else "python",
    )
    install = (conda, "install", "-y", "-p", prefix, "--force-reinstall", spec)
    if "mamba" not in os.path.basename(conda) or not environment.conda_pip:
        return shell.command(*install)
    # Where it has a record of pip, mamba 2 first runs `python -m pip inspect`, and gives up.
    return shell.chain(shell.remove(environment.conda_pip), shell.command(*install, "pip"))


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
    """Its activate script still names the place where it was made."""
    for folder in dict.fromkeys((settings.working_folder, settings.project, old.parent)):
        for name in sorted(names_in(folder))[:_MOST_NEIGHBOURS]:
            script = text_or_empty(folder / name / "bin" / "activate")
            if re.search(rf"""VIRTUAL_ENV=["']?{re.escape(str(old))}["']?$""", script, re.M):
                return folder / name
    return None


def _other_pythons(version: str, target: Target, settings: Settings) -> list[Path]:
    home = Path(os.path.expanduser("~"))
    pyenv = Path(settings.variables.get("PYENV_ROOT") or home / ".pyenv")
    collections = (
        pyenv / "versions",
        home / ".local/share/uv/python",
        Path(sys.base_prefix).parent,
    )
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
