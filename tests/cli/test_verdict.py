"""The report's last line, and its quiet notes."""

from tests.support.wheels import install_wheel


def last_line(shell, *arguments):
    return shell.envdoctor("check", *arguments).stdout.splitlines()[-1]


def test_it_says_what_was_tried(shell):
    install_wheel(shell, shell.venv(), "lib")
    shell.write("train.py", "import lib")
    line = last_line(shell, "train.py")
    assert line.startswith("Healthy") and line.endswith("Tried: the imports of train.py.")


def test_it_names_what_was_not(shell):
    shell.venv()
    assert "Not tried: a script (none was named" in last_line(shell)
    shell.write("train.py", "import big")
    shell.write("big.py", "x = 1\n" * 200_000)
    shell.write("pixi.toml", "[dependencies]\n")
    line = last_line(shell, "train.py", "--skip", "host")
    assert all(name in line.partition("Not tried")[2] for name in ("big.py", "pixi.toml", "host"))


def test_notes_on_unused_things_share_a_line_without_a_command(shell):
    shell.venv()
    shell.env["PATH"] = f"{shell.env['VIRTUAL_ENV']}/bin"
    notes = shell.check(only="build").notes
    assert len(notes) > 1 and any(note.command for note in notes)
    brief, verbose = (shell.envdoctor("check", "--only", "build", *f).stdout for f in ((), ("-v",)))
    (line,) = (line for line in brief.splitlines() if "mysql_config" in line)
    for note in notes:
        assert note.key.partition(":")[2] in line
        assert note.key in verbose and note.key not in brief
        assert not note.command or (note.command in verbose and note.command not in brief)
