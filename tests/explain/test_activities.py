"""Unknown failures, judged by what the program was doing and by what its words say it lacks."""

import tarfile

import pytest

from tests.explain.test_cures import commands, explained_here, first, in_library
from tests.explain.test_reasoning import REMARK, SITE, STEPS, explain, ids, traceback
from tests.support.wheels import build_wheel, install_wheel


@pytest.mark.parametrize(
    "backend", ["{}['PLATFORM']", "open('VERSION.txt')", "undefined", "assert 1 == 2, 'odd'"]
)
def test_whatever_fails_in_a_packages_build_is_not_the_users_code(shell, backend):
    shell.venv(pip=True)
    settings = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']"
    shell.write("quux-1.0/pyproject.toml", settings)
    shell.write("quux-1.0/backend.py", backend)
    with tarfile.open(shell.wheelhouse / "quux-1.0.tar.gz", "w:gz") as archive:
        archive.add(shell.folder / "quux-1.0", "quux-1.0")
    outcome = shell.run("python -m pip install quux 2>&1")
    assert not outcome.succeeded
    diagnosis = first(outcome.stdout)
    assert (diagnosis.id, diagnosis.blame) == ("build-script-failed", "environment")


def test_a_scripts_failure_beside_a_failed_build_is_its_own():
    build = "ERROR: Failed building wheel for quux"
    failure = traceback(("train.py", "<module>")) + "\nKeyError: 'boxes'"
    assert "build-script-failed" not in ids(build, failure) + ids(failure, build)
    wheel = "[ERROR:0] global /tmp/pip-req-build-ab12cd34/opencv/cap.hpp (27) Could not open codec"
    assert "build-script-failed" not in ids(wheel)


def test_an_old_pin_that_was_built_for_want_of_a_wheel_names_the_python():
    log = "  Downloading numpy-1.19.5.zip (7.3 MB)\nERROR: Failed building wheel for numpy"
    diagnosis = first(log)
    assert "numpy 1.19.5 has no wheel for this Python" in diagnosis.cause
    assert commands(diagnosis) == ["uv venv --seed --python 3.9 py3.9"]
    assert "Building quux from source" in first(log.replace("for numpy", "for quux")).cause


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("import os\nassert os.path.isdir('runs')", "data-error"),
        ("class a: shape = 2\nassert a.shape == 3, a.shape", "shape-error"),
        ("class a: is_cuda = False\nassert a.is_cuda", "device-error"),
        ("print(1, async=True)", "async-is-a-keyword"),
        ("breakpoint()\nprint(1)", "stopped-at-a-breakpoint"),
        ("import runpy\nrunpy.run_module('email')", "package-has-no-main"),
        ("print idx, '/', len(paths) +", "python-2-code"),
        ("class GradientAttack: pass\nGradientAttack().train", "attribute-gone"),
        ("assert 1 == 2", "own-code-failed"),
        ("[].device", "own-code-failed"),
        ("{}['TinyDecoderLayer']", "own-code-failed"),
        ("import collections\ndel collections.UserDict()['mask']", "own-code-failed"),
        ("{}['image_id']", "own-code-rejects-data"),
        ("import argparse\nargparse.Action()", "argument-count"),
        ("import sys\nsys.exit('Could not find weights/best.pt')", "data-error"),
        ("import sys\nsys.exit('Unable to import the speech engine')", "package-did-not-load"),
        ("import sys\nsys.exit('Cannot open libquux.so.2')", "library-did-not-load"),
        ("import sys\nsys.exit('Download of the weights failed')", "download-failed"),
        ("raise ValueError('not a file: /out/3D/gpu/mesh')", "data-error"),
    ],
)
def test_a_real_failure_is_read_by_its_condition_or_its_words(shell, script, expected):
    shell.venv()
    shell.write("job.py", script)
    assert first(shell.run("python -B job.py").stderr).id == expected


@pytest.mark.parametrize(
    ("frames", "error", "expected"),
    [
        (in_library("quux", "load_weights"), "KeyError: 'vocab'", "sample-could-not-be-read"),
        (in_library("pip", "fetch"), "KeyError: 'origin'", "installer-crashed"),
        (
            traceback((f"{SITE}/torch/distributed/rendezvous.py", "_create_store")),
            "RuntimeError: unmatched brace",
            "communication-error",
        ),
        (in_library("quux", "step"), "AssertionError: only two heads work", "argument-refused"),
    ],
)
def test_a_librarys_failure_is_read_by_what_it_was_doing(frames, error, expected):
    assert ids(frames, error) == [expected]


def test_a_workers_heading_yields_to_the_exception_below_it():
    heading = "ValueError: Caught ValueError in DataLoader worker process 0."
    assert ids(heading, traceback(("a.py", "f")), "ValueError: odd") == ["sample-failed-in-worker"]


@pytest.mark.parametrize(
    "ending",
    [
        "Could not find cache.pkl, creating it",
        "Could not find best.pt\n" + STEPS,
        "Unable to import apex, using torch's own kernels",
        "12 passed, 0 failed in report.json",
        "tensorboard is not installed\nTraining finished.",
    ],
)
def test_a_complaint_that_the_run_survived_is_no_failure(ending):
    assert [found.blame for found in explain(REMARK, ending).diagnoses] == ["harmless"]


def test_a_missing_library_gets_its_system_package():
    error = "OSError: libsndfile.so.1: cannot open shared object file: No such file or directory"
    expected = ["apt-get install -y libsndfile1", "conda install -c conda-forge libsndfile"]
    assert commands(first(error)) == expected
    assert commands(first(error.replace("sndfile", "quux"))) == []


@pytest.mark.parametrize("call", ["helper.step(1, fast=True)", "a, b = helper.step(1)"])
def test_a_mismatch_inside_a_call_ends_in_the_search_that_runs_the_script(shell, call):
    venv = shell.venv(pip=True)
    old = {"helper/__init__.py": "def step(x, fast=False):\n    return 1, 2"}
    new = {"helper/__init__.py": "def step(x):\n    return 1, 2, 3"}
    build_wheel(shell.wheelhouse, "helper", "1.0", files=old)
    install_wheel(shell, venv, "helper", "2.0", files=new)
    code = {"user/__init__.py": f"import helper\ndef fit():\n    {call}"}
    install_wheel(shell, venv, "user", "1.0", files=code, requires=["helper"])
    shell.write("my train.py", "import user\nuser.fit()")
    run = "python -B 'my train.py'"
    diagnosis = explained_here(shell, shell.run(run).stderr)["diagnoses"][0]
    assert diagnosis["blame"] == "environment"
    search = diagnosis["fixes"][0]
    assert "runs your script" in search["description"] and "--run" in search["command"]
    outcome = shell.run(f"{search['command']} --yes")
    assert outcome.succeeded and shell.run(run).succeeded, outcome


def test_an_unknown_module_is_installed_from_the_projects_requirements(shell):
    shell.venv(pip=True)
    build_wheel(shell.wheelhouse, "quux", "1.0")
    shell.write("requirements.txt", "quux")
    shell.write("train.py", "import quux")
    diagnosis = explained_here(shell, shell.run("python -B train.py").stderr)["diagnoses"][0]
    assert shell.run(f"{diagnosis['fixes'][0]['command']} --yes").succeeded
    assert shell.run("python -B train.py").succeeded


def test_a_launchers_report_alone_says_where_the_cause_is(shell):
    log = b"torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\n"
    outcome = shell.envdoctor("explain", "--no-check", stdin=log)
    assert not outcome.succeeded and "another process failed" in outcome.stdout


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("FileNotFoundError: Could not find /env/quux/lib/libquux.so", "shared-library-missing"),
        ("NameError: name 'xformers' is not defined", "optional-package-missing"),
        (
            '  File "a/__init__.py", line 1, in <module>\n    from . import region\n'
            "ImportError: cannot import name 'region'",
            "package-half-imported",
        ),
        (
            "ImportError: cannot import name 'csrc' from 'quux' (/job/quux/__init__.py)\n\n"
            "During handling of the above exception, another exception occurred:\n\n"
            "CalledProcessError: Command '['ninja', '-v']' returned non-zero exit status 1.",
            "build-failed",
        ),
        ("AssertionError\nRemoved the deprecated file", None),
        ("RuntimeError: Failed to build the engine", None),
    ],
)
def test_what_is_missing_says_whose_fault_it_is(log, expected):
    assert next(iter(ids(log)), None) == expected


def test_a_traceback_that_is_cut_off_after_its_raise_line_is_still_read(shell):
    shell.venv()
    shell.write("job.py", "raise RuntimeError('CUDA out of memory. Tried to allocate 2.00 GiB')")
    whole = shell.run("python -B job.py").stderr
    cut = whole.rpartition("RuntimeError: ")[0]
    assert first(cut).id == first(whole).id == "gpu-out-of-memory"
    assert ids(cut, STEPS) == []


def test_a_crash_at_exit_yields_to_the_exception_before_it(shell):
    shell.venv()
    shell.write(
        "job.py", "import atexit, os\natexit.register(os.kill, os.getpid(), 11)\n{}['boxes']"
    )
    log = shell.run("ulimit -c 0; python -B job.py").stderr
    assert "Segmentation fault" in log
    assert first(log).quote == "KeyError: 'boxes'"


def test_a_notebooks_failing_line_is_the_marked_one():
    cell = ["Cell In[3], line 2", "      1 print(x.shape)", "----> 2 a, b = metric(x)"]
    error = "ValueError: too many values to unpack (expected 2)"
    diagnosis = first("\n".join([*cell, "      3 h, w = x.shape", "", error]))
    assert diagnosis.cause.startswith("metric returns another number of values")


def test_a_programs_name_with_a_digit_is_no_hosts_prefix(shell):
    shell.venv()
    shell.write("gpt2", "import argparse\nargparse.ArgumentParser().parse_args()")
    assert first(shell.run("python -B gpt2 --steps 3").stderr).id == "bad-arguments"


@pytest.mark.parametrize(
    ("frames", "error", "expected"),
    [
        ([(f"{SITE}/quux/models.py", "get")], "KeyError: 'causal'", "name-not-known"),
        ([(f"{SITE}/quux/a.py", "f")], "NameError: name 'LOGGER' is not defined", "library-slip"),
        ([], "AttributeError: 'Generator' object has no attribute 'module'", "attribute-not-set"),
        ([], "TypeError: 'module' object is not callable", "wrong-kind-of-value"),
    ],
)
def test_an_exception_with_no_frame_of_the_project_is_read_by_its_wording(frames, error, expected):
    assert ids(traceback(*frames) if frames else "", error) == [expected]
