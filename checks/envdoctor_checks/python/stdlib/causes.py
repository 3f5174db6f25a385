"""Why a standard module does not load, and whether the run needs it."""

import contextlib
import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from envdoctor import (
    CannotTell,
    Children,
    CondaRecords,
    Interpreter,
    System,
    dotted,
    find_program,
    load_table,
    probe,
)
from envdoctor.base.path_lists import entries_of, value_without
from envdoctor.facts.imports.causes.stdlib_module import BrokenStandardModule
from envdoctor.facts.imports.failures import FailedImports
from envdoctor.facts.native.library_folders import system_folders
from envdoctor.facts.python.stdlib import StandardModules, failures_among
from envdoctor.facts.python.target import is_conda_prefix
from envdoctor.source import Source

# As glibc, musl and macOS say it.
_LIBRARY_GONE = (
    r"(\S+): cannot open shared object file|Error loading shared library (\S+): No such"
    r"|Library not loaded: '?([^\s']+)"
)
_LIBRARY_AT_FAULT = r"(/\S*/lib[^/\s:]+\.so[\d.]*): "


def stdlib_table() -> dict[str, Any]:
    return load_table(Path(__file__).with_name("modules.toml"))


class FaultyLibrary(NamedTuple):
    """A shared library that the loader complains of."""

    name: str
    path: str | None
    """None if it is gone."""
    is_superseded: bool
    conda_owner: str | None
    """`liblzma=5.8.1`."""


class StdlibFault(NamedTuple):
    module: str
    failure: str
    dependants: list[str]
    """Installed packages that cannot be imported without it."""
    need: str | None
    """The script's import that will fail."""
    absent: str | None = None
    """The module that is not found."""
    bad_entry: tuple[str, str] | None = None
    """A variable of the loader's, and the entry without which the module loads."""
    library: FaultyLibrary | None = None


class Origin(NamedTuple):
    """How the Python, or a venv's base, was installed."""

    kind: str
    """`conda`, `uv`, `brew`, `installer`, `pyenv`, `system` or `source`."""
    prefix: Path
    is_writable: bool
    has_shared_library: bool
    pyenv: tuple[str, ...]

    @property
    def built_here(self) -> bool:
        return self.kind in ("pyenv", "source")


class StdlibFaults(NamedTuple):
    found: Sequence[StdlibFault] = ()
    origin: Origin | None = None


@probe
def examine_standard_modules(
    standard: StandardModules,
    interpreter: Interpreter,
    children: Children,
    source: Source,
    system: System,
    imports: FailedImports | None,
) -> StdlibFaults:
    if not standard.failures:
        return StdlibFaults()
    faults = []
    for module, failure in standard.failures.items():
        row = stdlib_table()["module"][module]
        dependants = [name for name in row.get("needed_by", ()) if source.finder.find(name)]
        need = _need(module, [*row["imported_as"], module, *dependants], source, imports)
        fault = StdlibFault(module, failure, dependants, need)
        if absent := re.match(r"ModuleNotFoundError: No module named '([^']+)'", failure):
            fault = fault._replace(absent=absent[1])
        else:
            bad_entry = _bad_entry(module, interpreter, children)
            fault = fault._replace(bad_entry=bad_entry, library=_library(failure, interpreter))
        faults.append(fault)
    return StdlibFaults(faults, _find_origin(interpreter, system))


def _need(
    module: str, known: list[str], source: Source, imports: FailedImports | None
) -> str | None:
    if direct := next(filter(None, map(source.needs, known)), None):
        return f"{direct.place} imports {direct.module}"
    for failure, cause in imports.caused_by(BrokenStandardModule) if imports else ():
        if cause.name == module and (statement := source.needs(failure.trial.module)):
            return f"{statement.place} imports {failure.trial.module}, which needs {module}"
    return None


def _library(failure: str, interpreter: Interpreter) -> FaultyLibrary | None:
    gone = re.search(_LIBRARY_GONE, failure)
    named = gone or re.search(_LIBRARY_AT_FAULT, failure)
    if not named:
        return None
    path = os.path.normpath(next(filter(None, named.groups())))
    name = os.path.basename(path)
    # Which package holds a library differs by channel and by year.
    owner = CondaRecords(interpreter.base_prefix).owner_of(f"lib/{name}")
    spec = f"{owner.name}={owner.version}" if owner else None
    return FaultyLibrary(name, None if gone else path, _is_superseded(name), spec)


def _bad_entry(module: str, interpreter: Interpreter, children: Children) -> tuple[str, str] | None:
    variables = interpreter.variables
    for name in ("LD_PRELOAD", "LD_LIBRARY_PATH"):
        for entry in dict.fromkeys(entries_of(name, variables)[:20]):
            changed = {**variables, name: value_without(name, [entry], variables)}
            with contextlib.suppress(CannotTell):  # Python itself needs that entry
                if not failures_among([module], interpreter._replace(variables=changed), children):
                    return name, entry
    return None


def _find_origin(interpreter: Interpreter, system: System) -> Origin:
    prefix, variables = Path(os.path.realpath(interpreter.base_prefix)), interpreter.variables
    root = prefix.parent.parent
    usual = variables.get("PYENV_ROOT") or f"{variables.get('HOME')}/.pyenv"
    setting = () if os.path.realpath(usual) == str(root) else ("env", f"PYENV_ROOT={root}")
    own = root / "bin" / "pyenv"
    pyenv = str(own) if os.path.exists(own) and not find_program("pyenv", variables) else "pyenv"
    return Origin(
        kind=_kind(prefix, interpreter, system),
        prefix=prefix,
        is_writable=os.access(prefix, os.W_OK),
        has_shared_library=any(prefix.glob("lib/libpython3*.so*")),
        pyenv=(*setting, pyenv),
    )


def _kind(prefix: Path, interpreter: Interpreter, system: System) -> str:
    if is_conda_prefix(prefix):
        return "conda"
    if prefix.name.startswith("cpython-") and prefix.name.count("-") >= 4:
        return "uv"
    if "Cellar" in prefix.parts:
        return "brew"
    if system.kind == "windows" or "Python.framework" in prefix.parts:
        return "installer"
    if prefix.parent.name == "versions" and prefix.name.startswith(dotted(interpreter.version[:2])):
        return "pyenv"
    return "system" if prefix == Path("/usr") else "source"


def _is_superseded(library: str) -> bool:
    """The system has moved on, as from libffi.so.7 to libffi.so.8, and offers only the new one."""
    stem = glob.escape(library.partition(".so")[0])
    paths = (path for folder in system_folders() for path in glob.glob(f"{folder}/{stem}.so.*"))
    present = [os.path.basename(path) for path in paths]
    return bool(present) and not any(name.startswith(library) for name in present)
