"""What a check wants changed. The planner works out the commands."""

from pathlib import Path
from typing import NamedTuple

from envdoctor.model.distribution import Distribution
from envdoctor.model.repairs import Step


class Install(NamedTuple):
    """A Python package. Without a version, the one that suits all who require it."""

    requirement: str
    """As pip takes it: `timm`, `numpy<2`."""
    dependencies: bool = True
    """False leaves every other package as it is."""
    force: bool = False
    """Install it even if that version is there, and not from a cache."""
    index_url: str = ""
    """The only index that has this build."""
    find_links: str = ""
    """The only page that has this build."""
    from_source: bool = False
    """Compile it against the packages that are installed."""


class Reinstall(NamedTuple):
    """An installed package again, from where it came and by whoever installed it."""

    distribution: Distribution
    rebuild: bool = False
    """A cached wheel may be the very build that is wrong."""
    record_is_damaged: bool = False
    """The installer must not try to remove it first."""
    same_version: bool = True


class Uninstall(NamedTuple):
    name: str


class CondaInstall(NamedTuple):
    """A package under conda's own name, such as a C library. For a Python one, use `Install`."""

    spec: str
    channel: str = ""
    force: bool = False
    prefix: Path | None = None
    """Another environment than the target's, such as a venv's base."""


class RemoveEntry(NamedTuple):
    """One entry of a list such as PYTHONPATH or LD_PRELOAD."""

    variable: str
    entry: str | Path


class RemindOf(NamedTuple):
    """The only kind of wish in a finished fix: `envdoctor fix` prints its command afterwards."""

    description: str
    change: Reinstall


class RunCommand(NamedTuple):
    """A finished command among other wishes. `wish` makes one of a plain `Fix`."""

    command: str
    steps: tuple[Step, ...] = ()


Wish = Install | Reinstall | Uninstall | CondaInstall | RemoveEntry | RemindOf | RunCommand
