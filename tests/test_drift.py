"""Real releases that fail or start today, from tests/drift. The scorer runs all of them."""

import json

import pytest

from scripts.score_drift import beside_script, build, read_rows, real_failure
from tests.support.tools import BIN, PROJECT, base_python

ROWS = {
    row.name: row
    for file in ("known", "field_cases")
    for row in read_rows(PROJECT / f"tests/drift/{file}.jsonl")
}


@pytest.mark.large
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("openai==1.25.0@3.11", "`openai.openai_object`, which openai 1.25.0 lacks"),
        ("cftime==1.6.2@3.11", "cftime 1.6.2 was built for NumPy 1"),
        ("docx==0.2.4@3.11", "docx 0.2.4 needs `exceptions`"),
        ("wandb==0.13.10@3.10", "wandb 0.13.10 needs `sentry_sdk.Hub`, which sentry-sdk"),
        ("python-docx==1.2.0@3.11", None),
        ("hydra-core==1.1.1@3.9", None),
    ],
)
def test_check_has_an_error_exactly_when_the_script_fails(name, words):
    row = ROWS[name]
    base_python(row.python)  # skips where it is not installed
    folder = build(row)
    assert bool(real_failure(row, folder)) == bool(words)
    done = beside_script(row, folder, str(BIN / "envdoctor"), "check", "train.py", "--json")
    findings = json.loads(done.stdout)["findings"]
    errors = [finding["message"] for finding in findings if finding["severity"] == "error"]
    assert [words in message for message in errors] == ([True] if words else []), errors
