import os

import pytest

from tests.support.wheels import install_wheel

CHECK = "python.imports"
LIBRARY = """
import os
from lib import part
try:
    import optional
except ImportError:
    pass
assert os.environ.get("SLURM_MODE") != "bad"
assert open(os.path.expanduser("~/.librc")).read() == "good"
"""


@pytest.fixture
def venv(shell):
    made = shell.venv()
    install_wheel(shell, made, "lib", files={"lib/__init__.py": LIBRARY, "lib/part.py": "x = 1"})
    (shell.home / ".librc").write_text("good")
    shell.write("train.py", "import lib")
    assert not is_remembered(shell)
    return made


def is_remembered(shell):
    report = shell.check("train.py", only=CHECK)
    assert report.healthy, report
    return "remembered" in report.json["tried"][0]


def edit_in_secret(path):
    """Keeps the size and the time of modification."""
    status = path.stat()
    path.write_text("1 / 0")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


CHANGES = {
    "script": lambda shell, venv: shell.write("train.py", "from lib import gone"),
    "loaded file": lambda shell, venv: edit_in_secret(venv.site / "lib/part.py"),
    "removed file": lambda shell, venv: (venv.site / "lib/part.py").unlink(),
    "new module": lambda shell, venv: (venv.site / "optional.py").write_text("1 / 0"),
    "file that was read": lambda shell, venv: (shell.home / ".librc").write_text("evil"),
    "variable": lambda shell, venv: shell.env.update(SLURM_MODE="bad"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_forgets_the_pass_and_a_failure_is_not_remembered(shell, venv, change):
    assert is_remembered(shell)
    CHANGES[change](shell, venv)
    assert not shell.run("python -B train.py").succeeded
    for _ in range(2):
        report = shell.check("train.py", only=CHECK)
        assert report.only_fault(CHECK).severity == "error"
        assert "remembered" not in report.json["tried"][0]


def test_another_terminal_or_job_keeps_the_pass(shell, venv):
    shell.env.update(SSH_TTY="/dev/pts/9", SLURM_JOB_ID="7")
    assert is_remembered(shell)


@pytest.mark.parametrize("content", [b"", b"\xff\xfe\0", b"x\n{}", b"[[["])
def test_a_damaged_cache_only_costs_time(shell, venv, content):
    (file,) = (shell.home / ".cache/envdoctor/passes").iterdir()
    file.write_bytes(content)
    assert not is_remembered(shell)
    assert is_remembered(shell)


def test_an_unwritable_cache_only_costs_time(shell, venv):
    shell.env["XDG_CACHE_HOME"] = str(shell.home / ".librc")
    assert not is_remembered(shell)
    assert not is_remembered(shell)
