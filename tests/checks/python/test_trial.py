"""The trial of the script's imports. Each script is also really run, to show who is right."""

import shutil
import socket
import sysconfig

import pytest

from tests.support.driver import simulate_driver
from tests.support.wheels import build_wheel, install_wheel

CHECK = "python.imports"
LIBRARY = """
import functools
kept = 1
def fit(data, epochs=1, *, rate=0.1): pass
def anything(**options): pass
def renaming(function):
    @functools.wraps(function)
    def wrapper(*arguments, **options):
        options.pop("old", None)
        return function(*arguments, **options)
    return wrapper
@renaming
def decorated(new=None): pass
class Trainer:
    def __init__(self, processing_class=None): pass
    @classmethod
    def load(cls, path=None): pass
class Config:
    pass
config = Config()
def init():
    global run
    run = config.seed = 1
"""
LAZY = """
import sys, types
class Lazy(types.ModuleType):
    def __getattr__(self, name):
        if name == "Model":
            return int
        raise AttributeError("module lazy has no attribute " + name)
sys.modules[__name__] = Lazy(__name__)
"""


def with_library(shell, *version, **files):
    venv = shell.venv(*version)
    files = {f"lib/{name}.py": code for name, code in {"__init__": LIBRARY, **files}.items()}
    install_wheel(shell, venv, "lib", "2.0", files={**files, "lazy.py": LAZY})
    return venv


def failure(shell, script, *options):
    shell.write("train.py", script)
    assert not shell.run("python -B train.py").succeeded
    finding = shell.check("train.py", *options, only=CHECK).only_fault(CHECK)
    assert finding.severity == "error"
    return finding


def passes(shell, script):
    shell.write("train.py", script)
    report = shell.check("train.py", only=CHECK)
    ran = shell.run("python -B train.py")
    assert ran.succeeded, ran
    assert report.healthy, report
    return report


@pytest.mark.parametrize("version", ["3.6", "3.11", "3.13"])
def test_a_failure_names_who_needs_what_from_whom(shell, version):
    venv = with_library(shell, version)
    install_wheel(shell, venv, "plots", "0.11", files={"plots.py": "import lib\nlib.register()"})
    finding = failure(shell, "import os\nimport plots as pl")
    assert "plots 0.11 needs `lib.register`, which lib 2.0 lacks" in finding.message
    assert "train.py:2: import plots as pl" in finding.text
    build_wheel(shell.wheelhouse, "plots", "0.12", files={"plots.py": "import lib"})
    assert finding.command.endswith("envdoctor fix train.py")
    assert "plots>0.11" in finding.fixes[1]["command"]


def test_the_printed_upgrade_cures_it(shell):
    venv = shell.venv(pip=True)
    install_wheel(shell, venv, "lib", "2.0")
    install_wheel(shell, venv, "plots", "0.11", files={"plots.py": "from lib import register"})
    build_wheel(shell.wheelhouse, "plots", "0.12", files={"plots.py": "import lib"})
    assert shell.run(failure(shell, "import plots").fixes[1]["command"]).succeeded
    passes(shell, "import plots")


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("from lib import gone", "`lib.gone`, which lib 2.0 lacks"),
        ("import lib as l\nl.gone()", "`lib.gone`"),
        ("import lib\n@lib.gone\ndef f(): pass", "`lib.gone`"),
        ("import lib\nlib.Trainer.gone", "`lib.Trainer.gone`"),
        ("import lib\nlib.part.f()", "only after `import lib.part`"),
        ("from lib import Trainer\nTrainer(tokenizer=1)", "passes `tokenizer`"),
        ("import lib\nlib.Trainer.load(file=1)", "passes `file`"),
        (
            "import lib\ndef main():\n    lib.fit(1, lr=2)\nif __name__ == '__main__':\n    main()",
            "`lr`",
        ),
        ("from lazy import Gone", "`lazy.Gone`"),
        ("import json\njson.gone", "`json.gone`, which Python 3."),
    ],
)
def test_a_certain_use_is_checked_against_the_real_object(shell, script, words):
    with_library(shell, part="def f(): pass")
    assert words in failure(shell, script).message


@pytest.mark.parametrize(
    "script",
    [
        "import lib\nlib.fit(1, epochs=2, rate=3)\nlib.anything(x=1)\nlib.decorated(old=1)",
        "import lib\nlib.fit(1, **{'rate': 1})",
        "import lazy\nlazy.Model()\nfrom lazy import Model",
        "import lib\nif hasattr(lib, 'gone'):\n    lib.gone()",
        "import lib\ntry:\n    lib.gone\nexcept AttributeError:\n    pass",
        "import lib\nlib.gone = len\nlib.gone([])",
        "import lib\nsetattr(lib, 'gone', len)\nlib.gone([])",
        "import lib\nlib.init()\nlib.run, lib.config.seed",
        "import lib\nlib.register = print\nimport plots",
        "import lib\n__import__('lib.part')\nlib.part.f()",
        "import lib\nlib = {}\nlib.keys()",
        "import os\nos.environ['BACKEND'] = 'plain'\nimport lib.backend",
    ],
)
def test_look_alikes_are_no_errors(shell, script):
    backend = "import os\nassert os.environ['BACKEND']"
    venv = with_library(shell, part="def f(): pass", backend=backend)
    install_wheel(shell, venv, "plots", files={"plots.py": "import lib\nlib.register()"})
    shell.write("train.py", script)
    assert shell.run("python -B train.py").succeeded
    report = shell.check("train.py", only=CHECK)
    assert report.healthy or ("__import__" in script and report.exit == 0), report


WRAPPED = """
import contextlib, functools
def drop(options): options.pop("gpus")
def other(**options): pass
def decorator(function):
    @functools.wraps(function)
    def wrapper(self, *arguments, verbose=False, **options):
        {}
    return wrapper
class Trainer:
    @decorator
    @decorator
    def __init__(self, epochs=1): pass
"""
CALL = "function(self, *arguments, **options)"
WRAPPERS = {
    "plain": f"return {CALL}",
    "defaults": f"options = dict(list(dict(epochs=2).items()) + list(options.items()))\n{CALL}",
    "merged": "options.update(epochs=2)\nfunction(self, **{'epochs': 1, **options})",
    "branches": f"if 'x' in options: return {CALL}\nwith contextlib.ExitStack(): {CALL}",
    "popped": f"options.pop('gpus', 0)\n{CALL}",
    "deleted": f"if 'gpus' in options: del options['gpus']\n{CALL}",
    "helper": f"if 'gpus' in options: drop(options)\n{CALL}",
    "alias": f"same = options\nsame.pop('gpus', 0)\n{CALL}",
    "filtered": f"options = {{k: v for k, v in options.items() if k != 'gpus'}}\n{CALL}",
    "early": f"if 'gpus' in options: return other(**options)\n{CALL}",
    "caught": f"try: {CALL}\nexcept TypeError: pass",
    "suppressed": f"with contextlib.suppress(TypeError): {CALL}",
    "conditional": f"if verbose is None: {CALL}",
    "deferred": f"self.later = lambda: {CALL}",
}


@pytest.mark.parametrize("python", ["3.6", "3.13"])
def test_a_keyword_behind_a_decorator_is_an_error_exactly_when_it_is_refused(shell, python):
    files = {
        f"{name}.py": WRAPPED.format(body.replace("\n", "\n        "))
        for name, body in WRAPPERS.items()
    }
    install_wheel(shell, shell.venv(python), "lib", files=files)
    uses = {name: f"import {name}\n{name}.Trainer(gpus=0, verbose=1)" for name in WRAPPERS}
    refusing = {name for name, code in uses.items() if not shell.python(code).succeeded}
    assert refusing == {"plain", "defaults", "merged", "branches"}
    shell.write("train.py", "\n".join(uses.values()))
    findings = shell.check("train.py", only=CHECK).json["findings"]
    assert {f["key"] for f in findings} == {f"{CHECK}:{name}.Trainer" for name in refusing}
    assert all("passes `gpus`, which" in finding["message"] for finding in findings)


def test_a_use_that_may_not_run_is_a_warning_also_when_remembered(shell):
    with_library(shell)
    shell.write("train.py", "import lib\ndef later():\n    lib.gone()")
    assert shell.run("python -B train.py").succeeded
    first, second = (shell.check("train.py", only=CHECK) for _ in range(2))
    assert first.only_fault(CHECK).severity == "warning"
    assert "remembered" in second.json["tried"][0]
    assert second.json["findings"] == first.json["findings"]


def test_independent_failures_come_in_one_report(shell):
    venv = with_library(shell)
    codes = {"a.py": "raise ValueError('bad')", "b.py": "import ctypes; ctypes.string_at(0)"}
    install_wheel(shell, venv, "assorted", files={**codes, "c.py": "import a", "d.py": ""})
    shell.write("train.py", "import a, b, c, d, absent\nfrom lib import gone, lost")
    keys = [finding.key for finding in shell.check("train.py", only=CHECK).faults]
    assert sorted(keys) == [f"{CHECK}:{name}" for name in ("a", "absent", "b", "lib", "lib:2")]


@pytest.mark.parametrize("version", ["3.6", "3.11"])
@pytest.mark.parametrize(
    "code",
    [
        "import os\nassert open(os.path.expanduser('~/.librc')).read() == 'key'",
        "assert open('settings.ini').read() == 'x'",
        "import project_settings",
        "import os\nopen(os.path.expanduser('~/.librc'), 'a').write('')\nopen('log', 'w').close()",
        "open(__file__ + '.cache', 'w').close()",
        "import socket, os\nsocket.create_connection(('127.0.0.1', int(os.environ['PORT'])))",
    ],
)
def test_the_trials_own_conditions_cause_no_error_and_no_change(shell, version, code):
    venv = with_library(shell, version, fussy=code)
    (shell.home / ".librc").write_text("key")
    shell.write("settings.ini", "x")
    shell.write("project_settings.py", "open(__file__ + '.ran', 'w').close()")
    shell.write("train.py", "import lib.fussy")
    shell.env["XDG_CACHE_HOME"] = str(shell.root / "cache")

    def snapshot():
        places = (shell.home, shell.folder, venv.site)
        return {path: path.lstat().st_mtime_ns for top in places for path in top.rglob("*")}

    with socket.create_server(("127.0.0.1", 0)) as server:
        shell.env["PORT"] = str(server.getsockname()[1])
        before, report = snapshot(), shell.check("train.py", only=CHECK)
        assert report.healthy, report
        assert snapshot() == before
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
        assert shell.run("python -B train.py").succeeded
    assert ("lib.fussy" in report.not_tried) == any(w in code for w in ("sock", "proj", "__file"))


def test_a_package_that_parses_the_scripts_arguments_is_no_error(shell):
    code = "import argparse\np = argparse.ArgumentParser()\np.add_argument('data')\np.parse_args()"
    with_library(shell, flags=code)
    shell.write("train.py", "import lib.flags")
    assert shell.run("python -B train.py cifar").succeeded
    report = shell.check("train.py", only=CHECK)
    assert report.healthy and "passes no arguments" in report.not_tried


def test_a_name_that_a_call_may_register_is_no_error(shell):
    with_library(
        shell, registry="import types\nops = types.ModuleType('ops')\nadd = ops.__setattr__"
    )
    shell.write("train.py", "from lib import registry\nregistry.add('op', 1)\nregistry.ops.op")
    assert shell.run("python -B train.py").succeeded
    assert shell.check("train.py", only=CHECK).exit == 0


def test_an_unknown_change_of_the_path_hides_no_missing_dependency(shell):
    with_library(shell, old="import six")
    script = "import sys\nsys.path.append(sys.argv[-1])\nimport lib.old"
    assert "lib 2.0 needs `six`" in failure(shell, script).message


def test_a_package_that_insists_on_a_gpu_is_no_error(shell):
    simulate_driver(shell, gpus=1)
    code = "import ctypes\nif ctypes.CDLL('libcuda.so.1').cuInit(0): raise OSError('no')"
    with_library(shell, gpu=code)
    assert "hides the GPUs" in passes(shell, "import lib.gpu").not_tried


def test_a_reached_file_must_parse_in_the_target(shell):
    shell.venv("3.9")
    shell.write("model.py", "x = 1\nmatch x:\n    case 1:\n        pass\n")
    shell.write("unused.py", "def broken(:")
    finding = failure(shell, "import model")
    assert "model.py:2 does not parse in Python 3.9" in finding.message
    assert shell.envdoctor("healthcheck", "train.py").status == 1
    passes(shell, "try:\n    import model\nexcept SyntaxError:\n    pass")
    shell.venv("3.11", name="newer")
    passes(shell, "import model")


@pytest.mark.parametrize("script", ["from detector import math", "import detector.math"])
def test_the_projects_extension_must_be_built_for_the_target(shell, script):
    shell.venv()
    shell.write("detector/__init__.py")
    stale = shell.write("detector/math.cpython-39-x86_64-linux-gnu.so", "").name
    assert stale in failure(shell, script).message
    suffix = sysconfig.get_config_var("EXT_SUFFIX")
    built = f"{sysconfig.get_config_var('DESTSHARED')}/math{suffix}"
    shutil.copy(built, shell.folder / "detector")
    passes(shell, script)


def test_a_project_that_only_shares_the_modules_name_is_replaced(shell):
    venv = shell.venv(pip=True)
    install_wheel(shell, venv, "docx", "0.2.4", files={"docx.py": "import exceptions"})
    build_wheel(shell.wheelhouse, "python-docx", files={"docx/__init__.py": ""})
    shell.cure(failure(shell, "import docx"))
    passes(shell, "import docx")


def test_without_a_script_the_requirements_or_else_the_frameworks_are_imported(shell):
    venv = shell.venv()
    install_wheel(shell, venv, "unused", files={"unused.py": "import absent"})
    install_wheel(shell, venv, "jax", files={"jax/__init__.py": "raise RuntimeError('bad')"})
    assert shell.check(only=CHECK).only_fault(CHECK).key == f"{CHECK}:jax"
    shell.write("requirements.txt", "unused")
    finding = shell.check(only=CHECK).only_fault(CHECK)
    assert (finding.key, finding.severity) == (f"{CHECK}:unused", "error")
    assert not shell.run("python -c 'import unused'").succeeded


def test_quick_healthcheck_and_run_import_nothing_beforehand(shell):
    marks = shell.root / "marks"
    with_library(shell, marking=f"open({str(marks)!r}, 'a').write('x')")
    shell.write("train.py", "import lib.marking")
    assert "--quick" in shell.check("train.py", "--quick").not_tried
    assert shell.envdoctor("healthcheck", "train.py").succeeded
    assert shell.envdoctor("run", "python", "train.py").succeeded
    assert marks.read_text() == "x"
    assert list(shell.home.iterdir()) == []
    shell.write("pyproject.toml", "[tool.envdoctor]\nquick = true\n")
    shell.check("train.py")
    assert marks.read_text() == "x"
    shell.check("train.py", "--no-quick")
    assert marks.read_text() == "xx"
    assert shell.envdoctor("check", "--quick", "--deep").status == 2


def test_a_trial_that_the_deadline_cuts_short_fails_nothing(shell):
    with_library(shell, slow="import time\ntime.sleep(600)")
    shell.write("train.py", "import lib.slow")
    outcome = shell.envdoctor("check", "train.py", "--only", CHECK, "--strict", "--timeout", "4")
    assert outcome.succeeded, outcome
    assert "Not tried: the rest of the imports (the deadline" in outcome.stdout.splitlines()[-1]
    shell.write("train.py", "import lib.slow, absent")
    assert (
        shell.check("train.py", "--timeout", "4", only=CHECK).only_fault(CHECK).severity == "error"
    )


@pytest.mark.parametrize(
    ("raised", "handler", "starts"),
    [
        ("AttributeError('env_specs')", "ImportError", False),
        ("ImportError('undefined symbol')", "(ModuleNotFoundError, IOError)", False),
        ("type('Mine', (ImportError,), {})()", "ImportError", True),
        ("FileNotFoundError()", "(ImportError, IOError)", True),
        ("TypeError()", "Exception", True),
    ],
)
def test_an_optional_import_fails_only_with_what_its_try_lets_through(
    shell, raised, handler, starts
):
    with_library(shell, optional=f"import os\nif os.getenv('SET'): raise {raised}")
    guarded = f"try:\n    import lib.optional\nexcept {handler}:\n    pass\n"
    shell.write("envs.py", guarded)
    shell.write("train.py", "import os\nos.environ['SET'] = '1'\nimport envs\nimport lib")
    assert shell.run("python train.py").succeeded == starts
    report = shell.check("train.py", only=CHECK)
    assert [finding.severity for finding in report.findings] == ([] if starts else ["error"])


def test_an_import_that_was_caught_once_still_fails_where_it_is_not(shell):
    with_library(shell, optional="import absent")
    guarded = "try:\n    import lib.optional\nexcept ImportError:\n    pass\n"
    shell.write("train.py", guarded + "import lib.optional")
    assert "train.py:5" in shell.check("train.py", only=CHECK).only_fault(CHECK).text


def test_the_search_is_offered_for_a_package_that_imports_what_it_does_not_require(shell):
    venv = shell.venv()
    install_wheel(shell, venv, "gym", files={"gym.py": "registry = {}"})
    install_wheel(shell, venv, "envs", files={"envs.py": "import gym\ngym.registry.env_specs"})
    install_wheel(shell, venv, "alone", files={"alone.py": "import os\n1 / 0"})
    shell.write("train.py", "import envs\nimport alone")
    commands = {f.key: f.command for f in shell.check("train.py", only=CHECK).faults}
    assert commands == {f"{CHECK}:envs": "envdoctor fix train.py", f"{CHECK}:alone": None}
