"""Finds the project's requirement files, and tells from their names what each is for."""

import contextlib
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from envdoctor.base.files import each_name_in, names_in
from envdoctor.facts.project.model import Project, Role
from envdoctor.model.declarations import probe
from envdoctor.model.settings import Settings

_MAIN_WORDS = {"base", "common", "core", "default", "main", "prod", "production", "runtime"}
_OTHER_TOOLS = {"apk", "apt", "brew", "conda", "deb", "mamba", "rpm", "system", "yum"}
_SYSTEMS = {
    "linux": {"linux"},
    "darwin": {"darwin", "mac", "macos", "osx"},
    "win32": {"win", "win64", "windows"},
}
_SIDE_WORDS = (
    "all bench build check ci constraint contrib cov debug demo dev doc eval example extra format "
    "full lint local mypy notebook opt pre readthedocs release rtd sphinx style test tool tox typ"
)
_TELLING_NAMES = r"requirements|^(pyproject|environment|setup)"  # a data set may lie beside them


@probe
def find_project(settings: Settings) -> Project:
    if settings.project.resolve() == Path(__file__).resolve().parents[3]:
        return Project(settings.project)  # envdoctor's own checkout asks nothing of the target
    return read_project(settings.project, settings.variables)


def read_project(folder: Path, variables: Mapping[str, str]) -> Project:
    names = sorted(filter(re.compile(_TELLING_NAMES, re.I).search, each_name_in(folder)))
    files = [found for found in _files(folder, names) if not _is_for_another_tool(found[0])]
    files.sort(key=lambda found: found[1] != "main")
    if not files:
        return Project(folder)
    from envdoctor.facts.project.collector import Collector, TooMuch

    # setup.py would have to be run to tell what it requires, so the lists beside it are extras.
    has_setup = "setup.py" in names
    collector = Collector(folder, variables)
    if has_setup:  # OpenMMLab's requirements.txt gathers test.txt and optional.txt too
        collector.extras = {file for file, role in files if role == "optional"}
    with contextlib.suppress(TooMuch):
        for file, role in files:
            if file.suffix.lower() == ".toml":
                from envdoctor.facts.project.pyproject import read_pyproject

                read_pyproject(collector, file)
            elif file.suffix.lower() == ".txt":
                from envdoctor.facts.project.pip_files import PipFiles

                extra = has_setup and role == "alternative"
                PipFiles(collector, file, "optional" if extra else role).read_root()
            else:
                from envdoctor.facts.project.conda import read_environment

                read_environment(collector, file, role)
    return collector.result()


def _files(folder: Path, names: list[str]) -> Iterator[tuple[Path, Role]]:
    for name in names:
        stem, _, suffix = name.lower().rpartition(".")
        if name.startswith("."):
            continue
        if (stem, suffix) == ("pyproject", "toml"):
            yield folder / name, "main"
        elif suffix == "txt" and stem.startswith("requirements"):
            yield folder / name, _role(stem.removeprefix("requirements"))
        elif suffix == "txt" and stem.endswith("requirements") and _role(stem[:-12]) == "optional":
            yield folder / name, "optional"
        elif suffix in ("yml", "yaml") and re.match(r"environment($|[-_.])", stem):
            optional = _role(stem.removeprefix("environment")) == "optional"
            yield folder / name, "optional" if optional else "alternative"
        elif name.lower() == "requirements":
            for inner in sorted(names_in(folder / name)):
                if inner.lower().endswith(".txt") and not inner.lower().startswith((".", "readme")):
                    yield (
                        folder / name / inner,
                        _role(inner.lower()[:-4].replace("requirements", "")),
                    )


def _is_for_another_tool(file: Path) -> bool:
    """requirements-apt.txt and requirements/conda.txt are not pip's."""
    words = file.stem.lower().replace("_", "-").replace(".", "-").split("-")
    return file.suffix.lower() == ".txt" and not _OTHER_TOOLS.isdisjoint(words)


def _role(label: str) -> Role:
    words = set(re.findall(r"[a-z0-9]+", label))
    if words <= _MAIN_WORDS:
        return "main"
    aside = any(word.startswith(tuple(_SIDE_WORDS.split())) for word in words)
    foreign = any(words & names for system, names in _SYSTEMS.items() if system != sys.platform)
    return "optional" if aside or foreign else "alternative"
