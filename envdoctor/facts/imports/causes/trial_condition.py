"""A failure that may be the trial's own doing: it hides the GPUs, has no network, and so on."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from envdoctor.facts.imports.trial import Touch, Trial
from envdoctor.facts.source.model import Source


class TrialCondition(NamedTuple):
    condition: str
    """Follows `the trial`."""


NO_NETWORK = TrialCondition("has no network")
_REFUSAL = r"envdoctor's trial ((?:[a-z ]|'s )+)"  # a library may quote it in its own error
# No condition of the trial brings these about.
_BROKEN_CODE = (
    r"SyntaxError|IndentationError|cannot open shared object|undefined symbol|DLL load failed"
    r"|version `\w+_[\d.]+' not found|binary incompatibility|multiarray failed"
)
_SIGNS = {
    NO_NETWORK.condition: r"(?i)offline|network|connection|name resolution|\bMPI_",
    "passes no arguments": r"usage: .*\n(?:.*\n)*?.*error: ",
    "gives no input": r"EOFError",
}
_GPU_SIGNS = r"(?i)cuda|\bgpus?\b|nvidia|nvml|\bdevices?\b"


def condition_behind(
    trial: Trial, hides_gpus: bool, untaken: Iterable[Touch] = ()
) -> TrialCondition | None:
    """`untaken` are the things that the script does to a package first, and the trial does not."""
    text = "\n".join((trial.text, *trial.causes))
    if refusal := re.search(_REFUSAL, text):
        return TrialCondition(refusal[1])
    if is_broken_code(trial):
        # Such a fault is real, unless a module that met a condition took another branch for it.
        branched = {frame.file for frame in trial.frames if frame.indented}
        causes = [touch.condition for touch in trial.touches if touch.file in branched]
    else:
        bodies = [frame.module for frame in trial.frames if frame.function == "<module>"]
        failing = {_top_level(name) for name in (trial.module, *bodies)[-1:]} | {""}
        files = {frame.file for frame in trial.frames}
        touches = (*trial.touches, *untaken)
        causes = [
            t.condition for t in touches if _top_level(t.module) in failing or t.file in files
        ]
        if trial.outcome != "exception" or text.startswith("SystemExit"):
            text += trial.stderr[-1000:]
        words = re.sub(r"\S*[/\\]\S*", "", text)  # a folder may be called anything
        signs = _SIGNS | ({"hides the GPUs": _GPU_SIGNS} if hides_gpus else {})
        causes[:0] = (condition for condition, sign in signs.items() if re.search(sign, words))
    return TrialCondition(causes[0]) if causes else None


def supplied_by_project(module: str, source: Source) -> TrialCondition | None:
    """Returns the condition if the real run would find this top-level module."""
    is_found = source.finder.find(module)
    return TrialCondition("runs none of the project's code") if is_found else None


def is_broken_code(trial: Trial) -> bool:
    """Returns whether code is missing or cannot be loaded, which no setting is likely to change."""
    return bool(trial.lacking or re.search(_BROKEN_CODE, "\n".join((trial.text, *trial.causes))))


def _top_level(module: str) -> str:
    return module.partition(".")[0]
