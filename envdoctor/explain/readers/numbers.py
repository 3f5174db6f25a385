"""Tells a diverged run from one that only mentions NaN or overflow."""

import re
from collections.abc import Mapping

from envdoctor.explain.message import Message
from envdoctor.explain.readers.interpretation import Interpretation

_NOT_A_NUMBER = r"(?<![a-z_])(?:nan|inf)(?![a-z_])"
_LOSS = re.compile(
    rf"(?:loss|cost|grad_norm)\w{{0,20}}(?: is| of| was)?[\W]{{0,12}}(?:tensor\()?{_NOT_A_NUMBER}"
    r"(?! {0,3}-{1,2}>)"  # `inf --> 0.5` is the first improvement.
    r"|(?<![a-z_])nan[ ,\]]{1,12}nan[ ,\]]{1,12}nan(?![a-z_])"
)
# The best loss so far starts at infinity.
_STARTING_VALUE = re.compile(r"(?:best|min|max|lowest|prev)\w{0,12}[ _](?:\w{1,12}[ _])?$")
_SCORES = re.compile(r"iou|dice|per.class|precision|recall")
_SCALE = re.compile(r"(?:scale to|reducing to) (\d{1,20}\.?\d{0,20}(?:e-?\d{1,3})?)")
_SMALLEST_USEFUL_SCALE = 1


def read_non_finite(message: Message, _: Mapping[str, str]) -> Interpretation | None:
    text = message.first_line.lower()
    # Missing values in a printed table, or the scores of classes that did not occur.
    if "loss" not in text and ("NaN  " in message.first_line or _SCORES.search(text)):
        return None
    for found in _LOSS.finditer(text):
        if not _STARTING_VALUE.search(text[max(0, found.start() - 32) : found.start()]):
            return Interpretation()
    return None


def read_loss_scale(message: Message, _: Mapping[str, str]) -> Interpretation:
    found = _SCALE.search(message.first_line.lower())
    if found and float(found[1]) <= _SMALLEST_USEFUL_SCALE:
        return Interpretation("loss-scale-collapsed")
    return Interpretation()
