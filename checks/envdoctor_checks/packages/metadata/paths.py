"""What the disk says of the paths in a file."""

import base64
import functools
import hashlib
import os
from pathlib import Path

from envdoctor import Rename, parse_rows
from envdoctor_checks.packages.metadata.legacy_text import PathScore


def listed_path(line: str, *, is_record: bool) -> str:
    line = line.rstrip("\r\n")
    path = parse_rows([line])[0].path if is_record and line else line.strip()
    return path.replace("\\", "/")


def path_score_in(folder: Path, *, is_record: bool = False) -> PathScore:
    """Counts folders too: the file itself may be gone, or be mounted later."""

    @functools.cache
    def share_that_exists(line: str) -> float:
        path = Path(os.path.normpath(folder / listed_path(line, is_record=is_record)))
        foreign = [p for p in (path, *path.parents) if not p.name.isascii()]
        foreign = [p for p in foreign if not folder.is_relative_to(p)]
        return sum(map(os.path.lexists, foreign)) / len(foreign) if foreign else 0.0

    return share_that_exists


def renames_to_match(paths: list[str], base: Path, codec: str, within: Path) -> list[Rename]:
    """For files whose own names are in the legacy encoding, which the new list would miss."""
    renames: dict[Path, Rename] = {}
    for listed in paths:
        if listed.isascii() or os.name == "nt" or os.path.lexists(os.path.join(base, listed)):
            continue
        path = Path(os.path.normpath(base / listed))
        if not path.is_relative_to(within):
            continue
        today = afterwards = within
        for name in path.relative_to(within).parts:
            legacy = os.fsdecode(name.encode(codec, "replace"))
            is_legacy = not os.path.lexists(today / name) and os.path.lexists(today / legacy)
            if is_legacy:
                renames[afterwards / name] = Rename(afterwards / legacy, afterwards / name)
            today, afterwards = today / (legacy if is_legacy else name), afterwards / name
    return list(renames.values())


def record_digest(content: bytes, algorithm: str = "sha256") -> str:
    digest = hashlib.new(algorithm, content, usedforsecurity=False).digest()
    return f"{algorithm}={base64.urlsafe_b64encode(digest).rstrip(b'=').decode()}"


def has_digest(content: bytes, recorded: str) -> bool | None:
    """None if RECORD has no hash that can be used. Some tools write it in hexadecimal."""
    algorithm, _, value = recorded.partition("=")
    if algorithm not in ("sha256", "sha384", "sha512", "sha1", "md5") or not value:
        return None
    if record_digest(content, algorithm) == recorded.rstrip("="):
        return True
    return hashlib.new(algorithm, content, usedforsecurity=False).hexdigest() == value
