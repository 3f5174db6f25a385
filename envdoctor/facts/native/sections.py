"""What only a few questions need of a binary: its symbols and its constant data.

Reads the sections of 64-bit little-endian ELF files. Any other file simply has no sections.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from envdoctor.facts.native.elf import OpenFile

_SECTION = struct.Struct("<I20xQQ24x")  # name, offset, size
_SYMBOL = struct.Struct("<IBxH16x")  # name, binding and type, section
_WEAK = 2
_LONGEST_NAME = 4096
_MOST_SYMBOLS = 100_000
_LONGEST_CHAIN = 256
_CHUNK = 1 << 20


class _Span(NamedTuple):
    offset: int
    size: int


class Sections(OpenFile):
    """Use it in a `with`. Raises NotElf if the file cannot be opened."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._spans: dict[bytes, _Span] = {}
        self.lost_its_end = False
        """The table that ends every ELF file is not there. Stripping moves it, and keeps it."""
        head = self.read(0, 64)
        if len(head) == 64 and head.startswith(b"\x7fELF\x02\x01"):
            self._read_table(*struct.unpack("<40xQ12xHH", head))

    @property
    def constants_size(self) -> int:
        return self._constants.size

    def constants_among(self, wanted: Iterable[bytes]) -> set[bytes]:
        """Which of these short strings its constant data holds."""
        left = set(wanted)
        found: set[bytes] = set()
        offset, size = self._constants
        for start in range(offset, min(offset + size, self.size), _CHUNK):
            chunk = self.read(start, min(_CHUNK + 256, offset + size - start))
            found |= {text for text in left - found if text in chunk}
        return found

    def undefined_symbols(self) -> Iterator[bytes]:
        """Those that another library must define for it to load."""
        symbols, hashes = self._spans.get(b".dynsym"), self._spans.get(b".gnu.hash")
        if symbols is None:
            return
        # With a GNU hash table, they all come before the first symbol that it covers.
        count = self._word(hashes.offset + 4) if hashes else 0
        count = min(count if count > 1 else _MOST_SYMBOLS, symbols.size // _SYMBOL.size)
        table = self.read(symbols.offset, min(count, _MOST_SYMBOLS) * _SYMBOL.size)
        for name, kind, section in _SYMBOL.iter_unpack(table[: len(table) // 24 * 24]):
            if name and not section and kind >> 4 != _WEAK:
                yield self._symbol_name(name)

    def lacking(self, names: Iterable[bytes]) -> set[bytes]:
        """Those that it does not define, looked up as the loader does. None if it can't be told."""
        symbols, hashes = self._spans.get(b".dynsym"), self._spans.get(b".gnu.hash")
        if not symbols or not hashes or not (buckets := self._word(hashes.offset)):
            return set()
        first = self._word(hashes.offset + 4)
        bucket_table = hashes.offset + 16 + 8 * self._word(hashes.offset + 8)
        chains = bucket_table + 4 * (buckets - first)

        def defines(name: bytes) -> bool:
            code = _gnu_hash(name)
            start = self._word(bucket_table + 4 * (code % buckets))
            for index in range(start, start + _LONGEST_CHAIN) if start else ():
                link = self._word(chains + 4 * index)
                at = symbols.offset + index * _SYMBOL.size
                if link | 1 == code | 1 and self._symbol_name(self._word(at)) == name:
                    return True
                if link & 1:
                    break
            return False

        return {name for name in names if not defines(name)}

    @property
    def _constants(self) -> _Span:
        return self._spans.get(b".rodata", _Span(0, 0 if self._spans else self.size))

    def _read_table(self, offset: int, count: int, names_index: int) -> None:
        table = self.read(offset, count * _SECTION.size)
        self.lost_its_end = len(table) < count * _SECTION.size
        if not self.lost_its_end and names_index < count:
            sections = list(_SECTION.iter_unpack(table))
            names = self.read(sections[names_index][1], min(sections[names_index][2], _CHUNK))
            for name, start, size in sections:
                self._spans[names[name : name + 16].partition(b"\0")[0]] = _Span(start, size)

    def _word(self, offset: int) -> int:
        return int.from_bytes(self.read(offset, 4), "little")

    def _symbol_name(self, index: int) -> bytes:
        strings = self._spans.get(b".dynstr", _Span(self.size, 0))
        return self.read(strings.offset + index, _LONGEST_NAME).partition(b"\0")[0]


def _gnu_hash(name: bytes) -> int:
    code = 5381
    for byte in name:
        code = (code * 33 + byte) & 0xFFFFFFFF
    return code
