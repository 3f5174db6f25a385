"""Goes through a log once and keeps a bounded record of what it recognised."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import BinaryIO

from envdoctor.explain import lines
from envdoctor.explain.blocks import Block, read_blocks
from envdoctor.explain.catalog import Catalog
from envdoctor.explain.message import LONGEST_ROW, Message
from envdoctor.explain.model import Diagnosis, Kind, Quote
from envdoctor.explain.prefilter import Prefilter
from envdoctor.explain.readers import READERS, Interpretation, read_traceback
from envdoctor.explain.signature import PLACEHOLDER, Signature

_OVERLAP = 500
_LONGEST_QUOTE = 400
_MOST_PATHS = 40


@dataclass
class Sighting:
    """The first time that a signature matched, and what followed the last time."""

    signature: Signature
    diagnosis: Diagnosis
    last_seen: Quote
    count: int = 0
    #: The message can be an error, but here it was only ever printed as a warning.
    only_warned: bool = True
    aftermath: list[bytes] = field(default_factory=list)

    @property
    def kind(self) -> Kind:
        demoted = self.only_warned and self.signature.kind.order < Kind.WARNING.order
        return Kind.WARNING if demoted else self.signature.kind


@dataclass
class Scan:
    sightings: dict[str, Sighting] = field(default_factory=dict)
    #: The last exception that nothing matched, and the rows after it.
    unexplained: Quote | None = None
    aftermath: list[bytes] = field(default_factory=list)
    #: The last line that says only that something failed.
    wrapper: Quote | None = None
    paths: dict[str, None] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    empty: bool = True


def scan(logs: Iterable[tuple[str | None, BinaryIO]], catalog: Catalog) -> Scan:
    result, prefilter = Scan(problems=list(catalog.problems)), Prefilter(catalog)
    for file, log in logs:
        scanner = _Scanner(catalog, file, result)
        for block in read_blocks(log, result.problems):
            result.empty = result.empty and not block.body.strip()
            for index, repeats in prefilter.notable_rows(block.body):
                for message in _messages(block, block.first_row + index):
                    scanner.read(message, repeats)
    return result


def _messages(block: Block, row: int) -> Iterator[Message]:
    printed = lines.decode(block.rows[row])
    for start in range(0, max(1, len(printed) - _OVERLAP), LONGEST_ROW - _OVERLAP):
        message = Message(block, row, printed[start : start + LONGEST_ROW])
        text = message.first_line
        if not lines.is_source_code(text) and not lines.is_heading(text):
            yield message


class _Scanner:
    def __init__(self, catalog: Catalog, file: str | None, result: Scan) -> None:
        self._catalog, self._file, self.result = catalog, file, result
        self._unexplained_until = 0

    def read(self, message: Message, repeats: int) -> None:
        signature, reading = self._recognise(message)
        if signature is None:
            if message.exception:
                self._note_unexplained(message, message.exception)
        elif signature.kind is Kind.WRAPPER:
            self.result.wrapper = self._quote(message, message.first_line)
        else:
            self._note_sighting(signature, reading, message, repeats)

    def _recognise(self, message: Message) -> tuple[Signature | None, Interpretation]:
        signatures = self._catalog.signatures
        if message.exception and (reading := read_traceback(message)):
            return signatures.get(reading.signature or ""), reading
        for signature, pattern in self._catalog.matches(message):
            values = pattern.values(message.searchable)
            reading = (
                READERS[signature.reader](message, values) if signature.reader else Interpretation()
            )
            if reading is not None:
                reading = replace(reading, values={**values, **reading.values})
                return signatures.get(reading.signature or "", signature), reading
        return self._catalog.guess(message), Interpretation()

    def _note_unexplained(self, message: Message, exception: str) -> None:
        self.result.unexplained = self._quote(message, exception)
        self.result.aftermath = message.following()
        self._unexplained_until = message.last_line

    def _note_sighting(
        self, signature: Signature, reading: Interpretation, message: Message, repeats: int
    ) -> None:
        result, quote = self.result, self._quote(message, message.first_line)
        if signature.id not in result.sightings:
            diagnosis = _diagnosis(signature, reading, message, quote)
            result.sightings[signature.id] = Sighting(signature, diagnosis, quote)
            for frame in message.frames:
                if frame.path.endswith(".py") and len(result.paths) < _MOST_PATHS:
                    result.paths[frame.path] = None
        sighting = result.sightings[signature.id]
        # A long line is read in pieces that overlap.
        same_line = (quote.file, quote.line) == (sighting.last_seen.file, sighting.last_seen.line)
        sighting.count += 0 if same_line and sighting.count else repeats
        sighting.last_seen = quote
        if not lines.is_warning(message.first_line):
            sighting.only_warned = False
        sighting.aftermath = message.following()
        if message.line <= self._unexplained_until and signature.kind is not Kind.HARMLESS:
            result.unexplained = None  # A later line of its own message explains it.

    def _quote(self, message: Message, text: str) -> Quote:
        return Quote(message.line, text[:_LONGEST_QUOTE], self._file)


def _diagnosis(
    signature: Signature, reading: Interpretation, message: Message, quote: Quote
) -> Diagnosis:
    frames = () if signature.kind in (Kind.WARNING, Kind.HARMLESS) else message.frames
    own = [frame for frame in frames if not frame.in_library and frame.path != "<string>"]
    return Diagnosis(
        id=signature.id,
        topic=signature.topic,
        blame=reading.blame or signature.blame,
        kind=signature.kind,
        line=message.line,
        file=quote.file,
        quote=quote.text,
        cause=PLACEHOLDER.sub(lambda gap: reading.values.get(gap[1]) or "?", signature.cause),
        fixes=reading.fixes + signature.fixes,
        checks=signature.checks,
        details=reading.details,
        location=own[-1].place if own else None,
        rank=message.rank,
        suspects=signature.suspects,
        experiment=signature.experiment,
    )
