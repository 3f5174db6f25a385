"""The operating system, and how to install one of its packages."""

import os
import platform
import sys
from collections.abc import Mapping
from typing import NamedTuple

from envdoctor.base import shell
from envdoctor.base.files import text_or_empty
from envdoctor.facts.python.target import find_program
from envdoctor.model.declarations import probe
from envdoctor.model.settings import Settings

# Bit numbers, from capabilities(7) and linux/capability.h.
MOUNT, RAISE_LIMITS = 21, 24
_FAMILIES = {
    **dict.fromkeys(("debian", "ubuntu"), "apt"),
    **dict.fromkeys(("fedora", "rhel", "centos", "amzn", "azurelinux", "openeuler"), "dnf"),
    **dict.fromkeys(("suse", "opensuse", "sles"), "zypper"),
    "alpine": "apk",
    "arch": "pacman",
}
# By package manager: its words for installing, and for installing again.
_INSTALL = {
    "apt-get": ("install -y", "install -y --reinstall"),
    **dict.fromkeys(("dnf", "microdnf", "yum"), ("install -y", "reinstall -y")),
    "zypper": ("--non-interactive install", "--non-interactive install --force"),
    "apk": ("add", "fix"),
    "pacman": ("-S --needed --noconfirm", "-S --noconfirm"),
    "brew": ("install", "reinstall"),
}


class System(NamedTuple):
    kind: str
    """`linux`, `windows`, `macos`, or sys.platform."""
    name: str
    """`Debian GNU/Linux 12 (bookworm)`."""
    distribution: str
    """os-release's ID."""
    release: str
    """os-release's VERSION_ID."""
    machine: str
    family: str | None
    """Whose package names apply: `apt`, `dnf`, `zypper`, `apk`, `pacman` or `brew`."""
    package_manager: str | None
    is_root: bool
    in_container: bool

    def as_root(self, *words: shell.Word) -> str:
        plain = self.is_root or self.kind == "windows"
        return shell.command(*words) if plain else shell.command("sudo", *words)

    def install(self, names: Mapping[str, str], *, reinstall: bool = False) -> str | None:
        """Returns the command for `{"apt": "libgl1", "dnf": "mesa-libGL"}`.

        Spaces separate packages.
        """
        manager, packages = self.package_manager, names.get(self.family or "", "").split()
        if not manager or not packages:
            return None
        first_time, again = _INSTALL[manager]
        run = shell.command if manager == "brew" else self.as_root
        command = run(manager, *(again if reinstall else first_time).split(), *packages)
        # Container images ship without package lists.
        return shell.chain(run(manager, "update"), command) if manager == "apt-get" else command


@probe
def identify_system(settings: Settings) -> System:
    kind = {"win32": "windows", "darwin": "macos"}.get(sys.platform, sys.platform)
    release = _os_release() if kind == "linux" else {}
    relatives = f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".lower().split()
    families = (_FAMILIES[name] for name in relatives if name in _FAMILIES)
    family = "brew" if kind == "macos" else next(families, None)
    manager = "apt-get" if family == "apt" else family
    if family == "dnf":
        present = (m for m in ("dnf", "microdnf", "yum") if find_program(m, settings.variables))
        manager = next(present, "dnf")
    marks = any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv", "/.singularity.d")))
    announced = any(name in settings.variables for name in ("container", "KUBERNETES_SERVICE_HOST"))
    return System(
        kind=kind,
        name=release.get("PRETTY_NAME") or f"{platform.system()} {platform.release()}",
        distribution=release.get("ID", ""),
        release=release.get("VERSION_ID", ""),
        machine=platform.machine(),
        family=family,
        package_manager=manager,
        is_root=sys.platform != "win32" and os.geteuid() == 0,
        in_container=marks or announced,
    )


def has_capability(bit: int) -> bool:
    """Whether this process has it. Root in a container lacks most of root's powers."""
    mask = text_or_empty("/proc/self/status").partition("CapEff:")[2].split()[:1]
    return bool(mask and int(mask[0], 16) >> bit & 1)


def _os_release() -> dict[str, str]:
    text = text_or_empty("/etc/os-release") or text_or_empty("/usr/lib/os-release")
    pairs = (line.partition("=") for line in text.splitlines())
    return {key: value.strip().strip("\"'") for key, _, value in pairs}
