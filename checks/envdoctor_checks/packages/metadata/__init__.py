from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from envdoctor import (
    Children,
    FileLists,
    Installer,
    OwnCommand,
    Packages,
    Result,
    Settings,
    Site,
    Stage,
    Startup,
    Summary,
    System,
    check,
    count,
    probe,
)
from envdoctor.project import Project
from envdoctor_checks.packages.metadata.screening import screen

if TYPE_CHECKING:
    from envdoctor_checks.packages.metadata.faults import MetadataFault


class MetadataFaults(NamedTuple):
    found: "tuple[MetadataFault, ...]" = ()


@probe
def examine_metadata(
    settings: Settings,
    site: Site,
    startup: Startup,
    packages: Packages,
    file_lists: FileLists,
    children: Children,
) -> MetadataFaults:
    suspects = screen(site, startup, packages, file_lists)
    if not any(suspects):
        return MetadataFaults()
    from envdoctor_checks.packages.metadata.context import MetadataContext
    from envdoctor_checks.packages.metadata.examination import examine

    context = MetadataContext(site, startup, packages, file_lists, children, settings.variables)
    return MetadataFaults(tuple(examine(suspects, context)))


@check("packages.metadata", stage=Stage.METADATA, healthcheck=True)
def metadata_is_sound(
    faults: MetadataFaults,
    packages: Packages,
    site: Site,
    system: System,
    own_command: OwnCommand,
    installer: Installer | None,
    project: Project | None,
) -> Iterator[Result]:
    """Is every egg-info and dist-info readable and consistent?

    A .pth file that stops or hangs Python at start-up is an error, and so is damage that takes away
    a package that the project needs. Otherwise these are warnings:

    - files in GBK, Shift-JIS, cp1251, UTF-16 and the like, or with a byte-order mark that does harm
    - missing, empty, NUL-filled or unreadable files, and a dist-info without RECORD
    - two records of one project in one folder, or an egg beside another version's record
    - `~` leftovers of an interrupted pip
    - versions and requirements that pip 24.1 and later reject
    - a .pth file with a line that raises

    `envdoctor fix --egg-info` repairs what can be repaired without loss. The rest gets a reinstall
    command that works in the damaged state; conda's and the system's files get their manager's.

    A .pth file or egg-link whose folder is missing is a note, since it may be mounted later. It
    leaves alone a .pth file that this Python can decode, the same project in two folders, and what
    conda and distributions do on purpose, such as leaving RECORD out. It does not look inside
    zipped eggs, and the packages' own files are for packages.files.
    """
    yield Summary(f"{count(len(packages.records), 'record')} read")
    if faults.found:
        from envdoctor_checks.packages.metadata.findings import FindingBuilder

        builder = FindingBuilder(site, system, own_command, installer, packages, project)
        # What `fix` can do comes first, since pip may choke on it.
        ordered = sorted(faults.found, key=lambda fault: fault.repair is None)
        yield from map(builder.finding, ordered)
