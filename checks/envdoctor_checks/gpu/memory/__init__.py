from collections.abc import Iterator

from envdoctor import (
    CannotTell,
    NotApplicable,
    Result,
    Settings,
    Stage,
    Summary,
    check,
    count,
    size,
)
from envdoctor.gpu import DriverState, VisibleGpus
from envdoctor_checks.gpu._effects import without_gpus
from envdoctor_checks.gpu.memory.holders import Holders


@check("gpu.memory", stage=Stage.GPU_WORK)
def memory(
    state: DriverState, visible: VisibleGpus | None, holders: Holders | None, settings: Settings
) -> Iterator[Result]:
    """Is enough GPU memory free, and who holds the rest?

    Only the GPUs that the job will see count, and the `CUDA_VISIBLE_DEVICES` line that it prints
    picks among those. A free GPU that is hidden from the job is only mentioned.

    - Error: too few GPUs have `--gpu-memory` free; too few will admit the job, because they are
      in exclusive mode and taken, or prohibit computing.
    - Warning: other work holds 1 GiB of a GPU or keeps it half busy; 2 GiB and a tenth of it
      (a quarter, on a desktop) are in use with no job listed; the job's first GPUs are too small
      although others would do.

    Holders are named by process, user and age, never by another user's arguments. A container
    gets the host's process numbers, so there a holder is usually "outside this container". A GPU
    with unified memory is judged by the machine's available memory.
    """
    if not (state.driver and visible):
        yield from without_gpus(state, settings, "gpu.memory")
        return
    gpus = [gpu for gpu in visible.gpus if not gpu.failure and gpu.instances != ()]
    if settings.gpus or any(gpu.busy or gpu.prohibited for gpu in gpus):
        from envdoctor_checks.gpu.memory.findings import memory_faults

        yield from memory_faults(gpus, state.driver, visible, holders or Holders({}), settings)
    if not gpus:
        raise NotApplicable("the job will see no working GPU")
    if unread := [gpu for gpu in gpus if gpu.free is None]:
        raise CannotTell(f"the driver does not tell how much memory {unread[0].label} has")
    least = size(min(gpu.free or 0 for gpu in gpus))
    each = f"at least {least} free on each of {count(len(gpus), 'GPU')}"
    yield Summary(each if gpus[1:] else f"{least} free on {gpus[0].label}")
