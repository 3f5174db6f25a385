"""Ways to get the right library loaded."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from envdoctor import (
    CondaInstall,
    Distribution,
    Fix,
    Install,
    Interpreter,
    Packages,
    Reinstall,
    RemoveEntry,
    System,
    Uninstall,
    listed,
    shell,
    version_numbers,
    wish,
)
from envdoctor.facts.packages.graph import DependencyGraph
from envdoctor.knowledge.system_packages import packages_providing
from envdoctor.source import Source
from envdoctor_checks.native.libraries.faults import C_LIBRARIES, LibraryFault
from envdoctor_checks.native.libraries.system_packages import gcc_that_has, system_package

_UNREADABLE = " cannot be read"
_OPENCV = r"opencv(-contrib)?-python(-headless)?"
_OPENCV_WINDOWS = ("imshow(", "namedWindow(", "waitKey(")


class LibraryFixes(NamedTuple):
    packages: Packages
    graph: DependencyGraph
    interpreter: Interpreter
    system: System
    source: Source | None
    has_conda: bool

    def for_missing(self, fault: LibraryFault) -> list[Fix]:
        fixes = list(self._from_system(fault.missing, reinstall=fault.dpkg_has_it))
        if folder := os.path.dirname(fault.good_copy):
            command = shell.prepend_to_variable("LD_LIBRARY_PATH", folder)
            fixes.insert(0, Fix(f"Let the loader search {folder}, which has it", command))
        if headless := self.headless_opencv(fault.packages):
            files = self.source.files.values() if self.source else ()
            has_windows = any(word in file.text for file in files for word in _OPENCV_WINDOWS)
            is_needed = has_windows or self.graph.required_by(fault.packages[0].name)
            fixes.insert(len(fixes) if is_needed else 0, headless)
        if not fixes and (fault.is_listed or _was_built_here(fault)):
            fixes.append(_again("Install it again", fault.packages))
        find = f"Install whatever provides {fault.missing[0]}, or add its folder to LD_LIBRARY_PATH"
        return fixes or [Fix(find)]

    def for_wrong_copy(self, fault: LibraryFault) -> list[Fix]:
        obstacle, winner = fault.obstacle, fault.obstacle.winner
        if obstacle.detail.endswith(_UNREADABLE):  # as after `sudo pip install` with a strict umask
            file = obstacle.detail.removesuffix(_UNREADABLE)
            return [Fix("Let everyone read it", self.system.as_root("chmod", "a+r", file))]
        if winner and fault.bad_entries:
            fixes = [wish("", *(RemoveEntry(winner.reason, entry) for entry in fault.bad_entries))]
        elif obstacle.library in C_LIBRARIES:
            return _for_old_glibc(fault)
        else:
            fixes = list(self._another_copy(fault))
        is_own = not winner or winner.path.startswith(str(fault.packages[0].location))
        if is_own or (_was_built_here(fault) and obstacle.kind != "damaged"):
            fixes.append(_again("Install it again", fault.packages))
        elif obstacle.kind == "damaged" and winner and winner.reason == "ld.so.cache":
            fixes += self._from_system([obstacle.library], reinstall=True)
        newer = f"Use a system or image with a newer {obstacle.library}, or an older release of it"
        return fixes or [Fix("Replace that file" if obstacle.kind == "damaged" else newer)]

    def for_wrong_build(self, packages: list[Distribution]) -> list[Fix]:
        foreign = {package.location for package in packages}
        if not foreign <= set(self.interpreter.pythonpath) - set(self.interpreter.path):
            return [
                _again("Install a build for this Python", packages),
                Fix("If that version has no build for this Python, install a newer one"),
            ]
        # Only PYTHONPATH brings them in, from another Python's folder.
        here = {record.name for record in self.packages.records if record.location not in foreign}
        absent = [package.name for package in packages if package.name not in here]
        removals = (RemoveEntry("PYTHONPATH", folder) for folder in sorted(foreign))
        return [wish("", *removals, *map(Install, absent))]

    def headless_opencv(self, packages: list[Distribution]) -> Fix | None:
        variants = sorted(p.name for p in self.packages if re.fullmatch(_OPENCV, p.name))
        only_opencv = all(package.name in variants for package in packages)
        if not only_opencv or all(name.endswith("-headless") for name in variants):
            return None
        kept = self.packages.get(variants[0]) or packages[0]  # contrib has all of the other
        headless = kept.name.removesuffix("-headless") + "-headless"
        return wish(
            f"Use {headless}, which is the same without windows and needs no system library",
            *map(Uninstall, variants),
            Install(f"{headless}=={kept.version}", dependencies=False),
        )

    def _another_copy(self, fault: LibraryFault) -> Iterator[Fix]:
        is_cxx = self.has_conda and fault.obstacle.library == "libstdc++.so.6"
        if is_cxx and (gcc := gcc_that_has(fault.obstacle.detail)) and fault.conda_gcc < (gcc,):
            newer = CondaInstall(f"libstdcxx-ng>={gcc}", "conda-forge")
            yield wish("Give the environment a newer libstdc++", newer)
        if fault.good_copy:
            command = shell.prepend_to_variable("LD_PRELOAD", fault.good_copy)
            yield Fix(f"Load {fault.good_copy} in its place", command)

    def _from_system(self, sonames: list[str], *, reinstall: bool) -> Iterator[Fix]:
        rows, family = list(map(packages_providing, sonames)), self.system.family or ""
        found = [system_package(soname, family) for soname in sonames]
        names = list(dict.fromkeys(filter(None, found)))
        command = self.system.install({family: " ".join(names)}, reinstall=reinstall)
        if command and found[0]:
            yield Fix(f"Install the system's {listed(names)}", command)
        if self.has_conda and "conda" in rows[0]:
            specs = list(dict.fromkeys(row["conda"] for row in rows if "conda" in row))
            description = f"Install conda-forge's {listed(specs)}, which needs no root"
            yield wish(description, *(CondaInstall(spec, "conda-forge") for spec in specs))
        if "advice" in rows[0]:
            yield Fix(rows[0]["advice"])


def _for_old_glibc(fault: LibraryFault) -> list[Fix]:
    needed = fault.obstacle.detail.removeprefix("GLIBC_")
    fixes = [Fix(f"Use a system or image with glibc {needed} or later, or an older release")]
    # pip takes no wheel whose tag asks for too new a glibc, so such a one was copied here.
    tags = re.findall(r"manylinux_(\d+)_(\d+)", fault.wheel_tags)
    honest = tags and min((int(a), int(b)) for a, b in tags) >= version_numbers(needed)[:2]
    if honest or _was_built_here(fault):
        fixes.insert(0, _again("Install a build for this system's glibc", fault.packages))
    return fixes


def _again(description: str, packages: list[Distribution]) -> Fix:
    # One that no installer has a record of must not cost the others their command.
    recorded = [package for package in packages if package.installer not in ("hand", "system")]
    reinstalls = (Reinstall(package, rebuild=True) for package in recorded or packages)
    return wish(description, *reinstalls)


def _was_built_here(fault: LibraryFault) -> bool:
    """Indexes take no plain `linux_*` wheel: pip compiled it, against the libraries of that day."""
    is_pips = fault.packages[0].installer not in ("conda", "system")
    return is_pips and "-linux_" in fault.wheel_tags
