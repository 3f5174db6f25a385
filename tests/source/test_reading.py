import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envdoctor.facts.source.flow import statements
from envdoctor.facts.source.parsing import parse, parse_for_imports, skeleton
from envdoctor.facts.source.path_edits import PathEdits
from envdoctor.source import Certainty, SourceFile, uses_in

CERTAIN, POSSIBLE, GUARDED = Certainty.CERTAIN, Certainty.POSSIBLE, Certainty.GUARDED
BLOCKS = [
    ("import x", CERTAIN),
    ("class A:\n    import x", CERTAIN),
    ("if __name__ == '__main__':\n    import x", CERTAIN),
    ("def main():\n    import x\nif __name__ == '__main__':\n    sys.exit(main())", CERTAIN),
    ("try:\n    import x\nexcept KeyboardInterrupt:\n    pass", CERTAIN),
    ("with warnings.catch_warnings():\n    import x", CERTAIN),
    ("if a:\n    def f():\n        return\nimport x", CERTAIN),
    ("def later():\n    import x", POSSIBLE),
    ("def main():\n    if done:\n        return\n    import x\nmain()", POSSIBLE),
    ("if args.plot:\n    import x", POSSIBLE),
    ("for a in b:\n    import x", POSSIBLE),
    ("try:\n    import x\nexcept (ImportError, OSError):\n    pass", GUARDED),
    ("try:\n    f()\nexcept ImportError:\n    import x", GUARDED),
    ("with suppress(ImportError):\n    import x", GUARDED),
    ("if typing.TYPE_CHECKING:\n    import x", GUARDED),
    ("if sys.platform == 'win32':\n    pass\nelse:\n    import x", GUARDED),
    ("if sys.platform != 'win32':\n    sys.exit(0)\nimport x", GUARDED),
]
FUNCTIONS = [
    "@cached\ndef f(\n    a,\n):\n    a += 1\n\n\n    return a\n",
    "class B:\n    def f(self):\n        a = 1\n# aside\n        return a",
    "def f():\n    return '''\nimport in_a_string\n'''",
    "text = '''\ndef f():\n    pass'''",
]
OTHER_SYNTAX = [
    "print 'old', `x`, 0777",
    "try:\n\tpass\nexcept A, b:\n        pass",
    "type Pair[T] = tuple[T, T]",
    "def first[T](\n    items: T,  # (\n) -> T:\n    return f'{items['a']}'",
    "s = t'''\nimport in_a_string\n'''",
    "lazy import y",
]


def imports(tree):
    steps = statements(tree, is_script=True)
    return [(s.names[0].name, s.lineno, sure) for s, sure in steps if isinstance(s, ast.Import)]


@pytest.mark.parametrize(("code", "certainty"), BLOCKS)
def test_certainty_of_an_import(code, certainty):
    assert [sure for _, _, sure in imports(parse(code))] == [certainty]


@given(st.lists(st.sampled_from(BLOCKS), max_size=4), st.sampled_from(OTHER_SYNTAX))
def test_syntax_of_another_python_changes_no_import(blocks, foreign):
    code = "\n".join(block for block, _ in blocks)
    padding = "\n" * (foreign.count("\n") + 1)
    assert imports(parse(f"{foreign}\n{code}")) == imports(parse(padding + code))


@given(st.text("ab:'\"\\\n\t #()[]=\0") | st.text())
def test_any_text_is_read_without_an_exception(text):
    assert isinstance(skeleton(text), str)
    assert isinstance(uses_in(SourceFile(None, "a.py", text, CERTAIN, True)), list)


@given(st.lists(st.sampled_from([block for block, _ in BLOCKS] + FUNCTIONS), max_size=6))
def test_emptying_functions_changes_no_import(blocks):
    code = "\n".join(blocks)
    assert imports(parse_for_imports(code)) == imports(parse(code))


@pytest.mark.parametrize(
    ("code", "folders"),
    [
        ("sys.path.append('..')", ("/",)),
        ("sys.path.insert(0, osp.dirname(osp.dirname(osp.abspath(__file__))))", ("/job",)),
        (
            "ROOT = Path(__file__).resolve().parents[1]\nsys.path.append(str(ROOT / 'a'))",
            ("/job/a",),
        ),
        ("sys.path.extend([os.getcwd() + '/a', 'b'])", ("/here/a", "/here/b")),
        ("sys.path.append(os.environ['ROOT'])", None),
        ("sys.path = ['a'] + sys.path", None),
    ],
)
def test_edits_of_sys_path(code, folders):
    edits = PathEdits("/job/tools/train.py", "/here")
    assert [edits.made_by(each) for each in parse(code).body][-1].folders == folders
