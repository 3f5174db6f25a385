import time

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.project.test_reading import listing, read

HEAD = "import os, re, sys\nfrom pathlib import Path\nfrom setuptools import setup\n"
LISTS = {
    "needs/run.txt": "# why\na>=1  # here\n\n-r more.txt\n",
    "needs/more.txt": "b\n",
    "needs/plain.txt": "a>=1\n# why\n\nb\n",
}


def by_role(project, role):
    assert not project.problems
    return sorted({str(line.spec) for line in project.requirements if line.role == role})


def read_setup(folder, code):
    return read(folder, {**LISTS, "setup.py": HEAD + code})


@pytest.mark.parametrize(
    "code",
    [
        "setup(install_requires=['a>=1', 'b'])",
        "setup(install_requires='''\n a>=1\n b  # why\n''')",
        "A: list = ['a>=1']\nB = ('b',)\nsetup(install_requires=A + [*B])",
        "r = []\nr += ['a>=1']\nsame = r\nsame.extend(['b', 'c'])\nr.remove('c')\n"
        "print(f'{r}')\nsetup(install_requires=r)",
        "k = dict(name='x')\nk['install_requires'] = ['a>=1']\nk['install_requires'].append('b')\n"
        "def main():\n setup(**k)\nif __name__ == '__main__':\n main()",
        "V = '1'\nsetup(install_requires=[f'a>={V}', '%s' % '{}'.format('b')])",
        "_d = ['a>=1', 'b', 'c<2']\n"
        "d = {n: w for w, n in (re.findall(r'^(([^<>=]+)(?:[<>=].*)?$)', x)[0] for x in _d)}\n"
        "def pick(*names):\n return [d[n] for n in names]\n"
        "setup(install_requires=[d['a']] + pick('b'))",
        "setup(install_requires=open('needs/plain.txt').read().splitlines())",
        "setup(install_requires=(Path(__file__).parent / 'needs' / 'plain.txt').read_text())",
        "here = os.path.dirname(os.path.abspath(__file__))\n"
        "try:\n with open(os.path.join(here, 'needs', 'plain.txt')) as f:\n"
        "  r = list(filter(None, map(str.strip, f)))\nexcept OSError:\n r = []\n"
        "setup(install_requires=r)",
        "def lines(name):\n for line in open('needs/' + name):\n"
        "  line = line.split('#')[0].strip()\n  if not line:\n   continue\n"
        "  if line.startswith('-r'):\n   yield from lines(line[3:])\n  else:\n   yield line\n"
        "setup(install_requires=list(lines('run.txt')))",
        "import pkg_resources as p\n"
        "setup(install_requires=[str(r) for r in p.parse_requirements(open('needs/plain.txt'))])",
        "try:\n from setuptools import setup\nexcept ImportError:\n"
        " from distutils.core import setup\nsetup(install_requires=['a>=1', 'b'], **others())",
    ],
    ids=lambda code: code[:30],
)
def test_the_usual_indirections_are_followed(tmp_path, code):
    project = read_setup(tmp_path, code)
    assert by_role(project, "main") == ["a>=1", "b"] and not project.unread


@pytest.mark.parametrize(
    "change",
    [
        "if sys.platform == 'win32':\n r.append('b')",
        "r += ['b'] if os.getenv('X') else []",
        "os.getenv('X') and r.append('b')",
        "if gpu():\n r = ['a', 'b']\nelse:\n r = ['a', 'c']",
        "try:\n import b\nexcept ImportError:\n r.append('b')",
        "try:\n import torch\n r.append('b')\nexcept ImportError:\n pass",
        "r.append('b')\nif os.getenv('X'):\n r.remove('b')",
        "def add():\n if slim():\n  return\n r.append('b')\nadd()",
        "def add():\n global r\n r = r + ['b']\nif full():\n add()",
        "for x in ['b']:\n if has(x):\n  continue\n r.append(x)",
        "for x in ['c', 'b']:\n if has(x):\n  break\n r.append(x)",
        "r += [x for x in ['b'] if not has(x)]",
        "r = {'cpu': ['a'], 'gpu': ['a', 'b']}['gpu'] if gpu() else ['a']",
    ],
    ids=lambda code: code[:30],
)
def test_what_only_a_run_would_tell_is_optional(tmp_path, change):
    project = read_setup(tmp_path, f"r = ['a']\n{change}\nsetup(install_requires=r)")
    assert by_role(project, "main") == ["a"] and "b" in by_role(project, "optional")
    assert project.unread == (
        "part of setup.py's install_requires, which only running it would show",
    )


@pytest.mark.parametrize(
    "code",
    [
        "from info import NEEDS\nsetup(install_requires=NEEDS)",
        "from info import KEYWORDS\nsetup(**KEYWORDS)",
        "r = ['a']\nprune(r)\nsetup(install_requires=r)",
        "k = {'install_requires': ['a']}\nk.update(site())\nsetup(**k)",
        "r = ['a']\nif x:\n del r[0]\nsetup(install_requires=r)",
        "if x:\n setup(install_requires=['a'])\nelse:\n setup(name='slim')",
        "setup(install_requires=['a==' + version()])",
        "setup(install_requires=open('../outside.txt').readlines())",
        "class Build:\n def go(self):\n  setup(install_requires=['a'])\nBuild().go()",
        "print 'old'\nsetup(install_requires=['a'])",
        "r = ['a']\n" + "r = r + r\n" * 60 + "setup(install_requires=r)",
        "r = 'ab'\n" + "r = r.replace('a', r + r)\n" * 60 + "setup(install_requires=r)",
        "def f(x):\n return f(x) + f(x) + f(x) + f(x)\nsetup(install_requires=f(1))",
        f"setup(install_requires=re.findall('(a+)+$', '{'a' * 50}!'))",
        "setup(install_requires=" + "[" * 500 + "]" * 500 + ")",
    ],
    ids=lambda code: code[:30],
)
def test_what_cannot_be_followed_is_named_and_asks_for_nothing(tmp_path, code):
    (tmp_path / "outside.txt").write_text("a")
    (folder := tmp_path / "project").mkdir()
    started = time.process_time()
    project = read_setup(folder, code)
    assert time.process_time() - started < 5
    assert not by_role(project, "main") and "setup.py" in project.unread[0]


def test_nothing_in_setup_py_is_run(tmp_path):
    mark = tmp_path / "ran"
    read_setup(tmp_path, f"open('{mark}', 'w').write('x')\nPath('{mark}').touch()\nsetup(name='x')")
    assert not mark.exists()


SETUP_PY = """\
# café
from setuptools import setup
setup(
    name="Own",
    python_requires=">= 3.8",
    install_requires=["a>=1"],
    extras_require={
        ':python_version < "3.8"': ["b"],
        'gpu:sys_platform == "linux"': ["c", "own[x]"],
    },
)
"""
SETUP_CFG = """\
# café
[metadata]
name = Own
[options]
python_requires = >= 3.8
install_requires = a>=1
    # why
    b; python_version < "3.8"
[options.extras_require]
gpu = c; own[x]
"""


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text", "last"),
    [("Setup.py", SETUP_PY, 9), ("SETUP.CFG", SETUP_CFG, 10)],
    ids=["py", "cfg"],
)
def test_extras_markers_and_python_are_read_however_saved(tmp_path, name, text, last, encoding):
    project = read(tmp_path, {name: text.replace("\n", "\r\n").encode(encoding)})
    expected = [("python>=3.8", 5, "main"), ("a>=1", 6, "main"), ("b", 8, "main")]
    assert listing(project) == [*expected, ("c", last, "optional")]
    assert project.named("b").spec.marker == 'python_version < "3.8"' and not project.unread


def test_a_requirement_from_a_list_keeps_its_place_and_the_lists_index(tmp_path):
    code = "setup(install_requires=[r for r in open('run.txt') if r[0] != '-'])"
    project = read(tmp_path, {"setup.py": code, "run.txt": "-i https://example.org/own\na"})
    line = project.named("a")
    assert (line.file.name, line.line, line.role) == ("run.txt", 2, "main")
    assert project.index_options[line.root] == ("--index-url", "https://example.org/own")


def test_setup_cfg_may_name_files(tmp_path):
    text = "[options]\ninstall_requires = file: needs/plain.txt, needs/more.txt"
    assert by_role(read(tmp_path, {**LISTS, "setup.cfg": text}), "main") == ["a>=1", "b"]


def test_the_file_that_installers_obey_wins(tmp_path):
    files = {"setup.cfg": SETUP_CFG, "setup.py": "setup(install_requires=['from-py'])"}
    assert by_role(read(tmp_path, files), "main") == ["from-py", "python>=3.8"]
    files = {"pyproject.toml": "project.dependencies = ['from-toml']"}
    assert by_role(read(tmp_path, files), "main") == ["from-toml"]


@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": "from setuptools import setup\nsetup()\n"},
        {"setup.py": "def setup(rank):\n    pass\n"},
        {"setup.py": "import logging\nlogging.setup(level=1)\n"},
        {"setup.cfg": "[flake8]\nnot a setting\n"},
    ],
)
def test_look_alikes_give_nothing(tmp_path, files):
    project = read(tmp_path, files)
    assert not (project.requirements or project.problems or project.unread)


FORMS = (
    "[{0},*{1}] ({0}+{1}) {0}[{1}] {0}[{1}:] {{{0}:{1}}} {{**{0}}} ({0}%{1}) ({0}/{1}) "
    "({0}|{1}) ({0}<{1}) f({0},*{1}) dict({0},**{1}) sum({0},{1}) map({0},{1}) open({0}) "
    "sorted({0}) zip({0},{1}) ({0}).join({1}) ({0}).update({1}) ({0}).pop({1}) "
    "({0}).get({0},{1}) ({0}).append({1}) ({0}).format({1}) re.split({0},{1})"
)
VALUES = st.recursive(
    st.sampled_from(["r", "d", "x", "'a'", "'b>1'", "0", "None", "f", "[]", "Path('.')"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(FORMS.split()),
        inner,
        inner,
    ),
    max_leaves=6,
)


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@settings(max_examples=200)
@given(VALUES, VALUES, st.sampled_from(["install_requires", "extras_require", "python_requires"]))
def test_any_expression_is_followed_without_a_crash(tmp_path_factory, first, second, keyword):
    code = f"r = ['a']\nd = {{'k': r}}\ndef f(a, *b):\n return a\nr += {first}\n"
    read(tmp_path_factory.mktemp("any"), {"setup.py": f"{HEAD}{code}setup({keyword}={second})"})


STEPS = st.recursive(
    st.builds(
        str.format,
        st.sampled_from(
            ["r.append('{}')", "r = ['{}']", "r = r + ['{}']", "r = [x for x in r if x != '{}']"]
        ),
        st.sampled_from("abc"),
    )
    | st.sampled_from(["return r", "if 'a' in r:\n r.remove('a')"]),
    lambda inner: st.builds(
        lambda form, *parts: form.format(*(part.replace("\n", "\n ") for part in parts)),
        st.sampled_from(
            [
                "if P:\n {}\nelse:\n {}",
                "if True:\n {}\n {}",
                "for _ in [1, 2]:\n {}\n if Q:\n  break\n {}",
                "for _ in [1, 2]:\n {}\n if P:\n  continue\n {}",
                "try:\n may_fail()\n {}\nexcept KeyError:\n {}",
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=6,
)


@settings(max_examples=150)
@given(STEPS)
@example("for _ in [1]:\n r.append('b')\n if P:\n  continue\n return r\nr = ['a']")
def test_a_main_requirement_is_one_in_every_run(tmp_path_factory, steps):
    body = steps.replace("\n", "\n ")
    code = f"def f():\n r = ['a']\n {body}\n return r\nsetup(install_requires=f())"
    main = set(by_role(read(tmp_path_factory.mktemp("runs"), {"setup.py": code}), "main"))
    for bits in range(8):
        found = {}
        may_fail = set().pop if bits & 4 else list
        exec(code, {"setup": found.update, "P": bits & 1, "Q": bits & 2, "may_fail": may_fail})
        assert main <= set(found["install_requires"])


CFG_PIECES = [*"\n =:;[]%#a\0", "\n  ", "file:", "install_requires", "python_requires", "%(a)s"]


@given(st.lists(st.sampled_from(CFG_PIECES), max_size=12).map("".join))
def test_any_setup_cfg_is_read_or_named(tmp_path_factory, text):
    project = read(tmp_path_factory.mktemp("any"), {"setup.cfg": f"[options]\n{text}"})
    assert all(line.name and line.line > 0 for line in project.requirements)
