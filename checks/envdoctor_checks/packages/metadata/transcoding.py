"""Rewrites a record's files in UTF-8."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path

from envdoctor import Distribution, FileList, Step, WriteFile, listed
from envdoctor_checks.packages.metadata import paths
from envdoctor_checks.packages.metadata.damage import MetadataFault, repair
from envdoctor_checks.packages.metadata.legacy_text import Clues, DecodedText, read_legacy
from envdoctor_checks.packages.metadata.screening import is_plain_text

_LISTS = ("RECORD", "installed-files.txt", "SOURCES.txt")
_CONSEQUENCES = {
    "RECORD": "pip cannot upgrade or remove it",
    "installed-files.txt": "pip cannot upgrade or remove it",
    "METADATA": "pip and importlib.metadata fail when they read it",
    "PKG-INFO": "pip and importlib.metadata fail when they read it",
    "entry_points.txt": "looking up any entry point in this environment fails",
}
_CONSEQUENCES_OF_A_MARK = {
    "RECORD": "pip will leave the first of its files behind",
    "installed-files.txt": "pip will leave the first of its files behind",
    "METADATA": "pip and importlib.metadata do not see its name or version",
    "PKG-INFO": "pip and importlib.metadata do not see its name or version",
}
_UNHARMED_BY_A_MARK = ("SOURCES.txt", "dependency_links.txt", "WHEEL")


def read_foreign_files(
    distribution: Distribution,
    file_list: FileList,
    contents: Mapping[Path, bytes],
    locale: tuple[str, ...],
) -> dict[Path, DecodedText]:
    """Those that are text, but not UTF-8. Lists go first, since the disk can prove their codec."""
    readings: dict[Path, DecodedText] = {}
    sibling = None
    for path in sorted(contents, key=lambda path: path != file_list.file):
        content = contents[path]
        if _is_utf8_cut_short(content) or (is_plain_text(content) and not _may_pass(path, content)):
            continue
        clues = Clues(locale, sibling)
        if path.name in (*_LISTS, "top_level.txt"):
            base = _base_of(path, distribution)
            clues = clues._replace(witness=paths.witness_in(base, is_record=path.name == "RECORD"))
        if digest := recorded_digest(path, file_list):
            clues = clues._replace(proves=functools.partial(_matches, digest))
        reading = read_legacy(content, clues)
        if reading and (not is_plain_text(content) or _finds_more(reading, content, clues)):
            readings[path] = reading
            sibling = reading.codec if reading.is_proved else sibling
    return readings


def encoding_damage(
    distribution: Distribution,
    file_list: FileList,
    contents: Mapping[Path, bytes],
    readings: Mapping[Path, DecodedText],
) -> MetadataFault | None:
    readings = {
        path: reading
        for path, reading in readings.items()
        if reading.codec != "utf-8-sig" or path.name not in _UNHARMED_BY_A_MARK
    }
    if not readings:
        return None
    worst = min(readings, key=lambda path: path.name not in _CONSEQUENCES)
    table = _CONSEQUENCES_OF_A_MARK if readings[worst].codec == "utf-8-sig" else _CONSEQUENCES
    kind = "PKG-INFO" if worst == distribution.record else worst.name
    consequence = table.get(kind, f"programs that read {kind} fail or misread it")
    names = listed([path.name for path in readings])
    return MetadataFault(
        f"{distribution.name}:encoding",
        f"{distribution.title}'s {names} {'is' if len(readings) == 1 else 'are'} in "
        f"{readings[worst].title}, not plain UTF-8, so {consequence}",
        distribution.record,
        tuple(
            f"{path} is in {package.title}: {package.reason}" for path, package in readings.items()
        ),
        repair("Convert to UTF-8", *_steps(distribution, file_list, contents, readings)),
        explains=(f"files:{distribution.name}",) if file_list.file in readings else (),
    )


def recorded_digest(path: Path, file_list: FileList) -> str:
    name = f"{path.parent.name}/{path.name}"
    return next((entry.digest for entry in file_list.entries if entry.path == name), "")


def _steps(
    distribution: Distribution,
    file_list: FileList,
    contents: Mapping[Path, bytes],
    readings: Mapping[Path, DecodedText],
) -> list[Step]:
    """In an order in which a run that is killed leaves the rest to be found again."""
    steps: list[Step] = []
    new = {path: reading.text.encode() for path, reading in readings.items()}
    list_file, is_record = file_list.file, file_list.file.name == "RECORD"
    if (reading := readings.get(list_file)) and not reading.codec.startswith("utf"):
        names = [paths.listed_path(line, is_record=is_record) for line in reading.text.split("\n")]
        base = _base_of(list_file, distribution)
        steps += paths.renames_to_match(names, base, reading.codec, distribution.location)
    rows = new.pop(list_file, contents.get(list_file))
    if rows is not None:
        for path in new if is_record else ():
            rows = _with_new_hash(rows, recorded_digest(path, file_list), contents[path], new[path])
        if rows != contents[list_file]:
            steps.append(WriteFile(list_file, contents[list_file], rows))
    return [*steps, *(WriteFile(path, contents[path], new[path]) for path in new)]


def _with_new_hash(rows: bytes, digest: str, old: bytes, new: bytes) -> bytes:
    if not paths.has_digest(old, digest):
        return rows
    before, after = f",{digest},{len(old)}", f",{paths.record_digest(new)},{len(new)}"
    return rows.replace(before.encode(), after.encode())


def _base_of(path: Path, distribution: Distribution) -> Path:
    base = distribution.record if path.name == "installed-files.txt" else distribution.location
    return Path(os.path.normpath(base))


def _may_pass(path: Path, content: bytes) -> bool:
    """Short legacy names can be valid UTF-8 by chance. pip then looks for other files."""
    lines = content.decode().splitlines() if path.name == "installed-files.txt" else ()
    foreign = (line for line in lines if not line.isascii())
    return not all(os.path.lexists(os.path.join(path.parent, line)) for line in foreign)


def _finds_more(reading: DecodedText, content: bytes, clues: Clues) -> bool:
    def found(text: str) -> float:
        lines = (line for line in text.split("\n") if not line.isascii())
        return sum(map(clues.witness, lines)) if clues.witness else 0

    return found(reading.text) > found(content.decode())


def _matches(digest: str, content: bytes) -> bool:
    return bool(paths.has_digest(content, digest))


def _is_utf8_cut_short(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError as error:
        return error.reason == "unexpected end of data" and not content[: error.start].isascii()
    return False
