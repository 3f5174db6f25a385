from collections.abc import Iterator

from envdoctor import (
    CannotTell,
    Finding,
    Fix,
    Glance,
    NotApplicable,
    Recorded,
    Result,
    Settings,
    Stage,
    Summary,
    check,
    dotted,
    error,
    listed,
    note,
)
from envdoctor.facts.cuda import compatibility
from envdoctor.facts.cuda.libraries import ON_REQUEST, CudaLibraries, FrameworkLibraries
from envdoctor.facts.cuda.workload import NO_CUDA_BUILD, NO_PYTHON, GpuWorkload, must_be_replaced
from envdoctor.frameworks import Build, Version
from envdoctor.gpu import Driver
from envdoctor_checks.gpu._effects import LIBCUDA

_STUB_LIBRARY = 34  # cuda.h


@check("gpu.cuda", stage=Stage.CUDA, healthcheck=True)
def cuda_runs(
    driver: Driver, settings: Settings, job: GpuWorkload | None, found: FrameworkLibraries | None
) -> Iterator[Result]:
    """Can this driver run the framework's CUDA, and is that CUDA there?

    Errors, or warnings for a framework that the project does not import while it imports another:

    - The driver is too old for the build. The fix installs a build that suits it.
    - A CUDA library is missing from every place where this framework looks, or is damaged.
    - An older nvJitLink is found before the one that cuSPARSE needs, or JAX finds CUDA 12.0.
    - NVIDIA's wheels for two CUDA majors are installed over each other, and the wrong one won.
    - The toolkit's stub of libcuda hides the driver's. Without a CUDA build this is a warning.

    It is a warning when TensorFlow 2.11 to 2.14 will not find XLA's libdevice. An XLA_FLAGS that
    the script itself sets is not seen.

    A driver of the same major but an older minor release runs the build: that is a note. No
    toolkit or nvcc is needed beside wheels. A CUDA newer than the tables is `unknown`. The check
    is skipped without a working driver.
    """
    builds = job.frameworks.cuda_builds if job else ()
    if driver.libcuda.code == _STUB_LIBRARY or "/stubs/" in (driver.libcuda.path or ""):
        yield _stub(
            driver.libcuda.path or "libcuda", settings, fatal=bool(job and builds and job.wants_gpu)
        )
    if not job or not builds:
        raise NotApplicable(NO_CUDA_BUILD if job else NO_PYTHON)
    stacks = {stack.build.module: stack for stack in found.stacks} if found else {}
    doubts = []
    for build in builds:
        stack = stacks.get(build.module)
        if doubt := _doubt(build, job, stack):
            doubts.append(doubt)
        if (
            build.cuda
            and job.machine.cuda
            and not compatibility.driver_runs(build.cuda, job.machine)
        ):
            yield from (
                [] if compatibility.is_past_the_tables(build.cuda) else [_old_driver(build, job)]
            )
        elif stack:
            yield from _libraries(stack, job)
    if doubts:
        raise CannotTell("; ".join(doubts))
    versions = listed(list(dict.fromkeys(build.flavour for build in builds)))
    yield Summary(f"driver {driver.version} runs {versions}")


def _doubt(build: Build, job: GpuWorkload, stack: CudaLibraries | None) -> str:
    if not build.cuda and not (stack and stack.cuda):
        return "" if build.module == "jittor" else f"{build.name} does not record its CUDA"
    if not job.machine.cuda:
        return "the driver does not say which CUDA it supports"
    if build.cuda[:1] > job.machine.cuda[:1] and compatibility.is_past_the_tables(build.cuda):
        supported = f"the driver supports {dotted(job.machine.cuda)}"
        return f"{build.name} uses {build.flavour}, which is newer than the tables; {supported}"
    return "" if stack else f"the libraries of {build.name} could not be looked for"


def _old_driver(build: Build, job: GpuWorkload) -> Finding:
    machine = job.machine
    needed = compatibility.driver_for(build.cuda, machine.system)
    kernels = (
        compatibility.kernels_for(c, build.archs, build.cuda, machine) for c in machine.capabilities
    )
    helps = "none" not in kernels
    return job.fault(
        build,
        f"{build.name} is built for {build.flavour}, but driver {machine.driver} only runs CUDA "
        f"{dotted(machine.cuda)}, so it will not see the GPU",
        evidence=[f"{build.flavour} needs driver {needed} or newer"] if needed else (),
        fixes=job.replacements(build, driver=needed if helps else ""),
        explains=[must_be_replaced(build)],
    )


def _libraries(stack: CudaLibraries, job: GpuWorkload) -> Iterator[Result]:
    build = stack.build
    if not all(library.is_sound(build) for library in stack.cuda):
        from envdoctor_checks.gpu._library_findings import library_faults

        yield from library_faults(stack, job)
    else:
        yield from _notes(stack, job.machine.cuda)
    if stack.lacks_libdevice and job.needs_gpu_for(build):
        from envdoctor.facts.cuda.libdevice import libdevice_missing

        yield libdevice_missing(build, job)
    for copy in (
        library.copies[0] for library in stack.cuda if library.stem == "cudart" and library.copies
    ):
        version = dotted(copy.version[:2] if copy.version[2:] else build.cuda)
        yield Glance("CUDA", f"{version} from {copy.origin}, for {build.title}")
        yield Recorded("gpu", {f"{build.module} cuda runtime": version})


def _notes(stack: CudaLibraries, supported: Version) -> Iterator[Finding]:
    build = stack.build
    if any(library.copies[0].why == ON_REQUEST for library in stack.cuda):
        yield note(f"{build.name} finds CUDA only {ON_REQUEST}", subject=f"{build.module}-preload")
    if () < supported < build.cuda[:2]:
        yield note(
            f"{build.name} uses {build.flavour} on a driver for {dotted(supported)}. That "
            "works, except for kernels that it would compile from PTX",
            subject=f"{build.module}-minor",
        )


def _stub(path: str, settings: Settings, *, fatal: bool) -> Finding:
    from envdoctor_checks.gpu.driver.nvml_errors import off_the_library_path

    finding = error(
        f"{path} is the toolkit's stub and hides the driver's libcuda, so CUDA will not start",
        subject="stub",
        fixes=[off_the_library_path(path, settings) or Fix("Remove the link to the stub")],
        explains=[LIBCUDA, "gpu:*"],
    )
    return finding if fatal else finding._replace(severity="warning")
