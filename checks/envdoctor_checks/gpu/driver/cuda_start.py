"""CUDA's own start, which can fail while NVML and nvidia-smi look healthy."""

import os
from typing import NamedTuple

from envdoctor import Children, ChildResult, Settings, child_script, probe
from envdoctor.gpu import DriverState, has_device_files


class _EarlyStart(NamedTuple):
    result: ChildResult | None


class CudaStart(NamedTuple):
    tried: bool = False
    code: int | None = None
    """What cuInit returned, if it did."""
    text: str = ""
    """CUDA's words for the code, or else how the child ended."""
    crashed: bool = False


@probe
def start_beside_nvml(settings: Settings, children: Children) -> _EarlyStart:
    """Both take seconds on a large node. With no sign of a GPU, the child is saved."""
    likely = has_device_files() or (os.name == "nt" and _has_windows_driver(settings))
    return _EarlyStart(_start(settings, children) if likely else None)


@probe
def start_cuda(
    early: _EarlyStart, state: DriverState, settings: Settings, children: Children
) -> CudaStart:
    result = early.result or (_start(settings, children) if state.status == "working" else None)
    if result is None:
        return CudaStart()
    for answer in result.answers:
        return CudaStart(tried=True, **answer)
    return CudaStart(tried=True, text=result.ending, crashed=bool(result.crash))


def _start(settings: Settings, children: Children) -> ChildResult | None:
    if settings.healthcheck:
        return None
    patience = max(5.0, settings.timeout / 6)
    return children.run_own_python(child_script("start_cuda"), timeout=patience)


def _has_windows_driver(settings: Settings) -> bool:
    windows = settings.variables.get("WINDIR", "C:/Windows")
    return os.path.exists(os.path.join(windows, "System32", "nvcuda.dll"))
