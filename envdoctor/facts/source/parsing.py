"""Reads scripts and notebooks into syntax trees, whichever Python they were written for."""

import ast
import contextlib
import re
import warnings
from pathlib import Path

from envdoctor.base.files import Unreadable, read_bytes, read_text
from envdoctor.base.text import decode
from envdoctor.base.units import MIB

LARGEST_FILE = 1 * MIB
_LARGEST_NOTEBOOK = 32 * MIB  # nearly all of it is output
_FILE_NAME = "<examined source>"
_FUNCTION = r"\n( *)def .*(?:\n\1[ )].*|\n(?=\n))*"
_BEARS_ON_IMPORTS = ("import ", "sys.path", "sys.modules", "meta_path", "addsitedir", "install")
# The compiler warns of such things as "\d" in a string, which is no business of ours.
warnings.filterwarnings("ignore", module=_FILE_NAME)


def read_code(path: Path) -> tuple[str, tuple[int, ...]]:
    """The code and, for a notebook, the line at which each cell starts. Raises Unreadable."""
    if path.suffix.lower() == ".ipynb":
        return _notebook(path)
    data = read_bytes(path, LARGEST_FILE)
    declared = None if data.isascii() else re.match(rb"(?:.*\n)??\s*#.*coding[:=] *([\w.-]+)", data)
    if declared:
        with contextlib.suppress(LookupError, ValueError):
            data = data.decode(declared[1].decode()).encode()
    return decode(data), ()


def parse(text: str) -> ast.Module | None:
    """Statements that envdoctor's own Python cannot parse are left out, and the rest is kept."""
    if tree := parse_exactly(text):
        return tree
    from envdoctor.facts.source.skeleton import skeleton

    return parse_exactly(skeleton(text))


def parse_for_imports(text: str) -> ast.Module | None:
    """Empties the functions that have no bearing on imports first: they are most of a file."""
    return parse_exactly(re.sub(_FUNCTION, _emptied, text)) or parse(text)


def _emptied(function: re.Match[str]) -> str:
    code = function[0]
    ends_in_a_string = code.count('"""') % 2 or code.count("'''") % 2
    if ends_in_a_string or any(word in code for word in _BEARS_ON_IMPORTS):
        return code
    return f"\n{function[1]}def _(): pass" + "\n" * (code.count("\n") - 1)


def parse_exactly(text: str) -> ast.Module | None:
    try:
        return ast.parse(text, _FILE_NAME)
    except (SyntaxError, ValueError, RecursionError, MemoryError, SystemError):
        return None


def _notebook(path: Path) -> tuple[str, tuple[int, ...]]:
    import json

    lines: list[str] = []
    starts = []
    try:
        for cell in json.loads(read_text(path, _LARGEST_NOTEBOOK))["cells"]:
            starts.append(len(lines) + 1)
            code = "".join(cell["source"]) if cell["cell_type"] == "code" else ""
            if not re.match(r"\s*%%(?!time\b|capture\b)", code):  # such as %%bash
                lines += map(_without_magic, code.split("\n"))
    except (ValueError, KeyError, TypeError, RecursionError):
        raise Unreadable(path, "is not a Jupyter notebook") from None
    return "\n".join(lines)[:LARGEST_FILE], tuple(starts)


def _without_magic(line: str) -> str:
    """`!pip install x` becomes a call with that text, and `%cd` an unknown change of sys.path."""
    magic = re.match(r"(\s*)[%!]([%a-zA-Z].*)", line)
    if not magic:
        return line
    moves = magic[2].startswith("cd ")
    return magic[1] + ("sys.path.append(folder)" if moves else f"system({magic[2]!r})")
