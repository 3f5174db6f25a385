"""Scores `fix` on real environments: python -m scripts.score_cures FILE.jsonl...

The rows are those of score_drift.py. Each broken one is built afresh, with its `requirement` as the
project's requirements.txt, and `envdoctor fix train.py --yes` runs once. It is cured if the script
then runs and the required version is still there. Rows with torch are left out.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from scripts import score_drift as drift


class Score(NamedTuple):
    cured: bool
    seconds: float
    changed: list[str]
    status: int


def requirements_in(path: Path) -> list[str]:
    lines = filter(str.strip, path.read_text("utf-8").split("\n"))
    return [json.loads(line)["requirement"] for line in lines]


def score_row(row: drift.Row, requirement: str, scratch: Path, verbose: bool) -> Score:
    folder, project = scratch / "env", scratch / "project"
    drift.uv("venv", "--no-project", "--python", drift.base_python(row.python), folder)
    drift.uv("pip", "install", "--no-deps", "--python", folder, *row.lock)
    project.mkdir()
    (project / "train.py").write_text(row.script + "\n", "utf-8")
    (project / "requirements.txt").write_text(requirement + "\n", "utf-8")
    env = {**os.environ, "PATH": f"{folder / 'bin'}:/usr/bin:/bin", "VIRTUAL_ENV": str(folder)}
    before, started = installed_in(folder), time.monotonic()
    done = drift.call(drift.BIN / "envdoctor", "fix", "train.py", "--yes", cwd=project, env=env)
    seconds, after = time.monotonic() - started, installed_in(folder)
    runs = drift.beside_script(row, folder, "python", "train.py").returncode == 0
    required = f"{canonicalize_name(Requirement(requirement).name)}=="
    is_kept = not any(pin.startswith(required) for pin in before - after)
    if verbose:
        print(done.stdout + done.stderr)
    return Score(runs and is_kept, seconds, sorted(after - before), done.returncode)


def installed_in(folder: Path) -> set[str]:
    return set(drift.pins(drift.uv("pip", "freeze", "--python", folder)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE.jsonl")
    add("-k", "--select", action="append", metavar="TEXT", help="only names with this; repeatable")
    add("-v", "--verbose", action="store_true", help="all that fix printed")
    options = parser.parse_args()
    scores, unscored = [], 0
    for path in options.files:
        for row, requirement in zip(drift.read_rows(path), requirements_in(path), strict=True):
            if row.torch or not any(text in row.name for text in options.select or [""]):
                continue
            try:
                if not drift.real_failure(row, drift.build(row)):
                    continue
                with tempfile.TemporaryDirectory(prefix="cures") as scratch:
                    score = score_row(row, requirement, Path(scratch), options.verbose)
            except (drift.Unscored, OSError, subprocess.TimeoutExpired) as reason:
                print(f"{'NOT SCORED':<11}{row.name}: {reason}", flush=True)
                unscored += 1
                continue
            scores.append(score)
            verdict, changed = "cured" if score.cured else "NOT CURED", " ".join(score.changed)
            line = f"{verdict:<11}{score.seconds:4.0f} s  exit {score.status}  {row.name:<32}"
            print(line, changed, flush=True)
    cures = [score for score in scores if score.cured]
    print(f"{len(cures)} of {len(scores)} cured, {unscored} not scored")
    if cures:
        print(f"median time of a cure: {statistics.median(s.seconds for s in cures):.0f} s")
        print(f"median packages changed: {statistics.median(len(s.changed) for s in cures):g}")
    return 2 if unscored else int(len(cures) < len(scores))


if __name__ == "__main__":
    sys.exit(main())
