import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envdoctor.base import conda_files
from envdoctor.project import read_project
from tests.project.samples import CONDA, PIPFILE, POETRY_LOCK, SAMPLES, SCRIPT, UV_LOCK
from tests.project.test_reading import listing, read


def read_with_script(folder, files):
    read(folder, files)
    return read_project(folder, {}, next(folder.glob("[Tt]*"), None))


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_each_kind_is_read_however_it_was_saved(tmp_path_factory, name, encoding):
    saved = SAMPLES[name].replace("\n", "\r\n").encode(encoding)
    clean = read_with_script(tmp_path_factory.mktemp("clean"), {name: SAMPLES[name]})
    project = read_with_script(tmp_path_factory.mktemp("saved"), {name.upper(): saved})
    assert listing(project) == listing(clean) and project.named("app") and not project.unread


@given(st.sampled_from(list(SAMPLES)), st.data())
def test_any_damaged_file_is_read_or_named(tmp_path_factory, name, data):
    lines = SAMPLES[name].split("\n")
    for _ in range(3):
        at = data.draw(st.integers(0, len(lines) - 1))
        value = data.draw(st.sampled_from(["1", "[]", "{}", "[1]", '""', '"\\u0000"', "[{}]", "["]))
        key, sign, _ = lines[at].partition("= " if "= " in lines[at] else ": ")
        lines[at] = data.draw(st.sampled_from(["", key + sign + value]))
    project = read_with_script(tmp_path_factory.mktemp("any"), {name: "\n".join(lines)})
    assert all(line.name and line.line > 0 for line in project.requirements)


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("setup.py", "#" * (2 << 20), "limit of 1 MiB"),
        ("setup.cfg", "[options]\nnumpy", "line 2 is no section or setting"),
        ("Pipfile", "[packages", "does not parse as TOML"),
        ("Pipfile.lock", "[]", "does not parse as Pipenv's lock"),
        ("uv.lock", "package = [1]", "does not parse as uv's lock"),
        ("uv.lock", "[[package]]\n" * 10_001, "limit of 10,000 packages"),
        ("poetry.lock", "#" * (17 << 20), "limit of 16 MiB"),
        ("poetry.lock", '[[package]]\nname = "--user"', "does not parse as Poetry's lock"),
        ("env.yml", "dependencies: [python", "does not parse as YAML"),
        ("train.py", "# /// script\n# dependencies = [\n# ///\n", "does not parse as TOML"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_named_and_counts_as_unread(tmp_path, name, content, reason):
    project = read_with_script(tmp_path, {name: content})
    assert reason in project.problems[0].reason and project.unread == (name,)


def test_what_is_not_read_is_named(tmp_path):
    files = {"requirements.txt": "-r https://me:hunter2@example.org/r.txt", "pixi.toml": ""}
    assert read(tmp_path, files).unread == (
        "the remote file at requirements.txt:1",
        "pixi.toml, whose format envdoctor does not know",
    )


def test_a_compiled_list_stands_for_its_source(tmp_path):
    files = {"requirements.in": "a", "requirements.txt": "a==1", "requirements-dev.in": "b"}
    assert listing(read(tmp_path, files)) == [("a==1", 1, "main"), ("b", 1, "optional")]


def test_a_pipfile_is_main_unless_another_file_serves_too(tmp_path):
    text = PIPFILE + "[dev-packages]\ntester = '1.0'\n[requires]\npython_version = '3.8'\n"
    assert listing(read(tmp_path, {"Pipfile": text})) == [
        ("app>=1", 6, "main"),
        ("win", 7, "main"),
        ("tester==1.0", 13, "optional"),
        ("python==3.8.*", 15, "optional"),
    ]
    assert read(tmp_path, {"requirements.txt": "other"}).named("app").role == "alternative"


def test_a_lock_without_groups_does_not_ask_for_development_tools(tmp_path):
    lines = POETRY_LOCK.replace("tester", "pytest-cov").split("\n")
    text = "\n".join(line for line in lines if not line.startswith("groups"))
    assert listing(read(tmp_path, {"poetry.lock": text})) == [("app", 2, "main")]
    manifest = {"pyproject.toml": "[tool.poetry.group.dev.dependencies]\napp = '*'"}
    assert listing(read(tmp_path, manifest)) == [("app", 2, "optional")]


def test_a_large_lock_is_read_quickly(tmp_path):
    wheel = f'    {{ url = "https://example.org/{"a" * 150}.whl", hash = "sha256:{"0" * 64}" }},\n'
    entry = '[[package]]\nname = "p{}"\nversion = "1"\nwheels = [\n{}]\n'
    text = UV_LOCK + "".join(entry.format(number, wheel * 40) for number in range(400))
    started = time.process_time()
    (lock,) = read(tmp_path, {"uv.lock": text}).locks
    assert len(text) > 4_000_000 and len(lock.packages) > 400 and time.process_time() - started < 1


def test_a_scripts_own_block_counts_in_the_projects_place(tmp_path):
    project = read_with_script(tmp_path, {"train.py": SCRIPT, "requirements.txt": "other"})
    assert listing(project) == [("app>=1", 4, "main"), ("win", 5, "main")]


@pytest.mark.parametrize(
    "code",
    [
        f'TEMPLATE = """\n{SCRIPT}"""\n',
        "# /// script\n# [tool.ruff]\n# ///\n",
        "x = 1  # /// script",
    ],
)
def test_other_blocks_leave_the_project_in_force(tmp_path, code):
    project = read_with_script(tmp_path, {"train.py": code, "requirements.txt": "other"})
    assert listing(project) == [("other", 1, "main")] and not project.unread


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("conda.yaml", "alternative"),
        ("conda-env.yml", "alternative"),
        ("yolo.yml", "alternative"),
        ("environments/cuda.yml", "alternative"),
        ("docs_env.yml", "optional"),
    ],
)
def test_a_conda_file_is_known_by_its_content(tmp_path, name, role):
    assert read(tmp_path, {name: CONDA}).named("app").role == role


def test_other_yaml_is_not_taken_for_condas(tmp_path):
    files = {
        "env.yaml": "defaults:\n  - base\nname: x\ndependencies:\n  - python\n",
        "envs/cartpole.yaml": "name: cartpole\ndependencies:\n  - gym\n",
        "envs/camera.yaml": "name: camera\nchannels: 3\n",
        "Chart.yaml": "apiVersion: v2\nname: x\ndependencies:\n  - name: redis\n",
        "requirements.yaml": "dependencies:\n  - name: python\n    version: 1.0\n",
        "ci.yml": "test:\n  dependencies:\n    - build\n  script:\n    - python x.py\n",
        "pubspec.yaml": "name: x\ndependencies:\n  http: ^1.0\n",
        ".pre-commit-config.yaml": "repos:\n  - repo: local\n",
        "broken.yml": "{{ template }}: [",
    }
    project = read(tmp_path, files)
    assert not (project.requirements or project.problems or project.unread)


def test_among_many_yaml_files_few_are_opened(tmp_path, monkeypatch):
    opened, original = [], conda_files.text_or_empty
    monkeypatch.setattr(conda_files, "text_or_empty", lambda *a: opened.append(a) or original(*a))
    files = {f"run{number}.yaml": "lr: 1" for number in range(100)}
    assert read(tmp_path, {**files, "my_env.yml": CONDA}).named("app") and len(opened) == 1


def test_a_project_without_these_files_loads_none_of_their_readers(tmp_path):
    read(tmp_path, {"requirements.txt": "a", "train.py": "", "config.yaml": "lr: 1"})
    code = (
        "import pathlib, sys; from envdoctor.project import read_project\n"
        "folder = pathlib.Path(sys.argv[1]); read_project(folder, {}, folder / 'train.py')\n"
        "print(*(n for n in sys.modules if n.startswith(('envdoctor.facts.project.', 'yaml'))))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).split()
    expected = {"collector", "discovery", "model", "pip_files"}
    assert {name.rpartition(".")[2] for name in loaded} == expected
