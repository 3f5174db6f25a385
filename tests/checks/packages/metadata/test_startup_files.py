import os

import pytest

from envdoctor import Settings, Site, Startup
from envdoctor.base.process import Children
from envdoctor.facts.python.interpreter import start_target
from envdoctor.facts.python.target import find_target
from envdoctor_checks.packages.metadata.faults import MetadataContext
from envdoctor_checks.packages.metadata.startup_files import examine_startup_files
from tests.checks.packages.metadata.common import CHECK, cure, fault, is_silent

BOTH = f"{CHECK},python.interpreter"


def add_project(shell, venv, codec, name="project.pth"):
    folder = shell.write("项目/mine.py").parent
    (venv.site / name).write_bytes(f"{folder}\n".encode(codec))


@pytest.mark.parametrize("version", ["3.6", "3.11", "3.13"])
def test_a_gbk_pth_stops_python_and_is_converted(shell, version):
    add_project(shell, shell.venv(version), "gbk")
    assert shell.python("pass").failed
    finding = shell.check(only=BOTH).only_fault(CHECK)
    assert finding.severity == "error" and "project.pth is in GBK" in finding.message
    shell.cure(finding)
    assert shell.python("import mine").succeeded


def test_a_pth_that_stops_python_makes_a_container_unhealthy(shell):
    add_project(shell, shell.venv(), "gbk")
    outcome = shell.envdoctor("healthcheck")
    assert outcome.status == 1 and "project.pth is in GBK" in outcome.stdout


def test_a_gbk_pth_is_right_for_a_python_whose_locale_is_gbk(shell):
    venv = shell.venv("3.11")
    add_project(shell, venv, "utf-8")
    settings = Settings(shell.folder, shell.folder, shell.folder, shell.env, 30)
    children = Children(float("inf"), shell.env)
    real = start_target(find_target(settings), settings, children).interpreter
    chinese = real._replace(encodings=real.encodings._replace(locale="cp936", open="cp936"))
    add_project(shell, venv, "gbk")
    site = Site(venv.folder, (venv.site,), {})
    for interpreter, faults in ((chinese, 0), (real, 1)):
        context = MetadataContext(
            site, Startup(None, interpreter, site_fails=True), None, None, children, {}
        )
        found = examine_startup_files(
            [venv.site / "project.pth"], context._replace(children=Children(0, {}))
        )
        assert len(found) == faults


def test_a_utf8_pth_in_an_ascii_locale_needs_another_locale(shell):
    add_project(shell, shell.venv("3.6"), "utf-8")
    shell.env["LC_ALL"] = "C"
    assert shell.python("pass").failed
    assert cure(shell).command == "export LC_ALL=C.UTF-8"


@pytest.mark.parametrize(
    ("version", "codec"), [("3.11", "utf-8-sig"), ("3.11", "utf-16"), ("3.13", "utf-16-le")]
)
def test_what_powershell_writes_is_converted(shell, version, codec):
    add_project(shell, shell.venv(version), codec)
    assert shell.python("import mine").failed
    cure(shell)
    assert shell.python("import mine").succeeded


def test_a_mark_is_fine_where_python_takes_it(shell):
    add_project(shell, shell.venv("3.13"), "utf-8-sig")
    assert shell.python("import mine").succeeded and is_silent(shell)


@pytest.mark.parametrize(
    ("name", "content", "severity"),
    [
        ("bad.pth", b"import removed_module\n", "warning"),
        ("bad.pth", b"\0" * 40, "warning"),
        ("bad.pth", b"import os; os._exit(3)\n", "error"),
        ("bad.pth", b"import sys; sys.exit(0)\n", "error"),
        ("model.pth", b"PK\x03\x04\0\0\x08\x08\x80\x02\xff", "error"),
        ("._bad.pth", b"\0\x05\x16\x07\0\x02\0\0Mac OS X\xb0", "error"),
    ],
)
def test_the_pth_that_fails_is_moved_aside_and_no_other(shell, name, content, severity):
    venv = shell.venv("3.7")
    for innocent in ("a.pth", "z.pth"):
        (venv.site / innocent).write_text("import os\n")
    (venv.site / name).write_bytes(content)
    finding = cure(shell)
    assert (finding.severity, finding.key) == (severity, f"{CHECK}:{name}")
    assert sorted(os.listdir(venv.site)) == ["a.pth", "z.pth"]
    assert shell.python("print(1)").output == "1\n"


@pytest.mark.large
@pytest.mark.parametrize("make", [os.mkfifo, lambda p: p.write_text("import time; time.sleep(99)")])
def test_a_pth_that_hangs_python_is_named(shell, make):
    make(shell.venv().site / "slow.pth")
    finding = shell.check("--timeout", "15", only=BOTH).only_fault(CHECK)
    assert finding.severity == "error" and finding.key.endswith("slow.pth")


def test_a_failing_line_does_not_cost_the_folders_beside_it(shell):
    venv = shell.venv()
    folder = shell.write("src/mine.py").parent
    raising = "import os; raise OSError('first line' + os.linesep + 'second')"
    (venv.site / "easy-install.pth").write_text(f"{folder}\n{raising}\nimport removed_module\n")
    assert cure(shell).message.endswith("starts: OSError: first line")
    assert shell.python("import mine").output == ""


def test_a_sitecustomize_that_stops_python_is_not_blamed_on_a_pth(shell):
    venv = shell.venv()
    (venv.site / "a.pth").write_text("import os\n")
    (venv.site / "sitecustomize.py").write_text("import os; os._exit(3)\n")
    shell.check(only=BOTH).only_fault("python.interpreter")


def test_what_only_waits_for_its_folder_stays(shell):
    venv = shell.venv()
    (venv.site / "app.pth").write_text("/mounted/later\n")
    (venv.site / "app.egg-link").write_text("/mounted/later\n.")
    (venv.site / "hook.pth").write_text("/mounted/later\nimport app_hook\n")
    assert shell.envdoctor("fix", "--egg-info").succeeded
    assert len(os.listdir(venv.site)) == 3
    report = shell.check(only=CHECK)
    assert len(report.notes) == 2 and "Mount" in report.only_fault(CHECK).text


def test_an_egg_link_in_gbk_is_converted(shell):
    venv = shell.venv()
    add_project(shell, venv, "gbk", "mine.egg-link")
    assert fault(shell).severity == "warning"
    cure(shell)
    assert (venv.site / "mine.egg-link").read_text().endswith("项目\n")


def test_healthy_pth_files(shell):
    venv = shell.venv()
    add_project(shell, venv, "utf-8")
    (venv.site / "easy-install.pth").write_text("")
    (venv.site / "ns-nspkg.pth").write_text("import sys; sys._getframe(1).f_locals['sitedir']\n")
    (venv.site / "hook.pth").write_text("# from PYTHONPATH\r\nimport on_pythonpath\r\n")
    shell.env["PYTHONPATH"] = str(shell.write("hooks/on_pythonpath.py").parent)
    assert shell.python("import mine").output == "" and is_silent(shell)


@pytest.mark.parametrize(
    "line",
    [
        "import os; os.environ['TOOLKIT']",
        "import os, sys; 'TOOLKIT' in os.environ or sys.exit(1)",
        "import os, sys; sys.path.append(os.getenv('TOOLKIT', '')); import toolkit",
        "import needs_variable",
        pytest.param("import time; time.sleep(99)", marks=pytest.mark.large),
    ],
)
def test_a_pth_that_may_work_in_another_shell_is_not_moved_unasked(shell, line):
    venv = shell.venv()
    (venv.site / "needs_variable.py").write_text("import os; os.environ['TOOLKIT']")
    (file := venv.site / "toolkit.pth").write_text(f"{line}\n")
    outcome = shell.envdoctor("fix", "--egg-info", "--timeout", "15")
    assert "0 cured, 1 left" in outcome.stdout and file.exists(), outcome
    assert shell.envdoctor("fix", "--only", CHECK, "--yes", "--timeout", "15").succeeded
    assert not file.exists()


def test_a_pth_that_may_import_from_an_earlier_ones_missing_folder_stays(shell):
    venv = shell.venv()
    (venv.site / "app.pth").write_text("/mounted/later\n")
    (venv.site / "hook.pth").write_text("import app_hook\n")
    assert shell.envdoctor("fix", "--egg-info").succeeded and (venv.site / "hook.pth").exists()


@pytest.mark.large
def test_the_egg_link_of_a_moved_project_is_pointed_to_its_new_folder(shell):
    shell.venv("3.6", pip=True)
    shell.write("setup.py", "import setuptools; setuptools.setup(name='i-score', version='1')")
    shell.write("iscore.py")
    assert shell.run("python -m pip install -e .").succeeded
    shell.folder = shell.folder.rename(shell.root / "moved")
    assert "does not match installed location" in shell.run("python -m pip install -e .").output
    assert "0 cured, 1 left" in shell.envdoctor("fix", "--egg-info").stdout
    assert "the project is now in" in cure(shell).message
    assert shell.run("cd / && python -c 'import iscore'").succeeded
    assert shell.run("python -m pip install -e .").succeeded
