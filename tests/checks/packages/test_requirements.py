import hashlib
import os

import pytest

from tests.support.stacks import stack
from tests.support.tools import need
from tests.support.wheels import build_wheel, install_wheel

CHECK = "packages.requirements"


def severities(shell, *arguments):
    report = shell.check(*arguments, only=CHECK)
    assert report.status[CHECK] != "unknown", report
    return {finding.key.partition(":")[2]: finding.severity for finding in report.findings}


def version_of(shell, module):
    return shell.python(f"import {module}; print({module}.VERSION)").stdout.strip()


def offer(shell, name, *versions, **options):
    for version in versions:
        build_wheel(shell.wheelhouse, name, version, **options)


def cure_the_one_fault(shell):
    finding = shell.check(only=CHECK).only_fault(CHECK)
    shell.cure(finding)
    assert shell.check(only=CHECK).healthy
    return finding


def test_the_fix_of_a_conflict_suits_every_requirer_and_spares_their_neighbours(shell):
    venv = shell.venv(pip=True)
    install_wheel(shell, venv, "base", "1.0")
    install_wheel(shell, venv, "lib", "1.0", requires=["base"])
    install_wheel(shell, venv, "needs-new", requires=["Lib (>=2)"])
    install_wheel(shell, venv, "needs-old", requires=["lib<4", "base<2"])
    offer(shell, "lib", "2.0", "4.0")
    offer(shell, "lib", "3.0", requires=["base>=2"])
    offer(shell, "base", "2.0")

    finding = cure_the_one_fault(shell)
    assert (finding.key, finding.severity) == (f"{CHECK}:lib", "warning")
    assert finding.message == "needs-new 1.0 requires lib>=2, but lib 1.0 is installed"
    assert (version_of(shell, "lib"), version_of(shell, "base")) == ("2.0", "1.0")


def test_when_no_version_suits_all_a_requirer_moves(shell):
    shell.link(need("uv"))
    venv = shell.venv()
    install_wheel(shell, venv, "lib", "2.0")
    install_wheel(shell, venv, "modern", requires=["lib>=2"])
    install_wheel(shell, venv, "dated", requires=["lib<2"])
    offer(shell, "dated", "2.0", requires=["lib"])
    assert cure_the_one_fault(shell).command.startswith("uv pip install")
    assert version_of(shell, "dated") == "2.0"


def test_the_framework_stays_and_the_other_package_moves(shell):
    venv = shell.venv(pip=True)
    install_wheel(shell, venv, "torch", "2.1.0+cu121")
    (shell.wheelhouse / "torch-2.1.0+cu121-py3-none-any.whl").unlink()
    install_wheel(shell, venv, "addon", "1.0", requires=["torch<2"])
    offer(shell, "torch", "1.0", "3.0")
    offer(shell, "addon", "2.0", requires=["torch==2.1.0"])
    offer(shell, "addon", "3.0", requires=["torch>=3"])

    finding = cure_the_one_fault(shell)
    assert (version_of(shell, "torch"), version_of(shell, "addon")) == ("2.1.0+cu121", "2.0")
    assert "this replaces torch 2.1.0+cu121" in finding.fixes[1]["description"]


def test_missing_requirements_share_one_command_that_keeps_the_framework(shell):
    venv = shell.venv(pip=True)
    install_wheel(shell, venv, "torch", "2.0")
    offer(shell, "torch", "1.0")
    offer(shell, "addon", "1.0", requires=["torch"])
    offer(shell, "addon", "2.0", requires=["torch<2"])
    offer(shell, "other", "1.0")
    shell.write("requirements.txt", "addon\n-r more.txt\n")
    shell.write("more.txt", "other\n")

    report = shell.check(only=CHECK)
    first, second = report.faults
    assert report.exit == 1 and first.command == second.command
    assert second.message == "more.txt:1 requires other, which is not installed"
    shell.cure(first)
    assert severities(shell) == {} and version_of(shell, "torch") == "2.0"


def test_what_the_packages_lack_comes_with_one_command(shell):
    venv = shell.venv(pip=True)
    install_wheel(shell, venv, "app", requires=["kit[blas]==1.0", "lib>=2", "sklearn", "tool"])
    install_wheel(shell, venv, "other", requires=["lib<3", "own"])
    declared = "Provides-Extra: blas\n"
    offer(shell, "kit", "1.0", requires=["blas; extra == 'blas'"], metadata=declared)
    offer(shell, "lib", "2.0", "3.0")
    for name in ("blas", "own", "tool"):
        offer(shell, name, "1.0")

    faults = {each.key.partition(":")[2]: each for each in shell.check(only=CHECK).faults}
    assert faults["kit"].command == faults["lib"].command == faults["tool"].command
    assert faults["own"].command == faults["kit"].command
    assert faults["sklearn"].command is None
    shell.cure(faults["kit"])
    assert set(severities(shell)) == {"sklearn"}
    assert (version_of(shell, "lib"), version_of(shell, "blas")) == ("2.0", "1.0")


def test_the_closing_commands_end_with_the_projects_own_framework(shell):
    shell.link(need("uv"))
    venv = shell.venv()
    install_wheel(shell, venv, "torch", "1.0")
    install_wheel(shell, venv, "torchvision", "1.0", requires=["torch==1.0"])
    offer(shell, "torch", "2.0")
    offer(shell, "tqdm", "1.0")
    for name in ("torchvision", "torchaudio"):
        offer(shell, name, "2.0", requires=["torch==2.0"])
    shell.write("requirements.txt", "torch==2.0\ntorchvision==2.0\ntorchaudio==2.0\ntqdm")
    text = shell.envdoctor("check", "--only", CHECK).stdout.partition("in order:")[2]
    assert shell.run(f"set -e\n{text}").succeeded and severities(shell) == {}


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("requirements.txt", "-f {}\ntorch==1.0\nlib\nsklearn\nfrozen @ file:///croot/work"),
        ("environment.yml", "dependencies:\n- pip:\n  - -f {}\n  - lib\n  - sklearn"),
    ],
)
def test_a_fix_uses_the_files_source_and_leaves_its_other_lines_alone(shell, file, text):
    shell.link(need("uv"))
    install_wheel(shell, shell.venv(), "torch", "2.0")
    build_wheel(shell.write("own wheels/README").parent, "lib")
    shell.write(file, text.format("'own wheels'"))
    faults = {each.key.partition(":")[2]: each for each in shell.check(only=CHECK).faults}
    shell.cure(faults["lib"])
    assert (version_of(shell, "lib"), version_of(shell, "torch")) == ("1.0", "2.0")
    assert not faults["sklearn"].command and "scikit-learn" in faults["sklearn"].text


def test_a_file_with_hashes_is_installed_as_a_file(shell):
    install_wheel(shell, shell.venv(pip=True), "torch", "2.0")
    digest = hashlib.sha256(build_wheel(shell.wheelhouse, "lib").read_bytes()).hexdigest()
    shell.write("requirements.txt", f"lib==1.0 \\\n  --hash=sha256:{digest}\n")
    assert cure_the_one_fault(shell).command.endswith("install -r requirements.txt")


def test_a_login_in_a_url_is_never_printed(shell):
    shell.venv()
    url = "git+https://me:hunter2@example.org/x.git"
    shell.write("requirements.txt", f"listed @ {url}\nnot valid {url}\n")
    shell.write("pyproject.toml", f'project.dependencies = ["declared @ {url}"]')
    index = "-i https://example.org/hunter2hunter2hunter2/simple"
    shell.write("environment.yml", f"dependencies:\n- pip: [{index}, indexed]")
    report = shell.check(only=CHECK)
    commands = {finding.key.partition(":")[2]: finding.command for finding in report.faults}
    assert commands["listed"].endswith("-r requirements.txt") and commands["declared"] is None
    assert "hunter2" not in str(report.json)


def test_a_checkout_is_not_swapped_for_its_namesake_on_the_index(shell):
    venv = shell.venv()
    install_wheel(shell, venv, "torch", "2.0")
    origin = {"direct_url.json": '{"dir_info": {"editable": true}, "url": "file:///src"}'}
    install_wheel(shell, venv, "mine", requires=["torch<2"], extra=origin)
    finding = shell.check(only=CHECK).only_fault(CHECK)
    assert finding.command is None and "in its source" in finding.fixes[0]["description"]


def test_a_project_that_contradicts_itself_gets_no_command(shell):
    shell.venv()
    shell.write("requirements.txt", "lib>=2\n-c pins.txt")
    shell.write("pins.txt", "lib==1.0\nunused==1.0")
    finding = shell.check(only=CHECK).only_fault(CHECK)
    assert finding.command is None and "pins.txt:1 allows only lib==1.0" in finding.evidence


@pytest.mark.parametrize(("version", "missing"), [("3.6", "old"), ("3.13", "new")])
def test_markers_and_requires_python_are_the_targets(shell, version, missing):
    venv = shell.venv(version)
    requires = ["old; python_version < '3.7'", "new; python_version >= '3.13'"]
    install_wheel(shell, venv, "lib", requires=requires, metadata="Requires-Python: >=3.7\n")
    expected = {missing: "warning"} | ({"python": "warning"} if version == "3.6" else {})
    assert severities(shell) == expected


def test_a_package_for_a_newer_python_is_replaced(shell):
    install_wheel(shell, shell.venv(pip=True), "lib", "2.0", metadata="Requires-Python: >=3.99\n")
    offer(shell, "lib", "1.0")
    assert cure_the_one_fault(shell).key == f"{CHECK}:python"


def test_an_extra_counts_as_much_as_whoever_asks_for_it(shell):
    venv = shell.venv()
    extras = [f"for-{name}; extra == '{name}'" for name in ("app", "main", "dev", "nobody")]
    install_wheel(shell, venv, "lib", requires=[*extras, "lib[main]; extra == 'all-of-it'"])
    install_wheel(shell, venv, "app", requires=["lib[app]"])
    shell.write("requirements.txt", "lib[All_Of_It]")
    shell.write("requirements-dev.txt", "lib[dev,main]")
    assert severities(shell) == {"for-main": "error", "for-app": "warning", "for-dev": "note"}


def test_look_alikes_are_healthy(shell):
    venv = shell.venv()
    install_wheel(shell, venv, "torch", "2.1.0+cu121")
    install_wheel(shell, venv, "Early.Bird", "2.0rc1")
    install_wheel(shell, venv, "opencv-python-headless")
    requires = ["torch==2.1.0", "early_bird>=1", "opencv-python", "typing", "enum34", "bad>=1.*.x"]
    install_wheel(shell, venv, "app", requires=requires)
    (install_wheel(shell, venv, "debs", requires=["absent"]) / "INSTALLER").write_text("debian")
    shell.write("requirements.txt", "torch==2.1.0+cpu\npywin32; os_name == 'nt'\n-e .\n")
    shell.write("requirements-gpu.txt", "torch==2.1.0+cu121\n")
    shell.write("docs-requirements.txt", "sphinx\n")
    assert set(severities(shell).values()) == {"note"}


def test_of_alternative_files_the_best_fitting_one_counts(shell):
    install_wheel(shell, shell.venv(), "torch", "2.1.0+cpu")
    shell.write("requirements-cpu.txt", "torch==2.1.0+cpu\nboth\n")
    shell.write("requirements-gpu.txt", "torch==2.1.0+cu121\nboth\ntriton\n")
    assert severities(shell) == {"both": "error", "torch": "note", "triton": "note"}


def test_an_environment_file_outside_conda_is_judged_by_its_python_packages(shell):
    install_wheel(shell, shell.venv(), "torch", "2.1.0")
    entries = ["python>=3", "pytorch=2.1", "cudatoolkit=11.8", "pip", "numpy", "pip: [lib]"]
    shell.write("environment.yml", "dependencies:\n" + "".join(f"- {e}\n" for e in entries))
    assert severities(shell) == {"numpy": "error", "lib": "error"}


def test_bad_files_are_named_even_when_python_does_not_start(shell):
    venv = shell.venv()
    venv.python.unlink()
    venv.python.symlink_to("gone")
    os.mkfifo(shell.folder / "requirements.txt")
    shell.write("pyproject.toml", "[project")
    assert severities(shell) == {"requirements.txt": "warning", "pyproject.toml": "warning"}


@pytest.mark.large
@pytest.mark.parametrize("name", ["torch-cuda", "scientific", "conda"])
def test_real_environments_meet_their_own_requirements(shell, name):
    assert shell.check("--python", stack(name), only=CHECK).healthy


@pytest.mark.large
def test_conda_is_asked_for_what_its_environment_file_lacks(shell):
    shell.link(need("micromamba"))
    shell.activate(stack("conda"))
    text = "channels: [conda-forge]\ndependencies: [python=3, numpy>=1, openssl, yaml, six=1]"
    shell.write("environment.yml", text)
    finding = shell.check(only=CHECK).only_fault(CHECK)
    assert finding.command.startswith("micromamba install")
    assert finding.command.endswith("-c conda-forge 'six==1.*'")


def test_a_cause_that_other_checks_see_too_is_one_finding(shell):
    venv = shell.venv()
    shell.write("requirements.txt", "PyYAML")
    shell.write("train.py", "import yaml")
    both = f"{CHECK},python.imports"
    assert shell.check("train.py", only=both).only_fault(CHECK).key == f"{CHECK}:pyyaml"

    install_wheel(shell, venv, "PyYAML", "1.0")
    install_wheel(shell, venv, "PyYAML", "2.0")
    shell.write("requirements.txt", "PyYAML>=3")
    finding = shell.check(only=f"{CHECK},packages.metadata").only_fault("packages.metadata")
    assert finding.severity == "error"
