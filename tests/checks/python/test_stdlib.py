import os
import shutil

import pytest

from tests.support.binaries import compile_library
from tests.support.tools import base_python, need
from tests.support.venvs import Venv
from tests.support.wheels import install_wheel

CHECK = "python.stdlib"


def own_python(shell, version="3.9", folder=None):
    """Links to a real Python's files, laid out as pyenv does, so that each can be changed."""
    real = base_python(version).resolve()
    prefix = folder or shell.home / ".pyenv" / "versions" / real.parents[1].name
    source, library = (root / "lib" / f"python{version}" for root in (real.parents[1], prefix))
    for made in (library / "lib-dynload", library / "site-packages", prefix / "bin"):
        made.mkdir(parents=True)
    for file in [*source.iterdir(), *(source / "lib-dynload").iterdir()]:
        if not (link := library / file.relative_to(source)).exists():
            link.symlink_to(file)
    shutil.copy(real, prefix / "bin" / "python")
    shell.env["PATH"] = f"{prefix / 'bin'}:{shell.env['PATH']}"
    return Venv(prefix, prefix / "bin" / "python", library / "site-packages")


def take(python, module):
    """Removes a compiled module, and gives its path and its content."""
    [file] = python.site.parent.glob(f"lib-dynload/{module}.*")
    content = file.read_bytes()
    file.unlink()
    return file, content


@pytest.mark.parametrize("version", ["3.6", "3.13"])
def test_a_module_that_was_never_built(shell, version):
    python = own_python(shell, version)
    assert shell.check(only=CHECK).status[CHECK] == "ok"
    take(python, "_lzma")
    assert shell.python("import lzma").failed
    finding = shell.check(only=CHECK).only_fault(CHECK)
    assert (finding.key, finding.severity) == (f"{CHECK}:_lzma", "warning")
    assert "built without" in finding.message
    assert finding.command.endswith(f"pyenv install --force {python.folder.name}")


def test_a_source_build_is_built_again_in_place(shell):
    python = own_python(shell, folder=shell.root / "my python")
    take(python, "_ssl")
    command = shell.check(only=CHECK).only_fault(CHECK).command
    assert f"./configure '--prefix={python.folder}'" in command
    assert shell.call("bash", "-n", "-c", command).succeeded


@pytest.mark.parametrize("code", ["import sqlite3", "import tracker", "import careful"])
def test_it_is_an_error_when_the_script_will_fail(shell, code):
    python = own_python(shell)
    take(python, "_sqlite3")
    install_wheel(shell, python, "tracker", files={"tracker.py": "import sqlite3"})
    careful = "try:\n    import sqlite3\nexcept ImportError:\n    pass"
    install_wheel(shell, python, "careful", files={"careful.py": careful})
    shell.write("train.py", code)
    finding = shell.check("train.py", only=f"{CHECK},python.imports").only_fault(CHECK)
    assert (finding.severity == "error") == shell.run("python train.py").failed


def test_a_library_that_is_gone(shell):
    file, content = take(own_python(shell), "_ctypes")
    file.write_bytes(content.replace(b"libffi.so.8", b"libffi.so.5"))
    finding = shell.check(only=CHECK).only_fault(CHECK)
    assert "libffi.so.5 is gone" in finding.message
    assert "pyenv install --force" in finding.command


def test_modules_after_one_that_crashes_are_still_tried(shell):
    python = own_python(shell)
    file, _ = take(python, "_bz2")
    compile_library(file, "void *PyInit__bz2(void) { return *(void *volatile *)0; }")
    take(python, "_ssl")
    crashed, absent = shell.check(only=CHECK).faults
    assert "SIGSEGV" in crashed.message
    assert absent.key == f"{CHECK}:_ssl"


def test_a_wrong_library_on_the_loaders_path(shell):
    own_python(shell)
    compile_library(shell.folder / "libsqlite3.so.0", "int unrelated;")
    shell.env["LD_LIBRARY_PATH"] = f"/opt/kept:{shell.folder}"
    assert shell.python("import sqlite3").failed
    shell.cure(shell.check(only=CHECK).only_fault(CHECK))
    assert shell.python("import sqlite3").succeeded
    assert shell.env["LD_LIBRARY_PATH"] == "/opt/kept"


def test_a_module_copied_into_site_packages_is_a_cure(shell):
    python = own_python(shell)
    file, content = take(python, "_bz2")
    (python.site / file.name).write_bytes(content)
    assert shell.python("import bz2").succeeded
    assert shell.check(only=CHECK).findings == []


def test_the_python_half_can_be_what_is_missing(shell):
    (own_python(shell).site.parent / "sqlite3").unlink()
    assert "sqlite3 module is not installed" in shell.check(only=CHECK).only_fault(CHECK).message


def test_optional_parts_count_only_for_a_script_that_imports_them(shell):
    take(own_python(shell), "_tkinter")
    shell.write("plot.py", "import tkinter")
    assert shell.check(only=CHECK).findings == []
    assert shell.check("plot.py", only=CHECK).only_fault(CHECK).severity == "error"


@pytest.mark.large
@pytest.mark.parametrize("lost", ["lib/liblzma.so*", "lib/python3.11/lib-dynload/_lzma.*"])
def test_conda_restores_a_library_or_a_module(shell, lost):
    shell.use_index()
    shell.link(need("micromamba"))
    shell.env |= {k: v for k, v in os.environ.items() if k.startswith("CONDA_") or k == "HOME"}
    prefix = shell.root / "conda"
    create = ("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "python=3.11")
    assert shell.call(*create).succeeded
    shell.activate(prefix)
    (prefix / "lib/python3.11/site-packages/kept.py").touch()
    for file in prefix.glob(lost):
        file.unlink()
    if "liblzma" in lost:  # the loader would fall back on the system's copy of one that is gone
        (prefix / "lib/liblzma.so.5").write_text("cut short")
    assert shell.python("import lzma").failed
    shell.cure(shell.check(only=CHECK).only_fault(CHECK))
    assert shell.python("import lzma, kept").succeeded


@pytest.mark.parametrize("separator", [" ", ":"])
def test_only_the_wrong_library_leaves_ld_preload(shell, separator):
    own_python(shell)
    wrong = shell.folder / "libsqlite3.so.0"
    compile_library(wrong, "int unrelated;")
    good = compile_library(shell.folder / "libgood.so", "int good;")
    shell.env["LD_PRELOAD"] = f"{good}{separator}{wrong}"
    assert shell.python("import sqlite3").failed
    shell.cure(shell.check(only=CHECK).only_fault(CHECK))
    assert shell.python("import sqlite3").succeeded
    assert shell.env["LD_PRELOAD"] == str(good)
