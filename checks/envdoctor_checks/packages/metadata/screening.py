"""Clears sound metadata quickly. Whatever is not plainly sound gets the full examination."""

import functools
import os
import re
from pathlib import Path
from typing import NamedTuple

from envdoctor import (
    Distribution,
    FileList,
    FileLists,
    Packages,
    Site,
    Startup,
    Unreadable,
    names_in,
    read_bytes,
)

TEXT_FILES = frozenset(
    {
        *("entry_points.txt", "top_level.txt", "requires.txt", "SOURCES.txt"),
        *("namespace_packages.txt", "dependency_links.txt", "WHEEL", "direct_url.json"),
    }
)
_INSTALLERS_WITH_RECORD = ("pip", "uv", "pdm", "poetry", "pixi", "installer", "flit")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_NAME = r"[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?"
_PUBLIC_VERSION = r"\d+(?:\.\d+)*(?:\.?(?:a|b|rc)(?:\.?\d+)?)?(?:\.post\d+)?(?:\.dev\d*)?"
_VERSION = _PUBLIC_VERSION + r"(?:\+[a-z0-9]+(?:\.[a-z0-9]+)*)?"
_SPECIFIER = rf"(?:(?:[<>]=?|[=!]=|~=(?= *\d+\.\d)) *{_PUBLIC_VERSION}|[=!]= *\d+(?:\.\d+)*\.\*)"
_HEAD = rf"{_NAME} *(?:\[{_NAME}(?:, ?{_NAME})*\])? *(?:\((.+)\)|(.*))"
_COMPARISON = (
    r"\b(?:extra|python_(?:full_)?version|sys_platform|os_name|implementation_name"
    r"|platform_(?:system|machine|python_implementation))"
    r"""(?: *[<>]=?| *[=!]=| in| not in) *(?:"[\w.* -]*"|'[\w.* -]*')"""
)


class Suspects(NamedTuple):
    records: list[Distribution]
    duplicates: list[list[Distribution]]
    leftovers: dict[Path, list[str]]
    startup_files: list[Path]
    """All of them, if any is in doubt."""
    closed_folders: list[Path]
    eggs: list[Path]
    """Those on the path that lie in the environment's own site-packages."""


def screen(site: Site, startup: Startup, packages: Packages, file_lists: FileLists) -> Suspects:
    namesakes: dict[tuple[Path, str], list[Distribution]] = {}
    for record in packages.records:
        namesakes.setdefault((record.location, record.name), []).append(record)
    leftovers = {folder: _leftovers(folder, site) for folder in site.listings}
    files = [
        folder / name
        for folder in site.folders
        for name in sorted(n for n in site.listings[folder] if n.endswith((".pth", ".egg-link")))
    ]
    stderr = startup.result.stderr if startup.result else ""
    starts_cleanly = not startup.site_fails and "Error processing line" not in stderr
    path = startup.interpreter.path if startup.interpreter else ()
    return Suspects(
        [record for record in packages.records if not looks_sound(record, file_lists.of(record))],
        [group for group in namesakes.values() if len(group) > 1 and not _are_systems(group)],
        {folder: names for folder, names in leftovers.items() if names},
        [] if starts_cleanly and all(map(startup_file_looks_sound, files)) else files,
        [folder for folder in site.folders if not os.access(folder, os.R_OK | os.X_OK)],
        [entry for entry in path if entry.suffix == ".egg" and entry.parent in site.own],
    )


def _are_systems(records: list[Distribution]) -> bool:
    """Debian ships an egg-info and a dist-info for some projects."""
    return all(record.installer == "system" for record in records)


def _leftovers(folder: Path, site: Site) -> list[str]:
    """pip 19.0 began their names with `-`. In the user's own folders, `~notes` is the user's."""
    names = [name for name in site.listings[folder] if name.startswith(("~", "-"))]
    records = [name for name in names if name.lower().endswith((".dist-info", ".egg-info"))]
    if folder not in site.folders:
        return records
    return [name for name in names if name in records or os.path.isdir(folder / name)]


def looks_sound(distribution: Distribution, file_list: FileList) -> bool:
    metadata = distribution.metadata
    if not isinstance(metadata, bytes) or not is_plain_text(metadata):
        return False
    if "name" not in distribution.headers or "version" not in distribution.headers:
        return False
    if not is_plain_version(distribution.headers["version"][0]):
        return False
    if not all(map(is_plain_requirement, distribution.requires)):
        return False
    names = names_in(distribution.record)
    if not _list_looks_sound(distribution, file_list) or lost_files(file_list, names):
        return False
    return all(_is_sound(f"{distribution.record}/{n}", n) for n in names if n in TEXT_FILES)


def needs_file_list(distribution: Distribution) -> bool:
    """An egg-info need not have one, and other installers leave RECORD out to keep pip away."""
    is_wheel = distribution.record.suffix.lower() == ".dist-info"
    installer = distribution.installer
    return is_wheel and (not installer or installer.startswith(_INSTALLERS_WITH_RECORD))


def _list_looks_sound(distribution: Distribution, file_list: FileList) -> bool:
    content = file_list.content
    if isinstance(content, Unreadable):
        return content.missing and not needs_file_list(distribution)
    plain = not is_cut_short(content) if file_list.file.name == "RECORD" else content.isascii()
    return plain and bool(content[:256].strip()) and is_plain_text(content)


def is_plain_text(content: bytes) -> bool:
    if b"\0" in content or content.startswith(_BYTE_ORDER_MARK):
        return False
    try:
        return content.isascii() or bool(content.decode())
    except UnicodeDecodeError:
        return False


def is_cut_short(record: bytes) -> bool:
    return record[-4096:].rstrip().rpartition(b"\n")[2].count(b",") < 2


def lost_files(file_list: FileList, names: list[str]) -> list[str]:
    """Those that programs or installers read, and that the record says it has."""
    content, record = file_list.content, file_list.file.parent.name
    absent = [name for name in ("entry_points.txt", "WHEEL") if name not in names]
    if not absent or not isinstance(content, bytes):
        return []
    # A vendored package's record has a folder before its name.
    rows = [(name, f"{record}/{name},".encode(errors="replace")) for name in absent]
    return [name for name, row in rows if content.startswith(row) or b"\n" + row in content]


def is_plain_version(version: str) -> bool:
    return bool(re.fullmatch(_VERSION, version, re.ASCII))


def is_plain_requirement(requirement: str) -> bool:
    """True only if packaging would accept it. Importing packaging costs more than the check."""
    head, semicolon, marker = requirement.partition(";")
    found = re.fullmatch(_HEAD, head.rstrip(" "), re.ASCII)
    if not found or not _are_plain_specifiers(found[1] or found[2]):
        return False
    return not semicolon or _is_plain_marker(marker)


def bad_entry_point(text: str) -> str | None:
    """The first line that makes importlib.metadata raise, whichever group is asked for."""
    in_section = False
    for line in map(str.strip, text.splitlines()):
        if line.startswith("[") and line.endswith("]"):
            in_section = True
        elif in_section and line and "=" not in line and not line.startswith("#"):
            return line
    return None


@functools.cache
def _are_plain_specifiers(specifiers: str) -> bool:
    each = specifiers.split(",") if specifiers else ()
    return all(re.fullmatch(_SPECIFIER, one.strip(" "), re.ASCII) for one in each)


@functools.cache
def _is_plain_marker(marker: str) -> bool:
    rest, before = re.sub(_COMPARISON, "@", marker.strip(" "), flags=re.ASCII), None
    while rest != before and len(rest) < 1000:
        before = rest
        rest = rest.replace("@ and @", "@").replace("@ or @", "@").replace("(@)", "@")
    return rest == "@" and "@" not in marker


def _is_sound(path: str, name: str) -> bool:
    try:
        content = read_bytes(path)
    except Unreadable:
        return False
    if name == "direct_url.json" or not is_plain_text(content):
        return is_plain_text(content) and content.rstrip().endswith(b"}")
    if name == "entry_points.txt":
        return bool(content) and bad_entry_point(content.decode()) is None
    return bool(content) or name != "WHEEL"


def is_code(line: str) -> bool:
    return line.startswith(("import ", "import\t"))


def path_lines(text: str) -> list[str]:
    """The folders that a .pth file or an egg-link names."""
    lines = (line.rstrip() for line in text.splitlines() if not is_code(line))
    return [line for line in lines if line.lstrip("\ufeff")[:1] not in ("", "#")]


def startup_file_looks_sound(file: Path) -> bool:
    try:
        content = read_bytes(file)
    except Unreadable:
        return False
    if not content.isascii() or b"\0" in content or (file.suffix != ".pth" and not content.strip()):
        return False
    folders = path_lines(content.decode())
    return all(os.path.exists(os.path.join(file.parent, folder)) for folder in folders)
