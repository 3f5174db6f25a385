import pytest

from envdoctor.facts.cuda.compatibility import Machine, kernels_for
from tests.checks.gpu.verdict import DRIVER_535, V100, verdict
from tests.support.driver import simulate_driver
from tests.support.frameworks import (
    TURING_TO_BLACKWELL,
    cudnn_wheel,
    install,
    install_torch,
    publish,
    runtime_wheel,
    tensorflow_wheel,
)
from tests.support.wheels import install_wheel

CHECK = "gpu.arch"


@pytest.mark.parametrize(
    ("arch", "gpu", "kernels"),
    [
        ("sm_86", (8, 9), "compiled"),
        ("sm_86", (8, 0), "none"),
        ("sm_100", (10, 3), "compiled"),
        ("sm_100", (12, 0), "none"),
        ("sm_80", (8, 7), "none"),
        ("sm_101", (11, 0), "compiled"),
        ("compute_90", (12, 0), "ptx"),
        ("compute_90", (8, 9), "none"),
        ("compute_90a", (10, 0), "none"),
        ("compute_100f", (10, 3), "ptx"),
        ("compute_100f", (12, 0), "none"),
    ],
)
def test_the_rules_for_compiled_code_and_ptx(arch, gpu, kernels):
    assert kernels_for(gpu, (arch,), (13, 0), Machine("580.65.06", (13, 0), ())) == kernels


def test_a_v100_with_cuda_13_gets_the_cu126_build_unless_the_job_leaves_it_out(shell):
    install_torch(shell, shell.venv(), "2.14.1", "13.0", "9.24.0", archs=TURING_TO_BLACKWELL)
    simulate_driver(shell, gpus=2, gpu1=V100)
    finding = verdict(shell).only_fault(CHECK)
    assert "Tesla V100 (sm_70)" in finding.message and "torch==2.14.1+cu126" in finding.command
    shell.env |= {"CUDA_VISIBLE_DEVICES": "0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    assert verdict(shell).healthy
    simulate_driver(shell, gpu0={"lost": True})
    assert verdict(shell).status[CHECK] == "skipped"


def test_a_gpu_newer_than_the_build_gets_the_nearest_release_with_kernels(shell):
    venv = shell.venv()
    install_torch(shell, venv)
    install_wheel(shell, venv, "torchaudio", "2.5.1")
    simulate_driver(shell, gpu0={"cc": "12.0"})
    assert "torch==2.7.1+cu128 torchaudio==2.7.1+cu128" in verdict(shell).only_fault(CHECK).command


def test_ptx_serves_only_with_a_driver_as_new_as_the_build(shell):
    install_torch(shell, shell.venv(), archs="80 +80")
    simulate_driver(shell, gpu0={"cc": "9.0"})
    report = verdict(shell)
    assert report.healthy and [note.key for note in report.notes] == ["gpu.arch:torch-ptx"]

    simulate_driver(shell, **DRIVER_535, gpu0={"cc": "9.0"})
    assert "550.54.14" in verdict(shell).only_fault(CHECK).fixes[1]["description"]


def test_a_cudnn_that_dropped_the_gpu_is_pinned_back(shell):
    install(shell, shell.venv(pip=True), tensorflow_wheel(), runtime_wheel(), cudnn_wheel("9.17.0"))
    publish(shell, cudnn_wheel("9.10.2.21"))
    simulate_driver(shell, gpu0=V100)
    shell.cure(verdict(shell).only_fault(CHECK))
    assert verdict(shell).healthy


def test_a_build_without_a_list_is_judged_by_its_cuda(shell):
    venv = shell.venv()
    install_wheel(shell, venv, "jax", "0.10.2")
    install_wheel(shell, venv, "jax-cuda13-plugin", "0.10.2")
    simulate_driver(shell, gpu0=V100)
    command = verdict(shell).only_fault(CHECK).command
    assert "uninstall -y jax-cuda13-plugin" in command
    assert command.endswith("'jax[cuda12]==0.10.2' nvidia-cudnn-cu12==9.10.2.21")

    simulate_driver(shell, gpu0={"cc": "14.0"})
    report = verdict(shell)
    assert not report.faults and report.status[CHECK] == "unknown"
