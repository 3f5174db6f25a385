"""What the examination finds, before it is given a command."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Literal, NamedTuple

from envdoctor import Distribution, Fix, Step, shell


class Owner(NamedTuple):
    """The package of conda's or of the system's that a file belongs to."""

    manager: str
    """`conda` or `system`."""
    package: str = ""
    """As its manager takes it; empty if it is not known."""
    prefix: Path | None = None


class Reinstall(NamedTuple):
    distribution: Distribution
    in_the_way: tuple[Path, ...] = ()
    """What the installer would choke on, or leave behind as a duplicate."""
    same_version: bool = True
    source: tuple[str, ...] = ()
    """The installer's arguments; none if the target's installer cannot do it."""


class MetadataFault(NamedTuple):
    subject: str
    message: str
    path: Path
    """The record or file that would have to change."""
    evidence: tuple[str, ...] = ()
    repair: Fix | None = None
    """Without a command if it has steps, since that depends on whose folder it is."""
    reinstall: Reinstall | None = None
    explains: tuple[str, ...] = ()
    stops_python: bool = False
    harmless: bool = False
    if_managed: Literal["fault", "note", "usual"] = "fault"
    """What it amounts to in a package of conda's or of the system's."""
    owner: Owner | None = None
    lost: tuple[Reinstall, ...] = ()
    """The packages that will be missing once `repair` has moved their remains aside."""
    spare_names: Mapping[Path, Path] = MappingProxyType({})
    """Where a shell command can move what is in the way, or what `repair` moves aside."""


def repair(description: str, *steps: Step) -> Fix:
    return Fix(description, steps=steps)


def allow_reading(path: Path) -> Fix:
    command = None if shell.POWERSHELL else shell.command("chmod", "-R", "a+rX", path)
    return Fix("As its owner or root, let this user read it", command)
