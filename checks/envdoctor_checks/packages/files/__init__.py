from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envdoctor import (
    CannotTell,
    Children,
    FileLists,
    Finding,
    Packages,
    Result,
    Settings,
    Site,
    Stage,
    Summary,
    check,
    child_script,
    count,
    probe,
)
from envdoctor.facts.imports.impact import Impact
from envdoctor.facts.native.binaries import trusted_records
from envdoctor.facts.packages.overlaps import Overlap, find_overlaps
from envdoctor.native import Importer

Row = tuple[str, int | None, int]
"""A path, its recorded size, and its size on disk or -1."""


class Comparison(NamedTuple):
    files: int
    differences: dict[Path, list[Row]]
    """By record."""


class Overlaps(NamedTuple):
    found: list[Overlap]


class FileFaults(NamedTuple):
    findings: tuple[Finding, ...] = ()


@probe
def compare_with_records(settings: Settings, site: Site, children: Children) -> Comparison:
    folders = list(site.listings)
    mode = "hashes" if settings.deep else "sizes"
    result = children.run_own_python(child_script("compare_files"), mode, *map(str, folders))
    answers = result.answers
    if not answers:
        raise CannotTell(f"the comparison of the files {result.ending}")
    return Comparison(
        sum(files for _, _, files, _ in answers[-1]),
        {folders[index] / name: rows for index, name, _, rows in answers[-1] if rows},
    )


@probe
def compare_file_lists(packages: Packages, lists: FileLists) -> Overlaps:
    return Overlaps(find_overlaps(trusted_records(packages), lists))


@probe
def examine_differences(
    settings: Settings,
    comparison: Comparison,
    overlaps: Overlaps,
    impact: Impact,
    importer: Importer | None,
) -> FileFaults:
    if not comparison.differences and not overlaps.found:
        return FileFaults()
    from envdoctor_checks.packages.files.findings import Examiner

    examiner = Examiner(impact, importer, settings.deep)
    return FileFaults(tuple(examiner.findings(comparison.differences, overlaps.found)))


@check("packages.files", stage=Stage.INSTALLED_FILES, healthcheck=True)
def files_are_whole(
    settings: Settings, comparison: Comparison, faults: FileFaults
) -> Iterator[Result]:
    """Are installed files there, whole, and owned by one package?

    Compares each module and library with the size that its package recorded, and with `--deep`,
    with the hash. A file that is missing, cut short or corrupt is a warning. It is an error if
    the package then fails to import in a child process, or if the file is a compiled module that
    was cut short, unless the named script does without the package.

    Two packages that install different files under one name, as `opencv-python` and
    `opencv-python-headless` do, are a warning: removing either one breaks the other. So is one
    package's `x/` that hides another's `x.py`.

    Left alone: deleted tests, examples, headers and `__pycache__`; stripped libraries; files that
    conda rewrote; a `.py` that was edited (a note with `--deep`); a namespace's shared
    `__init__.py`; and a project with two records, which `packages.metadata` reports.

    Not compared: data files, names that are not ASCII, and packages without a file list, such as
    Debian's.
    """
    compared = "hashes" if settings.deep else "sizes"
    yield Summary(f"{count(comparison.files, 'importable file')}, compared by their {compared}")
    yield from faults.findings
