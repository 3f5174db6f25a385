"""/etc/ld.so.cache, in the format of glibc's sysdeps/generic/dl-cache.h."""

import os
import struct

from envdoctor.base.files import Unreadable, read_bytes

_MAGIC = b"glibc-ld.so.cache1.1"
_HEADER = 48
_ENTRY = struct.Struct("=4xII4xQ")  # name, path, CPU features


class LdCache:
    def __init__(self, file: str = "/etc/ld.so.cache") -> None:
        try:
            data = read_bytes(file)
        except Unreadable:
            data = b""
        # Before glibc 2.32, a table in an older format comes first.
        self._data = data[data.index(_MAGIC) :] if _MAGIC in data else b""
        self._paths: dict[int, list[tuple[bool, int]]] = {}
        count = int.from_bytes(self._data[20:24], "little")
        table = self._data[_HEADER : _HEADER + count * _ENTRY.size]
        for name, path, features in _ENTRY.iter_unpack(table[: len(table) // 24 * 24]):
            self._paths.setdefault(name, []).append((bool(features), path))

    def paths(self, soname: str) -> list[str]:
        """Its entries in order, but those that only some CPUs use last."""
        wanted = os.fsencode(soname) + b"\0"
        entries: list[tuple[bool, int]] = []
        at = self._data.find(wanted)
        while at >= 0:
            entries += self._paths.get(at, ())
            at = self._data.find(wanted, at + 1)
        entries.sort(key=lambda entry: entry[0])
        return [os.fsdecode(self._data[at : at + 4096].partition(b"\0")[0]) for _, at in entries]
