import pytest

from tests.checks.gpu.verdict import DRIVER_535, verdict
from tests.support.driver import simulate_driver
from tests.support.frameworks import (
    cudnn_library,
    cudnn_wheel,
    install,
    install_torch,
    library,
    publish,
    put_on_library_path,
    runtime_wheel,
    tensorflow_wheel,
    torch_wheel,
)
from tests.support.wheels import install_wheel

CHECK = "gpu.cudnn"
LOADED = "import torch; print(torch.cuda.cudnnGetVersion())"


@pytest.fixture
def venv(shell):
    simulate_driver(shell)
    return shell.venv(pip=True)


def test_an_older_copy_that_does_not_load_is_left_alone(shell, venv):
    install_torch(shell, venv, cudnn="9.5.1")
    put_on_library_path(shell, "system", {"libcudnn.so.9": cudnn_library("9.0.0")})
    assert shell.python(LOADED).stdout == "90501\n"
    report = verdict(shell)
    assert report.healthy and "9.5.1" in report.summary[CHECK]


@pytest.mark.large
def test_an_older_wheel_is_replaced_and_a_newer_one_is_fine(shell, venv):
    install(shell, venv, torch_wheel(cudnn="9.5.1"), runtime_wheel(), cudnn_wheel("9.1.0"))
    publish(shell, cudnn_wheel("9.5.1"), cudnn_wheel("9.8.0"))
    finding = shell.check(only="gpu,packages").only_fault(CHECK)
    assert "9.5.1 but will load 9.1.0" in finding.message
    shell.cure(finding)
    assert shell.python(LOADED).stdout == "90501\n"

    assert shell.run("python -m pip install nvidia-cudnn-cu12==9.8.0").succeeded
    assert verdict(shell).healthy


@pytest.mark.large
def test_a_file_copied_over_the_wheels_is_asked_for_its_version(shell, venv):
    install_torch(shell, venv, cudnn="9.5.1")
    (venv.site / "nvidia/cudnn/lib/libcudnn.so.9").write_bytes(cudnn_library("9.0.0"))
    finding = verdict(shell).only_fault(CHECK)
    assert "will load 9.0.0" in finding.message
    shell.cure(finding)
    assert shell.python(LOADED).stdout == "90501\n"


def test_so_is_one_copied_over_the_frameworks_own(shell, venv):
    files = {
        "torch/version.py": "cuda = '12.4'",
        "torch/include/caffe2/core/macros.h": '{"CUDNN_VERSION", "9.5.1"}',
        "torch/lib/libcudnn.so.9": cudnn_library("9.5.1", padding=999),
    }
    install_wheel(shell, venv, "torch", "2.6.0", files=files)
    (venv.site / "torch/lib/libcudnn.so.9").write_bytes(cudnn_library("9.0.0"))
    finding = shell.check(only="gpu,packages").only_fault(CHECK)
    assert "will load 9.0.0" in finding.message and finding.command.endswith(" torch==2.6.0")


def test_a_preloaded_copy_wins_over_everything(shell, venv):
    install_torch(shell, venv, cudnn="9.5.1")
    shell.env["LD_PRELOAD"] = str(shell.write("libcudnn.so.9", cudnn_library("9.0.0")))
    assert shell.python(LOADED).stdout == "90000\n"
    shell.cure(verdict(shell).only_fault(CHECK))
    assert shell.python(LOADED).stdout == "90501\n"


def test_for_tensorflow_the_library_path_beats_the_wheel(shell, venv):
    install(shell, venv, tensorflow_wheel(), runtime_wheel("12.5"), cudnn_wheel("9.3.0"))
    put_on_library_path(shell, "system", {"libcudnn.so.9": cudnn_library("9.1.0")})
    finding = verdict(shell).only_fault(CHECK)
    assert "through LD_LIBRARY_PATH" in finding.evidence[0] and "9.3.0" in finding.evidence[1]
    shell.cure(finding)
    assert verdict(shell).healthy


@pytest.mark.large
def test_a_missing_part_is_reinstalled(shell, venv):
    install(
        shell, venv, torch_wheel(), runtime_wheel(), cudnn_wheel("9.1.0", parts=["graph", "ops"])
    )
    part = venv.site / "nvidia/cudnn/lib/libcudnn_graph.so.9"
    part.unlink()
    shell.cure(shell.check(only="gpu,packages").only_fault(CHECK))
    assert part.exists() and verdict(shell).healthy


def test_a_part_of_another_copy_that_wins_is_put_behind(shell, venv):
    wheel = cudnn_wheel("8.9.2", parts=["cnn_train"])
    install(shell, venv, torch_wheel("2.3.1", cudnn="8.9.2"), runtime_wheel(), wheel)
    name = "libcudnn_cnn_train.so.8"
    system = put_on_library_path(shell, "system", {f"{name}.5.0": library(name)})
    (system / name).symlink_to(f"{name}.5.0")
    finding = verdict(shell).only_fault(CHECK)
    assert finding.severity == "error" and "8.5.0" in finding.text
    shell.cure(finding)
    assert verdict(shell).healthy


def test_wheels_for_two_cuda_majors_over_each_other(shell, venv):
    install_torch(shell, venv)
    install(shell, venv, cudnn_wheel("9.24.0", cuda=13))
    finding = shell.check(only="gpu,packages").only_fault(CHECK)
    assert "gets the files of nvidia-cudnn-cu13" in finding.message
    shell.cure(finding)
    assert shell.python(LOADED).stdout == "90100\n" and verdict(shell).healthy


def test_a_known_bad_release_is_a_warning_without_a_gpu(shell):
    install_wheel(shell, shell.venv(pip=True), "jittor", "1.3.3.12")
    publish(shell, {"name": "jittor", "version": "1.3.3.13"})
    finding = verdict(shell).only_fault(CHECK)
    assert finding.severity == "warning" and "jt.cudnn = None" in finding.text
    shell.cure(finding)
    assert verdict(shell).healthy_but_skipped("gpu.cuda", "gpu.cudnn", "gpu.arch")


@pytest.mark.large
def test_a_wheel_for_a_cuda_that_the_driver_cannot_run(shell, venv):
    install(shell, venv, torch_wheel(), runtime_wheel(), cudnn_wheel("9.24.0", cuda=13))
    publish(shell, cudnn_wheel("9.1.0"))
    simulate_driver(shell, **DRIVER_535)
    finding = shell.check(only="gpu,packages").only_fault(CHECK)
    assert finding.severity == "error"
    shell.cure(finding)
    assert shell.python(LOADED).stdout == "90100\n"


@pytest.mark.large
def test_another_major_is_replaced(shell, venv):
    install(shell, venv, torch_wheel("2.3.1", cudnn="8.9.2"), runtime_wheel(), cudnn_wheel("9.1.0"))
    publish(shell, cudnn_wheel("8.9.2"))
    assert shell.python(LOADED).failed
    shell.cure(shell.check(only="gpu,packages,native").only_fault(CHECK))
    assert shell.python(LOADED).stdout == "8902\n"


def test_a_wheel_with_only_metadata_is_taken_at_its_word(shell, venv):
    files, requires = {"torch/version.py": "cuda = '12.4'"}, ["nvidia-cudnn-cu12==9.5.1"]
    install_wheel(shell, venv, "torch", "2.6.0", files=files, requires=requires)
    install_wheel(shell, venv, "nvidia-cudnn-cu12", "9.1.0", files={})
    assert "will load 9.1.0" in verdict(shell).only_fault(CHECK).message


def test_a_record_that_an_upgrade_left_behind_is_passed_over(shell, venv):
    current = torch_wheel("2.1.2", cudnn="8.9.2")
    current["files"]["torch/version.py"] += "__version__ = '2.1.2+cu124'"
    install(shell, venv, torch_wheel(), current, runtime_wheel(), cudnn_wheel("8.9.2"))
    assert verdict(shell).healthy


def test_a_torch_that_records_no_cudnn_needs_the_major_of_its_release(shell, venv):
    install_wheel(shell, venv, "torch", "2.6.0", files={"torch/version.py": "cuda = '12.4'"})
    install(shell, venv, cudnn_wheel("8.9.2"))
    assert "needs cuDNN 9" in verdict(shell).only_fault(CHECK).message
