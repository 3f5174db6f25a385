"""What the NVIDIA driver says of itself and its GPUs. Memory is in bytes."""

from typing import Literal, NamedTuple

from envdoctor.base.units import GIB

STUB_CODE = 34  # what the toolkit's stub of libcuda returns, from cuda.h
_PROHIBITED, _EXCLUSIVE = 2, 3
_NO_PERMISSION = 4
# nvml.h's clock event reasons. The others (idle, application clocks, power cap) are harmless.
_SLOWDOWNS = {
    0x40: "hardware thermal slowdown",
    0x20: "software thermal slowdown",
    0x80: "power brake",
    0x08: "hardware slowdown",
}


class Failure(NamedTuple):
    """A call into the driver that went wrong."""

    kind: Literal["failing", "hung", "crashed"]
    call: str
    text: str
    """Follows the call's name: `did not answer within 20 s`."""
    code: int | None = None
    """NVML's return code."""

    def __str__(self) -> str:
        return f"{self.call} {self.text}"

    @property
    def denied(self) -> bool:
        return self.code == _NO_PERMISSION


class GpuProcess(NamedTuple):
    pid: int
    """As the host numbers it, which a container does not."""
    memory: int | None
    kind: str
    """`compute`, `mpscompute` or `graphics`."""


class Health(NamedTuple):
    """A GPU's error counters and throttling. A reading that it lacks counts as healthy."""

    uncorrected_errors: int = 0
    """Since the driver loaded."""
    remap_pending: bool = False
    remap_failed: bool = False
    retirement_pending: bool = False
    slowdown_reasons: int = 0
    """NVML's mask of clock event reasons."""
    temperature: int | None = None

    @property
    def damaged(self) -> bool:
        return self.remap_failed or self.uncorrected_errors > 0

    @property
    def awaits_reset(self) -> bool:
        return self.remap_pending or self.retirement_pending

    @property
    def slowdown(self) -> str | None:
        """The most telling reason why it is throttled."""
        return next((name for bit, name in _SLOWDOWNS.items() if self.slowdown_reasons & bit), None)

    @property
    def flawless(self) -> bool:
        return not (self.damaged or self.awaits_reset or self.slowdown)


class Gpu(NamedTuple):
    """A GPU or a MIG instance. With a `failure`, only its `number` is sure to be known."""

    number: int
    """NVML's index, as nvidia-smi shows it. A MIG instance has its GPU's."""
    name: str = "GPU"
    uuid: str = ""
    capability: tuple[int, int] | None = None
    total: int | None = None
    free: int | None = None
    reserved: int = 0
    unified: bool = False
    """It has no memory of its own, so `total` and `free` are the machine's."""
    processes: tuple[GpuProcess, ...] = ()
    utilization: int | None = None
    compute_mode: int = 0
    mps: bool = False
    """The job would reach it through an MPS daemon."""
    health: Health = Health()
    instances: "tuple[Gpu, ...] | None" = None
    """None unless MIG is switched on."""
    instance: int | None = None
    instance_ids: tuple[int, int] | None = None
    """Of its GPU instance, and of its compute instance within that."""
    alone: bool = False
    """A MIG instance beside which a process sees no other device, as before driver 570."""
    failure: Failure | None = None

    @property
    def label(self) -> str:
        return f"GPU {self.number}" + ("" if self.instance is None else f" MIG {self.instance}")

    @property
    def used(self) -> int:
        """The memory in use, without what the driver keeps for itself."""
        return max(0, (self.total or 0) - (self.free or 0) - self.reserved)

    @property
    def denied(self) -> bool:
        """Whether this user or cgroup may not open it, so that CUDA does not count it."""
        return self.failure is not None and self.failure.denied

    @property
    def prohibited(self) -> bool:
        return self.compute_mode == _PROHIBITED

    @property
    def taken(self) -> bool:
        """Whether it admits one process, and has it. An MPS server owns a GPU to share it."""
        kinds = {process.kind for process in self.processes}
        shared = self.mps or "mpscompute" in kinds  # the server itself is listed as `compute`
        return self.compute_mode == _EXCLUSIVE and "compute" in kinds and not shared

    @property
    def works(self) -> bool:
        """Whether a job could use it, if no other did."""
        return not (self.failure or self.prohibited or self.instances == ())

    @property
    def sound(self) -> bool:
        """Whether it is one to recommend, unless it is `busy`."""
        return self.works and not (self.taken or self.health.damaged)

    @property
    def busy(self) -> bool:
        """Whether other work is on it: more than a desktop or an idle CUDA context."""
        jobs = [process for process in self.processes if process.kind != "graphics"]
        if self.taken or sum(process.memory or 0 for process in jobs) >= GIB:
            return True
        if jobs and (self.utilization or 0) >= 50:
            return True
        # A desktop can fill a fair part of a small card, and Windows does not say whose it is.
        share = 4 if self.processes and not jobs else 10
        floor = GIB if jobs else 2 * GIB
        return not self.unified and self.used >= max(floor, (self.total or 0) // share)


class CudaLibrary(NamedTuple):
    """The libcuda that the loader finds, asked for its version only."""

    path: str | None = None
    code: int | None = None
    cuda: int = 0
    trouble: str | None = None
    """Why it does not load."""


class Driver(NamedTuple):
    """A fact: a driver that answers and has a GPU. Otherwise its dependants are skipped."""

    version: str
    cuda: tuple[int, int] | None
    """The newest CUDA that it runs, counting a forward-compatibility libcuda."""
    gpus: tuple[Gpu, ...]
    """All of the machine's. `VisibleGpus` has the job's."""
    libcuda: CudaLibrary = CudaLibrary()
    library: str | None = None
    """The NVML file that was loaded."""


class DriverState(NamedTuple):
    """How the driver answered: a fact that is always there, whatever the driver does."""

    status: Literal["absent", "failing", "hung", "crashed", "empty", "working", "unknown"]
    """`empty` answers but lists no GPU. `unknown` could not be asked, or not for long enough."""
    reason: str = ""
    """Why checks that need a GPU do not run."""
    failure: Failure | None = None
    driver: Driver | None = None
    library: str | None = None
    """The NVML file that was loaded."""

    @property
    def broken(self) -> bool:
        return self.failure is not None
