"""What `run` checks, and what it says of a failure."""

import pytest

from tests.checks.host.cgroups import in_cgroup
from tests.support.stacks import stack
from tests.support.tools import BIN, need
from tests.support.wheels import install_wheel

ONLY = ("run", "--only", "python.interpreter,python.shadowing,python.imports")


def test_an_error_stops_the_job_unless_it_is_told_to_go_on(shell):
    shell.venv()
    shell.write("job/train.py", "print('trained')")
    shell.write("job/copy.py")
    stopped = shell.envdoctor(*ONLY, "--", "python", "job/train.py")
    assert (stopped.status, stopped.stdout) == (125, "") and "copy.py" in stopped.stderr, stopped
    warned = shell.envdoctor(*ONLY, "--warn-only", "--", "python", "job/train.py")
    assert (warned.status, warned.stdout) == (0, "trained\n") and "copy.py" in warned.stderr
    isolated = shell.envdoctor(*ONLY, "--", "python", "-I", "job/train.py")
    assert (isolated.status, isolated.output) == (0, "trained\n")


def test_the_commands_own_interpreter_and_variables_are_checked(shell):
    shell.venv()
    other = shell.venv(name="other", activate=False)
    (other.site / "only_there.py").touch()
    shell.write("train.py", "import only_there")
    assert shell.envdoctor(*ONLY, other.python, "train.py").output == ""
    assert shell.envdoctor(*ONLY, "python", "-m", "train").status == 125
    assert shell.envdoctor(*ONLY, "env", f"PYTHONPATH={other.site}", "python", "train.py").succeeded


def test_the_environment_behind_uv_run_is_checked(shell):
    shell.venv()
    shell.link(BIN / "uv")
    (shell.venv(name="project/.venv", activate=False).site / "only_there.py").touch()
    del shell.env["VIRTUAL_ENV"]
    shell.write("train.py", "import only_there; print('trained')")
    assert shell.envdoctor(*ONLY, "uv", "run", "--no-project", "train.py").output == "trained\n"
    shell.write("train.py", "import absent")
    stopped = shell.envdoctor(*ONLY, "uv", "run", "-q", "--", "python", "-m", "train")
    assert stopped.status == 125 and "absent" in stopped.stderr, stopped
    unchecked = shell.envdoctor(*ONLY, "uv", "run", "--directory", ".", "train.py")
    assert unchecked.status == 1 and "only the machine" in unchecked.stderr, unchecked


@pytest.mark.large
def test_the_environment_behind_micromamba_run_is_checked(shell):
    (shell.venv().site / "only_here.py").touch()
    shell.write("train.py", "import only_here")
    job = (need("micromamba"), "run", "-p", stack("conda"), "python", "train.py")
    stopped = shell.envdoctor(*ONLY, *job)
    assert stopped.status == 125 and "only_here" in stopped.stderr, stopped
    assert "is activated" not in stopped.stderr


def test_a_console_script_is_checked_in_its_own_environment(shell):
    venv = shell.venv(activate=False)
    tool = shell.write(venv.folder / "bin/tool", f"#!{venv.python}\nimport copy, tool_cli\n")
    tool.chmod(0o755)
    shell.link(tool)
    shell.write("copy.py", "raise SystemExit('the working folder is not on its path')")
    missing = shell.envdoctor(*ONLY, "tool")
    assert missing.status == 125 and "tool_cli" in missing.stderr, missing
    (venv.site / "tool_cli.py").touch()
    cured = shell.envdoctor(*ONLY, "tool")
    assert (cured.status, cured.output) == (0, "")


def test_a_command_that_cannot_start_exits_as_in_a_shell(shell):
    shell.venv()
    shell.write("plain", "echo no first line")
    assert shell.envdoctor(*ONLY, "absent").status == 127
    assert shell.envdoctor(*ONLY, "./plain").status == 126
    (shell.folder / "plain").chmod(0o755)
    assert shell.envdoctor(*ONLY, "./plain").output == "no first line\n"
    assert "can't open file" in shell.envdoctor(*ONLY, "python", "absent.py").stderr
    assert shell.envdoctor("run").status == 2


@pytest.mark.parametrize("redirection", ["", "2>log; s=$?; cat log >&2; exit $s"])
def test_a_known_failure_is_explained_after_much_output(shell, redirection):
    shell.venv()
    shell.write(
        "train.py",
        "import sys\nsys.stderr.write(('x' * 99 + '\\n') * 50_000)\n"
        "sys.stderr.write('RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB\\n')\n"
        "sys.exit(3)\n",
    )
    outcome = shell.run(f"envdoctor {' '.join(ONLY)} python train.py {redirection}")
    own, _, added = outcome.stderr.partition("envdoctor: the job exited with status 3")
    assert (outcome.status, outcome.stdout) == (3, "")
    assert own.count("x" * 99) == 50_000 and "gpu-memory" in added


def test_an_unknown_failure_gets_no_comment(shell):
    outcome = shell.envdoctor(*ONLY, "sh", "-c", "echo odd >&2; exit 7")
    assert (outcome.status, outcome.output) == (7, "odd\n")


@pytest.mark.parametrize(
    ("name", "number", "topic"), [("KILL", 9, "host-memory"), ("BUS", 7, "shm"), ("ILL", 4, "cpu")]
)
def test_a_silent_death_is_explained_and_mirrored(shell, name, number, topic):
    outcome = shell.envdoctor(*ONLY, "sh", "-c", f"ulimit -c 0; kill -{name} $$")
    assert outcome.status == -number
    assert f"died with SIG{name}" in outcome.stderr and topic in outcome.stderr


@pytest.mark.large
def test_the_cgroups_counter_confirms_a_kill_for_memory(shell):
    group = in_cgroup(shell, {"memory.events": "oom_kill 3"})
    run = "exec envdoctor run --only python.interpreter sh -c"
    events = shell.root / "cgroup/job/memory.events"
    assert "killed-for-memory" not in group.run(f"{run} 'kill -9 $$'").stderr
    killed = group.run(f"{run} 'echo oom_kill 4 > {events}; kill -9 $$'")
    assert "lack of memory" in " ".join(killed.stderr.split()), killed
    assert "killed-for-memory" in killed.stderr


@pytest.mark.large
def test_real_torchrun_is_seen_through(shell):
    shell.venv()  # the shell's own Python has no torch
    torchrun = stack("torch-cuda") / "bin/torchrun"
    shell.write("train.py", "import torch, not_installed")
    stopped = shell.envdoctor(*ONLY, torchrun, "--nproc_per_node", "2", "train.py")
    assert stopped.status == 125 and "not_installed" in stopped.stderr, stopped
    assert "imports torch" not in stopped.stderr


def test_a_script_may_write_a_module_and_then_import_it(shell):
    shell.venv()
    shell.write("train.py", "open('_version.py', 'w').write('print(7)')\nimport _version")
    outcome = shell.envdoctor(*ONLY, "--", "python", "train.py")
    assert (outcome.status, outcome.stdout) == (0, "7\n"), outcome
    shell.write("train.py", "open('log.txt', 'w')\nimport missing_thing")
    assert shell.envdoctor(*ONLY, "--", "python", "train.py").status == 125


def test_the_post_mortem_plans_its_installs_for_the_jobs_own_python(shell):
    install_wheel(shell, shell.venv(pip=True), "torch", "2.4.1")
    shell.write("train.py", "__import__('timm')")
    assert "timm torch==2.4.1" in shell.envdoctor(*ONLY, "--", "python", "train.py").stderr
    unknown = shell.envdoctor(*ONLY, "--", "sh", "-c", "python train.py; exit 1")
    assert " python -m pip install timm\n" in unknown.stderr
