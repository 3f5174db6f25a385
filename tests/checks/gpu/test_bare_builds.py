"""Builds that bring none of NVIDIA's libraries, nor XLA's libdevice."""

import inspect
from pathlib import Path
from unittest.mock import MagicMock

import pytest

from envdoctor.facts.cuda.workload import describe_workload
from envdoctor.fixes.build_context import BuildContext
from tests.checks.gpu.verdict import DRIVER_470, VERDICT, verdict
from tests.support.driver import simulate_driver
from tests.support.frameworks import (
    cuda_11_wheels,
    install,
    install_torch,
    library,
    publish,
    tensorflow_wheel,
)
from tests.support.namespaces import Namespace, tmpfs
from tests.support.wheels import install_wheel

LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"


def tensorflow_for_cuda_11(version):
    wheel, binary = tensorflow_wheel(version, "11.8", "8"), "libtensorflow_framework.so.2"
    wheel["files"][f"tensorflow/{binary}"] = library(binary)
    return wheel


@pytest.fixture
def without_a_toolkit(shell):
    homes = (Path("/usr/local", name, "nvvm") for name in ("cuda", "cuda-11.8"))
    return Namespace(shell, *(tmpfs(home) for home in homes if home.is_dir()))


@pytest.mark.large
def test_one_command_brings_the_build_and_all_that_it_needs(shell, without_a_toolkit):
    venv = shell.venv(pip=True)
    install(shell, venv, tensorflow_wheel())
    files = {f"nvidia/cuda_nvcc/{LIBDEVICE}": ""}
    install_wheel(shell, venv, "nvidia-cuda-nvcc-cu12", "12.5.82", files=files)
    install_wheel(shell, venv, "numpy", "1.26.4")
    publish(shell, tensorflow_for_cuda_11("2.14.1"), *cuda_11_wheels())
    simulate_driver(shell, **DRIVER_470)
    shell.cure(without_a_toolkit.check(only=VERDICT).only_fault("gpu.cuda"))
    assert without_a_toolkit.check(only=VERDICT).healthy
    assert (venv.site / "nvidia/cuda_nvcc" / LIBDEVICE).exists()


def test_another_frameworks_libraries_are_not_overwritten(shell):
    venv = shell.venv()
    install_torch(shell, venv)
    install(shell, venv, tensorflow_wheel("2.13.1", cuda=None, name="tensorflow-cpu"))
    shell.write("train.py", "import tensorflow")
    simulate_driver(shell)
    command = verdict(shell, "train.py").only_fault("gpu.build").command
    assert "tensorflow==2.13.1" in command and "nvidia-" not in command


@pytest.mark.large
def test_libdevice_is_missed_only_where_xla_would_miss_it(shell, without_a_toolkit):
    def missed():
        faults = without_a_toolkit.check(only="gpu.cuda").faults
        return next((each for each in faults if each.key.endswith("-libdevice")), None)

    venv = shell.venv(name="an env")
    install(shell, venv, tensorflow_for_cuda_11("2.13.1"), *cuda_11_wheels())
    simulate_driver(shell)
    shell.env["XLA_FLAGS"] = "--xla_gpu_cuda_data_dir=/nowhere --xla_dump_to=dump"
    finding = missed()
    assert finding.severity == "warning"
    shell.cure(finding)
    assert not missed() and shell.env.pop("XLA_FLAGS").startswith("--xla_dump_to=dump --xla_gpu")

    shell.write("libdevice.10.bc")
    assert not missed()


@pytest.mark.parametrize(("needs_sudo", "folder"), [(True, "env/site"), (False, "home/site")])
def test_wheels_are_pointed_at_where_the_installer_puts_them(tmp_path, needs_sudo, folder):
    facts = {name: MagicMock() for name in inspect.signature(describe_workload).parameters}
    facts["site"].configure_mock(prefix=tmp_path / "env", folders=[tmp_path / "env/site"])
    facts["interpreter"].user_site = tmp_path / "home/site"
    facts["frameworks"].get.return_value = None
    installer = MagicMock(needs_sudo=needs_sudo)
    context = BuildContext(None, describe_workload(**facts), installer)
    assert context.site_folder == tmp_path / folder
