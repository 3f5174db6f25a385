"""What the script or the project lacks is proven too, before it is installed."""

import socket

import pytest

from tests.search.support import (
    HAS_IT,
    LACKS_IT,
    PLOTS,
    fix,
    publish,
    publish_source,
    runs,
    versions,
    words,
)
from tests.support.tools import need
from tests.support.wheels import build_wheel, install_wheel


@pytest.fixture
def venv(shell):
    shell.link(need("uv"))
    return shell.venv()


def test_a_missing_package_is_installed_in_the_newest_release_that_works(shell, venv):
    publish(shell, "timm", {"0.4": "old = 1", "0.5": "old = 1", "1.0": ""}, requires=["helper"])
    publish_source(shell, "helper", "1.0", "")
    shell.write("train.py", "from timm import old")
    outcome = fix(shell, "--yes")
    assert outcome.succeeded and runs(shell), outcome
    assert versions(venv) == {"timm": "0.5", "helper": "1.0"}
    assert outcome.stdout.count("    run ") == 1


def test_a_missing_package_that_never_imports_is_not_installed(shell, venv):
    publish(shell, "timm", {"1.0": "raise ValueError('broken')"})
    shell.write("train.py", "import timm")
    outcome = fix(shell, "--yes")
    assert outcome.status == 1 and "found no working versions" in words(outcome), outcome
    assert not versions(venv)


def test_a_missing_system_library_does_not_keep_a_package_out(shell, venv):
    error = "libGL.so.1: cannot open shared object file: No such file or directory"
    publish(shell, "timm", dict.fromkeys(["0.9", "1.0"], f"raise ImportError({error!r})"))
    shell.write("train.py", "import timm")
    outcome = fix(shell, "--yes")
    assert outcome.status == 1 and versions(venv) == {"timm": "1.0"}, outcome
    assert "cured " not in outcome.stdout.replace("0 cured", "")


def test_the_requirements_of_a_fresh_clone_come_in_one_proven_install(shell, venv):
    publish(shell, "lib", {"1.0": HAS_IT, "1.5": HAS_IT, "2.0": LACKS_IT})
    build_wheel(shell.wheelhouse, "plots", "0.11", **PLOTS)
    build_wheel(shell.wheelhouse, "unimported")
    shell.write("requirements.txt", "plots==0.11\nunimported")
    shell.write("train.py", "import plots")
    outcome = fix(shell, "--yes")
    assert outcome.succeeded and runs(shell) and outcome.stdout.count("    run ") == 1, outcome
    assert versions(venv) == {"lib": "1.5", "plots": "0.11", "unimported": "1.0"}


def test_a_source_release_does_not_drive_what_requires_it_back(shell, venv):
    build_wheel(shell.wheelhouse, "config", "1.0")
    build_wheel(shell.wheelhouse, "config", "2.0", requires=["parser"])
    publish_source(shell, "parser", "4.9", "")
    shell.write("requirements.txt", "config")
    shell.write("train.py", "import config")
    assert fix(shell, "--yes").succeeded
    assert versions(venv) == {"config": "2.0", "parser": "4.9"}


def test_a_harmful_pin_never_reaches_the_installer_and_the_others_do(shell, venv):
    install_wheel(shell, venv, "sound", "2.0")
    publish(shell, "sound", {"1.0": "raise OSError('no library')"})
    build_wheel(shell.wheelhouse, "other")
    shell.write("requirements.txt", "sound==1.0\nother")
    shell.write("train.py", "import other")
    outcome = fix(shell, "--yes")
    assert outcome.status == 1 and "it broke `import sound`" in words(outcome), outcome
    assert versions(venv) == {"sound": "2.0", "other": "1.0"} and "taken back" not in outcome.stdout


def test_an_extra_of_an_installed_package_brings_what_it_needs(shell, venv):
    install_wheel(shell, venv, "files", requires=['web; extra == "http"'])
    build_wheel(shell.wheelhouse, "web")
    publish(shell, "timm", {"1.0": "import web"}, requires=["files[http]"])
    shell.write("train.py", "import timm")
    assert fix(shell, "--yes").succeeded and runs(shell)


def test_a_build_gets_the_real_release_of_what_is_installed_too(shell, venv):
    install_wheel(shell, venv, "builder", "2.0")
    publish_source(shell, "timm", "1.0", "", "import builder", build_requires=["builder"])
    (shell.wheelhouse / "builder-2.0-py3-none-any.whl").unlink()
    build_wheel(shell.wheelhouse, "builder", "1.0")
    shell.write("train.py", "import timm")
    assert "1. timm 1.0: passes" in fix(shell, "--dry-run").stdout


@pytest.mark.parametrize("is_installed", [False, True])
def test_a_download_during_the_import_does_not_keep_the_cure_out(shell, venv, is_installed):
    publish(shell, "httpx", {"1.0": HAS_IT, "1.5": HAS_IT, "2.0": LACKS_IT})
    if is_installed:
        install_wheel(shell, venv, "httpx", "3.0", files={"httpx/__init__.py": LACKS_IT})
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = "import socket\nfrom httpx import register\n"
        code += f"try: socket.create_connection({server.getsockname()}).close()\n"
        code += "except OSError as error: raise ConnectionError(f'Caused by {error!r}')"
        install_wheel(shell, venv, "chat", files={"chat.py": code})
        shell.write("train.py", "import chat")
        assert not runs(shell)
        outcome = fix(shell, "--yes")
        assert versions(venv)["httpx"] == "1.5" and runs(shell), outcome
    assert "as far as it can without a network" in words(outcome)
