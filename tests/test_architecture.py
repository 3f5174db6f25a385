"""The rules of the layout that pyproject.toml's import contracts cannot state."""

import ast
import functools
import graphlib
import re

import grimp

from envdoctor.engine.catalogue import built_in_ids
from tests.support.tools import PROJECT

CHECKS = "checks/envdoctor_checks"
COMMAND_MAKERS = {"install", "uninstall", "reinstall", "conda_install", "sequence"}


def nodes_in(*folders):
    """Each node of their syntax trees, with its file."""
    for folder in folders:
        files = sorted((PROJECT / folder).rglob("*.py"))
        assert files, folder
        for file in files:
            name = file.relative_to(PROJECT).as_posix()
            yield from ((name, node) for node in ast.walk(ast.parse(file.read_bytes())))


def imported_names(*folders):
    for file, node in nodes_in(*folders):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("envdoctor"):
            yield from ((file, node.module, alias.name) for alias in node.names)


@functools.cache
def imports():
    """By module, also those inside functions and under TYPE_CHECKING."""
    graph = grimp.build_graph("envdoctor", "envdoctor_checks", cache_dir=None)
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def area_of(module):
    return re.match(r"\w+(\.facts)?(\.\w+)?", module)[0]


def test_no_modules_import_each_other_in_a_cycle():
    graphlib.TopologicalSorter(imports() | {"envdoctor": ()}).prepare()


def test_envdoctor_does_not_go_round_its_layers_through_its_own_face():
    assert [
        (file, name)
        for file, module, name in imported_names("envdoctor")
        if module == "envdoctor" and name != "__version__" and f"envdoctor.{name}" not in imports()
    ] == []


def test_no_check_imports_another():
    def check_of(module):
        return ".".join(module.split(".")[1:3]) if module.startswith("envdoctor_checks.") else None

    ids = built_in_ids()
    pairs = [(module, other) for module, others in imports().items() for other in others]
    assert [(a, b) for a, b in pairs if check_of(b) in ids and check_of(a) != check_of(b)] == []


def test_no_private_name_is_imported_from_another_area():
    assert [
        (file, name)
        for file, module, name in imported_names("envdoctor", CHECKS)
        if re.match("_[^_]", name)
        and area_of(module) != area_of(file.removeprefix("checks/").replace("/", "."))
    ] == []


def test_the_engine_names_no_check():
    named = re.compile(rf"({'|'.join(map(re.escape, built_in_ids()))})\b")
    nodes = nodes_in(*(f"envdoctor/{part}" for part in ("engine", "model", "jobs", "output")))
    texts = ((file, str(node.value)) for file, node in nodes if isinstance(node, ast.Constant))
    assert [(file, text) for file, text in texts if named.search(text)] == []


def test_facts_make_no_finding_and_no_fix():
    judging = {"Fix", "Finding", "Installer", "error", "warning", "note", "wish"}
    assert [entry for entry in imported_names("envdoctor/facts") if entry[2] in judging] == []


def test_checks_leave_the_installers_commands_to_the_planner():
    assert [
        (file, node.lineno)
        for file, node in nodes_in(CHECKS)
        if isinstance(node, ast.Attribute)
        and node.attr in COMMAND_MAKERS
        and "installer" in ast.unparse(node.value).lower()
    ] == []
