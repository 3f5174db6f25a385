"""Where nothing on this Python can work, the printed command makes an environment that does."""

import json

import pytest

from tests.search.support import (
    fix,
    snapshot,
    words,
)
from tests.support.tools import base_python
from tests.support.wheels import build_wheel, install_wheel


@pytest.fixture
def venv(shell):
    shell.env["PYENV_ROOT"] = str(base_python("3.9").parents[3])
    return shell.venv("3.11", pip=True)


def follow(shell, outcome, python):
    assert outcome.status == 1, outcome
    fixes = [fix for finding in json.loads(outcome.stdout)["left"] for fix in finding["fixes"]]
    best = next(fix for fix in fixes if fix["command"])
    assert f"Python {python} beside" in best["description"], outcome
    assert "the trial passed" in best["description"]
    assert shell.run(f"{best['command']} && python train.py").succeeded


def test_a_pinned_package_that_needs_an_older_standard_library(shell, venv):
    install_wheel(shell, venv, "old", files={"old.py": "from collections import Mapping"})
    shell.write("requirements.txt", "old==1.0")
    shell.write("train.py", "import old")
    before = snapshot(venv)
    follow(shell, fix(shell, "--yes", "--json"), "3.9")
    assert snapshot(venv) == before


def test_a_pin_with_wheels_for_another_python_only(shell, venv):
    wheel = build_wheel(shell.wheelhouse, "native")
    wheel.rename(wheel.with_name("native-1.0-cp310-none-any.whl"))
    shell.write("requirements.txt", "native==1.0")
    shell.write("train.py", "import native")
    follow(shell, fix(shell, "--yes", "--json"), "3.10")


def test_syntax_of_a_newer_python(shell, venv):
    shell.write("train.py", "type Size = int")
    follow(shell, fix(shell, "--yes", "--json"), "3.12")


def test_a_slip_of_the_pen_is_no_pythons_fault(shell, venv):
    shell.write("train.py", "print('a'")
    assert "beside this one" not in words(fix(shell, "--yes"))


def test_a_name_that_only_releases_for_an_older_python_have(shell, venv):
    for version, tag in {"1.0": "cp39", "1.4": "cp310", "2.0": "cp311"}.items():
        code = "old = 1" if tag == "cp39" else ""
        wheel = build_wheel(shell.wheelhouse, "lib", version, files={"lib.py": code})
        wheel.rename(wheel.with_name(f"lib-{version}-{tag}-none-any.whl"))
    install_wheel(shell, venv, "lib", "3.0", files={"lib.py": ""})
    shell.write("requirements.txt", "lib")
    shell.write("train.py", "from lib import old")
    outcome = fix(shell, "--yes", "--json")
    assert "no wheel of lib for Python 3.11 has what the script uses" in outcome.stdout
    follow(shell, outcome, "3.9")
