"""Finds the reports in a file, which may be a log with other lines around them."""

import json
import re
from collections.abc import Iterator
from typing import Any

from envdoctor.comparison.saved import NotAReport

# What `kubectl logs --prefix` or `srun --label`, and then `--timestamps`, put before a line.
_PREFIX = (
    r"(?:\[pod/([^/\]\s]+)/[^\]\s]+\] | *(\d+): )?(?:\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+) )?"
)
# An indented brace is inside a document, and a brace before anything but a key starts none.
_START = r'(?m)^\{(?=\s*(?:"|\Z))'
_MOST_FALSE_STARTS = 100


def documents_in(text: str) -> list[tuple[str, Any]]:
    """Each JSON document with a schema number, and the pod or task that wrote it, if any."""
    found = []
    if '"schema"' in text or text.lstrip().startswith("{"):  # saves reading a long log by lines
        try:
            return [("", json.loads(text))]
        except (ValueError, RecursionError):
            for writer, log in _by_writer(text):
                found += [(writer, document) for document in _documents(log)]
    if not found:
        trouble = "is not a report of `envdoctor check --json`" if text.strip() else "is empty"
        raise NotAReport(trouble)
    return found


def _by_writer(text: str) -> list[tuple[str, str]]:
    prefix = re.compile(_PREFIX)
    lines: dict[str, list[str]] = {}
    for line in text.replace("\ufeff", "").strip().split("\n"):
        found = prefix.match(line)
        assert found  # every part of it is optional
        lines.setdefault(found[1] or found[2] or "", []).append(line[found.end() :])
    return [(writer, "\n".join(own).rstrip()) for writer, own in lines.items()]


def _documents(log: str) -> Iterator[dict[str, Any]]:
    decoder, starts = json.JSONDecoder(), re.compile(_START)
    position = false_starts = 0
    while (start := starts.search(log, position)) and false_starts < _MOST_FALSE_STARTS:
        try:
            document, position = decoder.raw_decode(log, start.start())
        except json.JSONDecodeError as error:
            _refuse_if_a_report(log, start.start(), error)
            position, false_starts = max(start.end(), error.pos), false_starts + 1
        except (ValueError, RecursionError):
            raise NotAReport("is not a report: its JSON is too deep or too long to read") from None
        else:
            if "schema" in document:
                yield document


def _refuse_if_a_report(log: str, start: int, error: json.JSONDecodeError) -> None:
    unfinished = log.find("\n", error.pos) < 0 and log[error.pos :] != "}"
    if unfinished and (start == 0 or '"schema"' in log[start:]):
        raise NotAReport("is cut short: the report ends before its closing brace")
    if start == 0 or '"schema"' in log[start : error.pos]:
        raise NotAReport(f"is cut short or damaged: {error.msg} at line {error.lineno}")
