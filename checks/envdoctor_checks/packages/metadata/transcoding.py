"""Rewrites a record's files in UTF-8."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path

from envdoctor import Distribution, FileList, Step, WriteFile, listed
from envdoctor_checks.packages.metadata import paths
from envdoctor_checks.packages.metadata.faults import MetadataFault, repair
from envdoctor_checks.packages.metadata.legacy_text import DecodedText, EncodingHints, read_legacy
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
    decodings: dict[Path, DecodedText] = {}
    sibling = None
    for path in sorted(contents, key=lambda path: path != file_list.file):
        content = contents[path]
        if _is_utf8_cut_short(content) or (is_plain_text(content) and not _may_pass(path, content)):
            continue
        hints = EncodingHints(locale, sibling)
        if path.name in (*_LISTS, "top_level.txt"):
            base = _base_of(path, distribution)
            hints = hints._replace(
                path_score=paths.path_score_in(base, is_record=path.name == "RECORD")
            )
        if digest := recorded_digest(path, file_list):
            hints = hints._replace(matches_hash=functools.partial(_matches, digest))
        decoding = read_legacy(content, hints)
        if decoding and (not is_plain_text(content) or _finds_more(decoding, content, hints)):
            decodings[path] = decoding
            sibling = decoding.codec if decoding.is_proved else sibling
    return decodings


def encoding_fault(
    distribution: Distribution,
    file_list: FileList,
    contents: Mapping[Path, bytes],
    decodings: Mapping[Path, DecodedText],
) -> MetadataFault | None:
    decodings = {
        path: decoding
        for path, decoding in decodings.items()
        if decoding.codec != "utf-8-sig" or path.name not in _UNHARMED_BY_A_MARK
    }
    if not decodings:
        return None
    worst = min(decodings, key=lambda path: path.name not in _CONSEQUENCES)
    table = _CONSEQUENCES_OF_A_MARK if decodings[worst].codec == "utf-8-sig" else _CONSEQUENCES
    kind = "PKG-INFO" if worst == distribution.record else worst.name
    consequence = table.get(kind, f"programs that read {kind} fail or misread it")
    names = listed([path.name for path in decodings])
    return MetadataFault(
        f"{distribution.name}:encoding",
        f"{distribution.title}'s {names} {'is' if len(decodings) == 1 else 'are'} in "
        f"{decodings[worst].title}, not plain UTF-8, so {consequence}",
        distribution.record,
        tuple(
            f"{path} is in {package.title}: {package.reason}" for path, package in decodings.items()
        ),
        repair("Convert to UTF-8", *_steps(distribution, file_list, contents, decodings)),
        explains=(f"files:{distribution.name}",) if file_list.file in decodings else (),
    )


def recorded_digest(path: Path, file_list: FileList) -> str:
    name = f"{path.parent.name}/{path.name}"
    return next((entry.digest for entry in file_list.entries if entry.path == name), "")


def _steps(
    distribution: Distribution,
    file_list: FileList,
    contents: Mapping[Path, bytes],
    decodings: Mapping[Path, DecodedText],
) -> list[Step]:
    """In an order in which a run that is killed leaves the rest to be found again."""
    steps: list[Step] = []
    new = {path: decoding.text.encode() for path, decoding in decodings.items()}
    list_file, is_record = file_list.file, file_list.file.name == "RECORD"
    if (decoding := decodings.get(list_file)) and not decoding.codec.startswith("utf"):
        names = [paths.listed_path(line, is_record=is_record) for line in decoding.text.split("\n")]
        base = _base_of(list_file, distribution)
        steps += paths.renames_to_match(names, base, decoding.codec, distribution.location)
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


def _finds_more(decoding: DecodedText, content: bytes, hints: EncodingHints) -> bool:
    def found(text: str) -> float:
        lines = (line for line in text.split("\n") if not line.isascii())
        return sum(map(hints.path_score, lines)) if hints.path_score else 0

    return found(decoding.text) > found(content.decode())


def _matches(digest: str, content: bytes) -> bool:
    return bool(paths.has_digest(content, digest))


def _is_utf8_cut_short(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError as error:
        return error.reason == "unexpected end of data" and not content[: error.start].isascii()
    return False
