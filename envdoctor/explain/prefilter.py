"""The fast first pass: which rows of a block deserve a closer look.

Without their decimal and hexadecimal digits, a training log's millions of lines have few distinct
*shapes*. One line of each shape is searched for keywords, and the verdict is remembered.
"""

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator

from envdoctor.explain import lines
from envdoctor.explain.catalog import Catalog
from envdoctor.explain.patterns import fold

_RETURN_AS_NEWLINE = bytes.maketrans(b"\r", b"\n")
_DIGITS = b"0123456789"
_HEX_DIGITS = _DIGITS + b"abcdefABCDEF"
_PATH = re.compile(rb"/[\w./-]{4,}")
_READ_SINGLY = 100
_MEMORY = 4 * 1024 * 1024
_COST_OF_AN_ENTRY = 100


class Prefilter:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._dull: set[bytes] = set()
        self._notable: dict[bytes, int] = {}  # How often each was read.
        self._remembered = 0
        self._ignores_paths = False

    def notable_rows(self, body: bytes) -> list[tuple[int, int]]:
        """Each row to read, and how many rows it stands for."""
        if self._remembered > _MEMORY:
            self._dull, self._notable, self._remembered = set(), {}, 0
            self._ignores_paths = True  # So many shapes mostly come from a new file on each line.
        plain = body.translate(_RETURN_AS_NEWLINE, _HEX_DIGITS)
        shapes = (_PATH.sub(b"/", plain) if self._ignores_paths else plain).split(b"\n")
        if self._dull.issuperset(shapes):
            return []
        left = dict.fromkeys(itertools.filterfalse(self._dull.__contains__, shapes))
        if new := [shape for shape in left if shape not in self._notable]:
            worded = body.translate(_RETURN_AS_NEWLINE, _DIGITS).split(b"\n")
            examples = dict(zip(shapes, worded, strict=True))
            self._judge(new, [examples[shape] for shape in new])
        if self._notable.keys().isdisjoint(left):
            return []
        rows = itertools.compress(itertools.count(), map(self._notable.__contains__, shapes))
        by_shape = defaultdict(list)
        for row in rows:
            by_shape[shapes[row]].append(row)
        return sorted(sampled for item in by_shape.items() for sampled in self._sample(*item))

    def _sample(self, shape: bytes, rows: list[int]) -> Iterator[tuple[int, int]]:
        """Picks the rows to read. Of a shape that is read often, the last stands for the others."""
        singly = rows[: max(0, _READ_SINGLY - self._notable[shape])]
        self._notable[shape] += len(singly)
        yield from ((row, 1) for row in singly)
        if len(singly) < len(rows):
            yield rows[-1], len(rows) - len(singly)

    def _judge(self, shapes: list[bytes], examples: list[bytes]) -> None:
        joined = b"\n".join(examples)
        if joined.isascii():
            text = lines.without_colours(joined.decode("ascii"))
        else:
            text = "\n".join(map(lines.decode, examples))
        failures = _rows_with(lines.EXCEPTION_HINT, text) | _rows_with(lines.FAILED_CHECK, text)
        notable = {shapes[index] for index in self._with_keywords(text) | failures}
        self._notable |= dict.fromkeys(notable, 0)
        self._dull.update(itertools.filterfalse(notable.__contains__, shapes))
        self._remembered += len(joined) + _COST_OF_AN_ENTRY * len(shapes)

    def _with_keywords(self, text: str) -> set[int]:
        # Searched without line ends, so that a keyword is found where a terminal wrapped it.
        folded = fold(text).split("\n")
        ends = list(itertools.accumulate(map(len, folded)))
        starts = self._catalog.keyword_starts("".join(folded))
        return {bisect.bisect_right(ends, start) for start in starts}


def _rows_with(pattern: re.Pattern[str], text: str) -> set[int]:
    found, index, position = set(), 0, 0
    for hint in pattern.finditer(text):
        index += text.count("\n", position, hint.start())
        position = hint.start()
        found.add(index)
    return found
