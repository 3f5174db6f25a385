"""The folders that a job writes to, and the state of each. Nothing is written to find it out."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from envdoctor import GIB, MIB, Packages, Settings, probe
from envdoctor_checks.host._workload import first_installed

Problem = Literal["", "missing", "not a folder", "read-only", "forbidden", "space", "inodes"]
TEMPORARY_VARIABLES = ("TMPDIR", "TEMP", "TMP")
_LEAST_INODES = 1000
_LEAST_SPACE = 512 * MIB
_LEAST_FOR_MODELS = 1 * GIB


class _Cache(NamedTuple):
    purpose: str
    variables: tuple[str, ...]
    """The first that is set wins. The last is the usual one."""
    default: str
    users: tuple[str, ...]
    inner: str = ""
    """Where in the last variable's folder the downloads go."""


# From huggingface_hub's page on environment variables and torch/hub.py, confirmed 2026-12-25.
_CACHES = (
    _Cache(
        "Hugging Face's cache",
        ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HOME"),
        "huggingface",
        ("huggingface-hub", "transformers"),
        "hub",
    ),
    _Cache("The datasets cache", ("HF_DATASETS_CACHE",), "", ()),
    _Cache("The transformers cache", ("TRANSFORMERS_CACHE",), "", ()),
    _Cache("PyTorch's model cache", ("TORCH_HOME",), "torch", ("torch",), "hub/checkpoints"),
    _Cache("Keras's cache", ("KERAS_HOME",), "", ()),
    _Cache("Triton's kernel cache", ("TRITON_CACHE_DIR",), "", ()),
)


class FolderState(NamedTuple):
    problem: Problem
    at: Path
    """The folder, or its nearest ancestor that exists."""
    device: int = 0
    free: int = 0
    inodes: int | None = None


class Folder(NamedTuple):
    purpose: str
    variable: str
    """The one that moves it; none for the working folder."""
    path: Path
    state: FolderState


class Folders(NamedTuple):
    used: tuple[Folder, ...]
    spare_folder: Path | None
    """If one is in trouble: a sound place to move it to."""
    has_temporary: bool
    """One of the places that `tempfile` tries in turn can take a file."""


@probe
def examine_folders(settings: Settings, packages: Packages | None) -> Folders:
    variables, here = settings.variables, settings.working_folder
    name = next(filter(variables.get, TEMPORARY_VARIABLES), "TMPDIR")
    usual = [] if os.name == "nt" else [Path("/tmp"), Path("/var/tmp")]
    temporary = here / variables[name] if variables.get(name) else (*usual, here)[0]
    used = (
        Folder("The temporary folder", name, temporary, _state(temporary, must_exist=True)),
        Folder("The working folder", "", here, _state(here)),
        *_caches(variables, here, packages),
    )
    if not any(folder.state.problem for folder in used):
        return Folders(used, None, True)
    homes = filter(os.path.isdir, (Path(os.path.expanduser("~")), here, *reversed(usual)))
    places = (home / ".cache" for home in homes)
    spare_folder = next((p for p in places if not _state(p, _LEAST_FOR_MODELS).problem), None)
    tried = (_state(place, 1, True) for place in (temporary, *usual, here))
    usable = any(not s.problem or (s.problem == "inodes" and s.inodes) for s in tried)
    return Folders(used, spare_folder, usable)


def _caches(
    variables: Mapping[str, str], here: Path, packages: Packages | None
) -> Iterator[Folder]:
    base = variables.get("XDG_CACHE_HOME") or os.path.join("~", ".cache")
    for cache in _CACHES:
        name = next(filter(variables.get, cache.variables), None)
        written = variables[name] if name else os.path.join(base, cache.default)
        path = here / os.path.expandvars(os.path.expanduser(written))
        in_use = first_installed(packages, *cache.users) or (cache.default and os.path.isdir(path))
        if not (name or in_use):
            continue
        name = name or cache.variables[-1]
        # One run under sudo leaves the inner folder to root, and it may be a link to another disk.
        if name == cache.variables[-1] and os.path.lexists(path / cache.inner.partition("/")[0]):
            path /= cache.inner
        yield Folder(cache.purpose, name, path, _state(path, _LEAST_FOR_MODELS))


def _state(path: Path, least: int = _LEAST_SPACE, must_exist: bool = False) -> FolderState:
    at = next((folder for folder in (path, *path.parents) if os.path.lexists(folder)), path)
    if not os.path.isdir(at):
        return FolderState("not a folder", at)
    inodes, read_only = None, False
    try:
        device, free = os.stat(at).st_dev, shutil.disk_usage(at).free
        if sys.platform != "win32":
            space = os.statvfs(at)
            read_only = bool(space.f_flag & os.ST_RDONLY)
            # Some file systems keep no count of one or the other, and say 0 of 0.
            inodes = space.f_favail if space.f_files else None
            free = free if space.f_blocks else sys.maxsize
    except OSError:
        return FolderState("forbidden", at)
    problems: tuple[tuple[Problem, bool], ...] = (
        ("read-only", read_only),
        ("forbidden", not os.access(at, os.W_OK | os.X_OK)),
        ("missing", must_exist and at != path),
        ("space", free < least and inodes != 0),
        ("inodes", inodes is not None and inodes < _LEAST_INODES),
    )
    return FolderState(next((name for name, has in problems if has), ""), at, device, free, inodes)
