"""Which files each package says it installed."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from envdoctor.base.record import Record
from envdoctor.facts.packages.installed import Packages
from envdoctor.model.declarations import probe
from envdoctor.model.distribution import Distribution


class FileList(Record):
    """A distribution's RECORD or installed-files.txt."""

    def __init__(self, distribution: Distribution) -> None:
        super().__init__(distribution.record)


class FileLists(NamedTuple):
    by_record: Mapping[Path, FileList]

    def of(self, distribution: Distribution) -> FileList:
        return self.by_record[distribution.record]


def top_levels_of(package: Distribution, listing: FileList | None) -> list[str]:
    """Without a file list, as the system's and many of conda's are, its name must do."""
    if listing and listing.top_levels:
        return sorted(listing.top_levels)
    return [name for name in [package.title.replace("-", "_")] if name.isidentifier()]


@probe
def read_file_lists(packages: Packages) -> FileLists:
    return FileLists({package.record: FileList(package) for package in packages.records})
