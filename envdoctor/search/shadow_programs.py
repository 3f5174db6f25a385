"""The shadow's `python` and console scripts, for a command that finds its programs on PATH."""

import contextlib
import os
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

from envdoctor.base.files import names_in
from envdoctor.engine.facts import Facts
from envdoctor.facts.python.interpreter import Interpreter
from envdoctor.search.candidates import Change
from envdoctor.search.shadow import Shadow

_LONGEST_START = 1024


class ShadowPrograms:
    def __init__(self, target: Facts, shadow: Shadow) -> None:
        self._shadow = shadow
        self.own_folder = target.get(Interpreter).executable.parent
        """Where the target's programs are."""
        self._own_scripts = _python_scripts_in(self.own_folder)
        self._mark = shadow.path_file.with_name("started")

    @property
    def python_has_started(self) -> bool:
        """Whether any command has used the shadow's Python."""
        return self._mark.exists()

    @contextlib.contextmanager
    def with_change(self, change: Change) -> Iterator[list[Path]]:
        """Yields the folders that go first on PATH."""
        shadow, scripts = self._shadow, dict(self._own_scripts)
        shadow.settings_with(change)
        for folder in shadow.unpacked(change):
            scripts |= _python_scripts_in(folder / "bin")
        marker = self._mark.with_suffix(".pth")
        marker.write_text(f"import io; io.open({str(self._mark)!a}, 'w').close()\n", "ascii")
        try:
            with tempfile.TemporaryDirectory(dir=shadow.python.parent.parent) as launchers:
                for name, script in scripts.items():
                    start = shlex.join(map(str, (shadow.python, script)))
                    Path(launchers, name).write_bytes(
                        os.fsencode(f'#!/bin/sh\nexec {start} "$@"\n')
                    )
                    Path(launchers, name).chmod(0o755)
                yield [Path(launchers), shadow.python.parent, self.own_folder]
        finally:
            marker.unlink(missing_ok=True)


def _python_scripts_in(folder: Path) -> dict[str, Path]:
    return {name: folder / name for name in names_in(folder) if _starts_python(folder / name)}


def _starts_python(file: Path) -> bool:
    """For a long path or one with spaces, installers write a second line that sh executes."""
    with contextlib.suppress(OSError):
        if file.is_file():
            with file.open("rb") as content:
                first, _, rest = content.read(_LONGEST_START).partition(b"\n")
            return first.startswith(b"#!") and (b"python" in first or rest.startswith(b"'''exec'"))
    return False
