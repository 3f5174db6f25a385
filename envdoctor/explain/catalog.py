"""Loads the built-in and plug-in signatures, and finds the ones that a message matches."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import ahocorasick

from envdoctor.base.entry_points import entry_points
from envdoctor.base.files import parse_toml
from envdoctor.base.text import decode
from envdoctor.explain.message import Message
from envdoctor.explain.model import PRECISE, Kind
from envdoctor.explain.patterns import Pattern, without_digits
from envdoctor.explain.readers import READERS
from envdoctor.explain.signature import Signature, read_signature
from envdoctor.explain.wording import words_of_failure

BUILT_IN = Path(__file__).with_name("signatures")


class Catalog:
    def __init__(self, folders: Iterable[Path], problems: Iterable[str] = ()) -> None:
        """Read every `<topic>.toml` in `folders`. What is faulty is left out, and noted."""
        self.problems = list(problems)
        self.signatures: dict[str, Signature] = {}
        for folder in folders:
            for file in sorted(folder.glob("*.toml")):
                self._add_file(file)
        self._by_keyword: dict[str, list[tuple[Signature, Pattern]]] = defaultdict(list)
        for signature in self.signatures.values():
            for pattern in signature.match:
                self._by_keyword[pattern.keyword].append((signature, pattern))
        self._keywords = ahocorasick.Automaton()
        for keyword in self._by_keyword:
            self._keywords.add_word(keyword, keyword)
        self._keywords.make_automaton()
        self._guesses = [signature for signature in self.signatures.values() if signature.mentions]

    def keyword_starts(self, text: str) -> Iterator[int]:
        return (end + 1 - len(keyword) for end, keyword in self._keywords.iter(text))

    def matches(self, message: Message) -> Iterator[tuple[Signature, Pattern]]:
        """The signatures that fit: the most telling first, and among equals the most specific."""
        folded = message.searchable.folded
        keywords = dict.fromkeys(word for _, word in self._keywords.iter(without_digits(folded)))
        matches = [
            (signature, pattern)
            for keyword in keywords
            for signature, pattern in self._by_keyword[keyword]
            if pattern.find(message.searchable)
        ]
        # `NCCL WARN` is a symptom, unless a longer pattern knows this warning to be harmless.
        harmless = (p for s, p in matches if s.kind is Kind.HARMLESS and s.applies_to(message))
        excuse = max((pattern.weight for pattern in harmless), default=0)
        matches = [(s, p) for s, p in matches if p.weight >= excuse or s.kind in PRECISE]
        matches.sort(key=_precedence)
        return (match for match in matches if match[0].applies_to(message))

    def guess(self, message: Message) -> Signature | None:
        """Returns the weightiest guess for a failure that no pattern knows, unless topics tie."""
        words = words_of_failure(message)
        if words is None:
            return None
        fitting = [
            signature
            for signature in self._guesses
            if any(mention.is_in(words) for mention in signature.mentions)
            and signature.applies_to(message)
        ]
        heaviest = max((signature.weight for signature in fitting), default=0)
        best = [signature for signature in fitting if signature.weight == heaviest]
        return best[0] if len({signature.topic for signature in best}) == 1 else None

    def _add_file(self, file: Path) -> None:
        try:
            tables = parse_toml(decode(file.read_bytes()))
        except (OSError, ValueError) as error:
            self.problems.append(f"The signatures in {file} were left out: {error}")
            return
        defaults = {key: value for key, value in tables.items() if not isinstance(value, dict)}
        for name in [key for key in tables if key not in defaults]:
            try:
                self._add(read_signature(name, file.stem, tables[name], defaults))
            except ValueError as error:
                self.problems.append(f"Signature {name} in {file} was left out: {error}")

    def _add(self, signature: Signature) -> None:
        if signature.id in self.signatures:
            raise ValueError("another signature has this id")
        if signature.reader and signature.reader not in READERS:
            raise ValueError(f"reader must be one of {', '.join(READERS)}")
        self.signatures[signature.id] = signature


def _precedence(match: tuple[Signature, Pattern]) -> tuple[int, bool, int]:
    signature, pattern = match
    return signature.kind.order, not signature.is_conditional, -pattern.weight


@cache
def installed_catalog() -> Catalog:
    """Each plug-in's entry point names a package that holds `<topic>.toml` files."""
    folders, problems = [BUILT_IN], []
    for entry in entry_points("envdoctor.signatures"):
        try:
            folders += map(Path, entry.load().__path__)
        except (Exception, SystemExit) as error:  # A broken plug-in must not hide the built-ins.
            reason = f"{type(error).__name__}: {error}"
            problems.append(f"The signatures of plug-in {entry.name} were left out: {reason}")
    return Catalog(folders, problems)
