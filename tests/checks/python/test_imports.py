import json
import os
from pathlib import Path

import pytest
import tomli

import envdoctor_checks.python.imports
from tests.support.stacks import stack
from tests.support.tools import base_python
from tests.support.wheels import build_wheel, install_wheel

CHECK = "python.imports"
OPTIONAL = """
import sys, typing, os.path
try:
    import absent_a
except ImportError:
    pass
if typing.TYPE_CHECKING:
    import absent_b
if sys.platform == "win32":
    import winreg
def later():
    import absent_c
'''
import absent_d
'''
"""


def fault(shell, *options):
    return shell.check("train.py", *options, only=CHECK).only_fault(CHECK)


def runs_and_is_healthy(shell, *options):
    report = shell.check("train.py", *options, only=CHECK)
    assert report.findings == []
    return shell.run("python train.py").succeeded and report.status[CHECK] == "ok"


def test_a_package_missing_behind_the_projects_modules_is_installed(shell):
    shell.venv(pip=True)
    build_wheel(shell.wheelhouse, "PyYAML", files={"yaml/__init__.py": ""})
    shell.write("train.py", "from model import build")
    shell.write("model/__init__.py", "from . import config\nbuild = 1")
    shell.write("model/config.py", "\nimport yaml")
    finding = fault(shell)
    assert (finding.key, finding.severity) == (f"{CHECK}:yaml", "error")
    assert "model/config.py:2" in finding.message
    shell.cure(finding)
    assert runs_and_is_healthy(shell)


def test_only_a_required_or_well_known_name_is_offered(shell):
    shell.venv()
    shell.write("train.py", "import inhouse")
    assert fault(shell).command is None
    shell.write("requirements.txt", "inhouse>=2\n")
    assert fault(shell).command.endswith("install 'inhouse>=2'")
    shell.write("requirements.txt", "--index-url https://packages.example/simple\ninhouse\n")
    assert fault(shell).command.endswith("install -r requirements.txt")


def test_installing_an_add_on_keeps_the_framework(shell):
    venv = shell.venv(pip=True)
    install_wheel(shell, venv, "torch", "2.0")
    build_wheel(shell.wheelhouse, "torch", "2.1")
    for version in ("2.0", "2.1"):
        build_wheel(shell.wheelhouse, "torchaudio", version, requires=[f"torch=={version}"])
    shell.write("train.py", "import torch, torchaudio\nassert torch.VERSION == '2.0'")
    shell.cure(fault(shell))
    assert runs_and_is_healthy(shell)


@pytest.mark.parametrize("version", ["3.6", "3.13"])
def test_guarded_and_optional_imports_are_left_out(shell, version):
    shell.venv(version)
    shell.write("train.py", OPTIONAL)
    assert runs_and_is_healthy(shell)


def test_a_folders_scripts_give_warnings_and_its_tools_nothing(shell):
    shell.venv()
    for file in ("setup.py", "test_model.py", "docs/conf.py"):
        shell.write(file, "import absent")
    assert shell.check(only=CHECK).status[CHECK] == "skipped"
    shell.write("train.py", "import cv2")
    assert shell.check(only=CHECK).only_fault(CHECK).severity == "warning"


def test_a_shell_script_stands_for_its_folder(shell):
    shell.venv()
    shell.write("job.sh", "#!/bin/sh\nimport in_shell\n")
    shell.write("train.py", "from google import protobuf")
    finding = shell.check("job.sh", only=CHECK).only_fault(CHECK)
    assert (finding.severity, finding.command.split()[-1]) == ("warning", "protobuf")


def test_packages_are_still_seen_when_site_fails(shell):
    venv = shell.venv()
    install_wheel(shell, venv, "library")
    (venv.site / "fatal.pth").write_text("import os; os._exit(1)")
    shell.write("train.py", "import library")
    assert shell.check("train.py", only=CHECK).findings == []


def test_the_module_of_python_m_is_followed(shell):
    shell.venv()
    shell.write("job/__main__.py", "from . import steps")
    shell.write("job/steps.py", "import absent")
    outcome = shell.envdoctor("run", "--only", CHECK, "--", "python", "-m", "job")
    assert outcome.status == 125
    assert "job/steps.py:1 imports absent" in outcome.output


def test_edits_of_sys_path_are_followed_or_doubted(shell):
    shell.venv()
    shell.write("third party/helper.py")
    shell.write("train.py", "import sys\nsys.path.append('third party')\nimport helper")
    assert runs_and_is_healthy(shell)
    shell.write("train.py", "import sys\nsys.path.append(sys.argv[1])\nimport helper")
    assert shell.check("train.py", only=CHECK).faults == []
    shell.write("train.py", "import helper")
    shell.cure(fault(shell))
    assert runs_and_is_healthy(shell)


def test_modules_that_are_not_plain_files(shell):
    venv = shell.venv()
    hook = (
        "import sys, keyword, importlib.util as u\n"
        "class Hook:\n"
        "    def find_spec(name, *_):\n"
        "        if name == 'hooked': return u.spec_from_file_location(name, keyword.__file__)\n"
        "sys.meta_path.append(Hook)\n"
    )
    files = {
        "hook.py": hook,
        "hook.pth": "import hook\n",
        "six.py": "import sys\n__path__ = []\nsys.modules[__name__ + '.moves'] = sys\n",
        "sly/__init__.py": "import sly.inner",
        "sly/inner.py": "import sys\nsys.modules['sly.made'] = sys\n",
        "space/part/__init__.py": "",
    }
    install_wheel(shell, venv, "assorted", files=files)
    shell.env["PYTHONPATH"] = str(build_wheel(shell.root, "zipped"))
    shell.write("train.py", "import hooked, six.moves, sly.made, zipped\nfrom space import part")
    assert runs_and_is_healthy(shell)


def test_an_editable_install_is_followed_through_its_finder(shell):
    venv = shell.venv()
    package = shell.write("code/lib/__init__.py", "import absent").parent
    mapping = f"import sys\nMAPPING: dict[str, str] = {{'mine': {str(package)!r}}}\n"
    (venv.site / "__editable___mine_1_0_finder.py").write_text(mapping)
    shell.write("train.py", "import mine")
    assert fault(shell).key == f"{CHECK}:absent"


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("import library.old.thing", "library.old, which library 1.0 does not have"),
        ("from own.nothing import x", "own.nothing, which is not in own"),
        ("from space import other", "space.other"),
        ("import wandb; wandb.init()", "holds no code"),
        ("import Own", "spelled own"),
        ("import imp", "Python 3.12 removed"),
        ("from collections import Mapping", "collections.abc.Mapping"),
    ],
)
def test_what_is_missing_is_named(shell, code, words):
    files = {"library/__init__.py": "", "space/part.py": ""}
    install_wheel(shell, shell.venv("3.12"), "library", files=files)
    shell.write("own/__init__.py")
    shell.write("wandb/run-1/files/code/train.py")
    shell.write("train.py", code)
    assert shell.run("python train.py").failed
    assert words in fault(shell).text


def test_a_folder_without_init_loses_to_an_installed_package(shell):
    install_wheel(shell, shell.venv(), "datasets")
    shell.write("datasets/coco.py")
    shell.write("train.py", "import datasets.coco")
    shell.cure(fault(shell))
    assert runs_and_is_healthy(shell)


@pytest.mark.parametrize(
    ("version", "code", "severity"),
    [
        ("1.26.4", "x = np.int", "error"),
        ("1.26.4", "def f():\n    return np.bool", "warning"),
        ("2.0.0", "x = np.bool", None),
        ("1.23.5", "x = np.int", None),
        ("1.26.4", "np.int = int\nx = np.int", None),
        ("1.26.4", "def f(np):\n    return np.int", None),
        ("1.26.4", "x = np.int if hasattr(np, 'int') else int  # np.int", None),
        ("1.26.4", "if np.__version__ < '1.24':\n    x = np.int", None),
    ],
)
def test_removed_names_are_judged_by_the_installed_version(shell, version, code, severity):
    install_wheel(shell, shell.venv(), "numpy", version)
    shell.write("train.py", f"import numpy as np\n{code}\n")
    found = [each.severity for each in shell.check("train.py", "--quick", only=CHECK).findings]
    assert found == ([severity] if severity else [])


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "gbk", "shift_jis"])
def test_source_in_any_encoding(shell, codec):
    shell.venv()
    code = f"# coding: {codec}\r\ntext = '表示\\d'\r\nimport absent\r\n"
    shell.write("train.py", code.encode(codec))
    assert fault(shell).message.startswith("train.py:3 imports absent")


def test_python_2_code_for_python_2(shell):
    shell.write("train.py", "import cPickle, own.a\nprint 'old'\nimport absent\n")
    for file, code in {"__init__": "", "a": "import b", "b": ""}.items():
        shell.write(f"own/{file}.py", code)
    assert fault(shell, "--python", base_python("2.7")).key == f"{CHECK}:absent"


def test_a_script_that_the_target_cannot_parse_is_named(shell):
    shell.venv("3.6")
    shell.write("train.py", "import os\ndict(async=True)\n")
    assert shell.check("train.py", only=CHECK).healthy
    shell.write("train.py", "import os\ndef broken(:\n")
    finding = shell.check("train.py", only=CHECK).only_fault(CHECK)
    assert finding.severity == "error" and "train.py:2 does not parse" in finding.message


def test_a_notebook(shell):
    shell.venv()
    code = ["%matplotlib inline\n", "%%bash\nimport x", "import cv2", "!pip install y\nimport y"]
    cells = [{"cell_type": "code", "source": [each]} for each in code]
    shell.write("a.ipynb", json.dumps({"cells": cells}))
    finding = shell.check("a.ipynb", only=CHECK).only_fault(CHECK)
    assert finding.message.startswith("a.ipynb, cell 3 imports cv2")


def test_cycles_long_chains_and_bad_files_cost_only_a_note(shell):
    shell.venv()
    shell.write("train.py", "import huge, m0\nimport absent")
    shell.write("huge.py", "#" * (2 << 20))
    for number in range(600):
        shell.write(f"m{number}.py", f"import train, m{(number + 1) % 600}")
    os.mkfifo(shell.folder / "pipe.py")
    report = shell.check("train.py", only=CHECK)
    assert report.only_fault(CHECK).key == f"{CHECK}:absent"
    assert "huge.py is larger" in report.notes[0].text
    assert "500 files" in report.notes[0].text


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("raise ImportError('libGL.so.1: cannot open shared object file: No such file')", "libGL"),
        ("import yaml", "install PyYAML"),
        ("import ctypes; ctypes.string_at(0)", "SIGSEGV"),
    ],
)
def test_deep_imports_for_real(shell, code, words):
    install_wheel(shell, shell.venv(), "broken", files={"broken.py": code})
    shell.write("train.py", "import broken\nopen('ran', 'w')")
    assert shell.check("train.py", "--quick", only=CHECK).findings == []
    finding = fault(shell, "--deep")
    assert fault(shell).message == finding.message
    assert finding.severity == "error"
    assert words in finding.text
    assert not (shell.folder / "ran").exists()


def test_deep_imports_the_names_too(shell):
    files = {"lib/__init__.py": "kept = 1", "lib/part.py": ""}
    install_wheel(shell, shell.venv(), "lib", files=files)
    optional = "if len(__file__) > 999:\n    from lib import seldom"
    shell.write("train.py", f"from lib import kept, part\nfrom lib import dropped\n{optional}")
    finding = fault(shell, "--deep")
    assert finding.severity == "error"
    assert finding.message.startswith("`from lib import dropped` fails with ImportError")
    assert "train.py:2" in finding.text


def test_deep_keeps_the_scripts_order_and_variables(shell):
    second = "import os, sys\nsys.modules['first'], os.environ['BACKEND']"
    install_wheel(shell, shell.venv(), "pair", files={"first.py": "", "second.py": second})
    shell.write("train.py", "import os\nos.environ['BACKEND'] = 'jax'\nimport first, second")
    assert runs_and_is_healthy(shell, "--deep")


@pytest.mark.large
def test_deep_names_an_import_that_hangs(shell):
    install_wheel(shell, shell.venv(), "stuck", files={"stuck.py": "import time; time.sleep(99)"})
    shell.write("train.py", "import stuck")
    assert "did not answer" in fault(shell, "--deep", "--timeout", "16").message


@pytest.mark.large
@pytest.mark.parametrize("name", ["scientific", "tensorflow", "jax", "torch-cuda"])
def test_every_name_reported_as_removed_really_is(shell, name):
    table = Path(envdoctor_checks.python.imports.__file__).with_name("removed_names.toml")
    rows = tomli.loads(table.read_text())["removal"]
    names = [f"{r['module']}.{n.partition('=')[0]}" for r in rows for n in r["names"].split()]
    shell.activate(stack(name))
    shell.write("train.py", "".join(f"import {n.split('.')[0]}\n{n}\n" for n in names))
    faults = shell.check("train.py", only=CHECK).faults
    reported = [each.key.partition(":")[2] for each in faults if " removed in " in each.message]
    assert "numpy.int" in reported
    still_there = shell.python(
        f"import pkgutil\nfor name in {reported}:\n"
        "    try: pkgutil.resolve_name(name); print(name)\n"
        "    except (ImportError, AttributeError): pass"
    )
    assert (still_there.status, still_there.stdout) == (0, "")
