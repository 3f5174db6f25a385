"""Blames a removed name on whoever still uses it."""

from collections.abc import Mapping

from envdoctor.explain.lines import exception_in
from envdoctor.explain.message import Message
from envdoctor.explain.readers.interpretation import Interpretation

_LONGEST_CLEAN_UP = 20  # Lines of traceback.


def read_outdated_call(message: Message, values: Mapping[str, str]) -> Interpretation:
    """The project's own line can be edited; an installed package needs another version."""
    caller = message.culprit
    if caller is None or caller.in_library:
        return Interpretation()
    return Interpretation(
        blame="code", details=("The outdated line is in the project's own code.",)
    )


def read_ignored_at_exit(message: Message, _: Mapping[str, str]) -> Interpretation | None:
    """Accepts only an exception whose own traceback Python headed as ignored."""
    for text in message.preceding(_LONGEST_CLEAN_UP):
        if text.startswith("Exception ignored"):
            return Interpretation() if "__del__" in text else None
        if exception_in(text) == text:
            break
    return None
