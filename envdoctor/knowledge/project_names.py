"""The other names under which a project is published."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from envdoctor.base.files import load_table
from envdoctor.base.text import canonical_name


def name_on_pypi(conda_name: str) -> str:
    return canonical_name(_table()["conda"]["renamed"].get(conda_name, conda_name))


def conda_kind(conda_name: str) -> Literal["python", "other", "unknown"]:
    """Whether a conda package is one that pip could install too."""
    conda = _table()["conda"]
    if conda_name in conda["renamed"] or canonical_name(conda_name) in conda["python"]:
        return "python"
    return (
        "other"
        if any(fnmatchcase(conda_name, pattern) for pattern in conda["other"])
        else "unknown"
    )


def twins_of(name: str) -> list[str]:
    """The projects that install the same modules as this one."""
    groups = _table()["twins"]["groups"]
    return [twin for group in groups if name in group for twin in group if twin != name]


def meant_by(name: str) -> str | None:
    """The project that people mean by a name that pip cannot install, such as `sklearn`."""
    meant: str | None = _table()["misnomers"].get(name)
    return meant


def _table() -> dict[str, Any]:
    return load_table(Path(__file__).with_name("project_names.toml"))
