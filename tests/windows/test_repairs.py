import pytest

from tests.support.damage import snapshot
from tests.support.wheels import build_wheel, install_wheel

pytestmark = pytest.mark.large


def test_metadata_is_repaired_and_restored_and_a_pth_in_the_code_page_stays(windows):
    (windows.folder / "项目").mkdir()
    (windows.folder / "项目" / "mine.py").touch()
    line = "..\\..\\..\\project\\项目\r\n"
    (windows.site / "right.pth").write_bytes(line.encode("gbk"))
    (windows.site / "powershell.pth").write_bytes(line.encode("utf-16"))
    install_wheel(windows, windows, "Twice", "2.0")
    install_wheel(windows, windows, "twice", "1.0")
    (install_wheel(windows, windows, "bare", extra={"top_level.txt": "bare\n"}) / "RECORD").unlink()
    before = snapshot(windows.site)

    outcome = windows.envdoctor("fix", "--egg-info")
    assert outcome.succeeded and "3 cured, 0 left" in outcome.stdout, outcome
    for name in ("right.pth", "powershell.pth"):
        assert (windows.site / name).read_bytes() == line.encode("gbk")
    assert windows.python("-B", "-c", "import mine").succeeded
    assert not (windows.site / "Twice-2.0.dist-info").exists()
    assert windows.envdoctor("fix", "--undo").succeeded
    contents = [
        {path: state[2] for path, state in s.items()} for s in (before, snapshot(windows.site))
    ]
    assert contents[0] == contents[1]


def test_an_install_is_taken_back_by_undo_or_when_it_breaks_an_import(windows):
    def contents():
        return {path: state[2] for path, state in snapshot(windows.venv).items()}

    install_wheel(windows, windows, "demo")
    launcher = {"entry_points.txt": "[console_scripts]\ndemo = demo:main\n"}
    build_wheel(windows.wheelhouse, "demo", "2.0", extra=launcher)
    build_wheel(windows.wheelhouse, "demo", "3.0", files={"demo/__init__.py": "1 / 0"})
    before, fix = contents(), ("fix", "--only", "packages.requirements", "--yes")

    (windows.folder / "requirements.txt").write_text("demo==2.0")
    assert windows.envdoctor(*fix).succeeded and contents() != before
    assert windows.envdoctor("fix", "--undo").succeeded and contents() == before

    (windows.folder / "requirements.txt").write_text("demo==3.0")
    outcome = windows.envdoctor(*fix)
    assert outcome.status == 1 and "ZeroDivisionError" in outcome.stdout, outcome
    assert contents() == before
