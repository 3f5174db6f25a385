import shutil

import psutil
import pytest

from tests.support.plugins import install_plugin, own_envdoctor
from tests.support.shell import Report
from tests.support.tools import BIN, PROJECT, need

HEAD = "import os, subprocess, sys, time\nfrom envdoctor import *\n"


@pytest.fixture
def plug_in(shell):
    shell.venv()
    home = own_envdoctor(shell)
    return lambda source, name="extra": install_plugin(shell, home, name, HEAD + source)


def test_the_documented_example_installs_and_reports(shell):
    shell.venv()
    home = own_envdoctor(shell)
    example = shutil.copytree(PROJECT / "docs/examples/plugin", shell.root / "plugin")
    shell.use_index()
    installed = shell.call(need("uv"), "pip", "install", "--python", home.python, example)
    assert installed.succeeded, installed

    assert "data.checkpoints" in shell.envdoctor("list").stdout
    shell.write("checkpoints/real.pt", b"PK\x03\x04")
    assert shell.check(only="data").summary == {"data.checkpoints": "no Git LFS pointers"}
    shell.write("checkpoints/best.pt", "version https://git-lfs.github.com/spec/v1\n")
    assert shell.check(only="data").only_fault("data.checkpoints").key.endswith(":best.pt")
    assert shell.envdoctor("healthcheck").stdout.startswith("unhealthy: data.checkpoints")


def test_the_manual_shows_the_example_as_it_is():
    for file in ("envdoctor_lfs.py", "test_lfs.py"):
        example = (PROJECT / "docs/examples/plugin" / file).read_text()
        assert example in (PROJECT / "docs/plugins.md").read_text()


def test_the_manuals_own_tests_pass(shell):
    shutil.copytree(PROJECT / "docs/examples/plugin", shell.folder, dirs_exist_ok=True)
    api = (PROJECT / "docs/api.md").read_text()
    shell.write("test_api.py", api.partition("```python")[2].partition("```")[0])
    assert "2 passed" in shell.call(BIN / "pytest", "-q").stdout


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("raise KeyError('oops')", "KeyError: 'oops'"),
        ("sys.exit(3)", "SystemExit"),
        ("yield 'a string'", "must yield findings"),
        ("yield error('x', fixes=['not a Fix'])", "must be a Fix"),
        ("yield error('x', fixes=[Fix('y', ['git', 'pull'])])", "command must be a str"),
        ("yield error('x', symptom_of=[None])", "effect must be a str"),
        ("raise CannotTell('no idea')", "no idea"),
    ],
)
def test_a_check_that_fails_costs_one_line(shell, plug_in, body, reason):
    plug_in(f"@check('extra.bad')\ndef bad():\n    print('noise')\n    {body}\n")
    report = shell.check(only="extra,python.interpreter")
    assert report.status == {"python.interpreter": "ok", "extra.bad": "unknown"}
    assert reason in report.summary["extra.bad"]
    assert report.exit == 0


@pytest.mark.parametrize("source", ["import nothing_like_it", "time.sleep(600)", "x = 1"])
def test_a_plug_in_that_does_not_load_costs_one_line(shell, plug_in, source):
    plug_in(source)
    report = shell.check("--timeout", "4", "--strict", only="plugin,python.interpreter")
    assert report.status["plugin.extra"] == "unknown"
    assert report.exit == 1


def test_a_check_that_hangs_leaves_no_process_behind(shell, plug_in):
    plug_in(
        "@check('extra.stuck')\ndef stuck():\n"
        "    child = subprocess.Popen(['sleep', '600'], start_new_session=True)\n"
        "    yield note(str(child.pid))\n"
        "    child.wait()\n"
    )
    report = shell.check("--timeout", "4", only="extra")
    assert report.status == {"extra.stuck": "unknown"}
    pid = int(report.notes[0].message)
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_a_check_that_warns_and_then_hangs_says_so(shell, plug_in):
    plug_in("@check('extra.stuck')\ndef stuck():\n    yield warning('odd')\n    time.sleep(600)\n")
    report = shell.check("--timeout", "3", only="extra")
    assert report.summary == {"extra.stuck": "odd; it did not finish: no answer within 3 s"}
    assert "extra.stuck (no answer within 3 s)" in report.not_tried


def test_a_check_that_hangs_spares_the_shells_own_jobs_and_the_report(shell, plug_in):
    plug_in(
        "@check('extra.stuck')\ndef stuck():\n"
        "    while True:\n        print('waiting', flush=True)\n        time.sleep(0.001)\n"
    )
    python = shell.root / "envdoctor-home/bin/python"
    line = f"{python} -m envdoctor check --json --only extra --timeout 3"
    outcome = shell.call("bash", "-c", f"sleep 600 >&- 2>&- & echo $! > pid; exec {line}")
    job = psutil.Process(int((shell.folder / "pid").read_text()))
    was = job.status()
    job.kill()
    assert was != psutil.STATUS_ZOMBIE
    assert Report(outcome).status == {"extra.stuck": "unknown"}


def test_a_probe_runs_once_and_only_when_wanted(shell, plug_in):
    plug_in(
        "class Fact: pass\n"
        "@probe\ndef gather() -> Fact:\n    open('calls', 'a').write('x')\n    return Fact()\n"
        "@check('extra.one')\ndef one(fact: Fact): yield Summary('one')\n"
        "@check('extra.two')\ndef two(fact: 'Fact'): yield Summary('two')\n"
        "@check('extra.three')\ndef three(): return []\n"
    )
    assert shell.check(only="extra.three").healthy and not (shell.folder / "calls").exists()
    assert shell.check(only="extra").healthy
    assert (shell.folder / "calls").read_text() == "x"


def test_a_symptom_gives_way_to_its_cause_and_raises_its_severity(shell, plug_in):
    plug_in(
        "@check('extra.cause')\ndef cause(): yield warning('cause', explains=['import:x'])\n"
        "@check('extra.effect')\ndef effect(): yield error('effect', symptom_of=['import:x'])\n"
    )
    report = shell.check(only="extra")
    assert report.only_fault("extra.cause").severity == "error"
    assert report.status["extra.effect"] == "skipped"
    assert shell.check(only="extra.effect").only_fault("extra.effect")
    assert shell.check("--ignore", "extra.cause", only="extra").exit == 0


def test_a_plug_in_cannot_take_a_built_in_id(shell, plug_in):
    plug_in("@check('python.interpreter')\ndef mine(): yield error('mine')\n")
    report = shell.check(only="python.interpreter,plugin")
    assert report.status == {"python.interpreter": "ok", "plugin.extra": "unknown"}


def test_a_plug_in_cannot_use_an_id_twice(shell, plug_in):
    plug_in("@check('extra.a')\ndef one(): return []\n@check('extra.a')\ndef two(): return []\n")
    assert "extra.a" in shell.check(only="plugin").summary["plugin.extra"]
    assert "list plugin.extra" in shell.envdoctor("check", "--only", "extra").stderr


def test_a_command_that_holds_a_secret_is_not_offered_for_pasting(shell, plug_in):
    shell.env["DB_PASSWORD"] = "Hunter2Hunter2"
    plug_in(
        "@check('extra.a')\ndef a(): yield error('x', fixes=[Fix('Go', 'ls /Hunter2Hunter2')])\n"
    )
    finding = shell.check(only="extra").only_fault("extra.a")
    assert finding.command is None and "`ls /***`" in finding.fixes[0]["description"]


def test_corrupt_entry_points_of_another_package_hide_no_plug_in(shell, plug_in):
    plug_in("@check('extra.fine')\ndef fine(): return []\n")
    damaged = next((shell.root / "envdoctor-home").glob("lib/*/site-packages")) / "a-1.dist-info"
    damaged.mkdir()
    (damaged / "entry_points.txt").write_bytes(b"[console_scripts]\n\xb7\xb7 no equals sign\n")
    assert shell.check(only="extra").status == {"extra.fine": "ok"}


@pytest.mark.parametrize("format_name", ["text", "json", "markdown", "junit"])
def test_no_format_holds_a_secret(shell, plug_in, format_name):
    shell.env["WANDB_API_KEY"] = "0123456789abcdef"
    plug_in(
        "@check('extra.leaky')\ndef leaky():\n"
        "    url = 'https://me:hunter2@example.org/simple'\n"
        "    yield warning(url, evidence=[os.environ['WANDB_API_KEY']], fixes=[Fix(url, url)])\n"
        "    yield Recorded('variables', {'INDEX': url})\n"
    )
    shown = shell.envdoctor("check", "--only", "extra", "--format", format_name).output
    assert "example.org" in shown
    assert "hunter2" not in shown and "0123456789abcdef" not in shown


CHAIN = """
class Low: pass
class High: pass
@probe
def low() -> Low: raise {}
@probe
def high(low: Low | None) -> High: return High()
@check('extra.near')
def near(low: Low | None): yield note('still said')
@check('extra.far')
def far(high: High): return []
@check('extra.idle')
def idle(low: Low | None): raise NotApplicable('nothing there')
@check('extra.loud')
def loud(high: High): yield warning('found')
"""


@pytest.mark.parametrize(
    ("failure", "near", "far", "idle"),
    [
        ("KeyError('oops')", "unknown", "unknown", "unknown"),
        ("CannotTell('oops')", "unknown", "ok", "skipped"),
        ("NotApplicable('none')", "ok", "ok", "skipped"),
    ],
)
def test_a_check_is_not_ok_when_its_optional_fact_failed(shell, plug_in, failure, near, far, idle):
    plug_in(CHAIN.format(failure))
    report = shell.check(only="extra")
    expected = {"extra.near": near, "extra.far": far, "extra.idle": idle, "extra.loud": "warning"}
    assert report.status == expected
    assert [finding.message for finding in report.findings] == ["found", "still said"]
    assert all("oops" in report.summary[id_] for id_ in expected if expected[id_] == "unknown")
    assert ("oops" in report.summary["extra.loud"]) == failure.startswith("KeyError")


def test_strict_runs_guard_only_the_built_in_checks_and_probes(shell, plug_in):
    plug_in(
        "class Offer(tuple): pass\n"
        "@probe\ndef offer() -> Offer: return Offer([Fix('x')])\n"
        "@check('extra.judged')\ndef judged(offer: Offer | None): return []\n"
        "@check('extra.theirs')\ndef theirs(): os.stat('.')\n"
        "@check('extra.ours')\ndef ours(): os.stat('.')\n"
        "offer.__module__ = ours.function.__module__ = 'envdoctor_checks.extra'\n"
    )
    del shell.env["ENVDOCTOR_STRICT_CHECKS"]
    assert set(shell.check(only="extra").status.values()) == {"ok"}
    shell.env["ENVDOCTOR_STRICT_CHECKS"] = "1"
    report = shell.check(only="extra")
    assert [id_ for id_ in report.status if report.status[id_] != "unknown"] == ["extra.theirs"]
    assert "stat() at extra.py" in report.summary["extra.ours"]
    assert "Offer holds a Fix" in report.summary["extra.judged"]
