"""Finds the reached files that the target cannot parse."""

import sys
from collections.abc import Iterator
from typing import NamedTuple

from envdoctor import (
    OLDEST_SUPPORTED,
    Children,
    Finding,
    Fix,
    Interpreter,
    Settings,
    Unreadable,
    child_script,
    dotted,
    error,
    probe,
    read_bytes,
    warning,
)
from envdoctor.facts.source.parsing import EXAMINED_FILE
from envdoctor.source import Certainty, Source, SourceFile, parse_exactly

_FEW, _SHORT = 5, 20_000
_FILES_A_CHILD = 100  # Windows limits a command line


class UnparsedFile(NamedTuple):
    file: SourceFile
    line: int
    reason: str
    is_its_encoding: bool
    """The text is sound, once it is decoded as it was saved."""


class UnparsedFiles(NamedTuple):
    found: tuple[UnparsedFile, ...] = ()


@probe
def compile_files(
    settings: Settings, source: Source, interpreter: Interpreter, children: Children
) -> UnparsedFiles:
    """The target has the last word, since its syntax may be newer or older than envdoctor's."""
    if interpreter.version < OLDEST_SUPPORTED or (settings.errors_only and not source.has_script):
        return UnparsedFiles()
    reached = (file for file in source.files.values() if file.certainty > Certainty.GUARDED)
    files = sorted(
        (file for file in reached if not file.cell_starts), key=lambda f: not f.is_script
    )
    if interpreter.version[:2] == sys.version_info[:2] and len(files) <= _FEW:
        files = [file for file in files if not _compiles_here(file)]  # which spares a child
    found = []
    for start in range(0, len(files), _FILES_A_CHILD):
        some = files[start : start + _FILES_A_CHILD]
        paths = (str(file.path) for file in some)
        result = interpreter.run(children, child_script("compile_script"), *paths)
        for number, line, reason in result.answers:
            of_bytes = any(word in reason for word in ("null bytes", "decode", "Non-UTF-8"))
            is_its_encoding = of_bytes and parse_exactly(some[number].text) is not None
            found.append(UnparsedFile(some[number], line, reason, is_its_encoding))
    return UnparsedFiles(tuple(found))


def _compiles_here(file: SourceFile) -> bool:
    try:
        code = read_bytes(file.path, _SHORT)
        return bool(compile(code, EXAMINED_FILE, "exec", dont_inherit=True))
    except (Unreadable, SyntaxError, ValueError, RecursionError, MemoryError):
        return False


def syntax_findings(
    unparsed: UnparsedFiles, source: Source, interpreter: Interpreter, *, has_faults: bool
) -> Iterator[Finding]:
    """Other faults come before a file's encoding, so they read the same however it is saved."""
    for file, line, reason, is_its_encoding in unparsed.found:
        if is_its_encoding and has_faults:
            continue
        python = f"Python {dotted(interpreter.version)}"
        if is_its_encoding:
            advice = f"Save {file.shown} as UTF-8"
        elif parse_exactly(file.text):
            advice = f"Use a newer Python, or rewrite the line for {python}"
        else:
            advice = "Correct the line, or use the Python that it was written for"
        is_named = file.is_script and source.has_script
        yield (error if source.has_script and file.certainty == Certainty.CERTAIN else warning)(
            f"{file.place(line)} does not parse in {python}: {reason}",
            subject="syntax" if is_named else f"syntax:{file.shown}",
            evidence=[] if is_its_encoding else [source.quote(file.path, line)],
            fixes=[Fix(advice)],
        )
