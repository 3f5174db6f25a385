"""Every build that a fix recommends passes the checks that it is meant to cure."""

from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from envdoctor import Distribution, Finding, Installer, Packages, version_numbers
from envdoctor.facts.cuda.compatibility import Machine, cuda_table
from envdoctor.facts.cuda.libraries import CudaLibraries, LibraryCopy, NeededLibrary
from envdoctor.facts.cuda.search import FrameworkLibraries
from envdoctor.facts.cuda.workload import GpuWorkload
from envdoctor.facts.gpu.hardware import Hardware
from envdoctor.fixes.framework_builds import offers_for
from envdoctor.frameworks import Build, Frameworks
from envdoctor.gpu import Driver, Gpu
from envdoctor_checks.gpu import arch, cuda

PIP = Installer(Path("python"), Path(), "pip", True, None, None, False)
CAPABILITIES = [divmod(n, 10) for n in (35, 37, 52, 61, 70, 75, 80, 86, 89, 90, 100, 103, 120, 121)]
RELEASES = {
    "torch": ["1.4.0", "1.13.1", "2.1.0+cpu", "2.5.1", "2.9.0", "2.14.1", "2.16.0.dev1", "3.0.0"],
    "tensorflow": ["1.15.5", "2.10.1", "2.15.0", "2.19.1", "2.22.0"],
    "jax": ["0.4.13", "0.6.2", "0.10.2", "1.0.0"],
    "paddle": ["1.8.5.post107", "2.1.3", "2.6.2", "3.3.1"],
    "cupy": ["12.3.0", "14.3.0"],
    "onnxruntime": ["1.18.1", "1.32.0"],
}


@st.composite
def machines(draw):
    newest, drivers = draw(st.sampled_from(sorted(cuda_table()["drivers"].items())))
    system = draw(st.sampled_from(["linux", "linux", "windows"]))
    capabilities = draw(st.lists(st.sampled_from(CAPABILITIES), min_size=1, max_size=2))
    gpus = tuple(Gpu(index, capability=each) for index, each in enumerate(capabilities))
    python = (3, draw(st.integers(6, 14)))
    return Machine(
        drivers[system == "windows"], version_numbers(newest), gpus, system, python=python
    )


def build_of(module, version, **known):
    record = Distribution(module, version, Path(), Path(), Path(), b"", {}, (), "pip")
    return Build(module, module, record, Path(), "cuda", **known)


def findings_after_installing(offer, module, machine):
    build = build_of(module, offer.version, cuda=offer.cuda, cudnn=offer.cudnn, archs=offer.archs)
    pinned = [each.partition("==")[2] for each in offer.requirements if "nvidia-cudnn" in each]
    loaded = LibraryCopy("libcudnn", "", version_numbers(pinned[0]) if pinned else offer.cudnn)
    stacks = FrameworkLibraries(
        {module: CudaLibraries(build, (), NeededLibrary("cudnn", "libcudnn", (loaded,)))}
    )
    job = GpuWorkload(machine, Frameworks((build,), {}), frozenset(), True, Packages(()), None)
    driver = Driver(machine.driver, machine.cuda, machine.gpus)
    results = [
        *cuda.cuda_runs.function(driver, Hardware(), PIP, job, stacks),
        *arch.has_kernels.function(job, PIP, stacks),
    ]
    return [each for each in results if isinstance(each, Finding) and each.severity != "note"]


@settings(max_examples=250)
@given(machines(), st.sampled_from([(m, v) for m in RELEASES for v in RELEASES[m]]))
def test_every_recommended_build_passes(machine, installed):
    for offer in offers_for(build_of(*installed), machine, {}):
        assert findings_after_installing(offer, installed[0], machine) == []


@given(
    st.sampled_from(sorted(RELEASES)),
    st.sampled_from([(7, 0), (7, 5), (8, 6), (8, 9), (9, 0)]),
    st.sampled_from([("535.54.03", (12, 2)), ("570.26", (12, 8)), ("580.65.06", (13, 0))]),
    st.integers(10, 12),
)
def test_an_ordinary_machine_always_gets_an_offer(module, capability, driver, python):
    machine = Machine(*driver, (Gpu(0, capability=capability),), python=(3, python))
    assert offers_for(build_of(module, RELEASES[module][0]), machine, {})


def test_windows_gets_the_last_tensorflow_with_gpu_support():
    machine = Machine("560.76", (12, 6), (Gpu(0, capability=(8, 6)),), "windows", python=(3, 10))
    build = build_of("tensorflow", "2.15.0")
    assert offers_for(build, machine, {})[0].requirements == ("tensorflow==2.10.1",)
    assert not offers_for(build, machine._replace(python=(3, 11)), {})
