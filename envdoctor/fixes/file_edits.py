"""The commands that change a line of one of the user's files."""

import re
import sys
from pathlib import Path

from envdoctor.base import shell
from envdoctor.model.command import Excerpt


def sed_command(file: Path, script: str) -> str | None:
    """Returns the command that edits the file in place, or None where there is no sed."""
    if shell.POWERSHELL:
        return None
    in_place = ("-i", "") if sys.platform == "darwin" else ("-i", "--follow-symlinks")
    return shell.command("sed", *in_place, script, file)


def replacement_command(where: Excerpt, new: str) -> str | None:
    """Returns the command that replaces this text, if it is plain and stands on one line."""
    if not (where.text + new).isprintable() or not where.text.isascii():
        return None
    # `%` is no operator of sed's patterns, so a backslash makes it plain text in every sed.
    pattern = re.sub(r"[\[\\.*^$%]", r"\\\g<0>", where.text)
    replacement = re.sub(r"[\\&%]", r"\\\g<0>", new)
    return sed_command(where.file, f"{where.line}s%{pattern}%{replacement}%")


def place_of(where: Excerpt, folder: Path) -> str:
    """Returns `job.sh:12`."""
    return f"{shell.short_path(where.file, folder)}:{where.line}"


def part_of(where: Excerpt | None, word: str) -> Excerpt | None:
    """Returns the word as an excerpt of its own, if it is written exactly once in this one."""
    if where is None or not word or where.text.count(word) != 1:
        return None
    return Excerpt(where.file, where.line + where.text.partition(word)[0].count("\n"), word)
