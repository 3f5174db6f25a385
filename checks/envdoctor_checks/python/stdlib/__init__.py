from collections.abc import Iterator, Sequence
from typing import NamedTuple

from envdoctor import (
    OLDEST_SUPPORTED,
    Children,
    Installer,
    Interpreter,
    NotApplicable,
    Packages,
    Result,
    Stage,
    Summary,
    System,
    check,
    listed,
    probe,
)
from envdoctor.facts.python.stdlib import ESSENTIAL, OPTIONAL, Fault, Origin, failures_among
from envdoctor.native import Importer
from envdoctor.source import Source


class StandardLibrary(NamedTuple):
    tried: Sequence[str]
    faults: Sequence[Fault] = ()
    origin: Origin | None = None
    """Looked into only if there are faults."""


@probe
def load_standard_modules(
    interpreter: Interpreter,
    children: Children,
    source: Source,
    system: System,
    importer: Importer,
) -> StandardLibrary:
    if interpreter.version < OLDEST_SUPPORTED or interpreter.implementation != "cpython":
        raise NotApplicable("it knows the modules of CPython 3.6 and later")
    wanted = {name: core for name, core in OPTIONAL.items() if source.needs(name)}
    modules = ESSENTIAL | {name: core for name, core in wanted.items() if system.kind != "windows"}
    failures = failures_among(list(modules.values()), interpreter, children)
    installed = list(map(str, interpreter.path))
    for name, core in modules.items():
        # Slimmed images delete the Python half, which is too slow to import on every run.
        absent = name != core and not source.finder.search(name.partition(".")[0], installed)
        if absent and (failure := failures_among([name], interpreter, children)):
            failures[core] = failure[name]
    if not failures:
        return StandardLibrary(list(modules))

    from envdoctor_checks.python.stdlib.causes import Examination, find_origin

    examination = Examination(interpreter, children, source, importer)
    faults = [examination.fault(module, failure) for module, failure in failures.items()]
    return StandardLibrary(list(modules), faults, find_origin(interpreter, system))


@check("python.stdlib", stage=Stage.STANDARD_LIBRARY, healthcheck=True)
def standard_modules_load(
    library: StandardLibrary,
    interpreter: Interpreter,
    source: Source,
    system: System,
    packages: Packages,
    installer: Installer,
) -> Iterator[Result]:
    """Do `_lzma`, `_bz2`, `_ssl`, `_sqlite3`, `_ctypes`, `zlib`... load?

    A child process imports the standard modules that depend on a system library. One that fails
    was never built, has lost its library, is damaged, or gets a wrong library through
    LD_LIBRARY_PATH or LD_PRELOAD. The fix fits the way this Python was installed (pyenv, conda, uv,
    Homebrew, the system or a source build) and keeps its packages.

    - Error: the script imports the module, or a package that cannot be imported without it. With
      no script named: the installed PyTorch, TensorFlow or JAX cannot be imported without it.
    - Warning: nothing is known to need it.

    Optional parts (tkinter, curses, readline, dbm.gnu, ensurepip) count only if the script is
    certain to import them.
    """
    if library.origin:
        from envdoctor_checks.python.stdlib.findings import finding_for
        from envdoctor_checks.python.stdlib.fixes import Cures

        broken = [fault.module for fault in library.faults]
        cures = Cures(interpreter, system, installer, library.origin, broken)
        for fault in library.faults:
            yield finding_for(fault, cures, source, packages, interpreter.variables)
    yield Summary(f"{listed(list(library.tried), most=8)} load")
