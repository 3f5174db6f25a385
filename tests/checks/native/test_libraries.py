import os

import pytest

from tests.support.binaries import SUFFIX, compile_library, compile_module, rpath, runpath, tattling
from tests.support.namespaces import Namespace, overlay
from tests.support.stacks import stack
from tests.support.tools import CACHE, need
from tests.support.venvs import Venv
from tests.support.wheels import build_wheel, install_wheel

CHECK = "native.libraries"
MINE = "native,packages.files,packages.compatibility,python.imports"
LOADS = "from . import _core\n"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """libwidget in two versions, and modules that need the newer one, or nothing."""
    folder = tmp_path_factory.mktemp("built")
    compile_library(folder / "old" / "libwidget.so.1", version="WIDGET_1.0")
    new = compile_library(folder / "new" / "libwidget.so.1", version="WIDGET_2.0")
    (folder / "needy").write_bytes(compile_module(folder, "_core", new, calls=["answer"]))
    (folder / "plain").write_bytes(compile_module(folder, "_core"))
    return folder


def install(shell, venv, module, name="widget", init=LOADS, suffix=SUFFIX, files=(), **options):
    contents = {f"{name}/__init__.py": init, f"{name}/_core{suffix}": module, **dict(files)}
    return install_wheel(shell, venv, name, files=contents, **options)


def test_a_missing_library_is_one_error_for_all_that_need_it(shell, built):
    venv = shell.venv()
    for name in ("widget", "gadget"):
        install(shell, venv, (built / "needy").read_bytes(), name)
    assert "libwidget.so.1" in shell.python("import widget").stderr
    finding = shell.check(only=MINE).only_fault(CHECK)
    assert (finding.severity, finding.key) == ("error", f"{CHECK}:libwidget.so.1")
    assert "gadget 1.0 and widget 1.0" in finding.message
    assert shell.envdoctor("healthcheck").status == 1


def test_a_library_off_the_path_is_put_on_it(shell, built):
    venv = shell.venv()
    install(shell, venv, (built / "needy").read_bytes())
    os.link(built / "new" / "libwidget.so.1", venv.folder / "lib" / "libwidget.so.1")
    shell.cure(shell.check(only=CHECK).only_fault(CHECK))
    assert shell.python("import widget").succeeded and shell.check(only=CHECK).healthy


@pytest.mark.parametrize(
    ("script", "severity"), [("import widget", "error"), ("import app", "error"), ("", "warning")]
)
def test_the_script_decides_the_severity(shell, built, script, severity):
    venv = shell.venv()
    install(shell, venv, (built / "needy").read_bytes())
    install_wheel(shell, venv, "app", requires=["widget"], files={"app.py": "import widget"})
    shell.write("train.py", script)
    assert shell.check("train.py", "--deep", only=MINE).only_fault(CHECK).severity == severity


@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "LD_PRELOAD"])
def test_what_put_an_old_copy_first_is_named_and_undone(shell, built, variable):
    install(shell, shell.venv(), (built / "needy").read_bytes())
    shell.env["LD_LIBRARY_PATH"] = f"{built}/new"
    old = f"{built}/old/libwidget.so.1" if variable == "LD_PRELOAD" else f"{built}/old:{built}/new"
    shell.env[variable] = old
    assert "WIDGET_2.0" in shell.python("import widget").stderr
    finding = shell.check(only=CHECK).only_fault(CHECK)
    assert all(word in finding.message for word in ("WIDGET_2.0", f"{built}/old", variable))
    shell.cure(finding)
    assert shell.python("import widget").succeeded and shell.check(only=CHECK).healthy


@pytest.mark.parametrize("is_shipped", [True, False])
def test_a_copy_that_lacks_a_symbol_of_the_one_it_hides_is_named(shell, is_shipped):
    own = compile_library(shell.root / "own" / "libjit.so.1")
    compile_library(shell.root / "other" / "libjit.so.1", "int older(void) { return 1; }")
    search = runpath("$ORIGIN" if is_shipped else own.parent)
    module = compile_module(shell.root, "_core", own, search, calls=["answer"])
    files = {"widget/libjit.so.1": own.read_bytes()} if is_shipped else {}
    install(shell, shell.venv(), module, files=files)
    shell.env["LD_LIBRARY_PATH"] = str(shell.root / "other")
    finding = shell.check(only=CHECK).only_fault(CHECK)
    assert "lacks answer" in finding.message
    shell.cure(finding)
    assert shell.python("import widget").succeeded


def test_too_new_a_glibc_gets_no_false_cure(shell):
    newer = compile_library(shell.root / "newer" / "libm.so.6", version="GLIBC_2.99")
    install(shell, shell.venv(), compile_module(shell.root, "_core", newer, calls=["answer"]))
    report = shell.check(only=CHECK)
    assert "GLIBC_2.99" in report.only_fault(CHECK).message and report.faults[0].command is None
    glibc = os.confstr("CS_GNU_LIBC_VERSION").split()[1]
    assert report.json["facts"]["libraries"]["glibc"] == glibc


def _for_s390x(module):
    return module[:18] + b"\x16\0" + module[20:]


@pytest.mark.parametrize("fault", ["Python 3.7", "s390x", "musl"])
def test_a_build_for_another_platform_is_replaced(shell, built, fault):
    venv, good = shell.venv(pip=True), (built / "plain").read_bytes()
    if fault == "musl":
        musl = compile_library(shell.root / "musl" / "libc.musl-x86_64.so.1")
        install(shell, venv, compile_module(shell.root, "_core", musl))
    elif fault == "s390x":
        install(shell, venv, _for_s390x(good))
    else:
        install(shell, venv, good, suffix=".cpython-37m-x86_64-linux-gnu.so")
    files = {"widget/__init__.py": LOADS, f"widget/_core{SUFFIX}": good}
    build_wheel(shell.wheelhouse, "widget", files=files)
    assert shell.python("import widget").failed
    finding = shell.check(only=MINE).only_fault(CHECK)
    assert f"built for {fault}" in finding.message
    shell.cure(finding)
    assert shell.python("import widget").succeeded


def test_another_pythons_packages_are_taken_off_pythonpath(shell, built):
    other, venv = shell.venv("3.8", name="other", activate=False), shell.venv()
    good = (built / "plain").read_bytes()
    install(shell, other, good, suffix=".cpython-38-x86_64-linux-gnu.so")
    install(shell, venv, good)
    shell.env["PYTHONPATH"] = str(other.site)
    shell.cure(shell.check(only=CHECK).only_fault(CHECK))
    assert shell.python("import widget").succeeded


def test_a_library_loaded_through_ctypes_counts(shell, built):
    library = compile_library(shell.root / "lib_boost.so", "", built / "new" / "libwidget.so.1")
    init = "import ctypes; ctypes.CDLL(__path__[0] + '/lib/lib_boost.so')"
    files = {"boost/__init__.py": init, "boost/lib/lib_boost.so": library.read_bytes()}
    install_wheel(shell, shell.venv(), "boost", files=files)
    assert "libwidget.so.1" in shell.check(only=CHECK).only_fault(CHECK).message


def test_modules_that_no_file_list_names_count(shell, built):
    venv, needy = shell.venv(), (built / "needy").read_bytes()
    install_wheel(shell, venv, "late", files={"late/__init__.py": LOADS})
    (install(shell, venv, needy, "unlisted") / "RECORD").unlink()
    (venv.site / "copied").mkdir()
    (venv.site / "copied/__init__.py").write_text(LOADS)
    for folder in ("late", "copied", "."):
        (venv.site / folder / f"_core{SUFFIX}").write_bytes(needy)
    finding = shell.check(only=CHECK).only_fault(CHECK)
    assert finding.severity == "error"
    assert all(name in finding.message for name in ("late", "unlisted", "copied", "_core"))


def test_a_copy_in_an_unrelated_package_is_no_help(shell, built):
    venv, library = shell.venv(), (built / "new" / "libwidget.so.1").read_bytes()
    install_wheel(shell, venv, "other", files={"other/lib/libwidget.so.1": library})
    install(shell, venv, (built / "needy").read_bytes())
    assert "libwidget.so.1 is missing" in shell.check(only=CHECK).only_fault(CHECK).message


def test_symbols_that_nothing_defines_are_named(shell):
    venv = shell.venv()
    install(shell, venv, compile_module(shell.root, "_core", calls=["gone"]))
    newer = compile_module(shell.root, "_core", calls=["PyOf_TheFuture"])
    install(shell, venv, newer, "gadget", suffix=".abi3.so")
    for_python, for_library = sorted(each.message for each in shell.check(only=MINE).faults)
    assert "built for another Python" in for_python and "needs gone" in for_library


def test_one_module_for_another_python_is_an_error_unless_the_package_does_without(shell, built):
    venv, plain = shell.venv(), (built / "plain").read_bytes()
    old = {"suffix": ".cpython-37m-x86_64-linux-gnu.so"}
    guarded = "try:\n    from . import fast\nexcept ImportError:\n    pass\n"
    install(shell, venv, plain, "careful", guarded, files={"careful/fast.py": LOADS}, **old)
    assert shell.check(only=CHECK).only_fault(CHECK).severity == "warning"
    install(shell, venv, plain, files={"widget/inner/_core.abi3.so": plain}, **old)
    finding = shell.check(only=CHECK).only_fault(CHECK)
    assert finding.severity == "error" and "careful" not in finding.message
    assert "careful==1.0" in finding.command and "widget==1.0" in finding.command


def test_a_package_that_loads_its_module_late_is_a_warning_until_the_script_uses_it(shell, built):
    module = (built / "needy").read_bytes()
    install(shell, shell.venv(), module, init="", files={"widget/image.py": LOADS})
    assert shell.check(only=CHECK).only_fault(CHECK).severity == "warning"
    shell.write("train.py", "from widget import image")
    assert shell.check("train.py", only=CHECK).only_fault(CHECK).severity == "error"


def test_a_back_end_that_the_package_does_without_is_left_alone(shell, built):
    init = "try:\n    from . import _core\nexcept ImportError:\n    pass\n"
    install(shell, shell.venv(), (built / "needy").read_bytes(), init=init)
    report = shell.check(only=CHECK)
    assert report.healthy and not report.findings


def test_a_spare_build_for_another_processor_is_left_alone(shell, built):
    good = (built / "plain").read_bytes()
    install(shell, shell.venv(), good, files={"widget/_core_s390x.so": _for_s390x(good)})
    report = shell.check(only=CHECK)
    assert report.healthy and not report.findings


def test_healthy_look_alikes_are_not_even_imported(shell, built):
    """An inherited RPATH, a library loaded first, the driver, and names like PySide's."""
    venv, root = shell.venv(), shell.root
    init = tattling(root / "imported") + LOADS
    inner = built / "new" / "libwidget.so.1"
    outer = compile_library(root / "libouter.so.1", "", inner)
    vendored = {f"widget.libs/{each.name}": each.read_bytes() for each in (inner, outer)}
    vendored["widget/libshiboken.abi3.so.6.8"] = inner.read_bytes()
    module = compile_module(root, "_core", outer, rpath("$ORIGIN/../widget.libs"))
    install(shell, venv, module, init=init, files=vendored)
    install(shell, venv, (built / "needy").read_bytes(), "addon", "import widget\n" + init)
    driver = compile_library(root / "driver" / "libcuda.so.1")
    install(shell, venv, compile_module(root, "_core", driver), "ongpu", init)
    assert shell.check(only=MINE).healthy_but_skipped("python.imports")
    assert not (root / "imported").exists()
    assert shell.python("import addon").succeeded


def test_a_frameworks_binding_to_a_separate_library_is_not_even_imported(shell, built):
    venv, root = shell.venv(), shell.root
    own = compile_library(root / "libown.so")
    absent = built / "new" / "libwidget.so.1"
    core = compile_module(root, "_core", own, rpath("$ORIGIN"))
    binding = compile_module(root, "_binding", own, absent, rpath("$ORIGIN"))
    files = {"torch/libown.so": own.read_bytes(), f"torch/_binding{SUFFIX}": binding}
    init = tattling(root / "imported") + LOADS
    install(shell, venv, core, "torch", init, files=files)
    shell.write("train.py", "import torch")
    assert not shell.check("train.py", only=CHECK).findings
    assert not (root / "imported").exists()

    shell.write("train.py", "import torch._binding")
    assert shell.check("train.py", only=CHECK).only_fault(CHECK).severity == "error"
    install(shell, venv, core, "torch", init + "from . import _binding\n", files=files)
    assert shell.check(only=CHECK).only_fault(CHECK).severity == "error"


def test_the_drivers_library_counts_once_the_script_needs_it(shell):
    driver = compile_library(shell.root / "libnvidia-absent.so.1")
    install(shell, shell.venv(), compile_module(shell.root, "_core", driver))
    shell.write("train.py", "import widget")
    assert shell.check("train.py", only=CHECK).only_fault(CHECK).severity == "error"


def test_the_projects_own_package_is_never_imported(shell, built):
    (shell.venv().site / "easy-install.pth").write_text(str(shell.folder))
    shell.write("widget.egg-info/PKG-INFO", "Name: widget\nVersion: 1.0\n")
    shell.write("widget/__init__.py", tattling(shell.root / "imported") + LOADS)
    shell.write("widget/widget.cpython-37m-x86_64-linux-gnu.so", (built / "plain").read_bytes())
    assert shell.check(only=CHECK).healthy and not (shell.root / "imported").exists()


def test_a_deadline_gives_unknown_and_not_ok(shell, built):
    init = "import time; time.sleep(600)"
    install(shell, shell.venv(), (built / "needy").read_bytes(), init=init)
    assert shell.check("--timeout", "2", only=CHECK).status[CHECK] == "unknown"


def machine_without(shell, soname):
    """A private view of the system, in which apt may install, and this library was deleted."""
    real = shell.call(need("gcc"), "-print-file-name=libc.so.6").stdout.strip()
    machine = Namespace(shell, *(overlay(shell, folder) for folder in ("/usr", "/etc", "/var")))
    assert machine.run(f"rm -f {os.path.dirname(os.path.realpath(real))}/{soname}*").succeeded
    return machine


@pytest.mark.large
def test_lightgbm_without_libgomp_is_cured_by_the_systems_package(shell):
    need("apt-get")
    shell.use_index()
    shell.activate(stack("scientific"))
    machine = machine_without(shell, "libgomp.so.1")
    finding = machine.check(only=MINE).only_fault(CHECK)
    assert "lightgbm" in finding.message and finding.command.endswith(" libgomp1")
    assert machine.python("import ctypes; ctypes.CDLL('libgomp.so.1')").failed
    cured = machine.run(finding.command)
    assert cured.succeeded and machine.python("import lightgbm").succeeded, cured


@pytest.mark.large
def test_two_opencvs_without_libgl_are_cured_by_keeping_the_headless_one(shell):
    shell.venv()
    shell.use_index()
    shell.link(need("uv"))
    for name in ("opencv-python-headless", "opencv-python"):
        assert shell.run(f"uv pip install {name}==4.11.0.86").succeeded
    machine = machine_without(shell, "libGL.so.1")
    assert machine.python("import cv2").failed
    finding = machine.check(only=MINE).only_fault(CHECK)
    assert "libGL.so.1" in finding.message and "libgl1" in finding.fixes[1]["command"]
    shell.cure(finding)
    assert machine.python("import cv2").succeeded
    assert machine.check(only=MINE).healthy_but_skipped("python.imports")


@pytest.mark.large
def test_condas_old_libstdcxx_is_upgraded(shell):
    prefix, micromamba = shell.root / "conda", need("micromamba")
    shell.use_index()
    shell.link(micromamba)
    shell.env["MAMBA_ROOT_PREFIX"] = str(CACHE / "mamba")
    create = [micromamba, "create", "-qy", "-p", prefix, "-c", "conda-forge"]
    created = shell.call(*create, "python=3.11", "libstdcxx-ng=11")
    assert created.succeeded, created
    shell.activate(prefix)
    system = shell.call(need("gcc"), "-print-file-name=libstdc++.so.6").stdout.strip()
    wait = "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE"  # GLIBCXX_3.4.30
    extra = f"void {wait}(void); void *used = {wait};"
    module = compile_module(shell.root, "_core", system, extra=extra)
    install(
        shell, Venv(prefix, None, prefix / "lib/python3.11/site-packages"), module, suffix=".so"
    )
    assert "GLIBCXX_3.4.30" in shell.python("import widget").stderr
    finding = shell.check(only=CHECK).only_fault(CHECK)
    assert "RPATH of python3.11" in finding.message and "LD_PRELOAD" in finding.fixes[1]["command"]
    shell.cure(finding)
    assert shell.python("import widget").succeeded
