import contextlib
import os
import socket
import subprocess
import sys
from os import access
from pathlib import Path
from typing import NamedTuple

import pytest

import envdoctor
from envdoctor import (
    CannotTell,
    Children,
    Fix,
    Install,
    Interpreter,
    NotApplicable,
    Packages,
    Summary,
    System,
    check,
    load_table,
    note,
    warning,
)
from envdoctor.testing import (
    RuleBroken,
    make_children,
    make_distribution,
    make_interpreter,
    make_packages,
    make_settings,
    make_system,
    run_check,
    run_probe,
)


@check("toy.six")
def needs_six(packages: Packages, python: Interpreter | None):
    yield Summary(f"six on {python.full_version if python else 'no Python'}")
    if "six" not in packages:
        yield warning("see https://me:hunter2@x.org", subject="six", fixes=[Install("six")])


def doing(action):
    @check("toy.act")
    def act():
        with contextlib.suppress(BaseException):
            action()
        yield note("done")

    return act


def test_facts_are_matched_by_type_and_an_optional_one_may_be_left_out():
    six = make_packages("Six==1.16", make_distribution("a", requires=["six"]))
    assert run_check(needs_six, six)[:3] == ("ok", "six on no Python", ())
    given = make_interpreter("3.8.2"), make_system(), six
    assert run_check(needs_six, *given).summary == "six on 3.8.2"
    with pytest.raises(TypeError, match="needs_six needs a Packages for `packages`"):
        run_check(needs_six)


def test_findings_are_vetted_and_keep_their_wishes():
    outcome = run_check(needs_six, make_packages())
    assert (outcome.status, outcome.keys) == ("warning", ["toy.six:six"])
    assert "hunter2" not in outcome.summary
    assert outcome.findings[0].fixes[0].wishes == (Install("six"),)
    accepted = make_settings(ignore=("toy.six:six",))
    assert run_check(needs_six, make_packages(), accepted).status == "ok"


def test_a_check_may_stop_early_but_its_crash_is_raised():
    def raising(failure):
        def function():
            raise failure

        return check("toy.stop")(function)

    assert run_check(raising(NotApplicable("no GPU")))[:2] == ("skipped", "no GPU")
    assert run_check(raising(CannotTell("too new")))[:2] == ("unknown", "too new")
    with pytest.raises(KeyError):
        run_check(raising(KeyError()))


@pytest.mark.parametrize(
    ("name", "action"),
    [
        ("open", lambda: Path(__file__).read_text()),
        ("open", lambda: envdoctor.text_or_empty(__file__)),
        ("stat", lambda: Path("absent").exists()),
        ("lstat", lambda: os.path.realpath(__file__)),
        ("access", lambda: access(__file__, os.R_OK)),
        ("readlink", lambda: os.readlink(__file__)),
        ("listdir", lambda: os.listdir()),
        ("scandir", lambda: os.scandir().close()),
        ("subprocess.Popen", lambda: subprocess.run(["true"])),
        ("socket.socket", lambda: socket.socket().close()),
    ],
)
def test_io_in_a_check_is_named_though_the_check_catches_everything(name, action):
    with pytest.raises(RuleBroken, match=rf"{name}\(\) at .*test_testing.py:\d+"):
        run_check(doing(action))


def test_imports_and_tables_are_allowed(tmp_path, monkeypatch):
    (tmp_path / "table.toml").write_text("a = 1")
    (tmp_path / "imported_late.py").write_text("open(__file__).close()")
    monkeypatch.syspath_prepend(tmp_path)
    assert run_check(doing(lambda: load_table(tmp_path / "table.toml"))).status == "ok"
    assert run_check(doing(lambda: __import__("imported_late"))).status == "ok"


def test_a_probe_can_start_a_child(monkeypatch):
    def ask(children: Children) -> str:
        return children.run([sys.executable, "-c", "import os; print(os.environ['WHO'])"]).stdout

    monkeypatch.setenv("WHO", "the test")
    assert run_probe(ask, make_children()) == "the test\n"
    assert run_probe(ask, make_children({**os.environ, "WHO": "given"})) == "given\n"
    assert run_probe(ask, make_children(timeout=0)) == ""


class Holder:
    def __init__(self, held):
        self.held, self.itself = held, self


class Nested(NamedTuple):
    inside: dict


@pytest.mark.parametrize("held", [Fix("Do it"), note("Seen")])
def test_a_probe_may_hold_no_finding_or_fix_at_any_depth(held):
    def gather(system: System) -> Nested:
        return Nested({"a": [Holder({held if system.is_root else Fix})]})

    assert run_probe(gather, make_system(is_root=False)).inside
    with pytest.raises(RuleBroken, match=f"Nested holds a {type(held).__name__}"):
        run_probe(gather, make_system())
