"""Whatever stops `fix`: each file is wholly old or wholly new, and the next run finishes."""

import itertools
import os
import shlex
import shutil
import signal
import subprocess

import pytest
from filelock import FileLock

from tests.support.damage import damage_in_every_way, install_egg, snapshot
from tests.support.tools import need, unavailable
from tests.support.users import as_nobody


def fix(shell, *arguments, **sabotage):
    outcome = shell.envdoctor("fix", *arguments, **sabotage)
    return outcome.status, outcome.output


class MetadataContext:
    def __init__(self, shell):
        self.shell, self.venv = shell, shell.venv()
        damage_in_every_way(shell, self.venv)
        self.old = self.now()
        assert fix(shell, "--egg-info")[0] == 0
        self.new = self.now()
        self.undo()

    def now(self):
        return snapshot(self.venv.site)

    def assert_whole(self):
        for path, state in self.now().items():
            assert ".envdoctor-" in path or state in (self.old.get(path), self.new.get(path)), path

    def finish(self, **sabotage):
        status, output = fix(self.shell, "--egg-info", **sabotage)
        assert (status, self.now()) == (0, self.new), output

    def undo(self, times=1, **sabotage):
        for _ in range(times):
            status, output = fix(self.shell, "--undo", **sabotage)
            assert status == 0, output
        assert self.now() == self.old, output
        shutil.rmtree(self.venv.folder / ".envdoctor", ignore_errors=True)


@pytest.fixture
def context(shell):
    return MetadataContext(shell)


EVERY_STEP = [
    pytest.param(23, False, id="some steps"),
    pytest.param(1, False, id="every step", marks=pytest.mark.large),
    pytest.param(2, True, id="across devices", marks=pytest.mark.large),
]


@pytest.mark.parametrize(("stride", "cross_device"), EVERY_STEP)
def test_kill_9_during_a_repair(context, stride, cross_device):
    for step in itertools.count(1, stride):
        status, output = fix(context.shell, "--egg-info", kill_at=step, cross_device=cross_device)
        if status != -signal.SIGKILL:
            break
        context.assert_whole()
        if step % 3:  # otherwise the user goes straight back
            context.finish(cross_device=cross_device)
        context.undo(cross_device=cross_device)
    assert status == 0 and step > 40, output


@pytest.mark.parametrize(("stride", "cross_device"), EVERY_STEP)
def test_kill_9_during_an_undo(context, stride, cross_device):
    for step in itertools.count(1, stride):
        context.finish(cross_device=cross_device)
        status, output = fix(context.shell, "--undo", kill_at=step, cross_device=cross_device)
        context.assert_whole()
        context.undo(cross_device=cross_device)
        if status != -signal.SIGKILL:
            break
    assert status == 0 and step > 15, output


@pytest.mark.parametrize("stride", [19, pytest.param(2, marks=pytest.mark.large)])
def test_a_disk_that_fills_up_at_any_step(context, stride):
    for step in itertools.count(1, stride):
        status, output = fix(context.shell, "--egg-info", full_from=step)
        if status == 0:
            break
        assert status == 1 and "is full" in " ".join(output.split()), output
        context.assert_whole()
        context.finish()
        context.undo(times=2)
    assert step > 20


def test_two_at_once_make_one_run(context):
    shell = context.shell
    command = [shell.bin / "envdoctor", "fix", "--egg-info"]
    both = [subprocess.Popen(command, env=shell.env, cwd=shell.folder) for _ in range(2)]
    assert [each.wait() for each in both] == [0, 0]
    assert context.now() == context.new
    context.undo()


@pytest.mark.large
def test_a_fix_that_holds_the_lock_is_named(shell):
    venv = shell.venv()
    install_egg(venv)
    before = snapshot(venv.site)
    with FileLock(venv.folder / ".envdoctor" / "lock"):
        outcome = shell.envdoctor("fix", "--egg-info", "--timeout", "3")
    assert outcome.status == 1 and "another envdoctor fix is still running" in outcome.stderr
    assert snapshot(venv.site) == before


def test_a_running_pips_folders_are_not_moved(shell):
    venv = shell.venv()
    (venv.site / "~emo").mkdir()
    (venv.site / "pip.py").write_text("print(flush=True); input()")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        ["python", "-m", "pip", "install", "demo"], env=shell.env, **pipes
    ) as pip:
        pip.stdout.readline()
        outcome = shell.envdoctor("fix", "--egg-info")
        pip.communicate(b"\n")
    assert outcome.status == 1 and f"pip (process {pip.pid})" in outcome.stderr
    assert (venv.site / "~emo").exists()


def in_own_mounts(shell, script):
    if os.geteuid() != 0:
        unavailable("mounting needs root")
    outcome = shell.call(need("unshare"), "-m", "bash", "-ec", script)
    assert outcome.succeeded, outcome
    return " ".join(outcome.output.split())


@pytest.mark.large
def test_a_really_full_disk(context):
    env, kept = (shlex.quote(str(p)) for p in (context.venv.folder, context.shell.root / "kept"))
    output = in_own_mounts(
        context.shell,
        f"""cp -a {env} {kept}; mount -t tmpfs -o size=1m none {env}; cp -a {kept}/. {env}
        cat /dev/zero > {env}/filler || true
        for room in 0 4096 4096 4096; do
            truncate -s -$room {env}/filler; envdoctor fix --egg-info && exit 1
        done
        rm {env}/filler; envdoctor fix --egg-info
        envdoctor check --strict --only packages.metadata
        for run in 1 2 3 4 5; do envdoctor fix --undo; done; diff -r {env}/lib {kept}/lib""",
    )
    assert "is full" in output and "Traceback" not in output


@pytest.mark.large
def test_a_read_only_environment(context):
    env = shlex.quote(str(context.venv.folder))
    script = f"mount --bind -o ro {env} {env}; envdoctor fix --egg-info || echo status $?"
    output = in_own_mounts(context.shell, script)
    assert "is on a read-only file system" in output and "status 1" in output
    assert context.now() == context.old and not os.listdir(context.shell.home)
    context.finish()


@pytest.mark.large
def test_a_user_who_is_not_root(context):
    if os.geteuid() != 0:
        unavailable("becoming another user needs root")
    shell, folder = context.shell, context.venv.folder
    command = shlex.join([*as_nobody("--securebits=+no_setuid_fixup"), "envdoctor", "fix"])
    refused = shell.run(f"{command} --egg-info")
    assert refused.status == 1 and "permission denied" in " ".join(refused.output.split())
    assert context.now() == context.old

    def without_groups(files):
        return {path: (mode, owner[0], content) for path, (mode, owner, content) in files.items()}

    shell.call("chown", "-hR", "65534", folder)  # the group stays root's, which it cannot give
    before = without_groups(context.now())
    assert "4 cured, 0 left" in shell.run(f"{command} --egg-info").stdout
    assert shell.run(f"{command} --undo").succeeded and without_groups(context.now()) == before


@pytest.mark.large
def test_folders_in_an_earlier_layer_of_an_image(context):
    """Docker's overlay file system refuses to rename them."""
    env, top = (shlex.quote(str(p)) for p in (context.venv.folder, context.shell.root / "top"))
    in_own_mounts(
        context.shell,
        f"""mkdir {top}; mount -t tmpfs none {top}; cd {top}; mkdir upper work; cp -a {env} lower
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work,redirect_dir=off none {env}
        envdoctor fix --egg-info; envdoctor check --strict --only packages.metadata
        envdoctor fix --undo; diff -r {env}/lib lower/lib""",
    )


@pytest.mark.large
def test_debians_files_are_left_to_apt(shell):
    need("dpkg-query")
    folder = "/usr/lib/python3/dist-packages"
    owned = shell.run(f"dpkg-query -S '{folder}/*-info/METADATA' '{folder}/*-info/PKG-INFO'").stdout
    if not owned:
        unavailable("no Debian package of a Python library is installed")
    package, file = owned.splitlines()[0].split(": ")
    output = in_own_mounts(
        shell,
        f"""envdoctor check --strict --only packages.metadata
        cp {file} copy; printf 'Author: \\325\\305\\310\\375\\n' >> copy; cp copy damaged
        mount --bind copy {file}; envdoctor fix --egg-info; cmp {file} damaged""",
    )
    assert f"apt-get install -y --reinstall {package}" in output
