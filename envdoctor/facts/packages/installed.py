"""The installed packages, read as bytes: importlib.metadata raises on the files we look for."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from envdoctor.base.files import Unreadable, read_bytes, text_or_empty
from envdoctor.base.text import canonical_name, unicode_codec
from envdoctor.facts.python.site import Site
from envdoctor.model.declarations import probe
from envdoctor.model.distribution import Distribution

_HEADER = re.compile(
    r"^(name|version|requires-dist|requires-python):[ \t]*(.*(?:\n[ \t].*)*)", re.I | re.M
)
_SYSTEM_FOLDERS = ("/usr/lib/", "/usr/lib64/", "/usr/share/", "/nix/store/")


class Packages:
    """By canonical name, the distribution that Python would report."""

    def __init__(self, records: tuple[Distribution, ...]) -> None:
        self.records = records
        """Every record on the path, hidden and duplicate ones too, but no `~` leftovers."""
        self._winners: dict[str, Distribution] = {}
        for record in records:
            known = self._winners.setdefault(record.name, record)
            if not known.headers and record.headers:
                self._winners[record.name] = record

    def get(self, name: str) -> Distribution | None:
        return self._winners.get(name) or self._winners.get(canonical_name(name))

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def __iter__(self) -> Iterator[Distribution]:
        return iter(self._winners.values())

    def __len__(self) -> int:
        return len(self._winners)


@probe
def read_packages(site: Site) -> Packages:
    records = []
    for folder, names in site.listings.items():
        for name in names:
            lowered = name.lower()
            if name.startswith(("~", "-", ".")):
                continue
            if lowered.endswith((".dist-info", ".egg-info")):
                records.append(read_distribution(folder / name))
            elif lowered == "egg-info" and folder.suffix == ".egg":
                records.append(read_distribution(folder / name, named_after=folder))
    return Packages(tuple(records))


def read_distribution(record: Path, named_after: Path | None = None) -> Distribution:
    wheel = record.suffix.lower() == ".dist-info"
    metadata_file = record / ("METADATA" if wheel else "PKG-INFO")
    metadata = _content(metadata_file)
    is_folder = isinstance(metadata, bytes) or os.path.isdir(record)
    if not is_folder:
        metadata_file, metadata = record, _content(record)
    headers = parse_headers(metadata) if isinstance(metadata, bytes) else {}
    named = re.match(r"(.+?)(?:-(\d[^-]*).*)?$", (named_after or record).stem, re.S)
    name, version = named.groups("") if named else ("", "")
    requires = headers.get("requires-dist", ())
    if not wheel and not requires and is_folder:
        requires = tuple(_egg_requirements(text_or_empty(record / "requires.txt")))
    return Distribution(
        name=canonical_name(headers.get("name", ("",))[0] or name),
        version=headers.get("version", ("",))[0] or version,
        record=record,
        location=record.parent,
        metadata_file=metadata_file,
        metadata=metadata,
        headers=headers,
        requires=requires,
        installer=_installer(record),
    )


def _content(file: Path) -> bytes | Unreadable:
    try:
        return read_bytes(file)
    except Unreadable as failure:
        return failure


def parse_headers(metadata: bytes) -> dict[str, tuple[str, ...]]:
    codec = unicode_codec(metadata[:64])
    if codec:
        metadata = metadata.decode(codec, "replace").encode()
    if b"\n" not in metadata:
        metadata = metadata.replace(b"\r", b"\n")
    end = re.search(rb"\n\r?\n", metadata)
    head = metadata[: end.start()] if end else metadata
    headers: dict[str, list[str]] = {}
    for field, value in _HEADER.findall(head.decode("utf-8", "replace")):
        headers.setdefault(field.lower(), []).append(" ".join(value.split()))
    return {field: tuple(values) for field, values in headers.items()}


def _egg_requirements(text: str) -> Iterator[str]:
    condition = ""
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
            parts = [marker and f"({marker})", extra and f'extra == "{extra}"']
            condition = " and ".join(filter(None, parts))
        elif not line.startswith("#"):
            yield f"{line} ; {condition}" if condition else line


def _installer(record: Path) -> str:
    named = text_or_empty(f"{record}/INSTALLER", 1024).replace("\0", "").strip().lower()
    if named in ("debian", "dpkg", "deb", "rpm", "apk", "pacman", "portage"):
        return "system"
    if named not in ("pip", "uv", "conda") and str(record).startswith(_SYSTEM_FOLDERS):
        # Where pip shares a folder with the system, only its own egg-infos list their files.
        return "pip" if os.path.lexists(record / "installed-files.txt") else "system"
    return named
