"""Looks into a standard module that does not load: why, and whether the run needs it."""

import glob
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from envdoctor import (
    CannotTell,
    Children,
    CondaRecords,
    Interpreter,
    System,
    dotted,
    find_conda,
    find_program,
    load_table,
)
from envdoctor.facts.python.stdlib import Fault, Library, Origin, failures_among
from envdoctor.native import Importer
from envdoctor.source import Source

# As glibc, musl and macOS say it.
_LIBRARY_GONE = (
    r"(\S+): cannot open shared object file|Error loading shared library (\S+): No such"
    r"|Library not loaded: '?([^\s']+)"
)
_LIBRARY_AT_FAULT = r"(/\S*/lib[^/\s:]+\.so[\d.]*): "
_SYSTEM_LIBRARIES = ("/usr/lib/*-linux-*", "/lib/*-linux-*", "/usr/lib64", "/usr/lib")
_LOADER_VARIABLES = ("LD_PRELOAD", "LD_LIBRARY_PATH")
_MOST_TRIALS = 12
_LONGEST_TRIAL = 15.0


def stdlib_table() -> dict[str, Any]:
    return load_table(Path(__file__).with_name("modules.toml"))


class Examination(NamedTuple):
    interpreter: Interpreter
    children: Children
    source: Source
    importer: Importer

    def fault(self, module: str, failure: str) -> Fault:
        row = stdlib_table()["module"][module]
        victims = [name for name in row.get("needed_by", ()) if self.source.finder.find(name)]
        need = self._need(module, failure, [*row["imported_as"], module, *victims])
        fault = Fault(module, failure, victims, need)
        if absent := re.match(r"ModuleNotFoundError: No module named '([^']+)'", failure):
            return fault._replace(absent=absent[1])
        return fault._replace(blamed=self._blame_a_variable(module), library=self._library(failure))

    def _library(self, failure: str) -> Library | None:
        gone = re.search(_LIBRARY_GONE, failure)
        named = gone or re.search(_LIBRARY_AT_FAULT, failure)
        if not named:
            return None
        path = os.path.normpath(next(filter(None, named.groups())))
        name = os.path.basename(path)
        owner = _conda_owner(name, self.interpreter.base_prefix)
        return Library(name, None if gone else path, _is_superseded(name), owner)

    def _blame_a_variable(self, module: str) -> tuple[str, str] | None:
        """By experiment: does it load without one entry of the loader's variables?"""
        variables = self.interpreter.variables
        for name in _LOADER_VARIABLES:
            entries = variables[name].split(":") if variables.get(name) else []
            for entry in dict.fromkeys(entries[:20]):
                rest = ":".join(other for other in entries if other != entry)
                changed = self.interpreter._replace(variables={**variables, name: rest})
                if self._loads(module, changed):
                    return name, entry
        return None

    def _loads(self, module: str, interpreter: Interpreter) -> bool:
        try:
            return not failures_among([module], interpreter, self.children)
        except CannotTell:  # Python itself needs that entry
            return False

    def _need(self, module: str, failure: str, known: list[str]) -> str | None:
        if direct := next(filter(None, map(self.source.needs, known)), None):
            return f"{direct.place} imports {direct.module}"
        needed = self.source.needed
        imports = [
            statement for statement in self.source.imports if statement.certain and statement.found
        ]
        places = {
            statement.module: statement.place
            for statement in imports
            if statement.top_level in needed
        }
        timeout = min(_LONGEST_TRIAL, self.children.seconds_left / 3)
        stop_at = self.children.seconds_left - timeout
        for name in sorted(places, key=self._is_standard)[:_MOST_TRIALS]:
            if self.children.seconds_left < stop_at:
                break
            trial = self.importer.try_import(name, timeout=timeout)
            if trial.failed and trial.mentions(failure.splitlines()[0]):
                return f"{places[name]} imports {name}, which needs {module}"
        return None

    def _is_standard(self, name: str) -> bool:
        found = self.source.finder.find(name.partition(".")[0])
        return found is not None and "-packages" not in found.path


def find_origin(interpreter: Interpreter, system: System) -> Origin:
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
        conda=find_conda(variables),
    )


def _kind(prefix: Path, interpreter: Interpreter, system: System) -> str:
    if os.path.isdir(prefix / "conda-meta"):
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
    paths = (path for folder in _SYSTEM_LIBRARIES for path in glob.glob(f"{folder}/{stem}.so.*"))
    present = [os.path.basename(path) for path in paths]
    return bool(present) and not any(name.startswith(library) for name in present)


def _conda_owner(library: str, prefix: Path) -> str | None:
    """Which package holds a library differs by channel and by year."""
    owner = CondaRecords(prefix).owner_of(f"lib/{library}")
    return f"{owner.name}={owner.version}" if owner else None
