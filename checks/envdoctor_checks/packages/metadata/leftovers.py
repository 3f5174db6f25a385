"""What an interrupted pip leaves: `~ame/` and `~ame-1.0.dist-info` for `name`."""

import os
from collections.abc import Iterator
from pathlib import Path

from envdoctor import Distribution, MoveAside, listed, read_distribution
from envdoctor_checks.packages.metadata.context import MetadataContext
from envdoctor_checks.packages.metadata.faults import MetadataFault, Reinstall, repair


def examine_leftovers(folder: Path, names: list[str], context: MetadataContext) -> MetadataFault:
    """One finding a folder, since a leftover's name no longer says whose it was."""
    names = sorted(names)
    records = [name for name in names if name.lower().endswith("-info")]
    owners = (read_distribution(folder / name) for name in records)
    gone = [
        package
        for package in owners
        if "name" in package.headers and package.name not in context.packages
    ]
    lost = {
        package.name: package for package in (*gone, *_emptied(folder, names, context))
    }.values()
    consequence = "pip warns of an invalid distribution" if records else "it only takes up space"
    if lost:
        consequence = (
            f"may have the only copy of {listed([package.title for package in lost])} there"
        )
    # Records go last, so that after a kill the next run still knows what was lost.
    moves = (MoveAside(folder / name) for name in sorted(names, key=records.__contains__))
    return MetadataFault(
        "leftovers" if folder in context.site.own[:1] else f"leftovers:{folder}",
        f"An interrupted pip left {listed(names)} behind, and {consequence}",
        folder / names[0],
        (f"They are in {folder}",),
        repair("Move them aside", *moves),
        lost=tuple(map(Reinstall, lost)),
    )


def _emptied(folder: Path, names: list[str], context: MetadataContext) -> Iterator[Distribution]:
    """Those whose folder pip had renamed, and not yet their record."""
    tails = {name[1:] for name in names}
    for package in context.packages:
        # A pip without its folder cannot reinstall itself: packages.files has the cure.
        if (
            package.location == folder
            and package.installer in ("pip", "uv")
            and package.name != "pip"
        ):
            renamed = (
                name for name in context.file_lists.of(package).top_levels if name[1:] in tails
            )
            if not all(os.path.lexists(folder / name) for name in renamed):
                yield package
