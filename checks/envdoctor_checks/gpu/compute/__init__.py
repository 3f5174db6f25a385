from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from envdoctor import (
    CannotTell,
    Children,
    Interpreter,
    NotApplicable,
    Result,
    Settings,
    Stage,
    Summary,
    check,
    count,
    listed,
    probe,
)
from envdoctor.facts.cuda.workload import GpuWorkload
from envdoctor.frameworks import Build, Frameworks
from envdoctor.gpu import VisibleGpus

if TYPE_CHECKING:
    from envdoctor_checks.gpu.compute.operations import ComputeRun


class Computations(NamedTuple):
    runs: "tuple[ComputeRun, ...]"


@probe
def compute(
    settings: Settings,
    frameworks: Frameworks,
    visible: VisibleGpus | None,
    interpreter: Interpreter,
    children: Children,
) -> Computations:
    if not settings.deep:
        raise NotApplicable("it runs only with --deep")
    scripts = [
        (b, s) for b in frameworks.builds if (s := frameworks.adapters[b.module].compute_script)
    ]
    if not scripts:
        raise NotApplicable("no framework is installed")

    from envdoctor_checks.gpu.compute.operations import run_operations

    usable = [gpu for gpu in (visible.gpus if visible else ()) if gpu.works]
    runs: list[ComputeRun] = []
    # One at a time, so that they take little memory. Jittor compiles itself, and gets what is left.
    for build, script in sorted(scripts, key=lambda pair: pair[0].module == "jittor"):
        gpus = len(usable) if _uses_cuda(build) else 0
        seconds = 0.9 * children.seconds_left / (len(scripts) - len(runs))
        runs.append(run_operations(build, script, gpus, seconds, interpreter, children))
    return Computations(tuple(runs))


def _uses_cuda(build: Build) -> bool:
    would_download = build.module == "jittor" and not build.cuda
    return build.accelerator == "cuda" and not (build.told_to_use_cpu or would_download)


@check("gpu.compute", stage=Stage.GPU_WORK)
def operations_run(computations: Computations, job: GpuWorkload | None) -> Iterator[Result]:
    """With `--deep`: do matmul, convolution and GRU/LSTM really run?

    Each installed framework is imported in a child process and runs them on a few hundred numbers,
    forward and backward, on the CPU and then on each visible GPU. This tells a broken cuDNN from a
    mistake in the program.

    It is an error when an operation raises or crashes, when a GPU's result differs from the CPU's
    by more than 2%, or when a CUDA build finds no GPU although the driver has one. It is a warning
    for a framework that the project does not import while it imports another.

    Nothing is preallocated or downloaded, and caches go to a folder that is then removed, so
    Jittor compiles itself afresh, which takes minutes. What has not finished by the deadline is
    `unknown`. ROCm, Apple and Intel builds run on the CPU only.
    """
    from envdoctor_checks.gpu.compute.operations import finding_for

    doubts = []
    for run in computations.runs:
        if finding := finding_for(run):
            spared = job and job.leaves_unused(run.build)
            yield finding._replace(severity="warning") if spared else finding
        elif run.unfinished or not run.passed:
            doubts.append(run.unfinished or f"{run.build.name} is too old for these operations")
    if doubts:
        raise CannotTell("; ".join(doubts))
    yield Summary(listed([_described(run) for run in computations.runs]))


def _described(run: "ComputeRun") -> str:
    where = f"{count(run.gpus, 'GPU')} and the CPU" if run.gpus else "the CPU"
    return f"{run.build.title} ran {len({s.operation for s in run.passed})} operations on {where}"
