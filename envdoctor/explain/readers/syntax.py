"""Tells a slip in the syntax from code that was written for another Python."""

import re
from collections.abc import Mapping

from envdoctor.explain.message import Message
from envdoctor.explain.readers.interpretation import Interpretation
from envdoctor.model.findings import Fix

_NEWER_SYNTAX = (
    (r"^(?:match|case) .{1,200}:$", "`match`, which came with Python 3.10"),
    (
        r"\bprint(?: ?=|\(.{0,200}\b(?:end|file|sep|flush) ?=)|, file=sys\.std",
        "Python 3's `print` function",
    ),
    (r"^raise .{1,200} from \w{1,80}$|^(?:yield from|async def|nonlocal) ", "syntax of Python 3"),
    (r"\w ?:= ?\w", "`:=`, which came with Python 3.8"),
    (r"(?<![\w'\"])f['\"].{0,200}\{", "an f-string, which came with Python 3.6"),
    (r"^def .{0,200}(?:\) ?->|\w: ?\w)|^[\w.]{1,60}: [\w.\[\], ]{1,80} = ", "an annotation"),
    (r"^\w{1,60}: (?:str|int|float|bool|(?:Optional|List|Dict|Union)\[).{0,80},$", "an annotation"),
    (r"^def .{0,200}[(,] ?\*,", "keyword-only arguments, which came with Python 3"),
    (r"[\[{]\*{1,2}\w|\*\*\w.{0,200},$", "unpacking that came with Python 3.5"),
)
_PYTHON_2_STATEMENT = re.compile(r"print +[\w'\"]|exec +[\w'\"]|raise \w{1,80}, ")
_ASYNC_AS_NAME = re.compile(r"[(,] ?async ?=|\.async\b")


def read_syntax_error(message: Message, _: Mapping[str, str]) -> Interpretation:
    """`invalid syntax` at a newer feature of the language means that Python is too old."""
    if "invalid syntax" not in message.text:
        return Interpretation()
    source = [text for text in message.preceding(3) if not text.startswith("File ")]
    for pattern, feature in _NEWER_SYNTAX:
        if any(re.search(pattern, text) for text in source):
            cause = f"The line uses {feature}, and the Python that ran it is probably older"
            fix = Fix("Run it with a newer Python; `python --version` shows which one this is")
            return Interpretation("syntax-too-new", cause=cause, fixes=(fix,))
    if any(map(_ASYNC_AS_NAME.search, source)):
        return Interpretation("async-is-a-keyword")
    if any(map(_PYTHON_2_STATEMENT.match, source)):
        reading = read_python_2(message, {})
        return reading if reading.signature else Interpretation("python-2-code")
    return Interpretation()


def read_python_2(message: Message, _: Mapping[str, str]) -> Interpretation:
    package = message.culprit.package if message.culprit else ""
    if not package:  # pip runs a package's setup.py in a temporary folder.
        being_built = message.culprit is not None and message.culprit.in_library
        return Interpretation("library-code-does-not-run" if being_built else None)
    cause = (
        f"The installed {package} was written for Python 2; it may be a namesake of the one meant"
    )
    fix = Fix(f"Uninstall {package}, and check which project the instructions mean")
    return Interpretation("library-code-does-not-run", cause=cause, fixes=(fix,))
