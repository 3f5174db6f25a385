"""Reads a script's own requirements, as PEP 723 has them in a `# /// script` comment."""

import contextlib
import io
import tokenize
from pathlib import Path

from envdoctor.facts.project.collector import Collector
from envdoctor.facts.project.pyproject import read_script_metadata
from envdoctor.facts.project.toml_file import TomlFile


def read_script_block(collector: Collector, script: Path, text: str) -> bool:
    """Returns whether the block lists the dependencies, so that the project's do not count."""
    lines = [line.rstrip() for line in text.split("\n")]
    start = _opening_line(lines)
    if start is None:
        return False
    end = None
    for number in range(start, len(lines)):
        if lines[number] != "#" and not lines[number].startswith("# "):
            break
        if lines[number] == "# ///":  # the last one closes it
            end = number
    if end is None:
        collector.skip(f"{script.name}'s `# /// script` block, which no `# ///` closes")
        return False
    content = "\n" * start + "\n".join(line[2:] for line in lines[start:end])
    toml = TomlFile(collector, script, content)
    read_script_metadata(collector, toml)
    return "dependencies" in toml.document


def _opening_line(lines: list[str]) -> int | None:
    """Returns its number. One inside a string is an example or a template."""
    last = max((n for n, line in enumerate(lines, 1) if line == "# /// script"), default=0)
    with contextlib.suppress(tokenize.TokenError, SyntaxError, ValueError, SystemError):
        for token in tokenize.generate_tokens(io.StringIO("\n".join(lines[:last])).readline):
            if token.type == tokenize.COMMENT and lines[token.start[0] - 1] == "# /// script":
                return token.start[0]
    return None
