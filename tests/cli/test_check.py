import os
import re
import signal
import subprocess
import time

import psutil
import pytest

import envdoctor
from tests.support.terminal import on_terminal
from tests.support.tools import BIN


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["check", "--only", "gpus"], "gpus"),
        (["check", "--skip", "python.std"], "python.stdlib"),
        (["check", "--python", "/nowhere"], "/nowhere"),
        (["check", "missing.py"], "missing.py"),
        (["check", "--gpus", "many"], "many"),
        (["check", "--gpu-memory", "20"], "20GiB"),
        (["check", "--jsno"], "--jsno"),
        (["list", "nothing"], "nothing"),
        (["chekc"], "chekc"),
    ],
)
def test_bad_usage_is_one_line_that_names_the_cause(shell, arguments, named):
    refused = shell.envdoctor(*arguments)
    assert (refused.status, refused.stdout) == (2, "")
    assert named in refused.stderr and refused.stderr.count("\n") == 1


def test_version_and_help(shell):
    assert shell.envdoctor("--version").stdout == f"envdoctor {envdoctor.__version__}\n"
    assert "healthcheck" in shell.envdoctor().stdout


@pytest.mark.parametrize("way", ["beside", "pythonpath"])
def test_envdoctor_runs_none_of_the_files_that_hide_modules(shell, way):
    shell.venv()
    for module in ("copy", "json", "random", "typer", "psutil", "typing", "ctypes", "platform"):
        shell.write(f"{module}.py", "open('ran', 'w').close()")
    if way == "pythonpath":
        shell.env["PYTHONPATH"] = str(shell.folder)
    else:
        shell.use_envdoctor(BIN / "python", "-m", "envdoctor")
    report = shell.check()
    assert "python.shadowing:copy" in [finding.key for finding in report.faults]
    assert "unknown" not in report.status.values(), report
    assert not (shell.folder / "ran").exists()


def test_the_report_is_ascii_and_its_commands_paste_when_stdout_is(shell):
    shell.venv()
    shell.write("训练/copy.py")
    shell.env |= {"LC_ALL": "C", "PYTHONIOENCODING": "ascii"}
    shown = shell.envdoctor("check", "训练", "--only", "python.shadowing")
    assert shown.status == 1 and shown.output.isascii(), shown
    assert shell.run(shown.stdout.splitlines()[-1]).succeeded
    assert not (shell.folder / "训练/copy.py").exists()


def test_json_stays_readable_when_the_streams_are_utf_16(shell):
    shell.venv()
    shell.env["PYTHONIOENCODING"] = "utf-16"
    assert shell.check(only="python.interpreter").healthy


def test_check_changes_no_file(shell, tmp_path_factory):
    shell.venv(pip=True)
    shell.write("train.py", "import helper, pip")
    shell.write("helper.py")

    def snapshot():
        return {path: path.lstat().st_mtime_ns for path in shell.root.rglob("*")}

    before = snapshot()
    assert shell.check("train.py", "--quick").healthy
    assert snapshot() == before
    shell.env["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))  # for the remembered pass
    assert shell.check("train.py").healthy
    assert snapshot() == before


def test_colour_only_on_a_terminal_and_never_past_its_edge(shell):
    shell.venv()
    shell.write("copy.py")
    command = [BIN / "envdoctor", "check", "--only", "python"]
    assert "\x1b[" in on_terminal(command, folder=shell.folder, variables=shell.env)
    assert "\x1b" not in shell.call(*command).output
    plain = on_terminal(command, folder=shell.folder, variables={**shell.env, "NO_COLOR": "1"})
    assert "\x1b" not in plain
    lines = [line.rpartition("\r")[2] for line in plain.split("\n")]
    assert [line for line in lines if len(line) > 80 and " " in line.strip()] == []


def test_a_terminal_is_told_what_is_slow(shell):
    (shell.venv().site / "slow.pth").write_text("import time; time.sleep(2)\n")
    command = [BIN / "envdoctor", "check", "--only", "python.interpreter"]
    shown = on_terminal(command, folder=shell.folder, variables=shell.env)
    assert re.search(r"Waiting for python\.interpreter \(\d+ s\)\r +\r", shown)


def test_a_reader_that_leaves_early_changes_no_status(shell):
    reading, writing = os.pipe()
    os.close(reading)
    command = [BIN / "envdoctor", "list", "--json"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, env=shell.env)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_report_that_cannot_be_written_is_no_success(shell):
    outcome = shell.run("envdoctor check --only host.cpu --json > /dev/full")
    assert outcome.status == 2 and "No space left" in outcome.stderr


def test_a_name_that_is_not_utf8_leaves_the_json_valid_unicode(shell):
    folder = shell.venv(activate=False).folder.rename(shell.root / "caf\udce9 \U0001f40d")
    python = shell.check("--python", folder, only="host.cpu").json["target"]["python"]
    assert "caf\\udce9 \U0001f40d" in python


@pytest.mark.parametrize(
    ("name", "number", "limit", "status"),
    [
        ("check", signal.SIGINT, "unlimited", 130),
        ("check", signal.SIGTERM, "unlimited", 143),
        ("check", signal.SIGTERM, "2000000", 143),  # too little room for threads
        ("healthcheck", signal.SIGTERM, "unlimited", 1),
    ],
)
def test_a_signal_ends_the_children_too(shell, name, number, limit, status):
    mark = shell.root / "pid"
    hang = f"import os, time; open({str(mark)!r}, 'w').write(str(os.getpid())); time.sleep(600)"
    (shell.venv().site / "slow.pth").write_text(hang)
    limited = ["bash", "-c", f'ulimit -v {limit}; exec env --default-signal "$@"', "-"]
    command = [*limited, BIN / "envdoctor", name, "--only", "python.stdlib"]
    with subprocess.Popen(command, env=shell.env, cwd=shell.folder) as running:
        while running.poll() is None and not (mark.exists() and mark.read_text()):
            time.sleep(0.02)
        target = psutil.Process(int(mark.read_text()))
        os.kill(running.pid, number)
        assert running.wait() == status
    for _ in range(250):
        if not target.is_running() or target.status() == psutil.STATUS_ZOMBIE:
            return
        time.sleep(0.02)
    pytest.fail("the target's Python outlived envdoctor")
