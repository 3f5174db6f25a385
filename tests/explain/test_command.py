import gzip
import json
import sys

import pytest

from tests.support.wheels import build_wheel, install_wheel

SHAPES = "RuntimeError: mat1 and mat2 shapes cannot be multiplied (8x4 and 2x2)\n"
TIME_OUT = "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1)\n"


def explain(shell, *arguments, log=""):
    outcome = shell.envdoctor("explain", "--json", *arguments, stdin=log.encode())
    assert outcome.status in (0, 1) and not outcome.stderr, outcome
    return json.loads(outcome.stdout)


def test_json_has_the_published_shape(shell):
    document = explain(shell, "-", log=f"start\n{SHAPES}")
    (diagnosis,) = document["diagnoses"]
    assert document["schema"] == 1
    assert (diagnosis["topic"], diagnosis["blame"], diagnosis["line"]) == ("shape", "code", 2)
    assert diagnosis["id"] and diagnosis["cause"]
    assert set(diagnosis["fixes"][0]) == {"description", "command", "automatic"}


def test_several_logs_are_one_run(shell):
    shell.write("rank0.log", TIME_OUT)
    shell.write("rank1.log", SHAPES)
    outcome = shell.envdoctor("explain", "rank0.log", "rank1.log")
    assert outcome.status == 0 and outcome.stdout.startswith("The program or its data is at fault")
    assert outcome.stdout.index("rank1.log, line 1") < outcome.stdout.index("rank0.log, line 1")


@pytest.mark.parametrize(
    "log",
    [b"", b" \r\n\n", "\n".encode("utf-16"), gzip.compress(b"")],
    ids=["nothing", "white space", "utf-16", "gzip"],  # gzip's bytes hold the time
)
def test_an_empty_log_is_called_empty(shell, log):
    outcome = shell.envdoctor("explain", stdin=log)
    assert outcome.status == 1 and outcome.stdout.startswith("The log is empty.")


def test_a_run_is_empty_only_if_all_its_logs_are(shell):
    shell.write("rank0.log", "started\n")
    shell.write("rank1.log", "")
    assert explain(shell, "rank1.log")["empty"]
    assert not explain(shell, "rank0.log", "rank1.log")["empty"]


def test_an_undecided_log_says_so_with_causes_and_an_experiment(shell):
    outcome = shell.envdoctor("explain", "--no-check", stdin=b"CUDNN_STATUS_EXECUTION_FAILED")
    for words in ("does not decide", "1. An index out of range", "To tell: Run one batch"):
        assert words in outcome.stdout


def test_an_unknown_exception_is_shown_as_text_without_its_secrets(shell):
    log = b"QuuxError: \x1b]0;title\x07 https://me:hunter2@example.org/x\n"
    outcome = shell.envdoctor("explain", stdin=log)
    assert outcome.status == 1 and "Not recognised" in outcome.stdout
    assert r"QuuxError: \x1b]0;title\x07" in outcome.stdout and "hunter2" not in outcome.stdout


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["absent.log"], "cannot read absent.log: No such file"),
        (["."], "cannot read .: Is a directory"),
        (["--format", "junit"], "text or json"),
        (["--python", "/absent"], "/absent"),
    ],
)
def test_bad_usage_names_its_cause(shell, arguments, complaint):
    outcome = shell.envdoctor("explain", *arguments)
    assert outcome.status == 2 and complaint in outcome.stderr and not outcome.stdout


@pytest.fixture
def hidden_module(shell):
    """The real log of a run that a file called copy.py broke."""
    shell.venv()
    shell.write("job/copy.py")
    shell.write("job/train.py", "import dataclasses\nfrom copy import deepcopy\n")
    return shell.run("python -B job/train.py").stderr


def test_a_fault_found_here_comes_with_the_fix_that_cures_it(shell, hidden_module):
    text = shell.envdoctor("explain", stdin=hidden_module.encode()).stdout
    (finding,) = explain(shell, log=hidden_module)["found_here"]
    command = finding["fixes"][0]["command"]
    assert command in text.partition("Found here:")[2]
    assert shell.run(command).succeeded
    assert shell.run("python -B job/train.py").succeeded

    cured = explain(shell, log=hidden_module)
    assert cured["diagnoses"][0]["topic"] == "shadowing" and not cured["found_here"]


def test_this_machines_faults_are_kept_out_of_someone_elses_log(shell, hidden_module):
    shell.write("copy.py")
    foreign = hidden_module.replace(str(shell.folder), "/home/else")
    assert explain(shell, log=foreign)["found_here"] == []
    assert explain(shell, "--no-check", log=hidden_module)["found_here"] == []


def test_a_plug_in_adds_signatures_and_a_broken_one_is_named(shell):
    shell.write("site/quux/__init__.py")
    shell.write(
        "site/quux/data.toml",
        '[shard-lost]\nblame = "code"\nmatch = ["shard {number} is lost"]\n'
        'cause = "Shard {number} is gone"\nexample = "shard 1 is lost"\nsource = "quux"\n',
    )
    entries = "[envdoctor.signatures]\nquux = quux\nbroken = absent_package\n"
    shell.write("site/quux-1.dist-info/entry_points.txt", entries)
    start = (
        "import sys, envdoctor.cli.app as app; sys.path.append('site'); app.run(sys.argv[1:], 0)"
    )
    shell.use_envdoctor(sys.executable, "-c", start)
    document = explain(shell, log="QuuxError: shard 7 is lost")
    assert document["diagnoses"][0]["cause"] == "Shard 7 is gone"
    assert "plug-in broken" in document["problems"][0]


def first_command(shell, *arguments, log):
    return explain(shell, *arguments, log=log)["diagnoses"][0]["fixes"][0]["command"]


def test_an_install_for_a_log_from_here_keeps_the_framework(shell):
    venv = shell.venv(pip=True)
    install_wheel(shell, venv, "torch", "2.4.1")
    build_wheel(shell.wheelhouse, "torch", "2.9.0")
    build_wheel(shell.wheelhouse, "timm", "1.0", requires=["torch"])
    build_wheel(shell.wheelhouse, "timm", "2.0", requires=["torch>=2.9"])
    shell.write("train.py", "import timm, torch; print(torch.VERSION)")
    log = shell.run("python -B train.py").stderr
    foreign = log.replace(str(shell.folder), "/home/else")
    assert first_command(shell, log=foreign) == "python -m pip install timm"
    assert first_command(shell, "--no-check", log=log) == "python -m pip install timm"
    assert shell.run(first_command(shell, log=log)).succeeded
    assert shell.run("python -B train.py").stdout == "2.4.1\n"


def test_an_upgrade_asks_for_a_newer_release_and_respects_a_pin(shell):
    venv = shell.venv(pip=True)
    install_wheel(shell, venv, "typing-extensions", "4.1.1")
    log = "ImportError: cannot import name 'Self' from 'typing_extensions'"
    assert first_command(shell, log=log) == "python -m pip install --upgrade typing-extensions"
    assert "'typing-extensions>4.1.1'" in first_command(shell, "--python", venv.python, log=log)
    shell.write("requirements.txt", "typing-extensions==4.1.1")
    assert first_command(shell, "--python", venv.python, log=log) is None


def test_the_planner_is_not_loaded_for_a_log_from_elsewhere(shell):
    shell.use_envdoctor(sys.executable, "-v", "-m", "envdoctor")
    log = b"File \"/else/a.py\", line 1, in <module>\nModuleNotFoundError: No module named 'timm'"
    loaded = shell.envdoctor("explain", stdin=log).stderr
    assert "'envdoctor.explain.catalog'" in loaded and "'envdoctor.fixes.planner'" not in loaded
