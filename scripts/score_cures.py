"""Scores the cures on real environments: python -m scripts.score_cures FILE.jsonl...

The rows are those of score_drift.py. Each broken one is built afresh, with its `requirement` as the
project's requirements.txt. One round runs `envdoctor check train.py`, and then the first command of
each error. A row is cured if the script then runs and the pinned version is still there. It is
harmed if a package that could be imported before no longer can.

A script that fails inside a library's call is harder for `check`, which runs no script, so the
totals are also given without such rows. With --explain only they are scored, and the round is
`envdoctor explain` on the failed run's output, and then the first command of the first diagnosis.
"""

import argparse
import json
import math
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from scripts import score_drift as drift

# These stay in the shared torch stack. All others are the row's own, so that they can be replaced.
_SHARED = ("torch==", "torchvision==", "triton==", "nvidia-", "cuda-")
_TIME_LIMIT = 1500
_TRY_IMPORTS = """import os, sys
for name in sys.argv[1:]:
    try: __import__(name)
    except BaseException: print("\\nfailed:" + name, flush=True)
os._exit(0)"""


class Score(NamedTuple):
    cured_in_round: int
    """0 if it was not."""
    in_call: bool
    """Whether the script failed inside a library's call."""
    reported: bool
    """Whether `check` gave an error, or `explain` a diagnosis."""
    seconds: float
    cpu_seconds: float
    changed: list[str]
    harmed: list[str]


def fields_in(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line.strip()]


def build_afresh(row: drift.Row, folder: Path) -> None:
    drift.uv("venv", "--no-project", "--python", drift.base_python(row.python), folder)
    below, provided = drift.torch_stack() if row.torch else (None, [])
    own = [pin for pin in row.lock if not (pin in provided and pin.startswith(_SHARED))]
    drift.uv("pip", "install", "--no-deps", "--python", folder, *own)
    if below:
        (drift.site_packages(folder) / "torch-stack.pth").write_text(f"{below}\n")


def fails_in_call(traceback: str) -> bool:
    """Whether train.py's failing line is no import, and the error was raised in another file."""
    frames = re.findall(r'^  File "(.+)", line \d+.*\n(?:    (.*))?', traceback, re.MULTILINE)
    in_script = [Path(file).name == "train.py" and "-packages/" not in file for file, _ in frames]
    lines = [line for (_, line), is_own in zip(frames, in_script, strict=True) if is_own]
    return bool(lines) and not in_script[-1] and not lines[-1].startswith(("import ", "from "))


def first_diagnosis(log: str, project: Path, env: dict[str, str]) -> list[dict[str, Any]]:
    (project / "log").write_text(log, "utf-8")
    done = drift.call(drift.BIN / "envdoctor", "explain", "--json", "log", cwd=project, env=env)
    return list(json.loads(done.stdout)["diagnoses"][:1])


def reported_errors(project: Path, env: dict[str, str]) -> list[dict[str, Any]]:
    done = drift.call(drift.BIN / "envdoctor", "check", "train.py", "--json", cwd=project, env=env)
    return [f for f in json.loads(done.stdout)["findings"] if f["severity"] == "error"]


def printed_commands(errors: list[dict[str, Any]]) -> list[str]:
    firsts = (next(filter(None, (fix["command"] for fix in f["fixes"])), "") for f in errors)
    commands = dict.fromkeys(filter(None, firsts))
    return [line.replace("envdoctor fix", "envdoctor fix --yes", 1) for line in commands]


def score_row(
    row: drift.Row, fields: dict[str, Any], scratch: Path, options: argparse.Namespace
) -> Score | None:
    """Returns None for a row that --explain leaves out."""
    folder, project = scratch / "env", scratch / "project"
    build_afresh(row, folder)
    project.mkdir()
    name = canonicalize_name(Requirement(fields["requirement"]).name)
    is_pinned = fields.get("pinned", True)
    (project / "train.py").write_text(row.script + "\n", "utf-8")
    (project / "requirements.txt").write_text(fields["requirement"] if is_pinned else name, "utf-8")
    env = {**os.environ, "PATH": f"{folder / 'bin'}:/usr/bin:/bin", "VIRTUAL_ENV": str(folder)}
    env["PIP_COMPILE"] = "0"  # like uv, which built the environment
    env.update(drift.NO_TELEMETRY)
    failed = drift.call(*drift.offline(), "python", "train.py", cwd=project, env=env)
    if not failed.returncode:
        raise drift.Unscored("the script runs in the new environment")
    in_call = fails_in_call(failed.stderr)
    if not options.explain:
        errors = reported_errors(project, env)
    elif in_call:
        errors = first_diagnosis(failed.stderr, project, env)
    else:
        return None
    if options.verbose:
        messages = (f"reported: {error.get('message') or error['cause']}" for error in errors)
        print(f"--- {row.name}", *messages, sep="\n")
    before, seconds, cpu_seconds, cured_in = installed_in(folder), 0.0, 0.0, 0
    for number in range(1, options.rounds + 1):
        direct = [f"{drift.BIN / 'envdoctor'} fix train.py --yes"]
        commands = direct if options.direct or number > 1 else printed_commands(errors)
        started, used = time.monotonic(), cpu_used()
        for command in commands:
            done = drift.call("/bin/sh", "-c", command, cwd=project, env=env, limit=_TIME_LIMIT)
            if options.verbose:
                print(f"$ {command}\n{done.stdout}{done.stderr}exit status {done.returncode}")
        seconds, cpu_seconds = seconds + time.monotonic() - started, cpu_seconds + cpu_used() - used
        ran = drift.beside_script(row, folder, "python", "train.py")
        gone = before - installed_in(folder)
        if not ran.returncode and not (is_pinned and any(p.startswith(f"{name}==") for p in gone)):
            cured_in = number
            break
        if options.verbose:
            print("The script still ends with:", *ran.stderr.splitlines()[-4:], sep="\n  ")
        if any("envdoctor fix" in command for command in commands):
            break
    changed = sorted(installed_in(folder) - before)
    harm = harmed(row, folder) if changed or gone else []
    return Score(cured_in, in_call, bool(errors), seconds, cpu_seconds, changed, harm)


def harmed(row: drift.Row, folder: Path) -> list[str]:
    """Returns the top-level packages that import in the row's cached environment, and not here."""
    original = drift.build(row)

    def failing(environment: Path, names: list[str]) -> list[str]:
        done = drift.beside_script(row, environment, "python", "-c", _TRY_IMPORTS, *names)
        return [line[7:] for line in done.stdout.splitlines() if line.startswith("failed:")]

    marks = drift.site_packages(original).glob("[!_]*/__init__.py")
    doubted = failing(folder, sorted(mark.parent.name for mark in marks))
    return [name for name in doubted if failing(folder, [name]) and not failing(original, [name])]


def cpu_used() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def installed_in(folder: Path) -> set[str]:
    return set(drift.pins(drift.uv("pip", "freeze", "--python", folder)))


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """The 95% confidence interval of a share."""
    z = statistics.NormalDist().inv_cdf(0.975)
    middle = successes + z**2 / 2
    spread = z * math.sqrt(successes * (trials - successes) / trials + z**2 / 4)
    return max(0, middle - spread) / (trials + z**2), (middle + spread) / (trials + z**2)


def print_score(row: drift.Row, score: Score) -> None:
    verdict = {0: "NOT CURED", 1: "cured"}.get(score.cured_in_round, "LATER")
    harm = f"  HARMED {' '.join(score.harmed)}" if score.harmed else ""
    times = f"{score.seconds:4.0f} s {score.cpu_seconds:4.0f} CPU s"
    name = f"{row.name} (in a call)" if score.in_call else row.name
    print(f"{verdict:<11}{times}  {name:<32} {' '.join(score.changed)}{harm}", flush=True)


def print_totals(title: str, scores: list[Score]) -> None:
    cures = [score for score in scores if score.cured_in_round == 1]
    low, high = wilson_interval(len(cures), len(scores))
    share = f"{len(cures) / len(scores):.0%}, 95% interval {low:.0%} to {high:.0%}"
    print(f"{title}: {len(cures)} of {len(scores)} cured in one round ({share})")
    print(f"  reported: {sum(score.reported for score in scores)}")
    print(f"  harmed: {sum(bool(score.harmed) for score in scores)}")
    if cures:
        print(f"  median time of a cure: {statistics.median(s.seconds for s in cures):.0f} s")
        print(f"  median CPU time: {statistics.median(s.cpu_seconds for s in cures):.0f} s")
        print(f"  median packages changed: {statistics.median(len(s.changed) for s in cures):g}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE.jsonl")
    add("-k", "--select", action="append", metavar="TEXT", help="only names with this; repeatable")
    add("--direct", action="store_true", help="run `envdoctor fix train.py`, whatever check says")
    add("--explain", action="store_true", help="follow `explain`, on the rows that fail in a call")
    add("--rounds", type=int, default=2, help="later ones run `envdoctor fix train.py`")
    add("-v", "--verbose", action="store_true", help="all that the commands printed")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    scores, unscored = [], 0
    for path in options.files:
        for row, fields in zip(drift.read_rows(path), fields_in(path), strict=True):
            if not any(text in row.name for text in options.select or [""]):
                continue
            try:
                if not drift.real_failure(row, drift.build(row)):
                    continue
                with tempfile.TemporaryDirectory(prefix="cures") as scratch:
                    score = score_row(row, fields, Path(scratch), options)
                if score:
                    scores.append(score)
                    print_score(row, score)
            except (drift.Unscored, OSError, ValueError, subprocess.TimeoutExpired) as reason:
                print(f"{'NOT SCORED':<11}{row.name}: {reason}", flush=True)
                unscored += 1
    if scores:
        print_totals("All", scores)
    if len({score.in_call for score in scores}) == 2:
        print_totals("Not in a call", [score for score in scores if not score.in_call])
    print(f"{unscored} not scored")
    return 2 if unscored else int(any(s.cured_in_round != 1 or s.harmed for s in scores))


if __name__ == "__main__":
    sys.exit(main())
