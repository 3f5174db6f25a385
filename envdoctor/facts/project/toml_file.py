"""A TOML file whose values may be of any type, and whose lines are to be named."""

from pathlib import Path
from typing import Any

from envdoctor.base.files import parse_toml
from envdoctor.facts.project.collector import Collector


class TomlFile:
    """One that does not parse is empty, with a problem noted."""

    def __init__(self, collector: Collector, file: Path, text: str) -> None:
        self._collector, self.file, self._text = collector, file, text
        self._position, self._line = 0, 1
        self._searches_left = 100
        self.document: dict[str, Any] = {}
        try:
            self.document = parse_toml(text)
        except ValueError as failure:
            collector.give_up(file, f"does not parse as TOML: {failure}")

    def value(self, kind: type, *keys: str) -> Any:
        """An empty `kind` for what is absent or, with a problem noted, of another type."""
        value: Any = self.document
        for depth, key in enumerate(keys, 1):
            if key not in value:
                return kind()
            value, expected = value[key], kind if depth == len(keys) else dict
            if not isinstance(value, expected):
                word = {"dict": "table", "list": "list", "str": "string"}[expected.__name__]
                reason = f"does not parse: {'.'.join(keys[:depth])} must be a {word}"
                self._collector.complain(self.file, reason)
                return kind()
        return value

    def line_of(self, written: str) -> int:
        """TOML parsers keep no positions, so this looks for the text, onwards from the last."""
        if not self._searches_left:
            return self._line
        bare = written.partition('"')[0].partition("'")[0]
        forms = (f'"{written}"', f"'{written}'", bare, bare.rstrip())
        starts = ((form, start) for form in forms for start in (self._position, 0))
        for form, start in starts:
            if (at := self._text.find(form, start)) >= 0:
                self._line = (self._line if start else 1) + self._text.count("\n", start, at + 1)
                self._position = at + 1
                break
            self._searches_left -= len(self._text) > 100_000 and self._searches_left > 0
        return self._line
