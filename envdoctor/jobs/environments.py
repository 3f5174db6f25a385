"""Finds the environment that conda, uv or Poetry would choose, without starting them."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from envdoctor.base.files import names_in, text_or_empty
from envdoctor.facts.python.target import find_program, interpreter_in, is_conda_prefix

CONDAS = ("conda", "mamba", "micromamba")
_USUAL_ROOTS = ("miniconda3", "anaconda3", "miniforge3", "micromamba", ".local/share/mamba")
_BEARS_ON_PYTHON = r"PYTHON|LD_LIBRARY_PATH|LD_PRELOAD|CUDA_|XLA_|HF_|NCCL_"


def activation(prefix: Path, path: str) -> dict[str, str]:
    """Returns the variables that activating it sets, given PATH as it was."""
    variables = {"PATH": f"{interpreter_in(prefix).parent}{os.pathsep}{path}"}
    if not is_conda_prefix(prefix):
        return variables | {"VIRTUAL_ENV": str(prefix)}
    variables |= {"CONDA_PREFIX": str(prefix), "CONDA_DEFAULT_ENV": prefix.name}
    if state := text_or_empty(prefix / "conda-meta" / "state"):  # `conda env config vars`
        import json

        try:
            return {k: str(v) for k, v in json.loads(state)["env_vars"].items()} | variables
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            pass
    return variables


def activation_scripts(prefix: Path) -> list[Path]:
    """Returns those of a conda environment's scripts that may matter to the checks."""
    folder = prefix / "etc" / "conda" / "activate.d"
    scripts = (folder / name for name in sorted(names_in(folder)) if name.endswith(".sh"))
    return [script for script in scripts if re.search(_BEARS_ON_PYTHON, text_or_empty(script))]


def conda_roots(variables: Mapping[str, str], named: Sequence[Path] = ()) -> list[Path]:
    """Returns the installations of conda and its kin that the job can reach."""
    programs = [variables.get("CONDA_EXE"), *(find_program(name, variables) for name in CONDAS)]
    roots = [*named, *(Path(os.path.realpath(p)).parent.parent for p in programs if p)]
    if root := variables.get("MAMBA_ROOT_PREFIX"):
        roots.insert(len(named), Path(root))
    if any(programs):
        roots += (_home(variables) / name for name in _USUAL_ROOTS)
    return [r for r in dict.fromkeys(roots) if is_conda_prefix(r) or os.path.isdir(r / "envs")]


def conda_environment(
    name: str, roots: Sequence[Path], variables: Mapping[str, str], folder: Path
) -> Path | None:
    """Returns the environment of this name or path, if it exists."""
    if os.path.dirname(name):
        places: Iterable[Path] = [folder / name]
    elif name in ("base", "root"):
        places = roots
    else:
        listed = text_or_empty(_home(variables) / ".conda" / "environments.txt").splitlines()
        places = [home / name for home in _envs_folders(roots, variables)]
        places = [*places, *(Path(line) for line in listed if os.path.basename(line) == name)]
    found = next((place for place in places if is_conda_prefix(place)), None)
    return Path(os.path.normpath(found)) if found else None


def _envs_folders(roots: Sequence[Path], variables: Mapping[str, str]) -> Iterator[Path]:
    home = _home(variables)
    for name in ("CONDA_ENVS_PATH", "CONDA_ENVS_DIRS"):
        yield from map(Path, filter(None, re.split(f"[,{os.pathsep}]", variables.get(name, ""))))
    places = (home, home / ".conda", home / ".config" / "conda", *roots, Path("/etc/conda"))
    files = [place / name for place in places for name in (".condarc", "condarc", ".mambarc")]
    for text in map(text_or_empty, [Path(variables.get("CONDARC", "")), *files]):
        if "envs_dirs" in text:
            import yaml

            try:
                folders = list(map(str, yaml.safe_load(text)["envs_dirs"]))
            except (yaml.YAMLError, LookupError, TypeError, ValueError, RecursionError):
                continue
            yield from (Path(os.path.expanduser(os.path.expandvars(f))) for f in folders)
    yield from (root / "envs" for root in (*roots, home / ".conda"))


def of_project_tool(
    tool: str, options: Mapping[str, str], variables: Mapping[str, str], folder: Path
) -> tuple[Path | None, bool]:
    """Returns the environment of `TOOL run` if it is plain, and whether the tool installs first."""
    start = folder / options.get("--project", "")
    above = (start, *start.parents)
    marker = "Pipfile" if tool == "pipenv" else "pyproject.toml"
    projects = [place for place in above if os.path.isfile(place / marker)]
    active = [Path(variables["VIRTUAL_ENV"])] if variables.get("VIRTUAL_ENV") else []
    if tool != "uv":
        places, syncs = [*active, *(project / ".venv" for project in projects[:1])], False
    elif "--no-project" in options or not projects:
        places, syncs = [*active, *(place / ".venv" for place in above)], False
    else:
        roots = (p for p in projects if "[tool.uv.workspace]" in text_or_empty(p / marker))
        own = next(roots, projects[0]) / variables.get("UV_PROJECT_ENVIRONMENT", ".venv")
        places = active if "--active" in options and active else [own]
        syncs = "--no-sync" not in options and not variables.get("UV_NO_SYNC")
    return next((place for place in places if os.path.isfile(place / "pyvenv.cfg")), None), syncs


def _home(variables: Mapping[str, str]) -> Path:
    return Path(variables.get("HOME") or os.path.expanduser("~"))
