"""Times whole commands in turns, so that a change in load hits them all alike."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ENVDOCTOR = str(Path(sys.executable).with_name("envdoctor"))


class Command(NamedTuple):
    words: Sequence[str]
    variables: Mapping[str, str] | None = None


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    """Peak resident memory of the largest process."""


def median_timings(commands: Mapping[str, Command], folder: str, rounds: int) -> dict[str, Timing]:
    """The first round only warms the file cache, unless it is the only one."""
    runs = [
        {name: _time(command, folder) for name, command in commands.items()}
        for _ in range(rounds + 1)
    ]
    return {
        name: Timing(
            statistics.median(run[name].seconds for run in runs[1:] or runs),
            max(run[name].megabytes for run in runs[1:] or runs),
        )
        for name in commands
    }


def _time(command: Command, folder: str) -> Timing:
    started = time.perf_counter()
    variables = {**os.environ, **(command.variables or {})}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed copy has its bytecode
    child = subprocess.Popen(command.words, cwd=folder, env=variables, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise SystemExit(f"{' '.join(command.words)} exited with {child.returncode}")
    return Timing(time.perf_counter() - started, usage.ru_maxrss / 1024)
