"""The pattern language of signatures: literal text with gaps, found without backtracking.

Text and patterns are both *folded* first, so case, spacing, quote style and line wraps don't count.
"""

import itertools
import re
import string
from functools import cached_property
from typing import NamedTuple

_IGNORED = " \t\r\0'\"`\u00a0\u3000\ufeff\u200b‘’“”„«»´│"
_FOLD = str.maketrans(
    string.ascii_uppercase + "\\：（），–", string.ascii_lowercase + "/:(),-", _IGNORED
)
_NO_DIGITS = str.maketrans("", "", string.digits)
_CHOICE = re.compile(r"\{([^{}|]*\|[^{}]*)\}")
_GAP = re.compile(r"\*|\{([a-z_]+)\}")
_WORD = re.compile(r"[\w./\\+@~-]{0,200}")
_WORD_GOES_ON = re.compile(r"[A-Za-z0-9_/\\]")
_LETTERS_AND_DIGITS = re.compile(r"[^\W_]+")
_SHORTEST_KEYWORD = 3
_MOST_SPELLINGS = 500
_LONGEST_VALUE = 120


def fold(text: str) -> str:
    return text.translate(_FOLD)


def without_digits(text: str) -> str:
    return text.translate(_NO_DIGITS)


class Text:
    """Text to search: a first line, in which a match must begin, and the lines that continue it."""

    def __init__(self, first_line: str, *more: str) -> None:
        self.written = " ".join([first_line, *more])
        self.folded = fold(self.written)
        self.first_line_end = len(fold(first_line)) if more else len(self.folded)

    @cached_property
    def origins(self) -> list[int]:
        """Where each folded character was written."""
        return [index for index, character in enumerate(self.written) if character not in _IGNORED]

    def word_ends_at(self, position: int) -> bool:
        return not _WORD_GOES_ON.match(self.written, self.origins[position - 1] + 1)


class Literal(NamedTuple):
    text: str
    ends_word: bool
    gap: str
    """The name of the gap that follows; empty for `*`."""

    def find(self, text: Text, position: int) -> int:
        start = text.folded.find(self.text, position)
        while self.ends_word and start >= 0 and not text.word_ends_at(start + len(self.text)):
            start = text.folded.find(self.text, start + 1)
        return start


class Pattern(NamedTuple):
    literals: tuple[Literal, ...]
    at_start: bool
    at_end: bool

    @property
    def keyword(self) -> str:
        """Text that every match contains, for the first pass over a log."""
        return max((without_digits(literal.text) for literal in self.literals), key=len)

    @property
    def weight(self) -> int:
        return sum(len(literal.text) for literal in self.literals)

    @property
    def gaps(self) -> set[str]:
        return {literal.gap for literal in self.literals if literal.gap}

    def find(self, text: Text) -> list[int] | None:
        """Where each literal starts in the folded text."""
        starts, position = [], 0
        for literal in self.literals:
            start = literal.find(text, position)
            if start < 0:
                return None
            starts.append(start)
            position = start + len(literal.text)
        line_end = text.first_line_end
        if starts[0] >= line_end or (self.at_start and starts[0]):
            return None
        if self.at_end and not text.folded.endswith(self.literals[-1].text, 0, line_end):
            return None
        if self.at_start and self.at_end and len(starts) == 1 and position != line_end:
            return None
        return starts

    def values(self, text: Text) -> dict[str, str]:
        """What stands in the named gaps, as it was written. A last gap takes one word."""
        starts = (self.find(text) if self.gaps else None) or []
        found = {}
        for index, (literal, start) in enumerate(zip(self.literals, starts, strict=False)):
            begin = text.origins[start + len(literal.text) - 1] + 1
            if index + 1 < len(starts):
                value = text.written[begin : text.origins[starts[index + 1]]].strip(_IGNORED)
            else:
                word = _WORD.match(text.written[begin:].lstrip(_IGNORED))
                value = word[0].rstrip(".") if word else ""
            if literal.gap:
                found[literal.gap] = value[:_LONGEST_VALUE]
        return found


class Mention(NamedTuple):
    """Words in any order: `cuda|gpu & not found|unavailable` needs one from each side."""

    groups: tuple[tuple[str, ...], ...]

    @classmethod
    def parse(cls, source: str) -> "Mention":
        """Reads a mention. A word matches as a prefix, unless a quote closes it."""
        groups = [[word.strip() for word in group.split("|")] for group in source.split("&")]
        if not all(words_of(word).strip() for group in groups for word in group):
            raise ValueError(f"mention {source!r} has an empty word")
        return cls(tuple(tuple(map(_as_mentioned, group)) for group in groups))

    def is_in(self, words: str) -> bool:
        return all(any(word in words for word in group) for group in self.groups)


def words_of(text: str) -> str:
    """Lower-case words, each with a space on both sides."""
    return f" {' '.join(_LETTERS_AND_DIGITS.findall(text.lower()))} "


def _as_mentioned(word: str) -> str:
    return words_of(word) if word.endswith("'") else words_of(word).removesuffix(" ")


def parse(source: str) -> tuple[Pattern, ...]:
    """One pattern for each way to choose among the `{a|b}` alternatives in `source`."""
    parts = _CHOICE.split(source)
    choices = [part.split("|") if index % 2 else [part] for index, part in enumerate(parts)]
    spellings = list(itertools.islice(itertools.product(*choices), _MOST_SPELLINGS + 1))
    if len(spellings) > _MOST_SPELLINGS:
        raise ValueError(f"pattern {source!r} has more than {_MOST_SPELLINGS} spellings")
    return tuple(_parse_one("".join(spelling)) for spelling in spellings)


def _parse_one(source: str) -> Pattern:
    parts = [*_GAP.split(source.removeprefix("^").removesuffix("$")), ""]
    literals = [
        Literal(fold(text), text.endswith("'") and text[-2:-1].isalnum(), gap or "")
        for text, gap in zip(parts[::2], parts[1::2], strict=True)
    ]
    if len(literals) > 1 and literals[-2].gap and not literals[-1].text:
        literals.pop()
    if not all(literal.text for literal in literals):
        raise ValueError(f"pattern {source!r} needs text before each gap and after each *")
    pattern = Pattern(tuple(literals), source.startswith("^"), source.endswith("$"))
    if len(pattern.keyword) < _SHORTEST_KEYWORD:
        raise ValueError(f"pattern {source!r} needs {_SHORTEST_KEYWORD} characters besides digits")
    return pattern
