"""A package that leaks in from ~/.local or PYTHONPATH is named as that, and shut out."""

import zipfile

from tests.support.conda_packages import conda_environment
from tests.support.wheels import build_wheel, install_wheel

CHECK = "packages.requirements"


def unpack(shell, folder, name, version):
    with zipfile.ZipFile(build_wheel(shell.root, name, version)) as archive:
        archive.extractall(folder)
    return folder / name / "__init__.py"


def test_the_users_site_packages_is_shut_out_of_a_conda_environment(shell):
    conda_environment(shell)
    user_site = shell.home / ".local/lib/python3.11/site-packages"
    leaked = unpack(shell, user_site, "numpy", "99.0")
    unpack(shell, user_site, "tool", "1.0")
    assert shell.check(only=CHECK).healthy
    shell.write("requirements.txt", "numpy<99")
    assert shell.python("from numpy import array").failed
    finding = shell.check(only=CHECK).only_fault(CHECK)
    assert f"numpy 99.0 leaks in from {user_site}" in finding.text
    assert "also hides tool" in finding.text
    assert finding.command == "export PYTHONNOUSERSITE=1"
    shell.envdoctor("fix", "--yes", "--only", CHECK)
    shell.cure(finding)
    assert shell.python("from numpy import array").succeeded and leaked.exists()
    assert shell.check(only=CHECK).healthy


def test_a_folder_on_pythonpath_is_shut_out_and_the_package_installed(shell):
    shell.venv(pip=True)
    leaked = unpack(shell, shell.root / "shared", "base", "2.0")
    build_wheel(shell.wheelhouse, "base", "1.0")
    shell.env["PYTHONPATH"] = f"{shell.root / 'shared'}:{shell.folder}"
    shell.write("requirements.txt", "base<2")
    works = "import base; assert base.VERSION == '1.0'"
    assert shell.python(works).failed
    finding = shell.check(only=CHECK).only_fault(CHECK)
    assert "(on PYTHONPATH)" in finding.text
    shell.cure(finding)
    assert shell.python(works).succeeded and leaked.exists()
    assert shell.env["PYTHONPATH"] == str(shell.folder)


def test_the_environments_own_folder_on_pythonpath_is_no_leak(shell):
    venv = shell.venv(pip=True)
    install_wheel(shell, venv, "base", "2.0")
    shell.env["PYTHONPATH"] = str(venv.site)
    shell.write("requirements.txt", "base<2")
    assert "PYTHONPATH" not in shell.check(only=CHECK).only_fault(CHECK).text
