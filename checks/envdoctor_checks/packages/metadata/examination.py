"""The probe that goes through every folder, start-up file and record."""

import functools
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envdoctor import (
    Children,
    CondaRecords,
    Distribution,
    FileLists,
    MoveAside,
    Packages,
    Settings,
    Site,
    Startup,
    find_program,
    listed,
    probe,
    read_distribution,
    shell,
)
from envdoctor.facts.packages.inventory import eggs_among
from envdoctor.facts.python.target import is_conda_prefix
from envdoctor_checks.packages.metadata.duplicates import examine_duplicates
from envdoctor_checks.packages.metadata.faults import (
    MetadataContext,
    MetadataFault,
    Owner,
    Repair,
    allow_reading,
)
from envdoctor_checks.packages.metadata.records import examine_record
from envdoctor_checks.packages.metadata.startup_files import examine_startup_files

_SYSTEM_FOLDERS = ("/usr/lib/", "/usr/lib64/", "/usr/share/", "/usr/libexec/")
_IMMUTABLE_STORES = ("/nix/store/", "/gnu/store/")
# How to ask who owns a path, and where the package's name is in the answer.
_OWNER_QUERIES = (
    (("dpkg-query", "-S"), r"^([a-z0-9][a-z0-9.+-]+)(?::\w+)?[:,] "),
    (("rpm", "-qf", "--queryformat", "%{NAME}\\n"), r"^([\w.+-]+)$"),
    (("pacman", "-Qqo"), r"^([\w.+@-]+)$"),
    (("apk", "info", "-W"), r"owned by (\S+?)-\d"),
)
_QUERY_TIMEOUT = 10.0


class MetadataFaults(NamedTuple):
    found: tuple[MetadataFault, ...] = ()


@probe
def examine_metadata(
    settings: Settings,
    site: Site,
    startup: Startup,
    packages: Packages,
    file_lists: FileLists,
    children: Children,
) -> MetadataFaults:
    context = MetadataContext(
        site, startup, packages, file_lists, children, settings.variables, settings.project
    )
    owners = _Owners(context)
    found: list[MetadataFault] = []
    for fault in itertools.chain(_of_folders(context), _of_records(context, settings)):
        owner = next(filter(None, map(owners.of, fault.moved or [fault.path])), None)
        if owner and fault.if_managed == "usual":
            continue
        # The same project, or file name, in a later folder.
        if any(fault.subject == earlier.subject for earlier in found):
            fault = fault._replace(subject=f"{fault.subject}:{fault.path.parent}")
        spare_names = {path: _spare_name(path) for path in (*fault.moved, *fault.in_the_way)}
        found.append(fault._replace(owner=owner, spare_names=spare_names))
    return MetadataFaults(tuple(found))


def _of_folders(context: MetadataContext) -> Iterator[MetadataFault]:
    site, interpreter = context.site, context.startup.interpreter
    for folder in site.folders:
        if not os.access(folder, os.R_OK | os.X_OK):
            message = f"{folder} cannot be read, so Python finds none of the packages in it"
            yield MetadataFault("permission", message, folder, repair=allow_reading(folder))
    startup_files = [
        folder / name
        for folder in site.folders
        for name in sorted(n for n in site.listings[folder] if n.endswith((".pth", ".egg-link")))
    ]
    yield from examine_startup_files(startup_files, context)
    for folder in site.listings:
        if names := _leftover_names(folder, site):
            yield _leftovers(folder, sorted(names), context)
    for egg, name, version in eggs_among(interpreter.path if interpreter else ()):
        if egg.parent in site.own:
            yield from _egg_beside_a_record(egg, name, version, context)


def _of_records(context: MetadataContext, settings: Settings) -> Iterator[MetadataFault]:
    namesakes: dict[tuple[Path, str], list[Distribution]] = {}
    for record in context.packages.records:
        namesakes.setdefault((record.location, record.name), []).append(record)
    superseded: list[Distribution] = []
    for records in namesakes.values():
        # Debian ships an egg-info and a dist-info for some projects.
        if records[1:] and any(record.installer != "system" for record in records):
            fault, kept = examine_duplicates(records, context)
            superseded += [record for record in records if record not in kept]
            if fault:
                yield fault
    if settings.errors_only:  # what is inside a record gives warnings only
        return
    for record in context.packages.records:
        if record not in superseded:
            yield from examine_record(record, context)


def _egg_beside_a_record(
    egg: Path, name: str, version: str, context: MetadataContext
) -> Iterator[MetadataFault]:
    """Yields a fault that `fix` leaves alone: each has its own code, so either may be meant."""
    beside = (r for r in context.packages.records if r.name == name and r.location == egg.parent)
    other = next(beside, None)
    if other and version not in ("", other.version):
        move = shell.move(egg, _spare_name(egg))
        yield MetadataFault(
            f"{name}:duplicate",
            f"{other.title} is installed twice ({other.version}, and {version} as an egg), so pip "
            "may report or remove another version than Python imports",
            egg,
            (str(other.record), str(egg)),
            Repair(f"Keep {other.version} and move the egg aside", command=move),
            explains=(f"version:{name}",),
            if_managed="usual",
        )


def _leftover_names(folder: Path, site: Site) -> list[str]:
    """Returns what an interrupted pip leaves: `~ame/` and `~ame-1.0.dist-info` for `name`.

    pip 19.0 began their names with `-`. In the user's own folders, `~notes` is the user's.
    """
    names = [name for name in site.listings[folder] if name.startswith(("~", "-"))]
    records = [name for name in names if name.lower().endswith((".dist-info", ".egg-info"))]
    if folder not in site.folders:
        return records
    return [name for name in names if name in records or os.path.isdir(folder / name)]


def _leftovers(folder: Path, names: list[str], context: MetadataContext) -> MetadataFault:
    """Returns one fault for the folder, since a leftover's name no longer says whose it was."""
    records = [name for name in names if name.lower().endswith("-info")]
    owners = (read_distribution(folder / name) for name in records)
    gone = [old for old in owners if "name" in old.headers and old.name not in context.packages]
    lost = {package.name: package for package in (*gone, *_emptied(folder, names, context))}
    consequence = "pip warns of an invalid distribution" if records else "it only takes up space"
    if lost:
        titles = listed([package.title for package in lost.values()])
        consequence = f"may have the only copy of {titles} there"
    # Records go last, so that after a kill the next run still knows what was lost.
    moves = (MoveAside(folder / name) for name in sorted(names, key=records.__contains__))
    return MetadataFault(
        "leftovers" if folder in context.site.own[:1] else f"leftovers:{folder}",
        f"An interrupted pip left {listed(names)} behind, and {consequence}",
        folder / names[0],
        (f"They are in {folder}",),
        Repair("Move them aside", tuple(moves)),
        lost=tuple(lost.values()),
    )


def _emptied(folder: Path, names: list[str], context: MetadataContext) -> Iterator[Distribution]:
    """Yields the packages whose folder pip had renamed, and not yet their record."""
    tails = {name[1:] for name in names}
    for package in context.packages:
        by_pip = package.location == folder and package.installer in ("pip", "uv")
        # A pip without its folder cannot reinstall itself: packages.files has the fix.
        if by_pip and package.name != "pip":
            modules = context.file_lists.of(package).top_levels
            if not all(os.path.lexists(folder / name) for name in modules if name[1:] in tails):
                yield package


def _spare_name(path: Path) -> Path:
    """Returns a free name beside the record, which no tool takes for metadata."""
    inside = path.parent.name.lower().endswith("-info")
    name = f"{path.parent.name}.{path.name}" if inside else path.name
    folder = path.parent.parent if inside else path.parent
    names = (folder / f".{name}.damaged{number or ''}" for number in itertools.count())
    return next(spare for spare in names if not os.path.lexists(spare))


class _Owners:
    """Tells whether a file belongs to conda or to the system's package manager."""

    def __init__(self, context: MetadataContext) -> None:
        self._context = context
        self._conda_records = functools.cache(CondaRecords)

    def of(self, path: Path) -> Owner | None:
        real = Path(os.path.realpath(path.parent), path.name)
        if str(real).startswith(_IMMUTABLE_STORES):
            return Owner("system")
        if str(real).startswith(_SYSTEM_FOLDERS):
            return self._system_package(real)
        # A venv inside a conda environment's folder is in none of its lists.
        prefix = next((folder for folder in real.parents if is_conda_prefix(folder)), None)
        return self._conda_package(real, prefix) if prefix else None

    def _system_package(self, path: Path) -> Owner | None:
        variables = {**self._context.variables, "LC_ALL": "C"}
        for (name, *options), pattern in _OWNER_QUERIES:
            if program := find_program(name, {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin"}):
                result = self._context.children.run(
                    [program, *options, path], timeout=_QUERY_TIMEOUT, variables=variables
                )
                found = re.search(pattern, result.stdout, re.M) if result.succeeded else None
                if found or result.status != 1:
                    return Owner("system", found[1] if found else "")
                return None
        return Owner("system")

    def _conda_package(self, path: Path, prefix: Path) -> Owner | None:
        found = self._conda_records(prefix).owner_of(path.relative_to(prefix).as_posix())
        return Owner("conda", "=".join(found), prefix) if found else None
