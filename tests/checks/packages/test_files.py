import shutil

import pytest

from tests.support.binaries import SUFFIX, compile_library, compile_module, rpath, tattling
from tests.support.tools import need
from tests.support.wheels import install_wheel

CHECK = "packages.files"
MINE = "native,packages.files,packages.compatibility,packages.metadata,python.imports"
HELPER = "def answer():\n    return (\n" + "        1 +\n" * 40 + "        2)\n"
SOURCES = {"widget/__init__.py": "from .helper import answer\n", "widget/helper.py": HELPER}


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiled")
    library = compile_library(folder / "libown-1a2b.so.1", "int answer(void) { return 1; }", "-g")
    origin = rpath("$ORIGIN/../widget.libs")
    return {
        "widget/__init__.py": "from . import _core\n",
        f"widget/_core{SUFFIX}": compile_module(folder, "_core", library, origin, calls=["answer"]),
        "widget.libs/libown-1a2b.so.1": library.read_bytes(),
    }


def cut(file, share=0.4):
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * share)])


@pytest.mark.parametrize(
    ("path", "harm"),
    [
        ("widget/helper.py", "missing"),
        ("widget/helper.py", "cut short"),
        ("widget.libs/libown-1a2b.so.1", "missing"),
        ("widget.libs/libown-1a2b.so.1", "cut short"),
        (f"widget/_core{SUFFIX}", "cut short"),
    ],
)
def test_damage_that_stops_the_import_is_one_error_with_a_cure(shell, compiled, path, harm):
    venv = shell.venv()
    shell.link(need("uv"))
    shell.env["UV_NO_INDEX"] = "1"
    install_wheel(shell, venv, "widget", files=SOURCES if path in SOURCES else compiled)
    cut(venv.site / path) if harm == "cut short" else (venv.site / path).unlink()
    assert shell.python("import widget").failed
    finding = shell.check(only=MINE).only_fault(CHECK)
    assert finding.severity == "error" and f"{path} is {harm}" in finding.message
    shell.cure(finding)
    assert shell.python("import widget").succeeded


def test_a_package_whose_folder_is_gone_makes_the_container_unhealthy(shell):
    venv = shell.venv()
    install_wheel(shell, venv, "widget", files=SOURCES)
    shutil.rmtree(venv.site / "widget")
    assert "its files are gone" in shell.check(only=CHECK).only_fault(CHECK).message
    assert shell.envdoctor("healthcheck").status == 1


def test_a_missing_module_that_nothing_loads_is_a_warning_until_the_script_does(shell):
    venv = shell.venv()
    install_wheel(shell, venv, "widget", files={**SOURCES, "widget/extra.py": "x = 1\n"})
    (venv.site / "widget/extra.py").unlink()
    assert shell.check(only=CHECK).only_fault(CHECK).severity == "warning"
    shell.write("train.py", "import widget.extra")
    assert shell.check("train.py", only=MINE).only_fault(CHECK).severity == "error"


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
def test_a_record_saved_on_windows_reads_the_same(shell, codec):
    venv = shell.venv()
    record = install_wheel(shell, venv, "widget", files=SOURCES) / "RECORD"
    record.write_bytes(record.read_text().replace("\n", "\r\n").encode(codec))
    assert shell.check(only=CHECK).healthy
    (venv.site / "widget/__init__.py").write_text("")
    assert "widget/__init__.py is cut short" in shell.check(only=CHECK).only_fault(CHECK).message


def test_an_eggs_file_list_counts(shell):
    venv = shell.venv()
    (egg := venv.site / "old-1.0.egg-info").mkdir()
    (egg / "PKG-INFO").write_text("Name: old\nVersion: 1.0\n")
    (egg / "installed-files.txt").write_text("../old.py\nPKG-INFO\n")
    assert shell.check(only=CHECK).only_fault(CHECK).key == f"{CHECK}:old"


def test_only_deep_sees_a_change_of_the_same_size(shell):
    venv = shell.venv()
    install_wheel(shell, venv, "widget", files=SOURCES)
    assert shell.check("--deep", only=CHECK).healthy
    (venv.site / "widget/helper.py").write_text(HELPER.replace("2", "3"))
    assert shell.check(only=CHECK).healthy
    assert "helper.py is corrupt" in shell.check("--deep", only=CHECK).only_fault(CHECK).message


def test_a_slimmed_and_patched_image_is_healthy_and_not_imported(shell, compiled):
    venv = shell.venv()
    spare = ["tests/test_a.py", "examples/demo.py", "include/a.h", "__pycache__/a.pyc", "a.pyi"]
    files = {**compiled, **{f"widget/{path}": "x = 1\n" for path in spare}}
    files["widget/__init__.py"] += tattling(shell.root / "imported")
    files |= {"widget/helper.py": HELPER, "widget/byte.py": "x = 1\n", "../../../bin/tool": "#!\n"}
    install_wheel(shell, venv, "widget", files=files)
    for path in spare:
        (venv.site / "widget" / path).unlink()
    (venv.site / "widget/byte.py").rename(venv.site / "widget/byte.pyc")
    (venv.site / "widget/helper.py").write_text(HELPER.replace("        1 +\n", "", 1))
    assert shell.call(need("strip"), venv.site / "widget.libs/libown-1a2b.so.1").succeeded
    report = shell.check(only=CHECK)
    assert report.healthy and not report.findings and not (shell.root / "imported").exists()
    assert shell.check("--deep", only=CHECK).healthy


def test_deleted_docs_or_tests_that_the_package_imports_are_not_slimming(shell):
    venv = shell.venv()
    for name, folder in (("boto", "docs"), ("astro", "tests")):
        files = {
            f"{name}/__init__.py": f"import {name}.{folder}",
            f"{name}/{folder}/__init__.py": "x",
        }
        install_wheel(shell, venv, name, files=files)
        shutil.rmtree(venv.site / name / folder)
    assert [each.severity for each in shell.check(only=CHECK).faults] == ["error", "error"]


def test_a_module_that_lost_half_its_lines_is_a_warning_though_it_imports(shell):
    venv = shell.venv()
    install_wheel(shell, venv, "widget", files={"widget/__init__.py": "x = 1\n" * 10})
    cut(venv.site / "widget/__init__.py", 0.5)
    assert shell.check(only=CHECK).only_fault(CHECK).severity == "warning"


def test_two_owners_are_seen_without_hashes_and_with_modules_of_their_own(shell):
    venv = shell.venv()
    for name in ("one", "two"):
        record = install_wheel(shell, venv, name, files={"plain.py": name}) / "RECORD"
        record.write_text("plain.py,,\n")
        files = {"jwt/__init__.py": f"from . import {name}\n", f"jwt/{name}.py": "x = 1\n"}
        install_wheel(shell, venv, f"jwt-{name}", files=files)
    keys = {each.key for each in shell.check(only=CHECK).faults}
    assert keys == {f"{CHECK}:plain", f"{CHECK}:jwt"}


def test_two_owners_of_a_module_are_reduced_to_one(shell):
    venv = shell.venv(pip=True)
    for name in ("vision", "vision-headless"):
        install_wheel(shell, venv, name, files={"see/__init__.py": f"NAME = {name!r}\n"})
    finding = shell.check(only=MINE).only_fault(CHECK)
    assert (finding.severity, finding.key) == ("warning", f"{CHECK}:see")
    shell.cure(finding)
    assert shell.python("import see; assert see.NAME == 'vision-headless'").succeeded
    assert shell.check(only=MINE).healthy_but_skipped("python.imports")


def test_shared_namespaces_and_stray_tests_are_left_alone(shell):
    venv = shell.venv()
    for name, marker in (("one", "# A namespace.\n" * 9), ("two", "")):
        files = {"space/__init__.py": marker, f"space/{name}.py": "x = 1\n"}
        files |= {"tests/__init__.py": name, "examples/run.py": name * len(marker)}
        install_wheel(shell, venv, name, files=files)
    report = shell.check("--deep", only=CHECK)
    assert report.healthy and not report.findings


def test_huge_file_lists_still_get_an_answer(shell):
    venv = shell.venv()
    (install_wheel(shell, venv, "line") / "RECORD").write_text("a.so," * 200_000)
    rows = "".join(f"gone/{'m' * 200}{number}.py,,5\n" for number in range(30_000))
    (install_wheel(shell, venv, "gone") / "RECORD").write_text(rows)
    report = shell.check(only=f"{CHECK},native")
    assert report.only_fault(CHECK).key == f"{CHECK}:gone"
    assert report.status["native.libraries"] == "ok"


def test_a_stale_record_gives_no_missing_files(shell):
    venv = shell.venv()
    install_wheel(shell, venv, "widget", "1.0", files={**SOURCES, "widget/old.py": "x = 1\n"})
    install_wheel(shell, venv, "widget", "2.0", files=SOURCES)
    (venv.site / "widget/old.py").unlink()
    assert shell.check(only=CHECK).healthy


def test_a_submodule_taken_with_from_is_the_one_that_is_tried(shell):
    venv = shell.venv()
    files = {"pil/__init__.py": "", "pil/image.py": "import pil._core\n", "pil/_core.py": "x = 1\n"}
    install_wheel(shell, venv, "pil", files=files)
    (venv.site / "pil/_core.py").unlink()
    shell.write("train.py", "from pil import image\n")
    assert shell.run("python -B train.py").failed
    assert shell.check("train.py", only=CHECK).only_fault(CHECK).severity == "error"


def test_a_pip_that_its_distributor_patched_is_healthy_under_deep(shell):
    venv = shell.venv()
    install_wheel(shell, venv, "pip", files={"pip/__init__.py": "strict = 1\n"})
    (venv.site / "pip/__init__.py").write_text("strict = 0\n")
    assert shell.check("--deep", only=CHECK).healthy
    (venv.site / "pip/__init__.py").write_text("strict = (\n")
    assert shell.check("--deep", only=CHECK).only_fault(CHECK)


def test_a_record_with_every_field_quoted_is_compared_too(shell):
    venv = shell.venv()
    record = install_wheel(shell, venv, "widget", files=SOURCES) / "RECORD"
    rows = (line.replace(",", '","') for line in record.read_text().splitlines())
    record.write_text("".join(f'"{row}"\n' for row in rows))
    assert shell.check(only=MINE).healthy_but_skipped("python.imports")
    (venv.site / "widget/helper.py").unlink()
    assert shell.check(only=MINE).only_fault(CHECK).severity == "error"


def test_a_folder_that_hides_another_packages_module(shell):
    venv = shell.venv()
    shell.link(need("uv"))
    shell.env["UV_NO_INDEX"] = "1"
    install_wheel(shell, venv, "pytest", files={"py.py": "a = 1\n"})
    install_wheel(shell, venv, "py")
    install_wheel(shell, venv, "file-magic", files={"magic.py": "a = 1\n"})
    install_wheel(shell, venv, "python-magic", files={"magic/__init__.py": "b = 1\n"})
    finding = shell.check(only=CHECK).only_fault(CHECK)
    assert "magic: only python-magic's can be imported" in finding.message
    shell.cure(finding)
    assert shell.python("from magic import b").succeeded


@pytest.mark.parametrize(
    ("script", "kept"),
    [
        ("import jwt\njwt.encode", "PyJWT"),
        ("from jwt import encode", "PyJWT"),
        ("from jwt import JWT", "jwt"),
    ],
)
def test_of_two_projects_with_one_module_the_one_that_the_script_needs_stays(shell, script, kept):
    venv = shell.venv(pip=True)
    for name, part, member in (("PyJWT", "api", "encode"), ("jwt", "core", "JWT")):
        files = {"jwt/__init__.py": f"from .{part} import {member}\n"}
        install_wheel(shell, venv, name, files={**files, f"jwt/{part}.py": f"{member} = 1\n"})
    shell.write("train.py", script)
    works = shell.run("python train.py").succeeded
    finding = shell.check("train.py", only=MINE).only_fault(CHECK)
    assert (works, finding.severity) == ((True, "warning") if kept == "jwt" else (False, "error"))
    shell.cure(finding)
    assert shell.run("python train.py").succeeded
    assert [record.name for record in venv.site.glob("*-1.0.dist-info")] == [
        f"{kept}-1.0.dist-info"
    ]
