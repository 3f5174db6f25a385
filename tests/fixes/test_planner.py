"""Whichever check wishes for an install, the command keeps what must stay."""

import shutil

import pytest

from envdoctor.source import providers_of
from tests.support.plugins import install_plugin, own_envdoctor
from tests.support.tools import need
from tests.support.wheels import build_wheel, install_wheel

SEVENTEEN = (
    "timm einops tqdm pandas scipy seaborn wandb kornia peft datasets diffusers omegaconf yaml "
    "sklearn h5py lmdb easydict"
)


def version_of(shell, module):
    return shell.python(f"import {module}; print({module}.VERSION)").stdout.strip()


def only_fault(shell, check="python.imports"):
    return shell.check("train.py", only=check).only_fault(check)


def timm_beside_torch(shell, version):
    install_wheel(shell, shell.venv(pip=True), "torch", version)
    build_wheel(shell.wheelhouse, "torch", "2.9.0")
    build_wheel(shell.wheelhouse, "torchvision", "0.19.1", requires=["torch==2.4.1"])
    build_wheel(shell.wheelhouse, "torchvision", "0.24.0", requires=["torch==2.9.0"])
    build_wheel(shell.wheelhouse, "timm", requires=["torchvision"])
    shell.write("train.py", "import timm")


def test_fix_installs_timm_and_keeps_torch(shell):
    timm_beside_torch(shell, "2.4.1")
    assert shell.envdoctor("fix", "--yes", "--only", "python.imports", "train.py").succeeded
    assert (version_of(shell, "torch"), version_of(shell, "torchvision")) == ("2.4.1", "0.19.1")


def test_a_companion_of_a_tagged_torch_comes_from_its_index(shell):
    timm_beside_torch(shell, "2.4.1+cu121")
    finding = only_fault(shell)
    assert "--extra-index-url https://download.pytorch.org/whl/cu121" in finding.command
    shell.cure(finding)
    assert version_of(shell, "torch") == "2.4.1+cu121"
    shell.write("train.py", "import tqdm")
    assert "index-url" not in only_fault(shell).command


@pytest.mark.parametrize("listed", [0, 9, 17])
def test_seventeen_missing_packages_are_one_command(shell, listed):
    shell.link(need("uv"))
    shell.venv()
    modules = SEVENTEEN.split()
    projects = [providers_of(module)[0] for module in modules]
    for module, project in zip(modules, projects, strict=True):
        build_wheel(shell.wheelhouse, project, files={f"{module}.py": ""})
    shell.write("requirements.txt", "\n".join(projects[:listed]))
    shell.write("train.py", f"import {', '.join(modules)}")
    report = shell.check("train.py", only="python.imports,packages.requirements")
    assert len(report.faults) == 17 and len({fault.command for fault in report.faults}) == 1
    shell.cure(report.faults[0])
    assert shell.run("python train.py").succeeded


@pytest.mark.parametrize("others", [0, 20])
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_projects_pins_survive_the_install_of_another_package(shell, others, installer):
    shell.link(need("uv"))
    venv = shell.venv(pip=installer == "pip")
    pinned = ["base", *(f"other{number}" for number in range(others))]
    for name in pinned:
        install_wheel(shell, venv, name, "1.0")
    for name in ("base", "helper"):
        build_wheel(shell.wheelhouse, name, "2.0")
    build_wheel(shell.wheelhouse, "helper", "1.0")
    build_wheel(shell.wheelhouse, "tqdm", "1.0", requires=["base", "helper"])
    build_wheel(shell.wheelhouse, "tqdm", "2.0", requires=["base>=2", "helper"])
    shell.write("requirements.txt", "".join(f"{name}==1.0\n" for name in pinned))
    shell.write("requirements-constraints.txt", "helper<2\n")
    shell.write("requirements/base.txt", "-c ../requirements-constraints.txt\n")
    shell.write("train.py", "import tqdm")
    finding = only_fault(shell)
    assert "other" not in finding.command
    shell.cure(finding)
    assert [version_of(shell, name) for name in ("base", "helper", "tqdm")] == ["1.0"] * 3


def test_no_command_breaks_a_pin(shell):
    venv = shell.venv()
    install_wheel(shell, venv, "scikit-learn", "1.5")
    failing = {"imblearn.py": "raise ImportError(\"cannot import name 'x' from 'sklearn.utils'\")"}
    install_wheel(shell, venv, "imbalanced-learn", "0.10.1", files=failing)
    shell.write("train.py", "import imblearn")
    assert "imbalanced-learn>=0.11" in only_fault(shell, "packages.compatibility").command
    shell.write("requirements.txt", "imbalanced-learn==0.10.1\nscikit-learn==1.5")
    finding = only_fault(shell, "packages.compatibility")
    assert finding.command is None and "requirements.txt:1" in finding.fixes[0]["description"]


def test_a_reinstall_goes_to_the_index_that_the_project_names(shell):
    venv = shell.venv(pip=True)
    install_wheel(shell, venv, "inhouse")
    (shell.folder / "wheels").symlink_to(shell.wheelhouse.rename(shell.root / "private"))
    shell.wheelhouse.mkdir()
    shell.write("requirements.txt", "--find-links wheels\ninhouse\n")
    shell.write("train.py", "import inhouse")
    (venv.site / "inhouse/__init__.py").unlink()
    shell.cure(only_fault(shell, "packages.files"))
    assert version_of(shell, "inhouse") == "1.0"


def test_two_removals_from_one_variable_do_not_undo_each_other(shell):
    shell.venv()
    source = (
        "from envdoctor import *\n@check('extra.paths')\ndef paths():\n"
        "    for name in 'ab':\n"
        "        yield warning(name, subject=name, fixes=[RemoveEntry('SOME_PATH', f'/{name}')])\n"
    )
    install_plugin(shell, own_envdoctor(shell), "extra", source)
    shell.env["SOME_PATH"] = "/a:/kept:/b/"
    for finding in shell.check(only="extra").faults:
        shell.cure(finding)
    assert shell.env["SOME_PATH"] == "/kept"


def test_a_pinned_package_stays_and_what_it_imports_goes_back(shell):
    venv = shell.venv(pip=True)
    install_wheel(shell, venv, "scikit-learn", "1.5", files={"sklearn/utils.py": ""})
    build_wheel(shell.wheelhouse, "scikit-learn", "1.2.2", files={"sklearn/utils.py": "x = 1"})
    build_wheel(shell.wheelhouse, "numpy", "1.26.4")
    files = {"imblearn.py": "from sklearn.utils import x\nVERSION = 'pinned'"}
    install_wheel(shell, venv, "imbalanced-learn", "0.10.1", files=files)
    build_wheel(shell.wheelhouse, "imbalanced-learn", "0.12")
    shell.write("requirements.txt", "imbalanced-learn==0.10.1")
    shell.write("train.py", "import imblearn")
    assert shell.run("python train.py").failed
    search, install, *_ = only_fault(shell, "packages.compatibility").fixes
    assert search["command"].endswith("envdoctor fix train.py")
    assert shell.run(f"{install['command']} && python train.py").succeeded
    assert version_of(shell, "imblearn") == "pinned"


@pytest.mark.parametrize("listed", ["flash-attn\ntorch==2.4.1", "flash-attn"])
def test_a_build_that_imports_torch_comes_after_torch(shell, listed):
    shell.venv(pip=True)
    for name in ("wheel", "packaging", "psutil"):
        build_wheel(shell.wheelhouse, name)
    build_wheel(shell.wheelhouse, "torch", "2.4.1")
    source = shell.root / "flash_attn-1.0"
    source.mkdir()
    wheel = build_wheel(source, "flash-attn", requires=["torch"]).name
    (source / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    (source / "backend.py").write_text(
        "import shutil, torch\ndef build_wheel(folder, *_, **__):\n"
        f"    shutil.copy({wheel!r}, folder)\n    return {wheel!r}\n"
    )
    shutil.make_archive(shell.wheelhouse / source.name, "gztar", shell.root, source.name)
    shell.write("requirements.txt", listed)
    assert "No module named 'torch'" in shell.run("pip install -r requirements.txt").output
    shell.cure(shell.check(only="packages.requirements").faults[0])
    assert shell.python("import flash_attn, torch").succeeded


def test_torch_sparse_comes_with_the_torch_scatter_that_it_imports(shell):
    venv = shell.venv(pip=True)
    install_wheel(shell, venv, "torch", "2.4.1")
    install_wheel(shell, venv, "graphs", files={"graphs.py": "import torch_sparse"})
    sparse = {"torch_sparse.py": "import torch_scatter"}
    build_wheel(shell.wheelhouse, "torch-sparse", files=sparse)
    build_wheel(shell.wheelhouse, "torch-scatter")
    build_wheel(shell.wheelhouse, "wheel")
    shell.write("requirements.txt", "graphs==1.0")
    shell.write("train.py", "import graphs")
    finding = only_fault(shell, "python.imports")
    assert "may compile torch-sparse and torch-scatter" in finding.text
    assert shell.run(f"{finding.command} && python train.py").succeeded
