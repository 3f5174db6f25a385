"""Finds out which standard modules do not load in the target."""

from typing import NamedTuple

from envdoctor.base.errors import CannotTell, NotApplicable
from envdoctor.base.process import Children, child_script
from envdoctor.facts.python.interpreter import OLDEST_SUPPORTED, Interpreter
from envdoctor.facts.source.model import Source
from envdoctor.model.declarations import probe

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


class StandardModules(NamedTuple):
    tried: list[str]
    failures: dict[str, str]
    """By compiled module: the exception, or how the process ended."""


@probe
def load_standard_modules(
    interpreter: Interpreter, children: Children, source: Source
) -> StandardModules:
    if interpreter.version < OLDEST_SUPPORTED or interpreter.implementation != "cpython":
        raise NotApplicable("it knows the modules of CPython 3.6 and later")
    modules = dict(ESSENTIAL)
    if interpreter.platform != "win32":
        modules |= {name: core for name, core in OPTIONAL.items() if source.needs(name)}
    failures = failures_among(list(modules.values()), interpreter, children)
    installed = list(map(str, interpreter.path))
    for name, core in modules.items():
        # Slimmed images delete the Python half, which is too slow to import on every run.
        absent = name != core and not source.finder.search(name.partition(".")[0], installed)
        if absent and (failure := failures_among([name], interpreter, children)):
            failures[core] = failure[name]
    return StandardModules(list(modules), failures)


def failures_among(
    modules: list[str], interpreter: Interpreter, children: Children
) -> dict[str, str]:
    """Returns, for each one that fails, the exception, or how the process ended."""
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
