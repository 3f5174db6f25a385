"""Rewrites code in an older or newer syntax as code that parses, with the same blocks and lines."""

import re
from collections.abc import Iterator

from envdoctor.facts.source.parsing import parse_exactly

_TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?(?:"""|\\?\Z)|\'\'\'(?:\\.|[^\\])*?(?:\'\'\'|\\?\Z)'''
    r"""|"(?:\\.|[^\\"\n])*"?|'(?:\\.|[^\\'\n])*'?|\#[^\n]*|\\\n|[][(){}\n]""",
    re.S,
)
_COMPOUND = re.compile(
    r"(?:async\s+)?(if|elif|else|try|except|finally|for|while|with|def|class)\b\s*(\w*)"
)
_PLAIN_HEADERS = {
    "elif": "elif UNKNOWN:",
    "else": "else:",
    "try": "try:",
    "except": "except Exception:",
    "finally": "finally:",
}


def skeleton(text: str) -> str:
    rewritten = []
    for line, height in _logical_lines(text):
        code = line.strip()
        indent = line[: len(line) - len(line.lstrip())].replace("\f", "").expandtabs(8)
        statement = indent + _parsable(code) if code else ""
        rewritten.append(statement + "\n" * (height - statement.count("\n")))
    return "".join(rewritten)


def _logical_lines(text: str) -> Iterator[tuple[str, int]]:
    """Each without its comments, and with the number of lines that it spans."""
    text += "\n"
    depth, position, line = 0, 0, ""
    for token in _TOKEN.finditer(text):
        line += text[position : token.start()] + ("" if token[0][0] == "#" else token[0])
        position = token.end()
        depth = max(0, depth + (token[0] in "([{") - (token[0] in ")]}"))
        if token[0] == "\n" and not depth:
            yield line, line.count("\n")
            line = ""


def _parsable(code: str) -> str:
    compound, opens_block = _COMPOUND.match(code), code.endswith(":")
    if not compound and not opens_block:
        if parse_exactly(code):
            return code
        return "sys.path.append(unknown)" if "sys.path" in code else "pass"
    keyword, name = compound.groups() if compound else ("", "")
    if keyword == "except" and re.fullmatch(r"except \w+:", code):
        return code
    if keyword in _PLAIN_HEADERS:
        header = _PLAIN_HEADERS[keyword]
    elif keyword in ("def", "class"):
        header = f"{keyword} {name}():"
    elif keyword and parse_exactly(f"{code} pass" if opens_block else code):
        return code
    else:
        header = "if UNKNOWN:"
    return header if opens_block else f"{header} pass"
