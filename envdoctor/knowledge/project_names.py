"""The other names under which a project is published."""

from fnmatch import fnmatchcase
from typing import Literal

from envdoctor.base.text import canonical_name
from envdoctor.knowledge import table


def name_on_pypi(conda_name: str) -> str:
    return canonical_name(table("project_names")["conda"]["renamed"].get(conda_name, conda_name))


def conda_kind(conda_name: str) -> Literal["python", "other", "unknown"]:
    """Whether a conda package is one that pip could install too."""
    conda = table("project_names")["conda"]
    if conda_name in conda["renamed"] or canonical_name(conda_name) in conda["python"]:
        return "python"
    is_other = any(fnmatchcase(conda_name, pattern) for pattern in conda["other"])
    return "other" if is_other else "unknown"


def twins_of(name: str) -> list[str]:
    """The projects that install the same modules as this one."""
    groups = table("project_names")["twins"]["groups"]
    return [twin for group in groups if name in group for twin in group if twin != name]


def meant_by(name: str) -> str | None:
    """The project that people mean by a name that pip cannot install, such as `sklearn`."""
    meant: str | None = table("project_names")["misnomers"].get(name)
    return meant
