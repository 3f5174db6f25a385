"""Ways to get the right library loaded. A change of variable is tried before it is offered."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from envdoctor import (
    CondaRecords,
    Distribution,
    Fix,
    Interpreter,
    System,
    listed,
    shell,
    text_or_empty,
    version_numbers,
)
from envdoctor.facts.imports.impact import Impact
from envdoctor.facts.imports.loader_errors import Failure
from envdoctor.facts.native.binaries import wheel_tags
from envdoctor.facts.native.survey import Obstacle
from envdoctor.native import Importer, Loader
from envdoctor_checks.native.libraries.system_packages import (
    dpkg_has,
    gcc_that_has,
    row_for,
    system_package,
)

_LOCAL_FOLDERS = ("/usr/local/lib", "/usr/local/lib64", "/usr/local/cuda/lib64")
_UNREADABLE = " cannot be read"
_OPENCV_WINDOWS = ("imshow(", "namedWindow(", "waitKey(")


class Cures(NamedTuple):
    impact: Impact
    loader: Loader
    importer: Importer
    system: System
    interpreter: Interpreter

    def for_missing(self, sonames: list[str], group: list[Failure]) -> list[Fix]:
        packages = [each.package for each in group]
        fixes = [*self._found_elsewhere(sonames[0], group[0]), *self._from_system(sonames)]
        if headless := self.headless_opencv(packages):
            name = packages[0].name
            is_wanted = self.impact.source_mentions(*_OPENCV_WINDOWS)
            fixes.insert(len(fixes) if is_wanted or self.impact.required_by(name) else 0, headless)
        if not fixes and (_is_listed(sonames[0], packages[0]) or _was_built_here(packages[0])):
            fixes.append(self.impact.reinstall("Install it again", packages, "--no-cache-dir"))
        find = f"Install whatever provides {sonames[0]}, or add its folder to LD_LIBRARY_PATH"
        return fixes or [Fix(find)]

    def for_wrong_copy(self, obstacle: Obstacle, group: list[Failure]) -> list[Fix]:
        packages, winner = [each.package for each in group], obstacle.winner
        if obstacle.detail.endswith(_UNREADABLE):  # as after `sudo pip install` with a strict umask
            file = obstacle.detail.removesuffix(_UNREADABLE)
            return [Fix("Let everyone read it", self.system.as_root("chmod", "a+r", file))]
        fixes = list(self._stop_finding_it(obstacle, group[0]))
        if obstacle.library in ("libc.so.6", "libm.so.6") and not fixes:
            return self._for_old_glibc(obstacle, packages)
        if winner and not fixes:
            fixes += [*self._from_conda(obstacle), *self._preload_another(obstacle, group[0])]
        is_own = not winner or winner.path.startswith(str(packages[0].location))
        if is_own or (_was_built_here(packages[0]) and obstacle.kind != "damaged"):
            fixes.append(self.impact.reinstall("Install it again", packages, "--no-cache-dir"))
        elif obstacle.kind == "damaged" and winner and winner.reason == "ld.so.cache":
            fixes += self._from_system([obstacle.library], reinstall=True)
        newer = f"Use a system or image with a newer {obstacle.library}, or an older release of it"
        return fixes or [Fix("Replace that file" if obstacle.kind == "damaged" else newer)]

    def for_wrong_build(self, packages: list[Distribution]) -> list[Fix]:
        return self._leave_pythonpath(packages) or [
            self.impact.reinstall("Install a build for this Python", packages, "--no-cache-dir"),
            Fix("If that version has no build for this Python, install a newer one"),
        ]

    def _leave_pythonpath(self, packages: list[Distribution]) -> list[Fix]:
        """For packages that only PYTHONPATH brings in, from another Python's folder."""
        entries = self.interpreter.pythonpath
        foreign = {package.location for package in packages}
        if not foreign <= set(entries) - set(self.interpreter.path):
            return []
        kept = [str(entry) for entry in entries if entry not in foreign]
        fix = _setting(
            f"Take {listed(sorted(map(str, foreign)))} off PYTHONPATH", "PYTHONPATH", kept
        )
        records = self.impact.packages.records
        here = {package.name for package in records if package.location not in foreign}
        absent = [package.name for package in packages if package.name not in here]
        install = self.impact.installer.install("", *absent).command
        if absent and install and fix.command:
            description = f"{fix.description}, and install {listed(absent)} for this Python"
            return [Fix(description, shell.chain(fix.command, install))]
        return [fix]

    def _cures(self, failure: Failure, variable: str, entries: list[str]) -> bool:
        """Whether the import gets past this library. A later, different failure is another's."""
        changed = {variable: ":".join(entries)}
        trial = self.importer.try_import(failure.trial.module, variables=changed)
        obstacle = failure.obstacle
        again = trial.text == failure.trial.text or trial.mentions(obstacle.library)
        return not trial.failed or not again

    def _entries(self, variable: str) -> list[str]:
        setting = self.interpreter.variables.get(variable, "")
        return re.split("[: ]" if variable == "LD_PRELOAD" else "[:;]", setting) if setting else []

    def _stop_finding_it(self, obstacle: Obstacle, failure: Failure) -> Iterator[Fix]:
        variable = obstacle.winner.reason if obstacle.winner else ""
        if variable not in ("LD_LIBRARY_PATH", "LD_PRELOAD"):
            return
        entries = self._entries(variable)
        if variable == "LD_PRELOAD":
            stem = obstacle.library.partition(".so")[0]
            culprits = [entry for entry in entries if os.path.basename(entry).startswith(stem)]
        else:
            folders = zip(entries, self.loader.library_path, strict=True)
            files = ((entry, f"{folder}/{obstacle.library}") for entry, folder in folders)
            culprits = [e for e, f in files if os.path.exists(f) and not self._serves(f, obstacle)]
        kept = [entry for entry in entries if entry not in culprits]
        if culprits and self._cures(failure, variable, kept):
            shown = listed([entry or "the empty entry" for entry in culprits])
            yield _setting(f"Take {shown} off {variable}", variable, kept)

    def _serves(self, path: str, obstacle: Obstacle) -> bool:
        elf = self.loader.read(path)
        is_winner = obstacle.winner and os.path.realpath(obstacle.winner.path)
        if not elf or not self.loader.suits(elf) or os.path.realpath(path) == is_winner:
            return False
        return obstacle.kind != "version" or obstacle.detail in elf.version_definitions

    def _off_the_path(self, soname: str, package: Distribution) -> list[str]:
        """Folders that often hold a library and that the loader does not search."""
        conda = self.interpreter.variables.get("CONDA_PREFIX")
        prefixes = filter(None, (self.interpreter.prefix, self.interpreter.base_prefix, conda))
        folders = (*(f"{prefix}/lib" for prefix in prefixes), *_LOCAL_FOLDERS)
        files = [f"{folder}/{soname}" for folder in folders]
        listed_at = re.findall(rf"^(.*/{re.escape(soname)}),", _record(package), re.M)
        return list(dict.fromkeys([*(f"{package.location}/{p}" for p in listed_at), *files]))

    def _preload_another(self, obstacle: Obstacle, failure: Failure) -> Iterator[Fix]:
        copies = [copy.path for copy in self.loader.copies(obstacle.library, obstacle.chain)]
        for path in (*copies, *self._off_the_path(obstacle.library, failure.package)):
            entries = [path, *self._entries("LD_PRELOAD")]
            usable = " " not in path and self._serves(path, obstacle)
            if usable and self._cures(failure, "LD_PRELOAD", entries):
                command = shell.prepend_to_variable("LD_PRELOAD", path)
                yield Fix(f"Load {path} in its place", command)
                return

    def _found_elsewhere(self, soname: str, failure: Failure) -> Iterator[Fix]:
        for path in self._off_the_path(soname, failure.package):
            folder = os.path.dirname(path)
            entries = [folder, *self._entries("LD_LIBRARY_PATH")]
            usable = self._serves(path, failure.obstacle)
            if usable and self._cures(failure, "LD_LIBRARY_PATH", entries):
                command = shell.prepend_to_variable("LD_LIBRARY_PATH", folder)
                yield Fix(f"Let the loader search {folder}, which has it", command)
                return

    def _from_system(self, sonames: list[str], reinstall: bool = False) -> Iterator[Fix]:
        rows = [row_for(soname) for soname in sonames]
        family = self.system.family or ""
        found = [system_package(soname, family) for soname in sonames]
        names = list(dict.fromkeys(filter(None, found)))
        reinstall = reinstall or any(map(dpkg_has, names))  # or apt would see nothing to do
        command = self.system.install({family: " ".join(names)}, reinstall=reinstall)
        if command and found[0]:
            yield Fix(f"Install the system's {listed(names)}", command)
        from_conda = list(dict.fromkeys(row["conda"] for row in rows if "conda" in row))
        if self.impact.installer.conda and "conda" in rows[0]:
            description = f"Install conda-forge's {listed(from_conda)}, which needs no root"
            yield self.impact.installer.conda_install(description, "-c", "conda-forge", *from_conda)
        if "advice" in rows[0]:
            yield Fix(rows[0]["advice"])

    def _from_conda(self, obstacle: Obstacle) -> Iterator[Fix]:
        installer = self.impact.installer
        needed = gcc_that_has(obstacle.detail)
        if not installer.conda or obstacle.library != "libstdc++.so.6" or not needed:
            return
        records = CondaRecords(installer.prefix).packages
        installed = (record for record in records if record.name in ("libstdcxx", "libstdcxx-ng"))
        if all(version_numbers(distribution.version) < (needed,) for distribution in installed):
            description = "Give the environment a newer libstdc++"
            yield installer.conda_install(
                description, "-c", "conda-forge", f"libstdcxx-ng>={needed}"
            )

    def headless_opencv(self, packages: list[Distribution]) -> Fix | None:
        names = {package.name for package in packages}
        if not all(re.fullmatch(r"opencv(-contrib)?-python(-headless)?", name) for name in names):
            return None
        everything = [
            package for package in self.impact.packages if package.name.startswith("opencv-")
        ]
        variants = [
            variant for variant in everything if re.search(r"-python(-headless)?$", variant.name)
        ]
        if all(variant.name.endswith("-headless") for variant in variants):
            return None
        kept = min(
            variants, key=lambda variant: variant.name
        )  # contrib, which has all of the other
        headless = kept.name.removesuffix("-headless") + "-headless"
        return self.impact.installer.sequence(
            f"Use {headless}, which is the same without windows and needs no system library",
            ("uninstall", *(variant.name for variant in variants)),
            ("install", "--no-deps", f"{headless}=={kept.version}"),
        )

    def _for_old_glibc(self, obstacle: Obstacle, packages: list[Distribution]) -> list[Fix]:
        needed = obstacle.detail.removeprefix("GLIBC_")
        fixes = [Fix(f"Use a system or image with glibc {needed} or later, or an older release")]
        # pip takes no wheel whose tag asks for too new a glibc, so such a one was copied here.
        tags = re.findall(r"manylinux_(\d+)_(\d+)", wheel_tags(packages[0]))
        honest = tags and min((int(a), int(b)) for a, b in tags) >= version_numbers(needed)[:2]
        if honest or _was_built_here(packages[0]):
            again = "Install a build for this system's glibc"
            fixes.insert(0, self.impact.reinstall(again, packages, "--no-cache-dir"))
        return fixes


def _setting(description: str, variable: str, entries: list[str]) -> Fix:
    if not any(entries):
        return Fix(description, shell.unset_variable(variable))
    return Fix(description, shell.set_variable(variable, ":".join(entries)))


def _record(package: Distribution) -> str:
    return text_or_empty(package.record / "RECORD")


def _is_listed(soname: str, package: Distribution) -> bool:
    return f"/{soname}," in _record(package)


def _was_built_here(package: Distribution) -> bool:
    """Indexes take no plain `linux_*` wheel: pip compiled it, against the libraries of that day."""
    is_pips = package.installer not in ("conda", "system")
    return is_pips and "-linux_" in wheel_tags(package)
