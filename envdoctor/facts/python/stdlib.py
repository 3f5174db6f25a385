"""Finds out which standard modules do not load in the target."""

from pathlib import Path
from typing import NamedTuple

from envdoctor.base.errors import CannotTell
from envdoctor.base.process import Children, child_script
from envdoctor.facts.python.interpreter import Interpreter

# What users import, and the part of it that a build can lack.
ESSENTIAL = {
    "zlib": "zlib",
    "bz2": "_bz2",
    "lzma": "_lzma",
    "ssl": "_ssl",
    "sqlite3": "_sqlite3",
    "ctypes": "_ctypes",
    "xml.parsers.expat": "pyexpat",
}
OPTIONAL = {
    "tkinter": "_tkinter",
    "turtle": "_tkinter",
    "curses": "_curses",
    "readline": "readline",
    "dbm.gnu": "_gdbm",
    "ensurepip": "ensurepip",
}
_LONGEST_WAIT = 10.0


class Library(NamedTuple):
    """A shared library that the loader complains of."""

    name: str
    path: str | None
    """None if it is gone."""
    is_superseded: bool
    conda_owner: str | None
    """`liblzma=5.8.1`."""


class Fault(NamedTuple):
    module: str
    failure: str
    victims: list[str]
    """Installed packages that cannot be imported without it."""
    need: str | None
    """The script's import that will fail."""
    absent: str | None = None
    """The module that is not found."""
    blamed: tuple[str, str] | None = None
    """A variable of the loader's, and the entry without which the module loads."""
    library: Library | None = None


class Origin(NamedTuple):
    """How the Python, or a venv's base, was installed."""

    kind: str
    """`conda`, `uv`, `brew`, `installer`, `pyenv`, `system` or `source`."""
    prefix: Path
    is_writable: bool
    has_shared_library: bool
    pyenv: tuple[str, ...]
    conda: str


def failures_among(
    modules: list[str], interpreter: Interpreter, children: Children
) -> dict[str, str]:
    """For each one that fails: the exception, or how the process ended."""
    # Leaving out site-packages is quicker, but a .pth file or a copied module may be the cure.
    bare = interpreter._replace(flags=(*interpreter.flags, "-S"))
    suspects = _import_each(modules, bare, children)
    return _import_each(list(suspects), interpreter, children)


def _import_each(
    modules: list[str], interpreter: Interpreter, children: Children
) -> dict[str, str]:
    failures: dict[str, str] = {}
    waiting = list(dict.fromkeys(modules))
    while waiting:
        timeout = min(_LONGEST_WAIT, children.seconds_left / 3)
        result = interpreter.run(children, child_script("import_stdlib"), *waiting, timeout=timeout)
        answers = dict(result.answers)
        failures |= {module: failure for module, failure in answers.items() if failure}
        waiting = [module for module in waiting if module not in answers]
        if not answers or (waiting and result.timed_out and timeout < _LONGEST_WAIT / 2):
            raise CannotTell(f"the target Python {result.ending}")
        if waiting:
            failures[waiting.pop(0)] = f"Python {result.ending}"
    return failures
