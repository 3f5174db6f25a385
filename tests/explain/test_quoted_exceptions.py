"""Failures that are shown without Python's usual last line, and wrong calls known by wording."""

import pytest

from envdoctor.explain import diagnose_text
from tests.explain.test_reasoning import REMARK, SHAPES, SITE, STEPS, explain, ids, traceback

FRAMES = (
    '  File "/app/runner.py", line 5, in run\n    step()\n  File "/app/blend.py", line 9, in mix'
)


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (f"Error occurred when executing Mix:\n\n'alpha'\n\n{FRAMES}", "own-code-failed"),
        (f"Error occurred when executing Mix:\n\nPick two styles\n\n{FRAMES}", "own-code-failed"),
        (f"AssertionError: too few styles\nDetails:\n{FRAMES}", "own-code-failed"),
        ("!!! Exception during processing !!! 'int' object is not iterable", "wrong-kind-of-value"),
        (
            "- **Exception Type:** ValueError\n- **Exception Message:** `steps` must be even",
            "named-argument-refused",
        ),
        ("job 3 failed: local variable 'n' referenced before assignment", "name-undefined"),
        ("tuple indices must be integers or slices, not str", "wrong-kind-of-value"),
        ("Export failed: the checkpoint is corrupt", "data-error"),
        ("soundfile.LibsndfileError: System error.", "file-reader-failed"),
        ("用法: fit.py [-h] data\nfit.py: error: 缺少参数: data", "usage-refused"),
        ("go.sh: line 1: syntax error near unexpected token `$'do\\r''", "script-has-crlf"),
        ("cache.py:8 | unpickling stack underflow", "checkpoint-damaged"),
        ("go.sh: line 2: syntax error near unexpected token `fi'", "shell-syntax-error"),
        (
            '  File "a.py", line 2\n    print(1, end="")\n      ^\nSyntaxError: invalid syntax',
            "syntax-too-new",
        ),
    ],
)
def test_a_failure_is_known_by_its_form(log, expected):
    assert ids(REMARK, log)[0] == expected


def test_a_dialog_is_quoted_as_it_was_written_and_located_by_the_frames_below():
    (found,) = explain("Error occurred when executing Mix:", "", "'alpha'", "", FRAMES).diagnoses
    assert (found.quote, found.line, found.location) == ("'alpha'", 3, "/app/blend.py:9")
    assert "KeyError" in found.cause


def test_a_known_message_in_a_dialog_counts_once():
    (found,) = explain("Error occurred when executing Mix:", SHAPES.partition(": ")[2]).diagnoses
    assert (found.topic, found.count) == ("shape", 1)


def test_a_dialog_that_says_nothing_is_still_a_failure():
    explanation = explain(REMARK, "Error occurred when executing Mix:", "", "No luck")
    assert not explanation.diagnoses and explanation.last_exception.text == "No luck"


@pytest.mark.parametrize(
    "ending",
    [
        "WARNING: plot failed: 'list' object has no attribute 'shape'",
        "Reading failed: the image is corrupt, skipping it",
        "Reading failed: the image is corrupt\nFinished.",
        f"Error occurred when executing Plot:\n'int' object is not iterable\n{STEPS}",
        f"Error occurred when executing Plot:\nthe image is corrupt\n{STEPS}",
        "validation error: 0.031",
        "failed: 0",
    ],
)
def test_a_run_that_went_on_has_not_failed(ending):
    assert [found.blame for found in explain(REMARK, ending).diagnoses] == ["harmless"]


@pytest.mark.parametrize(
    "log",
    [
        "Loading failed: 'NoneType' object is not iterable",
        'Request failed: 422 {"detail": "missing", "field": "image"}',
        traceback(("train.py", "main")) + "\nKeyboardInterrupt\nERROR: stopped by the user",
        "ValueError: `flash` must be installed",
        f"AssertionError: odd\n{FRAMES.replace('/app', SITE)}",
        traceback((f"{SITE}/one/a.py", "f"), (f"{SITE}/two/b.py", "g"))
        + "\nTypeError: 'int' object is not iterable",
    ],
)
def test_nothing_is_said_where_the_log_does_not_decide(log):
    assert ids(log) == []


def test_a_loggers_last_words_do_not_displace_an_earlier_failure():
    assert ids("Segmentation fault", "Export failed: the file is empty") == ["segmentation-fault"]


@pytest.mark.parametrize(
    ("path", "kind", "expected"),
    [
        ("/job/agents/run.py", "GreedyAgent", "own-code-failed"),
        ("/job/trainer/run.py", "Trainer", "attribute-gone"),
    ],
)
def test_a_class_named_like_the_projects_folder_is_its_own(path, kind, expected):
    error = f"AttributeError: '{kind}' object has no attribute 'plan'"
    assert ids(traceback((path, "main")), error) == [expected]


def test_a_run_that_ends_in_an_unknown_failed_check_is_not_only_harmless():
    warned = (
        "/env/site-packages/lib/a.py:3: FutureWarning: `old` is deprecated and will be removed\n"
    )
    assert [found.blame for found in diagnose_text(warned).diagnoses] == ["harmless"]
    assert not diagnose_text(warned + "[F a/b.cc:135] Check failed: !is_odd || n == 1\n").diagnoses
