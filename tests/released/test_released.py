"""What a release offered to programs is still there. Additions are allowed."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.released import interface
from tests.released.finding_keys import WITNESSED, lost_keys
from tests.support.plugins import own_envdoctor
from tests.support.tools import PROJECT
from tests.support.wheels import install_wheel

RELEASED = json.loads(Path(__file__).with_name("1eab135.json").read_text())


def test_every_public_name_keeps_its_parameters_and_field_order():
    current = interface.public_names()
    assert sorted(RELEASED["names"].keys() - current.keys()) == []
    for name, released in RELEASED["names"].items():
        now = current[name]
        assert set(released.get("choices", ())) <= set(now.get("choices", ())), name
        assert released.get("value") == now.get("value"), name
        if "parameters" in released:
            assert accepts_the_same_calls(released["parameters"], now["parameters"]), (name, now)


def accepts_the_same_calls(released, now):
    def positional(parameters):
        return [written for written in parameters if ":" not in written.partition("=")[0]]

    kept_order = positional(now)[: len(positional(released))] == positional(released)
    additions = set(now) - set(released)
    return kept_order and set(released) <= set(now) and all("=" in new for new in additions)


@pytest.mark.parametrize(
    "changed",
    [["b", "a=1", "c:=2"], ["a", "c:=2"], ["a", "b=1", "new", "c:=2"], ["a", "b=2", "c:=2"]],
)
def test_the_comparison_notices_a_break(changed):
    assert accepts_the_same_calls(["a", "b=1", "c:=2"], ["a", "b=1", "new=0", "c:=2", "d:=3"])
    assert not accepts_the_same_calls(["a", "b=1", "c:=2"], changed)


def test_every_flag_and_check_id_is_kept():
    current = interface.flags()
    for command, released in RELEASED["flags"].items():
        assert set(released) <= set(current[command]), command
    assert set(RELEASED["checks"]) <= set(interface.check_ids())


def test_every_witness_of_a_finding_key_is_one_test():
    collecting = [sys.executable, "-m", "pytest", "--collect-only", "-q", "tests"]
    listing = subprocess.run(collecting, cwd=PROJECT, capture_output=True, text=True, check=True)
    names = [line.partition("::")[2] for line in listing.stdout.splitlines()]
    assert [witness for witness in WITNESSED if names.count(witness) != 1] == []


def test_a_witness_notices_a_changed_key():
    for witness, keys in WITNESSED.items():
        assert lost_keys(witness, [key.replace("*", "/a/folder") for key in keys]) == []
        assert lost_keys(witness, [key.replace(":", ":new-") for key in keys]) == keys


PLUG_IN = """
from pathlib import Path
from envdoctor import check, warning
from envdoctor.frameworks import Adapter, Build

@check("extra.seen")
def seen():
    yield warning("seen")

def read(installed, context):
    return Build("toy", "Toy", installed[0], Path(), "cpu")

adapter = Adapter(("toy",), read)
"""
SIGNATURE = """
blame = "code"

[toy-gave-up]
match = ["the toy gave up"]
cause = "The toy gave up"
example = "the toy gave up"
source = "toy"
"""
ENTRY_POINTS = """
[envdoctor.checks]
extra = extra
[envdoctor.frameworks]
extra = extra:adapter
[envdoctor.signatures]
extra = extra
"""


def test_every_entry_point_group_is_loaded(shell):
    install_wheel(shell, shell.venv(), "toy")
    files = {"extra/__init__.py": PLUG_IN, "extra/other.toml": SIGNATURE}
    entry_points = {"entry_points.txt": ENTRY_POINTS}
    install_wheel(shell, own_envdoctor(shell), "extra", files=files, extra=entry_points)

    report = shell.check(only="extra,gpu.build")
    assert report.only_fault("extra.seen")
    assert "Toy 1.0" in report.summary["gpu.build"]
    explained = shell.envdoctor("explain", "--json", "-", stdin=b"RuntimeError: the toy gave up\n")
    assert json.loads(explained.stdout)["diagnoses"][0]["id"] == "toy-gave-up"


def test_a_journal_of_format_1_opens(shell):
    venv = shell.venv()
    shutil.copytree(PROJECT / "tests/repair/journal-format-1", venv.folder / ".envdoctor")
    undoing = shell.envdoctor("fix", "--undo", "--dry-run")
    assert "moved.pth" in undoing.stdout and "rewritten.pth" in undoing.stdout, undoing


def test_a_report_of_schema_1_opens_and_keeps_its_fields(shell):
    sample = PROJECT / "tests/comparison/schema-1.json"
    assert shell.envdoctor("diff", sample, sample).succeeded

    shell.venv()
    shell.write("copy.py")
    released, now = json.loads(sample.read_text()), shell.check(only="python").json
    assert now["schema"] == 1 and released.keys() <= now.keys()
    for part in ("checks", "findings"):
        assert released[part][0].keys() <= now[part][0].keys()
