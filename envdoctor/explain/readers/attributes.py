"""Tells whose class it is that lacks an attribute."""

import re
from collections.abc import Mapping
from dataclasses import replace

from envdoctor.explain.frames import Frame, module_of
from envdoctor.explain.message import Message
from envdoctor.explain.readers.callers import ARGUMENT_COUNT
from envdoctor.explain.readers.interpretation import Interpretation
from envdoctor.explain.readers.mismatches import read_mismatch

_SHORTEST_TELLING_NAME = 6
# Projects name folders after these too, but the classes are mostly a library's.
_LIBRARY_NOUNS = re.compile(
    "Data|Dataset|Loader|Model|Module|Trainer|Tokenizer|Pipeline|Image|Tensor|Graph|Layer|Font"
    "|Optimizer|Scheduler|Processor|Client|Frame|Text|Audio|Video|File|Path|Encoder|Decoder"
)


def read_library_attribute(message: Message, values: Mapping[str, str]) -> Interpretation | None:
    """An attribute that a library's object lacks of itself is seldom another library's fault."""
    lacked = re.search(r"has no attribute '(\w{1,80})", message.text)
    is_its_own = lacked and f"self.{lacked[1]}" in message.source_line
    reading = read_mismatch(message, values)
    if reading.complete:
        return reading
    if is_its_own:
        return None
    # One library's frames, with no script above them, do not show whose class or function it is.
    if len({frame.package for frame in message.frames} - {"torch"}) > 1:
        return reading
    call = ARGUMENT_COUNT.match(message.exception or "")
    if call:
        return Interpretation("argument-count", {"name": call["name"]})
    return Interpretation("attribute-gone", blame="code") if lacked else reading


def read_missing_attribute(message: Message, values: Mapping[str, str]) -> Interpretation | None:
    """Leaves an attribute of the project's own class to `read_own_exception`."""
    reading, frame = read_mismatch(message, values), message.culprit
    found = re.search(r"'(\w{1,80})' (?:object )?has no attribute '(\w{1,80})'", message.text)
    if reading.complete or not found or (frame and frame.in_library):
        return reading
    if "Did you mean" in message.text and frame:
        return None
    if found[2] == "module" or "_" in found[1].strip("_") or found[1].endswith("Error"):
        return None  # The model is not wrapped, or no library would name a class so.
    if frame is None:  # A class that no table knows is mostly the project's own.
        is_of_a_library = message.frames or found[2].startswith("_")
        return replace(reading, blame="code") if is_of_a_library else None
    source = " ".join(message.preceding(2))
    is_own = f"self.{found[2]}" in source or re.search(
        r"Config$|Model$|Arg|Opt(?:ion)?s?$|^My", found[1]
    )
    # A model lacks whatever its author did not assign; torch only words the error.
    is_model = message.frames[-1].posix_path.endswith("torch/nn/modules/module.py")
    if is_own or is_model or _is_named_after(found[1], frame):
        return None
    return replace(reading, blame="code")  # The project's own line can be edited.


def _is_named_after(kind: str, frame: Frame) -> bool:
    """Whether a class is named like the file or its folders, as GreedyAgent is in agents/run.py."""
    stem = module_of(frame.path).lower().replace("_", "")
    if len(stem) >= _SHORTEST_TELLING_NAME and kind.lower().startswith(stem):
        return True
    if frame.function == "<module>":
        return False  # A script beside a package may still import the installed release of it.
    noun = re.search(r"[A-Z][a-z]{3,}$", kind)
    folders = "/".join(frame.posix_path.lower().split("/")[-4:-1])
    return bool(noun and not _LIBRARY_NOUNS.fullmatch(noun[0]) and noun[0].lower() in folders)
