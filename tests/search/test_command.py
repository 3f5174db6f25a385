"""`fix --run`. Each command really fails first, inside a call that the trial cannot see."""

import json
import random
import shlex

import psutil
import pytest

from envdoctor.search.tracebacks import exceptions_in
from tests.search.support import dated_index, fix, publish, runs, snapshot, versions, words
from tests.support.wheels import build_wheel, install_wheel

TWO, THREE = "def step(): return 1, 2", "def step(): return 1, 2, 3"
TRAIN = "import arena\nstate, reward = arena.step()\n"
RUN = ("--run", "python train.py")


def changed_result(shell, *python, script=TRAIN, **options):
    """arena 2.0 returns one more value, and leaves no frame in the traceback."""
    venv = shell.venv(*python, pip=True, **options)
    publish(shell, "arena", {"1.0": TWO, "1.4": TWO, "2.0": THREE, "2.1": THREE})
    install_wheel(shell, venv, "arena", "3.0", files={"arena/__init__.py": THREE})
    shell.write("train.py", script)
    return venv


def test_only_the_flag_runs_the_script_and_its_cure_can_be_undone(shell):
    venv = changed_result(shell, script=f"open('ran', 'a')\n{TRAIN}")
    quiet = fix(shell, "--yes")
    assert (quiet.status, quiet.stdout) == (0, "Nothing to repair.\n")
    assert not (shell.folder / "ran").exists() and not runs(shell)
    outcome = fix(shell, *RUN, "--yes", "--json")
    assert outcome.succeeded and json.loads(outcome.stdout)["cured"] == ["command"], outcome
    assert versions(venv) == {"arena": "1.4"} and runs(shell)
    assert shell.envdoctor("fix", "--undo").succeeded and versions(venv) == {"arena": "3.0"}


@pytest.mark.parametrize("python", ["3.6", "3.13"])
def test_a_dry_run_finds_the_script_and_the_python_in_the_command(shell, python):
    venv = changed_result(shell, python, name="project/.venv", activate=False)
    before, line = snapshot(venv), ".venv/bin/python train.py | tee log"
    outcome = shell.envdoctor("fix", "--skip", "gpu,host", "--run", line, "--dry-run")
    assert outcome.status == 1 and "\n  arena==1.4\n" in outcome.stdout, outcome
    assert "fails at train.py:2: ValueError" in words(outcome) and snapshot(venv) == before


def test_console_scripts_are_the_candidates(shell):
    venv = changed_result(shell)
    launcher = (
        "import subprocess, sys\n"
        "def main(): subprocess.run([sys.executable, *sys.argv[1:]], check=True)"
    )
    points = {"entry_points.txt": "[console_scripts]\nlaunch = launcher:main\n"}
    build_wheel(shell.wheelhouse, "launcher", files={"launcher.py": launcher}, extra=points)
    assert shell.run("python -m pip install launcher").succeeded
    outcome = fix(shell, "--run", "launch train.py", "--yes")
    assert outcome.succeeded and versions(venv)["arena"] == "1.4", outcome


def test_a_dependency_of_a_pinned_package_is_found_by_the_name_of_its_class(shell):
    venv = shell.venv(pip=True)
    old, new = "class Table:\n  def append(self): pass", "class Table: pass"
    publish(shell, "tables", {"1.0": old, "1.5": old})
    install_wheel(shell, venv, "tables", "2.0", files={"tables/__init__.py": new})
    logs = {"logs.py": "import tables\ndef log(): tables.Table().append()"}
    install_wheel(shell, venv, "logs", files=logs, requires=["tables"])
    shell.write("requirements.txt", "logs==1.0")
    shell.write("train.py", "import logs\nlogs.log()")
    assert fix(shell, *RUN, "--yes").succeeded and runs(shell)
    assert versions(venv) == {"tables": "1.5", "logs": "1.0"}


def test_the_date_finds_two_packages_that_must_both_go_back_and_spares_a_third(shell):
    venv, dates = shell.venv(pip=True), {}
    for name in ("left", "right", "bystander"):
        publish(shell, name, {"1.0": "SIZE = 1"})
        install_wheel(shell, venv, name, "2.0", files={f"{name}/__init__.py": "SIZE = 2"})
        dates |= {f"{name}-1.0": "2020-01-01", f"{name}-2.0": "2024-01-01"}
    shell.write("train.py", "import bystander, left, right\nassert left.SIZE + right.SIZE == 2")
    with dated_index(shell, dates):
        outcome = fix(shell, *RUN, "--as-of", "2021-01-01", "--yes")
    assert outcome.succeeded and runs(shell), outcome
    assert versions(venv) == {"left": "1.0", "right": "1.0", "bystander": "2.0"}


def test_a_failed_import_is_repaired_first_and_then_the_call(shell):
    venv = changed_result(shell, script=f"from lib import register\n{TRAIN}")
    publish(shell, "lib", {"1.0": "register = 1"})
    install_wheel(shell, venv, "lib", "2.0")
    outcome = fix(shell, *RUN, "--yes")
    assert outcome.succeeded and versions(venv) == {"arena": "1.4", "lib": "1.0"}, outcome


@pytest.mark.parametrize("then", ["open('data.csv')", "[][0]"])
def test_a_later_failure_is_progress_but_no_cure(shell, then):
    venv = changed_result(shell, script=TRAIN + then)
    outcome = fix(shell, *RUN, "--yes")
    assert outcome.status == 1 and versions(venv) == {"arena": "1.4"}, outcome
    assert "fails at train.py:3" in words(outcome) and "0 cured" in outcome.stdout


def test_an_earlier_failure_is_no_progress(shell):
    venv = changed_result(shell, script="import arena\narena.load()\nstate, reward = arena.step()")
    (venv.site / "arena/__init__.py").write_text(f"{THREE}\ndef load(): pass")
    outcome = fix(shell, *RUN, "--yes")
    assert outcome.status == 1 and versions(venv) == {"arena": "3.0"}, outcome
    assert "fails earlier" in outcome.stdout and "found no working versions" in words(outcome)


def test_a_change_that_breaks_another_import_is_refused(shell):
    venv = changed_result(shell)
    (venv.site / "arena/__init__.py").write_text(f"{THREE}\nNEW = 1")
    install_wheel(
        shell, venv, "user", files={"user.py": "from arena import NEW"}, requires=["arena"]
    )
    outcome = fix(shell, *RUN, "--yes")
    assert outcome.status == 1 and versions(venv)["arena"] == "3.0", outcome
    assert "(this breaks user)" in outcome.stdout


def test_a_long_training_passes_by_lasting_and_leaves_no_process(shell):
    daemon = "setsid sleep 600 >/dev/null 2>&1 & echo $! >> pids"
    script = f"{TRAIN}import os, time\nos.system({daemon!r})\ntime.sleep(600)"
    venv = changed_result(shell, script=script)
    outcome = fix(shell, *RUN, "--run-for", "3", "--yes")
    assert outcome.succeeded and versions(venv) == {"arena": "1.4"}, outcome
    assert "still running after" in words(outcome)
    pids = set(map(int, (shell.folder / "pids").read_text().split()))
    left = [p for p in psutil.process_iter(["status"]) if p.pid in pids]
    assert pids and all(p.info["status"] == psutil.STATUS_ZOMBIE for p in left)


@pytest.mark.parametrize(
    ("code", "status", "said"),
    [
        ("", 0, "The command already passes"),
        ("open('data.csv')", 1, "since a file or folder is missing"),
        ("import os\nassert os.path.isdir('data')", 1, "since a file is missing"),
        ("import os\nos.environ['DATA']", 1, "variable is not set"),
        ("input()", 1, "past the end of its input"),
        ("raise SystemExit('give --data')", 1, "status 1: give --data"),
    ],
)
def test_what_no_version_changes_is_run_once_and_left_alone(shell, code, status, said):
    venv = changed_result(shell, script=f"import arena\nopen('runs', 'a').write('x')\n{code}")
    outcome = fix(shell, *RUN, "--yes")
    assert outcome.status == status and said in words(outcome), outcome
    assert versions(venv) == {"arena": "3.0"} and (shell.folder / "runs").read_text() == "x"


def test_a_failure_that_does_not_repeat_proves_nothing(shell):
    once = "import arena, os\nif not os.path.exists('ran'):\n  os.mkdir('ran')\n  [][0]"
    venv = changed_result(shell, script=once)
    outcome = fix(shell, *RUN, "--yes")
    assert outcome.status == 1 and "in the same way each time" in words(outcome), outcome
    assert versions(venv) == {"arena": "3.0"}


def test_a_command_that_activates_the_environment_itself_is_told_so(shell):
    venv = changed_result(shell)
    shell.write("job.sh", f". {shlex.quote(str(venv.folder))}/bin/activate\npython train.py")
    outcome = fix(shell, "--run", "bash job.sh", "--yes")
    assert outcome.status == 1 and "chooses its own Python" in words(outcome), outcome


def test_a_framework_goes_back_only_with_the_printed_command(shell):
    venv = shell.venv(pip=True)
    publish(shell, "jax", {"0.4": TWO})
    install_wheel(shell, venv, "jax", "0.6", files={"jax/__init__.py": THREE})
    shell.write("train.py", TRAIN.replace("arena", "jax"))
    outcome = fix(shell, *RUN, "--yes", "--json")
    assert outcome.status == 1 and versions(venv) == {"jax": "0.6"}, outcome
    again = json.loads(outcome.stdout)["left"][0]["fixes"][1]["command"]
    assert shell.run(f"{again} --yes").succeeded and runs(shell)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--run", " "), "needs a command"),
        (("--run-for", "5"), "needs --run"),
        ((*RUN, "--run-for", "nan"), "number of seconds"),
        ((*RUN, "--quick"), "leave out"),
        (("--run", "uv run python train.py"), "chooses the packages itself"),
    ],
)
def test_bad_usage(shell, flags, said):
    shell.write("train.py")
    outcome = fix(shell, *flags)
    assert outcome.status == 2 and said in " ".join(outcome.stderr.split()), outcome


LAUNCHED = """\
[rank0]: Traceback (most recent call last):
[rank0]:   File "/work/train.py", line 3, in <module>
[rank0]:     sizes['a']
[rank0]: KeyError: 'a'
[rank0]:
[rank0]: During handling of the above exception, another exception occurred:
[rank0]:
[rank0]: Traceback (most recent call last):
[rank0]:   File "/work/train.py", line 5, in <module>
[rank0]: \x1b[1;35mValueError\x1b[0m: no size
Exception ignored in: <function Loader.__del__ at 0x7f>
Traceback (most recent call last):
  File "/env/site-packages/loader.py", line 9, in __del__
AttributeError: gone
Traceback (most recent call last):
  File "/env/bin/torchrun", line 8, in <module>
torch.distributed.elastic.multiprocessing.errors.ChildFailedError:
"""


def test_the_exception_of_a_rank_is_read_past_those_of_the_launcher_and_the_shutdown():
    (raised,) = exceptions_in(LAUNCHED)
    assert [one.line for one in raised.chain] == ["ValueError: no size", "KeyError: 'a'"]
    assert [frame.place for frame in raised.own_frames] == ["/work/train.py:5"]


def test_any_mixture_of_lines_gives_only_exceptions_with_frames():
    chance, lines = random.Random(0), LAUNCHED.splitlines()
    for _ in range(300):
        mixed = (line[: chance.randrange(200)] for line in chance.choices(lines, k=30))
        assert all(one.frames and one.line for one in exceptions_in("\n".join(mixed)))
