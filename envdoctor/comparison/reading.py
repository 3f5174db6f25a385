"""Reads the files that `diff` is given."""

import os
import stat
from collections import Counter
from collections.abc import Iterator, Sequence

from envdoctor.base.errors import UsageError
from envdoctor.base.files import Unreadable, names_in, read_bytes
from envdoctor.base.text import decode
from envdoctor.base.units import MIB, size
from envdoctor.comparison.logs import documents_in
from envdoctor.comparison.saved import Named, NotAReport, report_from_json

LARGEST_FILE = 64 * MIB


def read_reports(paths: Sequence[str]) -> list[Named]:
    """Reads the paths, each a report, a log with reports in it, a folder of them, or `-`."""
    return [report for path in paths for file in _files(path) for report in _read(file)]


def _files(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    names = sorted(n for n in names_in(path) if n.lower().endswith(".json") and n[0] != ".")
    if not names:
        raise UsageError(f"{path} is a folder with no .json file in it")
    return [os.path.join(path, name) for name in names]


def _read(path: str) -> Iterator[Named]:
    name = "standard input" if path == "-" else path
    try:
        documents = documents_in(decode(_content(path)))
        reports = [(writer, report_from_json(document)) for writer, document in documents]
    except Unreadable as trouble:
        raise UsageError(f"{name} {trouble.reason}") from None
    except NotAReport as trouble:
        raise UsageError(f"{name} {trouble}") from None
    except MemoryError:
        raise UsageError(f"{name} is too large for the memory that is left") from None
    if len(reports) == 1:
        yield Named(name, reports[0][1])
        return
    hosts = Counter(report.host for _, report in reports)
    for number, (writer, report) in enumerate(reports, 1):
        by_host = report.host if hosts[report.host] == 1 else ""
        yield Named(by_host or f"{name}:{writer or number}", report)


def _content(path: str) -> bytes:
    if path == "-":
        return _drain(os.dup(0), path)
    if os.path.exists(path) and stat.S_ISFIFO(os.stat(path).st_mode) and os.name == "posix":
        # As from `<(kubectl logs ...)`. Opened like this, a pipe that nobody writes to is empty.
        pipe = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        os.set_blocking(pipe, True)
        return _drain(pipe, path)
    return read_bytes(path, LARGEST_FILE)


def _drain(descriptor: int, path: str) -> bytes:
    with open(descriptor, "rb") as stream:
        data = stream.read(LARGEST_FILE + 1)
    if len(data) > LARGEST_FILE:
        raise Unreadable(path, f"is larger than the limit of {size(LARGEST_FILE)}")
    return data
