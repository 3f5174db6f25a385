"""`check` and `healthcheck` on a CUDA build of PyTorch, against the imports there.

ENVDOCTOR_BENCHMARK_STACK names another of tests/stacks, such as `torch-newest`.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts.benchmarks.timing import ENVDOCTOR, Command, median_timings

FIRST_LIMIT, REMEMBERED_LIMIT, HEALTHCHECK_LIMIT, MOST_MEGABYTES = 1.25, 0.20, 0.33, 100
_BUILD = """
import sys
from tests.support.driver import driver_libraries
from tests.support.stacks import stack
print(stack(sys.argv[1]) / "bin" / "python", driver_libraries(), sep="\\n")
"""
_FIRST, _SCRIPT, _TORCH = "check, first", "the script's imports", "import torch"


def run() -> bool:
    build = [
        sys.executable,
        "-c",
        _BUILD,
        os.environ.get("ENVDOCTOR_BENCHMARK_STACK", "torch-cuda"),
    ]
    python, driver = subprocess.check_output(build, text=True).splitlines()
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as caches:
        Path(folder, "train.py").write_text("import torch\nimport torchvision\n")
        Path(folder, "requirements.txt").write_text("torch>=2\ntorchvision\n")
        Path(folder, "driver.conf").write_text("gpus=8\n")
        gpus = {"LD_LIBRARY_PATH": driver, "FAKE_NVIDIA": f"{folder}/driver.conf"}
        check, healthcheck = (
            [ENVDOCTOR, command, "train.py", "--python", python]
            for command in ("check", "healthcheck")
        )
        cache = "XDG_CACHE_HOME"
        quick = {
            "check, remembered": Command(check, {cache: f"{caches}/a"}),
            "check, remembered, 8 simulated GPUs": Command(check, {cache: f"{caches}/b", **gpus}),
            "healthcheck, 8 simulated GPUs": Command(healthcheck, gpus),
        }
        others = {
            _FIRST: Command(check, {cache: f"{folder}/train.py"}),  # no folder can be made there
            _SCRIPT: Command([python, "train.py"]),
            "envdoctor list --help (start-up)": Command([ENVDOCTOR, "list", "--help"]),
            _TORCH: Command([python, "-c", "import torch"]),
        }
        timings = median_timings(quick | others, folder, rounds=7)
    unit = timings[_TORCH].seconds
    for name, (seconds, megabytes) in timings.items():
        print(f"{name:36} {seconds / unit:5.2f}x {seconds * 1000:6.0f} ms {megabytes:5.0f} MB")
    first = timings[_FIRST].seconds / timings[_SCRIPT].seconds
    print(f"A first check takes {first:.2f}x the script's imports. Limit: {FIRST_LIMIT}x")
    limits = {
        name: REMEMBERED_LIMIT if "remembered" in name else HEALTHCHECK_LIMIT for name in quick
    }
    for name, limit in limits.items():
        print(f"Limits for {name}: {limit}x and {MOST_MEGABYTES} MB")
    return first <= FIRST_LIMIT and all(
        timings[name].seconds <= limit * unit and timings[name].megabytes < MOST_MEGABYTES
        for name, limit in limits.items()
    )
