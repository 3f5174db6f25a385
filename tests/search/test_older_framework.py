"""Code that is older than any release of its framework for this Python, and what pip refuses."""

import json

from tests.search.support import HAS_IT, dated_index, drifted, fix, publish, runs, versions
from tests.support.tools import base_python
from tests.support.wheels import build_wheel, install_wheel


def test_a_pinned_package_gets_the_python_and_the_framework_of_its_time(shell):
    shell.env["PYENV_ROOT"] = str(base_python("3.8").parents[3])
    venv = shell.venv("3.11", pip=True)
    old = {"torch/__init__.py": "import backport, tensorboard", "torch/_old.py": ""}
    wheel = build_wheel(shell.wheelhouse, "torch", "1.7.0", files=old, requires=["backport"])
    wheel = wheel.rename(wheel.with_name("torch-1.7.0-cp38-none-any.whl"))
    build_wheel(shell.wheelhouse, "torch", "2.0.0")
    install_wheel(shell, venv, "torch", "2.4.0")
    install_wheel(shell, venv, "tensorboard")
    install_wheel(shell, venv, "zoo", files={"zoo.py": "import torch._old"}, requires=["torch"])
    build_wheel(shell.wheelhouse, "backport", "0.6")
    build_wheel(shell.wheelhouse, "backport", "0.8", metadata="Requires-Python: >=3.6, <3.7\n")
    shell.write("requirements.txt", "zoo==1.0")
    shell.write("train.py", "import zoo")
    dates = dict.fromkeys(
        [wheel.name, "tensorboard-1.0", "backport-0.6", "backport-0.8"], "2020-10-01"
    )
    dates |= {"zoo-1.0": "2020-11-01", "torch-2.0.0": "2023-03-01", "torch-2.4.0": "2024-07-01"}
    with dated_index(shell, dates):
        outcome = fix(shell, "--only", "python.imports", "--yes", "--json")
        offered = [f for left in json.loads(outcome.stdout)["left"] for f in left["fixes"]]
        best = next(offer for offer in offered if offer["command"])
        assert "Python 3.8 beside" in best["description"], outcome
        assert "the trial passed" in best["description"] and versions(venv)["torch"] == "2.4.0"
        followed = shell.run(f"{best['command']} && python train.py")
    assert outcome.status == 1 and followed.succeeded, followed


def test_a_release_whose_python_range_has_ended_is_passed_over(shell):
    venv = drifted(shell, older=["1.0"])
    publish(shell, "lib", {"1.5": HAS_IT}, metadata="Requires-Python: <3.7\n")
    outcome = fix(shell, "--yes")
    assert outcome.succeeded and runs(shell) and versions(venv)["lib"] == "1.0", outcome


def test_a_wheel_with_a_local_version_does_not_stop_the_search(shell):
    venv = drifted(shell, older=["1.0", "1.5+cpu"])
    outcome = fix(shell, "--yes")
    assert outcome.succeeded and runs(shell) and versions(venv)["lib"] == "1.5+cpu", outcome
