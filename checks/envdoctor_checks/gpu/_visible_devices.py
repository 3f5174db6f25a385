"""Mistakes in CUDA_VISIBLE_DEVICES, and the GPUs that were meant."""

import re

from envdoctor import Finding, Fix, Settings, count, error, listed, shell, warning
from envdoctor.gpu import VARIABLE, Driver, Gpu, VisibleGpus, visible_among
from envdoctor_checks.gpu._effects import TOO_FEW

_SCHEDULERS = {"SLURM_JOB_ID": "Slurm", "PBS_JOBID": "PBS", "LSB_JOBID": "LSF"}
_FLAWS = {
    "negative": "ends the list",
    "malformed": "is neither an index nor a UUID",
    "absent": "names no GPU here",
    "ambiguous": "starts more than one GPU's UUID",
    "repeated": "is there twice",
}
_LONGEST_SHOWN = 200


def scheduler_of(settings: Settings) -> str | None:
    return next((name for mark, name in _SCHEDULERS.items() if mark in settings.variables), None)


def gpus_meant(visible: VisibleGpus, driver: Driver) -> list[Gpu] | None:
    """Those that a mistaken value mentions and that exist. None if it has no mistake."""
    if not visible.value or visible.hidden_on_purpose:
        return None
    meant = _mentioned(visible.value, driver)
    sound = visible.flaw in (None, "negative") and len(meant) <= len(visible.given)
    return None if sound else meant


def named_for_the_runtime(visible: VisibleGpus, driver: Driver, settings: Settings) -> list[Gpu]:
    """Those in a NVIDIA_VISIBLE_DEVICES that was set in place of CUDA's own variable."""
    value = settings.variables.get("NVIDIA_VISIBLE_DEVICES")
    if visible.value is not None or not value:
        return []
    named = visible_among(driver.gpus, {VARIABLE: value})
    return list(named.gpus) if not named.flaw and len(named.gpus) < len(visible.gpus) else []


def mistake(visible: VisibleGpus, driver: Driver, settings: Settings, fixes: list[Fix]) -> Finding:
    value, scheduler = visible.value or "", scheduler_of(settings)
    otherwise = Fix("If the GPUs here are yours, show them all", shell.unset_variable(VARIABLE))
    if scheduler:
        otherwise = Fix(f"Leave {VARIABLE} as {scheduler} sets it")
    labels = listed([gpu.label for gpu in visible.gpus])
    effect = f"only {labels}" if labels else "no GPU"
    cause = "only commas separate its entries"
    if visible.flaw:
        cause = f"{(visible.stopped_at or '')[:_LONGEST_SHOWN]!r} {_FLAWS[visible.flaw]}"
    return (warning if visible.gpus else error)(
        f"With {VARIABLE}={value[:_LONGEST_SHOWN]!r} the job will see {effect}: {cause}",
        subject=VARIABLE,
        evidence=_numbering(driver, settings),
        fixes=fixes or [otherwise],
        explains=[TOO_FEW],
    )


def _mentioned(value: str, driver: Driver) -> list[Gpu]:
    """Every GPU that the value mentions, through brackets, quotes, ranges and other separators."""
    entries: list[str] = []
    pattern = r"(?i)((?:GPU|MIG)-[\w/-]+)|(?<![\w-])(\d{1,4})(?:-(\d{1,2}))?(?!\w)"
    for uuid, first, last in re.findall(pattern, value):
        numbers = range(int(first), int(last or first) + 1) if first else ()
        entries += [uuid[:4].upper() + uuid[4:].lower()] if uuid else map(str, numbers)
    found = (visible_among(driver.gpus, {VARIABLE: entry}) for entry in dict.fromkeys(entries))
    return list(dict.fromkeys(gpu for visible in found for gpu in visible.given))


def _numbering(driver: Driver, settings: Settings) -> list[str]:
    number = sum(not gpu.denied for gpu in driver.gpus)
    lines = [f"the driver lists {count(number, 'GPU')}, numbered from 0"]
    outer = settings.variables.get("NVIDIA_VISIBLE_DEVICES", "")
    if outer[:1].isdecimal():  # not `all`, UUIDs, or the `void` that CDI sets
        lines.append(f"NVIDIA_VISIBLE_DEVICES={outer!r} has the host's numbers, not a container's")
    return lines
