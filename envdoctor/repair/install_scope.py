"""The files that an installer may change, which its backup must cover."""

import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from envdoctor.base.units import MIB
from envdoctor.facts.packages.file_lists import top_levels_of
from envdoctor.facts.python.target import is_conda_prefix
from envdoctor.model.settings import Settings
from envdoctor.repair.environment import Environment
from envdoctor.repair.write_policy import JOURNAL_FOLDER, WritePolicy

Command = Sequence[str]
# In a prefix: other environments, caches, checkouts and the data of running programs.
_NOT_INSTALLED = (JOURNAL_FOLDER, "envs", "pkgs", "conda-bld", "src", "var", "tmp")
_PROJECT_FILES = {
    "uv": ("pyproject.toml", "uv.lock"),
    "poetry": ("pyproject.toml", "poetry.lock"),
    "pdm": ("pyproject.toml", "pdm.lock"),
    "pixi": ("pyproject.toml", "pixi.toml", "pixi.lock"),
}
_PROJECT_OPTIONS = ("--project", "--directory", "-C", "-P", "--manifest-path")
_LARGEST_COPY = MIB // 16


class InstallScope(NamedTuple):
    """All its paths are real."""

    roots: tuple[Path, ...]
    left_out: frozenset[Path]
    site_folders: tuple[Path, ...]
    project_files: frozenset[Path]
    recorded_modules: frozenset[str]
    out_of_reach: frozenset[Path] = frozenset()
    """Folders that the installer cannot change. Their files are listed, and not kept."""

    def needs_copy(self, file: Path, size: int) -> bool:
        """Whether an installer may write into it, which a hard link would not survive.

        Installers remove a package's files before they write new ones. They edit .pth files,
        project files and conda's history, and may write over what no record lists.
        """
        text = str(file)
        for folder in self.site_folders:
            if text.startswith(head := f"{folder}{os.sep}"):
                top, is_nested, _ = text[len(head) :].partition(os.sep)
                return not is_nested or top.partition(".")[0] not in self.recorded_modules
        return size <= _LARGEST_COPY or file in self.project_files or file.name == "history"


def scope_of(
    commands: Sequence[Command], environment: Environment, policy: WritePolicy, settings: Settings
) -> InstallScope:
    sites = [*map(_real, _site_folders(environment))]
    prefixes = {*_conda_prefixes(commands, settings)}
    if policy.prefix and policy.prefix in map(_real, policy.folders):
        prefixes.add(policy.prefix)
    launchers = [_real(folder) for site in sites if (folder := _launchers_beside(site))]
    records = [policy.prefix / "conda-meta"] if policy.prefix else []
    project_files = frozenset(map(_real, _project_files(commands, settings)))
    lists = environment.file_lists
    modules = (top_levels_of(p, lists.of(p)) for p in environment.packages.records)
    return InstallScope(
        (*sorted(prefixes), *sites, *launchers, *records, *sorted(project_files)),
        frozenset(prefix / name for prefix in prefixes for name in _NOT_INSTALLED),
        tuple(sites),
        project_files,
        frozenset(itertools.chain.from_iterable(modules)),
    )


def project_tool(command: Command) -> str | None:
    """Returns `uv`, `poetry`, `pdm` or `pixi` if the command may edit that tool's project."""
    words = command[2:] if command[1:2] == ("-m",) else command
    name = Path(words[0]).stem.lower() if words else ""
    return name if name in _PROJECT_FILES and "pip" not in words[1:2] else None


def option_values(words: Command, *options: str) -> Iterator[str]:
    """Yields the values of `--option VALUE` and `--option=VALUE`."""
    for word, following in itertools.zip_longest(words, words[1:], fillvalue=""):
        name, equals, value = word.partition("=")
        if name in options:
            yield value if equals else following


def _site_folders(environment: Environment) -> list[Path]:
    """With the user's, to which pip falls back outside a venv, even if it is not there yet."""
    site, interpreter = environment.site, environment.startup.interpreter
    folders = [folder for folder in (site.own if site else ()) if os.access(folder, os.W_OK)]
    if interpreter and interpreter.user_site and interpreter.prefix == interpreter.base_prefix:
        folders.append(interpreter.user_site)
    return folders


def _launchers_beside(site: Path) -> Path | None:
    if len(site.parents) < 3:
        return None
    if os.name == "nt":
        return site.parents[1 if site.parent.name.lower() == "lib" else 0] / "Scripts"
    return None if site.parents[2] == Path("/usr") else site.parents[2] / "bin"


def _conda_prefixes(commands: Sequence[Command], settings: Settings) -> Iterator[Path]:
    for command in commands:
        for value in option_values(command, "-p", "--prefix"):
            if is_conda_prefix(settings.working_folder / value):
                yield _real(settings.working_folder / value)


def _project_files(commands: Sequence[Command], settings: Settings) -> Iterator[Path]:
    """A workspace keeps its lock in a folder above the project's."""
    for command in commands:
        names = _PROJECT_FILES.get(project_tool(command) or "", ())
        named = (settings.working_folder / v for v in option_values(command, *_PROJECT_OPTIONS))
        for start in (settings.project, settings.working_folder, *named):
            yield from (folder / name for folder in (start, *start.parents) for name in names)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
