"""The GPUs to run on instead.

Every finding that a CUDA_VISIBLE_DEVICES line can cure takes it from here. Lines of their own would
undo each other: the cure for a typo would bring back the GPU that another had left out.
"""

from typing import NamedTuple

from envdoctor.base import shell
from envdoctor.base.text import listed
from envdoctor.facts.gpu.model import Driver, Gpu
from envdoctor.facts.gpu.ranks import local_ranks
from envdoctor.facts.gpu.visible import (
    VARIABLE,
    VisibleGpus,
    best_first,
    gpus_meant,
    named_for_the_runtime,
    scheduler_of,
    visible_among,
)
from envdoctor.model.findings import Fix
from envdoctor.model.settings import Settings


class GpuChoice(NamedTuple):
    gpus: list[Gpu]
    """Empty if no value would help."""
    command: str = ""
    hidden: bool = False
    """They are not among those that the user named, so they may be someone else's."""

    def fixes(self) -> list[Fix]:
        labels = listed([gpu.label for gpu in self.gpus], most=8)
        proviso = ", if the hidden GPUs are yours to use" if self.hidden else ""
        return [Fix(f"Run on {labels}{proviso}", self.command)] if self.gpus else []

    def avoiding(self, gpu: Gpu, visible: VisibleGpus) -> list[Fix]:
        chosen = any(picked.number == gpu.number for picked in self.gpus)
        return self.fixes() if visible.includes(gpu) and not chosen else []


def choose(driver: Driver, visible: VisibleGpus, settings: Settings) -> GpuChoice:
    ranks = local_ranks(visible, settings)
    needed = max(settings.gpus or 1, ranks.number if ranks and ranks.strict else 1)
    meant = gpus_meant(visible, driver) or named_for_the_runtime(visible, driver, settings)
    named, everything = meant or list(visible.given), list(visible_among(driver.gpus, {}).given)
    hidden = len(named) < (settings.gpus or 1) and not scheduler_of(settings)
    gpus = _best(everything if hidden else named, needed, settings.gpu_memory)
    if not gpus:  # what is left to cure is a mistake in the value
        gpus, hidden = meant, False
    if hidden and gpus == everything and visible.value is not None:
        return GpuChoice(gpus, shell.unset_variable(VARIABLE), hidden)
    return GpuChoice(gpus, shell.set_variable(VARIABLE, visible.value_for(gpus)), hidden)


def _best(offered: list[Gpu], needed: int, memory: int | None) -> list[Gpu]:
    """Returns enough GPUs, settling for throttled, then busy, then those with too little free."""
    # Only whole GPUs are offered together: not every driver shows two MIG instances.
    sound = [gpu for gpu in offered if gpu.sound and (needed == 1 or gpu.instance is None)]
    roomy = [gpu for gpu in sound if (gpu.free or 0) >= (memory or 0)]
    idle = [gpu for gpu in roomy if not gpu.busy]
    for tier in idle, roomy, sound:
        for gpus in [gpu for gpu in tier if gpu.health.flawless], tier:
            if len(gpus) >= needed:
                # On a machine that is shared, take no more than the job needs.
                shared = any(gpu.busy for gpu in offered)
                return best_first(gpus)[:needed] if shared else gpus
    return []
