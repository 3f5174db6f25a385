"""Finds the releases that uv accepts for a Python and pip refuses."""

import re
from collections.abc import Iterable
from pathlib import Path

from envdoctor.base.files import text_or_empty
from envdoctor.base.specs import satisfies


class RefusedByPip(Exception):
    """A change has releases that pip would not install. Its arguments exclude them."""


def exclusions_for(records: Iterable[Path], python: str) -> list[str]:
    """Returns `name!=version` for each record whose Requires-Python ends before this Python.

    uv ignores such upper limits, so it takes dataclasses 0.8, which is for Python 3.6 only.
    """
    excluded = []
    for record in records:
        headers = text_or_empty(record / "METADATA").partition("\n\n")[0]
        stated = re.search(r"(?mi)^requires-python:(.+)", headers)
        if stated and satisfies(python, "".join(stated[1].split())) is False:
            excluded.append("!=".join(record.stem.rsplit("-", 1)))
    return excluded
