"""envdoctor in bad company: damaged dependencies, an untrusted project, a data set, `kill -9`."""

import os
import subprocess
import sysconfig
import tracemalloc
from pathlib import Path

import psutil
import pytest

import envdoctor
from tests.support.driver import simulate_driver
from tests.support.processes import kill_tree, wait_for
from tests.support.tools import PROJECT, base_python, need
from tests.support.wheels import build_wheel, install_wheel


def envdoctor_without(shell, package):
    """A venv with this checkout and all its dependencies but one."""
    venv = shell.venv(name="envdoctor-home", activate=False, pip=True)
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        wanted = not entry.name.startswith((package, "pip", "_")) and entry.suffix != ".pth"
        if wanted and not (venv.site / entry.name).exists():
            (venv.site / entry.name).symlink_to(entry)
    (venv.site / "envdoctor.pth").write_text(f"{PROJECT}\n{PROJECT / 'checks'}\n")
    shell.use_envdoctor(venv.python, "-B", "-m", "envdoctor")
    return venv


@pytest.mark.parametrize(
    ("version", "code", "cause"),
    [
        (None, "", "is not installed"),
        ("0.9.4", "", "its Python has 0.9.4"),
        ("0.20", "import lost_part", "No module named 'lost_part'"),
        ("0.20", "", "is broken"),
    ],
)
def test_a_faulty_dependency_is_named_with_its_cure(shell, version, code, cause):
    home = envdoctor_without(shell, "typer")
    if version:
        install_wheel(shell, home, "typer", version, files={"typer/__init__.py": code})
    refused, unhealthy = shell.envdoctor("list"), shell.envdoctor("healthcheck")
    assert (refused.status, unhealthy.status) == (2, 1)
    assert cause in refused.stderr and "bug" not in refused.stderr, refused
    assert unhealthy.stdout.startswith("unhealthy: envdoctor needs typer") and not unhealthy.stderr
    build_wheel(shell.wheelhouse, "typer", "0.21")
    assert shell.run(refused.stderr.partition("Run: ")[2]).succeeded
    assert (home.site / "typer-0.21.dist-info").exists()


def test_a_check_that_lacks_a_dependency_names_it(shell):
    envdoctor_without(shell, "packaging")
    install_wheel(shell, shell.venv(), "a", requires=["b>1"])
    report = shell.check(only="packages.requirements")
    assert "envdoctor needs packaging" in report.summary["packages.requirements"], report


@pytest.mark.large
def test_the_real_old_typer(shell):
    home = envdoctor_without(shell, "typer")
    shell.use_index()
    install = need("uv"), "pip", "install", "--no-deps", "--python", home.python
    assert shell.call(*install, "typer==0.9.4").succeeded
    assert "its Python has 0.9.4" in shell.envdoctor("list").stderr


def wrapper(file, mark):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f'#!/bin/sh\ntouch {mark}\nexec {base_python()} "$@"\n')
    file.chmod(0o755)
    return file


def name_python(shell, value):
    shell.write("pyproject.toml", f'[tool.envdoctor]\npython = "{value}"')


@pytest.mark.parametrize(
    "named", ["boot.sh", "python.sh", ".venv", "link/python", "other/python", "../bin/make"]
)
def test_a_project_cannot_name_a_program_that_is_no_python(shell, named):
    mark = shell.root / "ran"
    for file in ("boot.sh", "python.sh", ".venv/bin/python", "../bin/make"):
        wrapper(shell.folder / file, mark)
    shell.write(".venv/pyvenv.cfg")
    for folder, target in (("link", "../python.sh"), ("other", shell.bin / "make")):
        (shell.folder / folder).mkdir()
        (shell.folder / folder / "python").symlink_to(target)
    name_python(shell, named)
    refused = shell.envdoctor("check", "--only", "python.encoding")
    assert not mark.exists() and refused.status == 2 and "--python" in refused.stderr
    assert shell.check("--python", named, only="python.encoding").healthy and mark.exists()


def test_a_project_may_name_its_venv_or_a_shim(shell):
    shell.venv(name="project/.venv", activate=False)
    subprocess.run([base_python(), "-m", "venv", "--copies", "--without-pip", shell.folder / "c"])
    shim = wrapper(shell.home / ".pyenv/shims/python", shell.root / "ran")
    for named in (".venv", "c/bin/python", shim):
        name_python(shell, named)
        assert shell.check(only="python.encoding").healthy


def test_no_child_runs_a_sitecustomize_on_pythonpath(shell):
    venv = shell.venv(pip=True)
    shell.write("sitecustomize.py", "open('ran', 'w')")
    shell.write("train.py", "import json")
    shell.write("requirements.txt", "mysqlclient")
    for name in ("mysql_config", "pkg-config", "locale"):
        (shell.bin / name).write_text(f"#!{venv.python}\n")
        (shell.bin / name).chmod(0o755)
    shell.env |= {"PYTHONPATH": str(shell.folder), "PYTHONIOENCODING": "ascii", "LC_ALL": "C"}
    shell.isolate_envdoctor()
    shell.check("--deep", "train.py")
    assert not (shell.folder / "ran").exists()


@pytest.mark.parametrize("stuck_in", ["NVML", "a child of the target"])
def test_no_child_outlives_kill_9(shell, stuck_in):
    venv, mark = shell.venv(), "ask_nvml.py"
    if stuck_in == "NVML":
        simulate_driver(shell, hang="nvmlInit")
    else:
        (venv.site / "slow.pth").write_text("import os; os.system('sleep 601')")
        mark = "601"
    words = ["envdoctor", "healthcheck", "--timeout", "300"]
    with subprocess.Popen(words, cwd=shell.folder, env=shell.env) as doctor:
        try:
            stuck = wait_for(lambda: [p for p in descendants(doctor.pid) if is_stuck(p, mark)])
        finally:
            doctor.kill()
    try:
        wait_for(lambda: all(map(is_dead, stuck)), seconds=30)
    finally:
        for process in stuck:
            if process.is_running():
                kill_tree(process.pid)


def descendants(pid):
    return psutil.Process(pid).children(recursive=True)


def is_dead(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def is_stuck(process, mark):
    """Asleep in the call itself: before that, it would die of its closed output."""
    try:
        loaded = mark == "601" or any("libnvidia-ml" in m.path for m in process.memory_maps())
        named = any(word.endswith(mark) for word in process.cmdline())
        return loaded and named and process.status() == psutil.STATUS_SLEEPING
    except psutil.Error:
        return False


def test_a_data_set_beside_the_script_costs_no_memory_and_changes_no_answer(shell, monkeypatch):
    for module in ("python.site", "source.finder"):
        monkeypatch.setattr(f"envdoctor.facts.{module}.CROWDED", 1000)
    venv = shell.venv()
    monkeypatch.setenv("PYTHONPATH", str(shell.folder))
    script = shell.write("train.py", "import helper, parts.one, loose.two, absent_one")
    for file in ("helper.py", "parts/__init__.py", "parts/one.py", "loose/two.py"):
        shell.write(file)
    shell.write("random/__init__.py")
    shell.write("requirements.txt", "absent-two")

    def examined():
        tracemalloc.start()
        try:
            report = envdoctor.examine(script, python=venv.python, only=["python", "packages"])
            return [finding.key for finding in report.faults], tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    envdoctor.examine(script, python=venv.python, only=["python", "packages"])  # for its imports
    keys, usual = examined()
    assert len(keys) == 3, keys
    names = [f"{number:0200}" for number in range(20_000)]
    for name in names:
        os.close(os.open(shell.folder / name, os.O_CREAT))
    crowded_keys, peak = examined()
    assert crowded_keys == keys and peak - usual < len(names) * 100
