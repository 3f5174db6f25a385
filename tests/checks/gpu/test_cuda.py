import pytest

from tests.checks.gpu.verdict import DRIVER_470, DRIVER_535, V100, verdict
from tests.support.driver import simulate_driver
from tests.support.frameworks import (
    MAXWELL_TO_HOPPER,
    TURING_TO_BLACKWELL,
    cudnn_library,
    cudnn_wheel,
    install,
    install_torch,
    library,
    paddle_wheel,
    publish,
    put_on_library_path,
    runtime_wheel,
    tensorflow_wheel,
    torch_wheel,
)
from tests.support.wheels import install_wheel

CHECK = "gpu.cuda"
CUDA_13 = {"version": "2.14.1", "cuda": "13.0", "cudnn": "9.24.0", "archs": TURING_TO_BLACKWELL}


def test_a_newer_minor_than_the_drivers_is_no_fault(shell):
    install_torch(shell, shell.venv())
    simulate_driver(shell, **DRIVER_535)
    report = verdict(shell)
    assert report.healthy and [note.key for note in report.findings] == ["gpu.cuda:torch-minor"]


@pytest.mark.large
def test_an_old_driver_gets_a_build_that_it_runs_and_no_leftover_stays(shell):
    venv = shell.venv(pip=True)
    install_torch(shell, venv, **CUDA_13)
    simulate_driver(shell, **DRIVER_535)
    finding = verdict(shell).only_fault(CHECK)
    assert "cu126" in finding.command and "580.65.06" in finding.fixes[1]["description"]

    # With PIP_NO_INDEX, pip takes from the wheelhouse what the command asks of PyTorch's index.
    cu126 = torch_wheel("2.14.1+cu126", "12.6", "9.10.2", MAXWELL_TO_HOPPER)
    publish(shell, cu126, runtime_wheel("12.6"), cudnn_wheel("9.10.2"))
    shell.cure(finding)
    assert shell.python("import torch; assert torch.cuda.cudnnGetVersion() == 91002").succeeded
    assert not list(venv.site.glob("nvidia_cudnn_cu13*")) and verdict(shell).healthy


def test_a_new_build_keeps_the_projects_pins_but_not_those_of_the_old_builds_wheels(shell):
    venv = shell.venv(pip=True)
    install_torch(shell, venv)
    install_wheel(shell, venv, "timm", "1.0")
    shell.write("requirements.txt", "torch==2.5.1\nnvidia-cudnn-cu12==9.1.0\ntimm==1.0\n")
    simulate_driver(shell, gpu0={"cc": "12.0"})
    finding = verdict(shell).only_fault("gpu.arch")
    assert "timm==1.0" in finding.command and "goes against" in finding.fixes[0]["description"]

    newer = torch_wheel("2.7.1+cu128", "12.8", "9.7.1", TURING_TO_BLACKWELL)
    publish(shell, newer, runtime_wheel("12.8"), cudnn_wheel("9.7.1"))
    shell.cure(finding)
    assert verdict(shell).healthy


def test_a_build_that_suits_neither_driver_nor_gpu_is_one_finding(shell):
    install_torch(shell, shell.venv(), **CUDA_13)
    simulate_driver(shell, **DRIVER_470, gpu0=V100)
    finding = verdict(shell).only_fault(CHECK)
    assert "torch==2.7.1+cu118" in finding.command
    assert "ask for" not in finding.text  # no driver would give this build kernels for a V100


def test_a_cuda_newer_than_the_tables_is_unknown(shell):
    install_wheel(shell, shell.venv(), "torch", "4.0", files={"torch/version.py": "cuda = '15.0'"})
    simulate_driver(shell)
    report = verdict(shell)
    assert not report.faults and report.status[CHECK] == report.status["gpu.arch"] == "unknown"


def test_what_is_merely_not_recorded_is_no_fault(shell):
    venv = shell.venv()
    install_wheel(shell, venv, "torch", "2.5.1", files={"torch/version.py": "cuda = '12.4'"})
    simulate_driver(shell)
    assert verdict(shell).healthy_but_skipped("gpu.cudnn")

    install_wheel(shell, venv, "cupy-cuda12x", "13.6.0")
    assert "libnvrtc.so.12" in verdict(shell).only_fault(CHECK).message
    put_on_library_path(shell, "cuda", {"libcudart.so.12": library("libcudart.so.12")})
    assert verdict(shell).healthy_but_skipped("gpu.cudnn")


def test_a_missing_wheel_is_installed_and_no_other_check_repeats_it(shell):
    install(shell, shell.venv(pip=True), torch_wheel(), cudnn_wheel("9.1.0"))
    publish(shell, runtime_wheel())
    simulate_driver(shell)
    assert "libcudart.so.12" in shell.python("import torch").stderr

    shell.cure(shell.check(only="gpu,packages,native").only_fault(CHECK))
    assert shell.python("import torch").succeeded and verdict(shell).healthy


def test_missing_cuda_and_cudnn_are_two_findings_and_a_copy_off_the_path_is_used(shell):
    venv = shell.venv()
    install(shell, venv, tensorflow_wheel("2.1.0", "10.1", "7"))
    simulate_driver(shell, gpu0=V100)
    put_on_library_path(shell, "newer", {"libcudnn.so.8": cudnn_library("8.9.2")})
    cuda, cudnn = verdict(shell).faults
    assert (cuda.check, cudnn.check) == (CHECK, "gpu.cudnn")
    assert "libcudnn.so.7 (there is only libcudnn.so.8)" in cudnn.message

    (venv.folder / "lib/libcudart.so.10.1").write_bytes(library("libcudart.so.10.1"))
    (venv.folder / "lib/libcudnn.so.7").write_bytes(cudnn_library("7.6.5"))
    shell.cure(verdict(shell).faults[0])
    assert shell.python("import ctypes; ctypes.CDLL('libcudart.so.10.1')").succeeded
    assert verdict(shell).healthy


def test_a_framework_that_the_script_leaves_unused_cannot_fail_the_check(shell):
    venv = shell.venv()
    install_torch(shell, venv)
    install(shell, venv, tensorflow_wheel("2.14.1", "11.8", "8"))
    simulate_driver(shell)
    shell.write("train.py", "import torch")
    assert {finding.severity for finding in verdict(shell, "train.py").faults} == {"warning"}


def test_a_cupy_that_came_along_with_torch_cannot_fail_the_check(shell):
    venv = shell.venv()
    install_torch(shell, venv)
    install_wheel(shell, venv, "cupy-cuda12x", "13.6.0")
    simulate_driver(shell)
    assert verdict(shell).only_fault(CHECK).severity == "warning"


def test_jax_applies_its_own_rules_unless_it_is_kept_on_the_cpu(shell):
    venv, requires = shell.venv(), ["jax-cuda12-pjrt==0.10.2"]
    install_wheel(shell, venv, "jax", "0.10.2")
    install_wheel(shell, venv, "jax-cuda12-plugin", "0.10.2", requires=requires)
    install(shell, venv, runtime_wheel("12.0"), cudnn_wheel("9.10.0"))
    simulate_driver(shell)
    assert (
        "without jax-cuda12-pjrt" in shell.check(only="gpu,packages").only_fault("gpu.build").text
    )

    install_wheel(shell, venv, "jax-cuda12-pjrt", "0.10.2")
    shell.env["JAX_PLATFORMS"] = "cpu"
    cuda, cudnn = verdict(shell).faults
    assert "'nvidia-cuda-runtime-cu12>=12.1,<13'" in cuda.command
    assert "'nvidia-cudnn-cu12>=9.10.1,<10'" in cudnn.command and "jax==0.10.2" in cudnn.command
    assert cuda.severity == cudnn.severity == "warning"


def test_paddle_is_given_the_names_without_a_version(shell):
    venv, paddle = shell.venv(), paddle_wheel("paddlepaddle-gpu", "2.6.2", "11.8", "8.6.0")
    install(shell, venv, paddle)
    simulate_driver(shell)
    files = {"libcublas.so": library("libcublas.so.11"), "libcudnn.so.8": cudnn_library("8.9.2")}
    put_on_library_path(shell, "cuda", files | {"libcurand.so": library("libcurand.so.10")})
    assert verdict(shell).healthy  # until its binary shows that it is the usual build

    paddle["files"]["paddle/base/libpaddle.so"] = library("libpaddle.so")
    install(shell, venv, paddle)
    shell.cure(verdict(shell).only_fault("gpu.cudnn"))
    assert shell.python("import ctypes; ctypes.CDLL('libcudnn.so')").succeeded
    assert verdict(shell).healthy


def test_an_older_jit_link_that_wins_is_put_behind_the_wheels(shell):
    def jit_link(minor):
        return library("libnvJitLink.so.12", f"int __nvJitLinkCreate_12_{minor};")

    venv = shell.venv()
    install_torch(shell, venv, needs=["libcusparse.so.12"])
    uses = "extern int __nvJitLinkCreate_12_4; int *use = &__nvJitLinkCreate_12_4;"
    sparse = library(
        "libcusparse.so.12",
        uses,
        needs=["libnvJitLink.so.12"],
        runpath="$ORIGIN/../../nvjitlink/lib",
    )
    files = {"nvidia/cusparse/lib/libcusparse.so.12": sparse}
    install_wheel(shell, venv, "nvidia-cusparse-cu12", "12.3.1", files=files)
    files = {"nvidia/nvjitlink/lib/libnvJitLink.so.12": jit_link(4)}
    install_wheel(shell, venv, "nvidia-nvjitlink-cu12", "12.4.127", files=files)
    simulate_driver(shell)
    put_on_library_path(shell, "cuda", {"libnvJitLink.so.12": jit_link(4)})
    assert verdict(shell).healthy

    put_on_library_path(shell, "cuda", {"libnvJitLink.so.12": jit_link(1)})
    assert "undefined symbol" in shell.python("import torch").stderr
    shell.cure(verdict(shell).only_fault(CHECK))
    assert shell.python("import torch").succeeded and verdict(shell).healthy


def test_a_stub_libcuda_is_a_warning_even_without_a_framework(shell):
    shell.venv()
    simulate_driver(shell)
    stub = library(
        "libcuda.so.1", "int cuInit() { return 34; } int cuDriverGetVersion() { return 34; }"
    )
    put_on_library_path(shell, "cuda/lib64/stubs", {"libcuda.so.1": stub})
    assert shell.check(only=CHECK).only_fault(CHECK).severity == "warning"
    shell.cure(shell.check(only="gpu").only_fault(CHECK))
    assert shell.check(only="gpu").healthy
