from collections.abc import Iterator

from envdoctor import Recorded, Result, Settings, Stage, Summary, check, count, listed
from envdoctor.gpu import DriverState, VisibleGpus
from envdoctor_checks.gpu._effects import without_gpus


@check("gpu.visibility", stage=Stage.GPU_SELECTION, healthcheck=True)
def visibility(
    state: DriverState, visible: VisibleGpus | None, settings: Settings
) -> Iterator[Result]:
    """Which GPUs will the job see?

    `CUDA_VISIBLE_DEVICES` is read as the driver reads it: up to the first entry that names no GPU.

    - Error: a mistake in it hides every GPU; `--gpus N` is unmet; torchrun or `envdoctor run`
      starts more local ranks than there are GPUs; MIG is on, with no instance.
    - Warning: a mistake hides some of the GPUs named; MPI or Slurm starts more tasks than there
      are GPUs; `NVIDIA_VISIBLE_DEVICES` names fewer GPUs than the job will see.
    - Note: the GPUs are hidden on purpose (empty or `-1`); MIG is in use; indices are used on a
      machine with different models, which CUDA may number differently from nvidia-smi.

    From driver 570 each MIG GPU instance counts as a GPU. With an older one, a process sees the
    first and nothing else. In `healthcheck`, an exclusive GPU that is in use counts as usable.
    """
    if not (state.driver and visible):
        yield from without_gpus(state, settings, "gpu.visibility")
        return
    from envdoctor_checks.gpu._visibility_faults import visibility_faults

    yield from visibility_faults(state.driver, visible, settings)
    yield Recorded("gpu", {"visible GPUs": str(len(visible.gpus))})
    labels = listed([gpu.label for gpu in visible.gpus], most=8)
    seen = f"the job will see {len(visible.gpus)} of {count(len(state.driver.gpus), 'GPU')}"
    yield Summary(f"{seen}: {labels}" if labels else seen)
