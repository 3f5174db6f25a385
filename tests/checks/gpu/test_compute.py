"""The harness and its findings, on a framework that a plug-in adds. Real ones: tests/frameworks."""

import pytest

from tests.support.driver import simulate_driver
from tests.support.frameworks import cudnn_library, library, put_on_library_path
from tests.support.tools import BIN
from tests.support.wheels import install_wheel

CHECK = "gpu.compute"
ADAPTER = """
from pathlib import Path
from envdoctor.frameworks import Adapter, Build, Loading

def read(installed, context):
    loading = Loading(opens=tuple(context.variables.get("TOY_OPENS", "cudnn").split()))
    folder = installed[0].location / "toy"
    return Build("toy", "Toy", installed[0], folder, "cuda", (12, 4), (9, 5), ("sm_80",), loading)

adapter = Adapter(("toy",), read, Path(__file__).with_name("toy_operations.py"))
"""
OPERATIONS = """
import ctypes, os, socket, time
import toy

def gpus():
    return toy.GPUS

def matmul(device, data):
    columns = list(zip(*data(16, 4)))
    yield [sum(x * y for x, y in zip(row, column)) for row in data(8, 16) for column in columns]

def gru(device, data):
    values = data(4)
    yield values
    if device == "second":
        exec(toy.FAULT)
    yield values
"""


@pytest.fixture
def toy(shell):
    """Installs the framework in the target, and its plug-in on envdoctor's own path."""
    plugins = shell.venv(name="plugins", activate=False)
    files = {"toy_adapter.py": ADAPTER, "toy_operations.py": OPERATIONS}
    points = {"entry_points.txt": "[envdoctor.frameworks]\ntoy = toy_adapter:adapter\n"}
    install_wheel(shell, plugins, "toy-adapter", files=files, extra=points)
    start = f"import sys; sys.path.append({str(plugins.site)!r})"
    start += "; from envdoctor.__main__ import main; main()"
    shell.use_envdoctor(BIN / "python", "-c", start)
    venv = shell.venv()
    simulate_driver(shell, gpus=2)

    def install(fault="", gpus=("first", "second")):
        files = {"toy/__init__.py": f"FAULT, GPUS = {fault!r}, {gpus!r}"}
        install_wheel(shell, venv, "toy", files=files)

    return install


def test_a_plug_in_framework_gets_the_whole_verdict(shell, toy):
    toy()
    put_on_library_path(shell, "cudnn", {"libcudnn.so.9": cudnn_library("9.1.0")})
    report = shell.check(only="gpu")
    assert "Toy 1.0 was built for cuDNN 9.5" in report.only_fault("gpu.cudnn").message
    assert report.status[CHECK] == "skipped"


def test_a_library_that_the_tables_do_not_know_is_looked_for_and_named(shell, toy):
    toy()
    shell.env["TOY_OPENS"] = "cutensor"
    finding = shell.check(only="gpu.cuda").only_fault("gpu.cuda")
    assert "will not find libcutensor.so," in finding.message and not finding.command

    shell.env["TOY_OPENS"] = "cutensor cudart"
    finding = shell.check(only="gpu.cuda").only_fault("gpu.cuda")
    assert "nvidia-cuda-runtime-cu12" in finding.command and "cutensor" not in finding.command
    assert "libcutensor.so" in finding.fixes[1]["description"]

    shell.env.update(TOY_OPENS="cutensor", CUDA_HOME=str(shell.folder / "toolkit"))
    shell.write("toolkit/lib64/libcutensor.so.2", library("libcutensor.so.2"))
    shell.cure(shell.check(only="gpu.cuda").only_fault("gpu.cuda"))
    assert shell.python("import ctypes; ctypes.CDLL('libcutensor.so.2')").succeeded
    assert shell.check(only="gpu.cuda").status["gpu.cuda"] == "ok"


def test_a_sound_framework_passes_and_leaves_nothing_behind(shell, toy):
    toy("open(os.path.expanduser('~/cache'), 'w').close(); values = [v * 1.001 for v in values]")
    report = shell.check("--deep", only=CHECK)
    assert report.summary[CHECK] == "Toy ran 2 operations on 2 GPUs and the CPU"
    assert not list(shell.home.iterdir()) and not list(shell.folder.iterdir())


@pytest.mark.parametrize(
    ("fault", "what", "evidence"),
    [
        ("ctypes.string_at(0)", "died with SIGSEGV", ""),
        ("values[0] += 1", "miscalculated", "the result is off by"),
        ("values[0] = float('nan')", "miscalculated", "NaN"),
        (
            "raise RuntimeError('no kernel image is available for execution on the device')",
            "failed",
            "no kernel image",
        ),
        ("socket.getaddrinfo(None, 0)", "failed", "lets nothing download"),
    ],
)
def test_a_fault_is_named_with_its_operation_and_gpu(shell, toy, fault, what, evidence):
    toy(fault)
    finding = shell.check("--deep", only=CHECK).only_fault(CHECK)
    assert finding.message == f"Toy 1.0 {what} in the backward pass of a GRU on GPU 1"
    assert evidence in finding.text and finding.fixes


def test_no_gpu_is_a_finding_unless_another_check_has_the_cause(shell, toy):
    toy(gpus=())
    assert "finds no GPU" in shell.check("--deep", only=CHECK).only_fault(CHECK).message
    shell.check("--deep", only=f"{CHECK},gpu.cudnn").only_fault("gpu.cudnn")


@pytest.mark.parametrize(
    ("code", "owner"),
    [("import ctypes; ctypes.string_at(0)", CHECK), ("import sympy", "python.imports")],
)
def test_a_failed_import_is_one_finding(shell, code, owner):
    install_wheel(shell, shell.venv(), "torch", "2.5.1+cpu", files={"torch/__init__.py": code})
    shell.write("train.py", "import torch")
    report = shell.check("--deep", "train.py", only=f"{CHECK},python.imports")
    assert report.only_fault(owner).severity == "error"


@pytest.mark.large
def test_a_hang_is_unknown_and_says_where(shell, toy):
    toy("time.sleep(600)")
    report = shell.check("--deep", "--timeout", "8", only=CHECK)
    assert report.status[CHECK] == "unknown" and "GRU on GPU 1" in report.summary[CHECK]
