"""What `healthcheck` still catches among so many packages that it samples their files."""

import os
import shutil

import pytest

from envdoctor.engine.catalogue import built_in_ids, is_for_healthcheck, load_built_in
from tests.support.binaries import SUFFIX, compile_library, compile_module
from tests.support.tools import BIN, need
from tests.support.wheels import install_wheel

CORE = f"widget/_core{SUFFIX}"
LOADS = "from . import _core, small\nfrom .inner import deep\n"
SOURCES = {
    "widget/small.py": "x = 1\n",
    "widget/inner/__init__.py": "x = 1\n",
    "widget/inner/deep.py": "x = (1,\n2)\n",
    **{f"widget/inner/large{number}.py": "x = 1\n" * 100 for number in range(20)},
}
NUMPY_1 = 'const char *api = "_ARRAY_API", *where = "numpy.core.multiarray";'


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    absent = compile_library(folder / "libabsent.so.1")
    return {
        "sound": compile_module(folder, "_core"),
        "needy": compile_module(folder, "_core", absent, calls=["answer"]),
        "numpy 1": compile_module(folder, "_core", extra=NUMPY_1),
    }


@pytest.fixture
def install(shell, modules):
    """Installs `widget` as a requirement of `app`, beside 55 others, and returns site-packages."""
    venv = shell.venv()
    for number in range(55):
        install_wheel(shell, venv, f"other{number}")
    install_wheel(shell, venv, "numpy", "2.0.0")
    install_wheel(shell, venv, "app", files={"app.py": "import widget\n"}, requires=["widget"])

    def install(module="sound", init=LOADS, core=CORE, name="widget", **options):
        files = {**SOURCES, "widget/__init__.py": init, core: modules[module]}
        install_wheel(shell, venv, name, files=files, **options)
        return venv.site

    return install


def overwritten(install):
    install(name="widget-lite", init="from . import small\n")
    (install() / "widget/inner/deep.py").unlink()


FAULTS = {
    "gone": lambda install: shutil.rmtree(install() / "widget"),
    "no subpackage": lambda install: shutil.rmtree(install() / "widget/inner"),
    "no module": lambda install: (install() / "widget/small.py").unlink(),
    "no binary": lambda install: (install() / CORE).unlink(),
    "entry cut short": lambda install: os.truncate(install() / "widget/__init__.py", 8),
    "binary cut short": lambda install: os.truncate(install() / CORE, 3000),
    "overwritten": overwritten,
    "no library": lambda install: install("needy"),
    "another Python": lambda install: install(core="widget/_core.cpython-38-x86_64-linux-gnu.so"),
    "removed module": lambda install: install(init="import formatter\n"),
    "NumPy 1": lambda install: install(
        "numpy 1", "raise ImportError('numpy.core.multiarray failed')\n", requires=["numpy"]
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_that_stops_the_job_is_unhealthy(shell, install, fault):
    FAULTS[fault](install)
    assert not shell.python("import app").succeeded
    without_script = shell.envdoctor("healthcheck")
    shell.write("train.py", "import app")
    for outcome in (without_script, shell.envdoctor("healthcheck", "train.py")):
        assert outcome.status == 1 and "widget" in outcome.stdout, outcome


def test_a_small_deep_file_counts_once_a_script_reaches_it_or_more_is_asked_for(shell, install):
    os.truncate(install() / "widget/inner/deep.py", 6)
    assert shell.envdoctor("healthcheck").succeeded
    for arguments in (["--strict"], ["--only", "packages.files"]):
        assert "deep.py is cut short" in shell.envdoctor("healthcheck", *arguments).stdout
    shell.write("train.py", "import app")
    for arguments in ([], ["train.py"]):
        assert "deep.py is cut short" in shell.envdoctor("healthcheck", *arguments).stdout


def test_a_package_that_the_script_does_without_is_not_touched(shell, install):
    install("needy")
    shell.write("train.py", "import other1")
    trace = shell.root / "trace"
    strace = (need("strace"), "-f", "-o", trace, "-e", "trace=%file")
    assert shell.call(*strace, BIN / "envdoctor", "healthcheck", "train.py").succeeded
    assert "/other1-1.0" in trace.read_text() and "/widget/" not in trace.read_text()


def test_the_checks_that_are_not_imported_are_those_that_do_not_declare_healthcheck():
    for check_id in built_in_ids():
        assert is_for_healthcheck(check_id) == load_built_in(check_id).healthcheck, check_id
