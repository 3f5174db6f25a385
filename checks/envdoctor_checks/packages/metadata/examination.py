"""The full look at whatever the screening did not clear."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from envdoctor import Distribution, Fix, MoveAside, shell
from envdoctor.facts.packages.inventory import eggs_among
from envdoctor_checks.packages.metadata.context import MetadataContext
from envdoctor_checks.packages.metadata.faults import MetadataFault, allow_reading
from envdoctor_checks.packages.metadata.owners import Owners
from envdoctor_checks.packages.metadata.screening import Suspects


def examine(suspects: Suspects, context: MetadataContext) -> Iterator[MetadataFault]:
    owners = Owners(context)
    subjects: set[str] = set()
    for fault in _find(suspects, context):
        moved = [s.path for s in _steps(fault) if isinstance(s, MoveAside)]
        owner = next(filter(None, map(owners.of, moved or [fault.path])), None)
        if owner and fault.if_managed == "usual":
            continue
        if fault.subject in subjects:  # the same project, or file name, in a later folder
            fault = fault._replace(subject=f"{fault.subject}:{fault.path.parent}")
        subjects.add(fault.subject)
        if fault.reinstall or fault.lost:
            from envdoctor_checks.packages.metadata.sources import with_sources

            fault = with_sources(fault, context.site)
        movable = [*moved, *(fault.reinstall.in_the_way if fault.reinstall else ())]
        yield fault._replace(owner=owner, spare_names={p: _spare_name(p) for p in movable})


def _find(suspects: Suspects, context: MetadataContext) -> Iterator[MetadataFault]:
    """Each kind's module is loaded only for a suspect: a healthy system Python has a few."""
    for folder in suspects.closed_folders:
        message = f"{folder} cannot be read, so Python finds none of the packages in it"
        yield MetadataFault("permission", message, folder, repair=allow_reading(folder))
    if suspects.startup_files:
        from envdoctor_checks.packages.metadata.startup_files import examine_startup_files

        yield from examine_startup_files(suspects.startup_files, context)
    for folder, names in suspects.leftovers.items():
        from envdoctor_checks.packages.metadata.leftovers import examine_leftovers

        yield examine_leftovers(folder, names, context)
    for egg, name, version in eggs_among(suspects.eggs):
        yield from _egg_beside_a_record(egg, name, version, context)
    superseded: list[Distribution] = []
    for records in suspects.duplicates:
        from envdoctor_checks.packages.metadata.duplicates import examine_duplicates

        fault, kept = examine_duplicates(records, context)
        superseded += [record for record in records if record not in kept]
        yield from [fault] if fault else ()
    for record in suspects.records:
        from envdoctor_checks.packages.metadata.records import examine_record

        yield from examine_record(record, context) if record not in superseded else ()


def _egg_beside_a_record(
    egg: Path, name: str, version: str, context: MetadataContext
) -> Iterator[MetadataFault]:
    """Each has its own code, so the files cannot show which is meant, and `fix` moves neither."""
    beside = (r for r in context.packages.records if r.name == name and r.location == egg.parent)
    other = next(beside, None)
    if other and version not in ("", other.version):
        yield MetadataFault(
            f"{name}:duplicate",
            f"{other.title} is installed twice ({other.version}, and {version} as an egg), so pip "
            "may report or remove another version than Python imports",
            egg,
            (str(other.record), str(egg)),
            Fix(f"Keep {other.version} and move the egg aside", shell.move(egg, _spare_name(egg))),
            explains=(f"version:{name}",),
            if_managed="usual",
        )


def _steps(fault: MetadataFault) -> tuple[object, ...]:
    return fault.repair.steps if fault.repair else ()


def _spare_name(path: Path) -> Path:
    """Beside the record, under a name that no tool takes for metadata."""
    inside = path.parent.name.lower().endswith("-info")
    name = f"{path.parent.name}.{path.name}" if inside else path.name
    folder = path.parent.parent if inside else path.parent
    names = (folder / f".{name}.damaged{number or ''}" for number in itertools.count())
    return next(spare for spare in names if not os.path.lexists(spare))
