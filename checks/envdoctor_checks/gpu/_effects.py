"""What the job asks of the GPUs, and the effects through which the GPU checks share a cause."""

from collections.abc import Iterator

from envdoctor import CannotTell, Finding, Fix, NotApplicable, Settings, count, error
from envdoctor.gpu import DriverState, Gpu

NO_DRIVER = "gpu:driver"
"""No GPU can be used, because of the driver."""
TOO_FEW = "gpu:count"
"""The job has fewer GPUs than it asks for."""
ONE_IS_DOWN = "gpu:down"
"""A GPU has failed, which can stop CUDA from starting on any."""
LIBCUDA = "library:libcuda.so.1"
"""The driver's libcuda is missing, or the wrong one loads."""


def unusable(gpu: Gpu) -> str:
    """The effect that the job cannot use this GPU."""
    return f"gpu:{gpu.number}"


def subject_of(gpu: Gpu) -> str:
    return f"gpu{gpu.number}"


def without_gpus(state: DriverState, settings: Settings, check_id: str) -> Iterator[Finding]:
    """Ends a check that has no GPU to look at. `--gpus` is unmet whichever checks are chosen."""
    if state.status == "unknown":
        raise CannotTell(state.reason)
    if settings.gpus and owns_the_count(check_id, settings):
        yield none_of_those_needed(state, settings.gpus)
    raise NotApplicable(state.reason)


def owns_the_count(check_id: str, settings: Settings) -> bool:
    """Whether this is the check to report `--gpus` on a machine without any."""
    owners = ("gpu.visibility", "gpu.memory", "gpu.health", "gpu.driver")
    return check_id == next(filter(settings.selects, owners), None)


def none_of_those_needed(state: DriverState, needed: int) -> Finding:
    return error(
        f"The job needs {count(needed, 'GPU')}, but {state.reason}",
        subject="count",
        fixes=[Fix("Run it on a machine with NVIDIA GPUs; a container also needs `--gpus all`")],
        explains=[TOO_FEW],
        symptom_of=[NO_DRIVER],
    )
