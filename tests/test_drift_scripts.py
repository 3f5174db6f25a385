"""The scorer of real environments, on empty ones and with a stand-in for envdoctor."""

import json
import os
import subprocess
import sys

import pytest

from scripts.score_cures import fails_in_call, wilson_interval
from tests.support.tools import PROJECT, base_python

FILES = sorted((PROJECT / "tests" / "drift").glob("*.jsonl"))


@pytest.fixture
def score(tmp_path):
    base_python("3.9")

    def run(script, severity, *options):
        row = {"requirement": "x==1", "python": "3.9", "torch": False, "lock": [], "script": script}
        rows, program = tmp_path / "rows.jsonl", tmp_path / "program"
        rows.write_text(json.dumps({**row, "fails": "a wrong label"}))
        report = {"checks": [], "findings": [{"severity": severity, "message": "the message"}]}
        program.write_text(f"#!/bin/sh\necho '{json.dumps(report) if severity else ''}'\n")
        program.chmod(0o755)
        scorer = PROJECT / "scripts" / "score_drift.py"
        return subprocess.run(
            [sys.executable, scorer, rows, "--program", program, *options],
            env={**os.environ, "ENVDOCTOR_TEST_CACHE": str(tmp_path / "cache")},
            capture_output=True,
            text=True,
        )

    return run


@pytest.mark.parametrize(
    ("script", "severity", "verdict", "status"),
    [
        ("import absent", "error", "foreseen", 0),
        ("import absent", "warning", "MISSED", 1),
        ("import os", "error", "FALSE ERROR", 1),
        ("import os", "warning", "warned", 0),
        ("import os", "note", "passed", 0),
        ("import os", None, "NOT SCORED", 2),
    ],
)
def test_the_verdict_rests_on_a_real_run(score, script, severity, verdict, status):
    done = score(script, severity)
    assert done.stdout.startswith(verdict), done
    assert done.returncode == status


def test_rescoring_does_not_run_the_script_again(score, tmp_path):
    runs = tmp_path / "runs"
    for _ in range(2):
        score(f"open({str(runs)!r}, 'a').write('x')", "note")
    assert runs.read_text() == "x"


def test_selecting_nothing_is_not_a_pass(score):
    assert score("import os", "note", "-k", "absent").returncode == 2


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_rows_have_their_own_names_and_only_plain_pins(path):
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    names = {row.get("name") or (row["requirement"], row["python"]) for row in rows}
    assert len(names) == len(rows)
    assert all("==" in pin and "/" not in pin for row in rows for pin in row["lock"])


@pytest.mark.parametrize(
    ("script", "in_call"),
    [
        ("import broken", False),
        ("import json\njson.absent", False),
        ("import json\njson.loads(absent=1)", False),
        ("import json\njson.loads('{')", True),
    ],
)
def test_a_failure_inside_a_call_is_told_by_its_traceback(tmp_path, script, in_call):
    (tmp_path / "broken.py").write_text("import json\njson.loads('{')")
    (tmp_path / "train.py").write_text(script)
    done = subprocess.run(
        [sys.executable, "train.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode
    assert fails_in_call(done.stderr) == in_call


def test_the_interval_is_wilsons():
    assert wilson_interval(8, 10) == pytest.approx((0.490, 0.943), abs=0.001)
