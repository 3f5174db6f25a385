"""What the examination of metadata works from, and what it finds."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Literal, NamedTuple

from envdoctor import (
    Children,
    Distribution,
    FileLists,
    MoveAside,
    Packages,
    Site,
    Startup,
    Step,
    shell,
)
from envdoctor_checks.packages.metadata.legacy_text import locale_codecs


class MetadataContext(NamedTuple):
    """The facts that the examination works from."""

    site: Site
    startup: Startup
    packages: Packages
    file_lists: FileLists
    children: Children
    variables: Mapping[str, str]
    project: Path | None = None

    @property
    def version(self) -> tuple[int, ...]:
        """The target's version; empty if it does not start."""
        return self.startup.interpreter.version if self.startup.interpreter else ()

    @property
    def locale(self) -> tuple[str, ...]:
        """The legacy codecs that the user's locale suggests."""
        interpreter = self.startup.interpreter
        return locale_codecs(interpreter.encodings.locale if interpreter else "", self.variables)


class Owner(NamedTuple):
    """The package of conda's or of the system's that a file belongs to."""

    manager: str
    """`conda` or `system`."""
    package: str = ""
    """As its manager takes it; empty if it is not known."""
    prefix: Path | None = None


class Repair(NamedTuple):
    """What would mend a fault. The check words the fix, which depends on whose folder it is."""

    description: str
    steps: tuple[Step, ...] = ()
    command: str | None = None
    """For what `envdoctor fix` cannot or may not do."""
    asks: bool = False
    """The file may be right for another shell or machine, so the steps need a yes."""
    project: Path | None = None
    """The folder that `envdoctor fix` must be given to find this repair."""


class MetadataFault(NamedTuple):
    subject: str
    message: str
    path: Path
    """The record or file that would have to change."""
    evidence: tuple[str, ...] = ()
    repair: Repair | None = None
    reinstall: Distribution | None = None
    """The package whose reinstall would mend it."""
    in_the_way: tuple[Path, ...] = ()
    """What the installer would then choke on, or leave behind as a duplicate."""
    same_version: bool = True
    """False if that release has the fault itself."""
    explains: tuple[str, ...] = ()
    stops_python: bool = False
    harmless: bool = False
    if_managed: Literal["fault", "note", "usual"] = "fault"
    """What it amounts to in a package of conda's or of the system's."""
    owner: Owner | None = None
    lost: tuple[Distribution, ...] = ()
    """The packages that will be missing once `repair` has moved their remains aside."""
    spare_names: Mapping[Path, Path] = MappingProxyType({})
    """Where a shell command can move what is in the way, or what `repair` moves aside."""

    @property
    def moved(self) -> list[Path]:
        """What `repair` moves aside."""
        steps = self.repair.steps if self.repair else ()
        return [step.path for step in steps if isinstance(step, MoveAside)]


def allow_reading(path: Path) -> Repair:
    command = None if shell.POWERSHELL else shell.command("chmod", "-R", "a+rX", path)
    return Repair("As its owner or root, let this user read it", command=command)
