from collections.abc import Iterator

from envdoctor import Result, Settings, Stage, Summary, System, check, count
from envdoctor.gpu import DriverState, VisibleGpus
from envdoctor_checks.gpu._effects import without_gpus


@check("gpu.health", stage=Stage.GPU_HARDWARE, healthcheck=True)
def health(
    state: DriverState, visible: VisibleGpus | None, system: System, settings: Settings
) -> Iterator[Result]:
    """Are there lost GPUs, ECC errors, pending row remaps or throttling?

    - Error: a GPU is lost (off the bus, in need of a reset, or NVML's Unknown Error); it has had
      uncorrected ECC errors since the driver loaded; a row remap has failed. Of these, only a
      lost GPU makes `healthcheck` unhealthy.
    - Warning: a row remap or page retirement waits for a reset; heat or the power supply slows
      a GPU down; any of the errors above on a GPU that the job will not see.
    - Note: a GPU that the job will not see is slowed down.

    Idle clocks, a power cap, corrected ECC errors and errors from before the last reset are
    healthy. It reads the driver's counters at one moment and runs no stress test, and most
    GeForce cards have no ECC to read.
    """
    if not (state.driver and visible):
        yield from without_gpus(state, settings, "gpu.health")
        return
    gpus = [gpu for gpu in state.driver.gpus if not gpu.denied]
    if ailing := [gpu for gpu in gpus if gpu.failure or not gpu.health.flawless]:
        from envdoctor_checks.gpu._health_faults import health_faults

        yield from health_faults(ailing, state.driver, visible, system, settings)
    yield Summary(f"no fault on {count(sum(not gpu.failure for gpu in gpus), 'GPU')}")
