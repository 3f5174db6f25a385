"""The findings of gpu.memory. The job itself may be the holder, so none stops `healthcheck`."""

from collections.abc import Iterator

from envdoctor import Finding, Fix, Settings, count, error, listed, size, warning
from envdoctor.fixes.gpu_selection import choose
from envdoctor.gpu import VARIABLE, Driver, Gpu, VisibleGpus, free_gpus
from envdoctor_checks.gpu._effects import TOO_FEW, unusable
from envdoctor_checks.gpu._visible_devices import scheduler_of
from envdoctor_checks.gpu.memory.holders import Holders

_MOST_HOLDERS = 4
_WAIT = Fix("Wait for the other work to end; `envdoctor run --wait 30m -- COMMAND` does that")


def memory_faults(
    gpus: list[Gpu], driver: Driver, visible: VisibleGpus, holders: Holders, settings: Settings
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
    """The line that picks free GPUs, if there are enough and the job is not on them already."""
    choice = choose(driver, visible, settings)
    all_free = len(free_gpus(choice.gpus, settings.gpu_memory)) == len(choice.gpus)
    return choice.fixes() if all_free and choice.gpus != list(visible.gpus) else []


def _hidden(driver: Driver, visible: VisibleGpus, settings: Settings) -> list[Fix]:
    """Never a command, since a GPU that the job was not given may be someone else's."""
    others = (gpu for gpu in driver.gpus if not visible.includes(gpu))
    labels = [gpu.label for gpu in free_gpus(others, settings.gpu_memory)]
    advice = Fix(f"{_are(labels)} free but hidden: change {VARIABLE} if you may use more")
    return [advice] if labels and not scheduler_of(settings) else []


def _account_of(gpu: Gpu, holders: Holders) -> Iterator[str]:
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
