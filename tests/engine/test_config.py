import threading

import pytest

import envdoctor
from envdoctor.engine.config import Options, resolve_settings


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def configure(project, table, encoding="utf-8"):
    (project / "pyproject.toml").write_text(f"# é\n[tool.envdoctor]\n{table}\n", encoding=encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_flags_win_over_the_project(project, encoding):
    configure(project, 'skip = ["gpu"]\nstrict = true\ngpu-memory = "2GiB"\ntimeout = 5', encoding)
    settings = resolve_settings(Options(strict=False, timeout="1m"))
    assert (settings.skip, settings.strict, settings.timeout) == (("gpu",), False, 60)
    assert (settings.gpus, settings.gpu_memory) == (1, 2 << 30)


@pytest.mark.parametrize(
    ("table", "named"),
    [
        ('gpus = "two"', "gpus"),
        ("gpus = true", "gpus"),
        ("gpus = -1", "gpus"),
        ("only = [1]", "only"),
        ('gpu-memory = "lots"', "gpu-memory"),
        ("timeout = 0", "timeout"),
        ("timeout = nan", "timeout"),
        ('format = "pdf"', "format"),
        ('python = "nowhere/python"', "nowhere/python"),
        ("strickt = true", "strickt"),
    ],
)
def test_an_invalid_value_is_named_with_its_file(project, table, named):
    configure(project, table)
    with pytest.raises(envdoctor.UsageError, match=f"pyproject.toml.*{named}"):
        resolve_settings(Options())


def test_a_script_in_a_subfolder_belongs_to_the_project_above(project):
    configure(project, "gpus = 2")
    (project / "src").mkdir()
    (project / "src" / "train.py").touch()
    settings = resolve_settings(Options("src/train.py"))
    assert (settings.project, settings.folder, settings.gpus) == (project, project / "src", 2)


def test_a_requirements_file_above_the_working_folder_is_not_the_projects(project, monkeypatch):
    (project / "requirements.txt").touch()
    (project / "job").mkdir()
    monkeypatch.chdir(project / "job")
    assert resolve_settings(Options()).project == project / "job"


def test_the_python_call_returns_the_report(shell):
    venv = shell.venv()
    report = envdoctor.examine(python=venv.folder, only=["python.interpreter"])
    assert report.python == str(venv.python) and not report.failed
    assert report.to_json()["checks"][0]["id"] == "python.interpreter"
    with pytest.raises(envdoctor.UsageError, match=r"did you mean host\.shm"):
        envdoctor.examine(only=["shm"])


def test_a_project_folder_that_never_answers_is_given_up(project, monkeypatch):
    answered = threading.Event()
    monkeypatch.setattr("envdoctor.engine.config.each_name_in", lambda _: answered.wait() and [])
    with pytest.raises(envdoctor.UsageError, match="mount"):
        resolve_settings(Options(timeout="0.1"))
    answered.set()
