"""What Linux shows of NVIDIA's cards and driver files, without the driver's help."""

import os
import re
import sys
from typing import NamedTuple

from envdoctor.base.files import names_in, text_or_empty
from envdoctor.base.path_lists import entries_of
from envdoctor.facts.gpu.model import DriverState
from envdoctor.facts.gpu.state import NVML, has_device_files
from envdoctor.facts.host.system import System
from envdoctor.facts.native.library_folders import system_folders
from envdoctor.model.declarations import probe
from envdoctor.model.settings import Settings

NIX_LIBRARIES = "/run/opengl-driver/lib"
_PCI = "/sys/bus/pci/devices"
_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"
_PASSED_TO_A_GUEST = ("vfio-pci", "pci-stub")
# Where WSL2, GKE, Colab, Apptainer and NixOS put the host's driver libraries.
_MOUNTED_LIBRARIES = (
    "/usr/lib/wsl/lib",
    "/usr/local/nvidia/lib64",
    "/usr/lib64-nvidia",
    "/.singularity.d/libs",
    NIX_LIBRARIES,
)


class Card(NamedTuple):
    address: str
    module: str | None
    """The kernel module that drives it."""

    def __str__(self) -> str:
        driven = f"is driven by {self.module}" if self.module else "has no kernel driver"
        return f"the NVIDIA card at PCI {self.address} {driven}"


class Hardware(NamedTuple):
    """NVIDIA's cards and files. With a working driver, only `wsl` and `library_path` are read."""

    cards: tuple[Card, ...] = ()
    module_version: str | None = None
    """Of the NVIDIA kernel module that is running."""
    module_installed: bool | None = None
    """Whether the running kernel has one to load."""
    system_libraries_match: bool = False
    """The system's own NVML has the running module's version."""
    device_files: bool = False
    wsl: bool = False
    unused_libraries: str | None = None
    """A folder with the host's driver libraries, which the loader did not take."""
    library_path: frozenset[str] = frozenset()
    """The real paths of the folders on LD_LIBRARY_PATH."""


@probe
def look_at_hardware(state: DriverState, settings: Settings, system: System) -> Hardware:
    if system.kind != "linux":
        return Hardware()
    entries = filter(None, entries_of("LD_LIBRARY_PATH", settings.variables))
    hardware = Hardware(
        wsl="WSL_DISTRO_NAME" in settings.variables or os.path.exists("/dev/dxg"),
        library_path=frozenset(map(os.path.realpath, entries)),
    )
    if state.status == "working":
        return hardware
    version = _module_version()
    copies = (f"{folder}/libnvidia-ml.so.{version}" for folder in system_folders() if version)
    return hardware._replace(
        cards=_cards(),
        module_version=version,
        system_libraries_match=any(map(os.path.exists, copies)),
        module_installed=_module_installed() if state.broken else None,
        device_files=has_device_files(),
        unused_libraries=_unused_libraries(state.library),
    )


def _cards() -> tuple[Card, ...]:
    cards = []
    for address in sorted(names_in(_PCI)):
        device = f"{_PCI}/{address}"
        if text_or_empty(f"{device}/vendor").strip() != _NVIDIA:
            continue
        link = f"{device}/driver"
        module = os.path.basename(os.readlink(link)) if os.path.islink(link) else None
        is_gpu = text_or_empty(f"{device}/class").startswith(_DISPLAY_CLASS)
        if is_gpu and module not in _PASSED_TO_A_GUEST:
            cards.append(Card(address, module))
    return tuple(cards)


def _module_version() -> str | None:
    banner = text_or_empty("/proc/driver/nvidia/version").partition("\n")[0]
    found = re.search(r" (\d{3,}(?:\.\d+)+) ", banner) if banner else None
    return found[1] if found else text_or_empty("/sys/module/nvidia/version").strip() or None


def _module_installed() -> bool | None:
    if sys.platform == "win32":
        return None
    index = text_or_empty(f"/lib/modules/{os.uname().release}/modules.dep")
    # Debian calls it nvidia-current. nvidiafb and nvidia-wmi-ec-backlight are Linux's own.
    return bool(re.search(r"/nvidia[\w-]*[-_]uvm\.ko", index)) if index else None


def _unused_libraries(loaded: str | None) -> str | None:
    for folder in _MOUNTED_LIBRARIES:
        if os.path.exists(f"{folder}/{NVML}"):
            # WSL2's copy forwards to another under /usr/lib/wsl/drivers.
            own = ("/usr/lib/wsl/", os.path.realpath(f"{folder}/{NVML}"))
            return None if loaded and loaded.startswith(own) else folder
    return None
