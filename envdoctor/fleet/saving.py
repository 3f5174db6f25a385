"""Saves each node's report for `diff`."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from envdoctor.base.errors import UsageError
from envdoctor.fleet.nodes import Node

_LONGEST_NAME = 200


def prepare_folder(given: str) -> Path:
    """Makes the folder before the nodes are asked, so that no answer is lost to a typo."""
    try:
        os.makedirs(given, exist_ok=True)
    except OSError as error:
        raise UsageError(f"--save: cannot make the folder {given}: {error.strerror}") from None
    if not os.access(given, os.W_OK | os.X_OK):
        raise UsageError(f"--save: the folder {given} is not writable")
    return Path(given)


def save_reports(nodes: Iterable[Node], folder: Path) -> None:
    """Saves them, and sets a silent node's earlier one aside, lest `diff` take it for today's."""
    for node in nodes:
        file = folder / f"{_file_name(node.name)}.json"
        if node.report:
            draft = file.with_name(f".{file.name}.{os.getpid()}")
            with draft.open("x", encoding="ascii") as stream:
                stream.write(json.dumps(node.document, indent=2) + "\n")
            draft.replace(file)
        elif file.is_file():
            file.replace(file.with_suffix(".json.old"))


def _file_name(node: str) -> str:
    """Returns a safe file name, since a node may call itself anything."""
    name = quote(node, safe="", errors="backslashreplace")
    if name[:1] in (".", "-", ""):
        name = f"%_{name}"
    if len(name) > _LONGEST_NAME:
        from hashlib import sha256

        name = f"{name[: _LONGEST_NAME - 17]}-{sha256(name.encode()).hexdigest()[:16]}"
    return name
