"""The file calls of `healthcheck`, against those of a script that imports NumPy."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from scripts.benchmarks.timing import ENVDOCTOR

LIMIT = 3
# The first string among the arguments is the path. A call on a descriptor has none, or "".
_CALL = re.compile(r'^\d+ +(?!getcwd)\w+\([^"\n]*("[^"])?', re.M)


class Calls(NamedTuple):
    all: int
    with_a_path: int


def run() -> bool:
    build = [sys.executable, "-m", "tests.support.stacks", "data-science"]
    python = f"{subprocess.check_output(build, text=True).strip()}/bin/python"
    healthcheck = [ENVDOCTOR, "healthcheck", "--python", python]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as empty:
        Path(folder, "train.py").write_text("import numpy\n")
        # An installed copy has its bytecode, which `healthcheck` would not write.
        _count([ENVDOCTOR, "check", "train.py", "--python", python], folder)
        _count([ENVDOCTOR, "--help"], folder)
        unit = _count([python, "train.py"], folder)
        counts = {
            "healthcheck train.py": _count([*healthcheck, "train.py"], folder),
            "healthcheck, no script": _count(healthcheck, empty),
            "python train.py": unit,
        }
    for name, calls in counts.items():
        print(
            f"{name:24} {calls.all / unit.all:4.2f}x {calls.all:5} file calls, "
            f"{calls.with_a_path / unit.with_a_path:4.2f}x {calls.with_a_path:5} with a path"
        )
    print(f"Limit for healthcheck: {LIMIT}x both ways")
    return all(
        calls.all <= LIMIT * unit.all and calls.with_a_path <= LIMIT * unit.with_a_path
        for calls in counts.values()
    )


def _count(command: list[str], folder: str) -> Calls:
    """Returns the calls of all its threads and children, from the start of the process."""
    variables = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.NamedTemporaryFile("r") as trace:
        strace = ["strace", "-f", "-o", trace.name, "-e", "trace=%file,%%stat,getdents64"]
        subprocess.run(
            [*strace, *command], cwd=folder, env=variables, stdout=subprocess.DEVNULL, check=True
        )
        paths = _CALL.findall(trace.read())
    return Calls(len(paths), sum(map(bool, paths)))
