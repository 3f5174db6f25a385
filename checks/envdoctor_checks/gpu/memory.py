import contextlib
import os
import time
from collections.abc import Iterator
from typing import NamedTuple

from envdoctor import (
    CannotTell,
    Finding,
    Fix,
    NotApplicable,
    Result,
    Settings,
    Stage,
    Summary,
    System,
    check,
    count,
    error,
    listed,
    probe,
    size,
    text_or_empty,
    warning,
)
from envdoctor.facts.gpu.visible import scheduler_of
from envdoctor.fixes.gpu_selection import choose
from envdoctor.gpu import VARIABLE, Driver, DriverState, Gpu, VisibleGpus, free_gpus
from envdoctor_checks.gpu._findings import TOO_FEW, unusable, without_gpus

_MOST_HOLDERS = 4
_WAIT = Fix("Wait for the other work to end; `envdoctor run --wait 30m -- COMMAND` does that")
# The kernel's fixed number for the first PID namespace (PROC_PID_INIT_INO).
_HOST_NAMESPACE = "pid:[4026531836]"


class MemoryHolders(NamedTuple):
    descriptions: dict[int, str]
    """By PID: `python (PID 4242, user ana, running for 3 h)`."""


@check("gpu.memory", stage=Stage.GPU_WORK)
def memory(
    state: DriverState,
    visible: VisibleGpus | None,
    holders: MemoryHolders | None,
    settings: Settings,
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
    if settings.waits_for_gpus:
        raise NotApplicable("`run --wait` starts the job once enough memory is free")
    if not (state.driver and visible):
        yield from without_gpus(state, settings, "gpu.memory")
        return
    gpus = [gpu for gpu in visible.gpus if not gpu.failure and gpu.instances != ()]
    if settings.gpus or any(gpu.busy or gpu.prohibited for gpu in gpus):
        yield from _faults(gpus, state.driver, visible, holders or MemoryHolders({}), settings)
    if not gpus:
        raise NotApplicable("the job will see no working GPU")
    if unread := [gpu for gpu in gpus if gpu.free is None]:
        raise CannotTell(f"the driver does not tell how much memory {unread[0].label} has")
    least = size(min(gpu.free or 0 for gpu in gpus))
    on_all = f"at least {least} free on each of {count(len(gpus), 'GPU')}"
    yield Summary(on_all if gpus[1:] else f"{least} free on {gpus[0].label}")


def _faults(
    gpus: list[Gpu],
    driver: Driver,
    visible: VisibleGpus,
    holders: MemoryHolders,
    settings: Settings,
) -> Iterator[Finding]:
    needed, wanted = settings.gpus or 1, settings.gpu_memory or 0
    if len(gpus) < (settings.gpus or 0):
        yield _too_few(gpus, visible, needed)
        return
    closed = [gpu for gpu in gpus if gpu.taken or gpu.prohibited]
    short = [gpu for gpu in gpus if gpu.free is not None and gpu.free < wanted]
    busy = [gpu for gpu in gpus if gpu.busy]
    fitting = [gpu for gpu in gpus if gpu not in closed and gpu not in short]
    if closed and (len(gpus) - len(closed) < needed or len(fitting) >= needed):
        finding = _closed(closed, fatal=len(fitting) < needed)
    elif len(fitting) < needed:
        finding = _too_little(gpus, len(fitting), needed, wanted)
    elif busy or any(gpu in short for gpu in gpus[:needed]):
        finding = _contended(busy, short, wanted)
    else:
        return
    concerned = [gpu for gpu in gpus if gpu in (*closed, *short, *busy)]
    evidence = tuple(line for gpu in concerned for line in _account_of(gpu, holders))
    fixes = (*_move(driver, visible, settings), *finding.fixes, *_hidden(driver, visible, settings))
    # The job itself may be the holder, so this never stops `healthcheck`.
    yield finding._replace(evidence=evidence, fixes=fixes, stops_job=False)


def _too_few(gpus: list[Gpu], visible: VisibleGpus, needed: int) -> Finding:
    failed = [gpu for gpu in visible.gpus if gpu not in gpus]
    return error(
        f"The job needs {count(needed, 'GPU')} but can use {len(gpus) or 'none'}",
        subject="count",
        fixes=[Fix("`envdoctor check --only gpu` says what keeps the others from it")],
        symptom_of=[TOO_FEW, *map(unusable, failed)],
    )


def _closed(closed: list[Gpu], *, fatal: bool) -> Finding:
    taken = [gpu.label for gpu in closed if gpu.taken]
    barred = [gpu.label for gpu in closed if gpu.prohibited]
    causes = [f"{_are(taken)} in exclusive mode and already taken"] if taken else []
    causes += [f"{_are(barred)} in prohibited compute mode"] if barred else []
    allow = Fix("An administrator can open a GPU to every process with `nvidia-smi -c DEFAULT`")
    return (error if fatal else warning)(
        f'{", and ".join(causes)}, so work there will fail with "busy or unavailable"',
        subject="compute-mode",
        fixes=[_WAIT, allow] if taken else [allow],
        explains=map(unusable, closed),
    )


def _too_little(gpus: list[Gpu], fitting: int, needed: int, wanted: int) -> Finding:
    roomiest = max(gpu.free or 0 for gpu in gpus)
    have = f"the most that one has is {size(roomiest)}"
    if roomiest >= wanted:
        have = f"only {fitting} {'has' if fitting == 1 else 'have'} that"
    large_enough = sum((gpu.total or 0) - gpu.reserved >= wanted for gpu in gpus) >= needed
    return error(
        f"The job needs {count(needed, 'GPU')} with {size(wanted)} free, but {have}",
        subject="free",
        fixes=[_WAIT if large_enough else Fix("Use larger GPUs, or make the job need less memory")],
    )


def _contended(busy: list[Gpu], short: list[Gpu], wanted: int) -> Finding:
    if not busy:
        labels = [gpu.label for gpu in short]
        message = f"{_are(labels)} short of the {size(wanted)} that the job needs"
        return warning(f"{message}, and it would start there", subject="first")
    message = f"{_are([gpu.label for gpu in busy])} already in use"
    if len(busy) == 1 and busy[0].free is not None:
        message += f", with {size(busy[0].free)} of {size(busy[0].total or 0)} free"
    effect = "be slowed down" if wanted and not short else "run out of memory or be slowed down"
    return warning(f"{message}, so the job may {effect}", subject="busy", fixes=[_WAIT])


def _move(driver: Driver, visible: VisibleGpus, settings: Settings) -> list[Fix]:
    """Returns the line that picks free GPUs, if there are enough and the job is not on them."""
    choice = choose(driver, visible, settings)
    all_free = len(free_gpus(choice.gpus, settings.gpu_memory)) == len(choice.gpus)
    return choice.fixes() if all_free and choice.gpus != list(visible.gpus) else []


def _hidden(driver: Driver, visible: VisibleGpus, settings: Settings) -> list[Fix]:
    """Returns advice and never a command, since a hidden GPU may be someone else's."""
    others = (gpu for gpu in driver.gpus if not visible.includes(gpu))
    labels = [gpu.label for gpu in free_gpus(others, settings.gpu_memory)]
    advice = Fix(f"{_are(labels)} free but hidden: change {VARIABLE} if you may use more")
    return [advice] if labels and not scheduler_of(settings) else []


def _account_of(gpu: Gpu, holders: MemoryHolders) -> Iterator[str]:
    if gpu.free is not None:
        shared = ", shared with the CPU" if gpu.unified else ""
        yield f"{gpu.label} has {size(gpu.free)} of {size(gpu.total or 0)} free{shared}"
    largest = sorted(gpu.processes, key=lambda process: -(process.memory or 0))
    for process in largest[:_MOST_HOLDERS]:
        who = holders.descriptions.get(process.pid, f"PID {process.pid}")
        held = "an amount that the driver does not tell"
        yield f"{gpu.label}: {size(process.memory) if process.memory else held} is held by {who}"
    if rest := largest[_MOST_HOLDERS:]:
        yield f"{gpu.label}: and {count(len(rest), 'smaller process', 'smaller processes')}"
    if gpu.busy and not largest:
        yield f"{gpu.label}: the driver lists no holder; it may be outside this container"


def _are(labels: list[str]) -> str:
    return f"{listed(labels, most=8)} {'are' if labels[1:] else 'is'}"


@probe
def identify_holders(visible: VisibleGpus, system: System, settings: Settings) -> MemoryHolders:
    # Even a small holder matters when it is what keeps --gpu-memory from being met.
    wanted = settings.gpu_memory or 0
    gpus = [gpu for gpu in visible.gpus if gpu.busy or (gpu.free or 0) < wanted]
    pids = {process.pid for gpu in gpus for process in gpu.processes}
    return MemoryHolders({pid: _describe(pid, system) for pid in pids})


def _describe(pid: int, system: System) -> str:
    import psutil

    try:
        process = psutil.Process(pid)
        known = process.as_dict(["name", "username", "create_time"])
    except (psutil.Error, OverflowError):
        if system.in_container or _has_own_pids():
            return f"a process outside this container (host PID {pid})"
        return f"a process that has ended or is hidden from this user (PID {pid})"
    name = known["name"] or "a process"
    with contextlib.suppress(psutil.Error):
        if known["username"] == psutil.Process().username():
            scripts = (word for word in process.cmdline()[1:3] if word.endswith(".py"))
            name = f"{name} {os.path.basename(next(scripts, ''))}".strip()
    details = [f"PID {pid}", f"user {known['username'] or 'unknown'}"]
    if known["create_time"]:
        details.append(f"running for {_age(time.time() - known['create_time'])}")
    described = f"{name} ({', '.join(details)})"
    if _has_own_pids() and not _may_use_a_gpu(pid):
        return f"a process outside this container; here its number belongs to {described}"
    return described


def _has_own_pids() -> bool:
    """Whether this is a PID namespace, in which the driver's PIDs may name the wrong process."""
    try:
        return os.readlink("/proc/self/ns/pid") != _HOST_NAMESPACE
    except OSError:
        return False


def _may_use_a_gpu(pid: int) -> bool:
    mapped = text_or_empty(f"/proc/{pid}/maps")
    return not mapped or "libcuda." in mapped or "/dev/nvidia" in mapped


def _age(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"
