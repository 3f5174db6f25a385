"""Asks the target about itself and, if it won't start, finds out by experiment what stops it."""

import os
import platform
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from envdoctor.base.errors import CannotTell, NotApplicable
from envdoctor.base.process import Children, ChildResult, child_script
from envdoctor.base.text import dotted
from envdoctor.facts.python.target import Target, find_program
from envdoctor.model.declarations import probe
from envdoctor.model.settings import Settings

OLDEST_SUPPORTED = (3, 6)
# These would run the user's code, wait for input or flood stderr, and change nothing we ask.
_NOT_FOR_CHILDREN = ("PYTHONPATH", "PYTHONINSPECT", "PYTHONVERBOSE", "PYTHONPROFILEIMPORTTIME")
_SUSPECT_VARIABLES = ("PYTHON", "LD_PRELOAD", "LD_LIBRARY_PATH", "DYLD_", "PYENV_VERSION")
_LONGEST_START = 20.0
_NOT_FOUND = 127  # a shell's status for a command that it cannot find


class Encodings(NamedTuple):
    """What the target uses with the user's variables and its output redirected."""

    stdout: str
    stdout_errors: str
    open: str
    locale: str
    locale_name: str
    file_names: str
    utf8_mode: bool


class Interpreter(NamedTuple):
    """The target as it describes itself. Checks that need it are skipped if it cannot."""

    executable: Path
    version: tuple[int, ...]
    full_version: str
    build: str
    implementation: str
    platform: str
    bits: int
    prefix: Path
    base_prefix: Path
    stdlib: Path
    path: tuple[Path, ...]
    """sys.path without the script's folder and PYTHONPATH."""
    pythonpath: tuple[Path, ...]
    user_site: Path | None
    builtin_modules: frozenset[str]
    frozen_modules: frozenset[str]
    preloaded_modules: frozenset[str]
    """Imported before the script's folder is on sys.path."""
    extension_suffixes: tuple[str, ...]
    encodings: Encodings
    variables: Mapping[str, str]
    """The user's variables, less PYTHONPATH and any that stop it from starting."""
    flags: tuple[str, ...]

    def run(
        self,
        children: Children,
        script: Path,
        *arguments: str,
        timeout: float = float("inf"),
        variables: Mapping[str, str] | None = None,
    ) -> ChildResult:
        """Runs a script in it, with none of the user's code on sys.path. `variables` are added."""
        command: list[str | Path] = [self.executable, *self.flags, script, *arguments]
        merged = {**self.variables, "PYTHONIOENCODING": "utf-8", **(variables or {})}
        return children.run(command, timeout=timeout, variables=merged)

    @property
    def markers(self) -> dict[str, str]:
        """Its values for PEP 508's environment markers."""
        return {
            "implementation_name": self.implementation,
            "implementation_version": self.full_version.rstrip("+"),
            "os_name": os.name,
            "platform_machine": platform.machine(),
            "platform_python_implementation": {"pypy": "PyPy"}.get(self.implementation, "CPython"),
            "platform_release": platform.release(),
            "platform_system": platform.system(),
            "platform_version": platform.version(),
            "python_full_version": self.full_version.rstrip("+"),
            "python_version": dotted(self.version[:2]),
            "sys_platform": self.platform,
        }


class Startup(NamedTuple):
    """How starting the target went."""

    result: ChildResult | None
    """Of the start that the user's run would have. None if there is no Python."""
    interpreter: Interpreter | None = None
    """Also set when it only starts without `bad_variables` or with `-S`."""
    bad_variables: tuple[str, ...] = ()
    site_fails: bool = False
    """It starts with `-S` only: a .pth file, sitecustomize or pyvenv.cfg stops it."""

    @property
    def starts(self) -> bool:
        return self.interpreter is not None and not self.bad_variables and not self.site_fails


@probe
def start_target(target: Target, settings: Settings, children: Children) -> Startup:
    if target.python is None:
        return Startup(None)
    starter = _Starter(target.python, settings, children)
    result, interpreter = starter.attempt()
    python3 = None if interpreter else find_program("python3", settings.variables)
    # pyenv's shim is on PATH even when the chosen version, such as the system's, has no `python`.
    if python3 and result.status == _NOT_FOUND and not settings.python and not target.prefix:
        second, interpreter = starter._replace(python=python3).attempt()
        result = second if interpreter else result
    if result.timed_out and not result.hung and not interpreter:
        raise CannotTell(f"the deadline left {target.python} too little time to start")
    if interpreter or (result.status is None and not result.timed_out):
        return Startup(result, interpreter)
    return starter.experiment(result)


@probe
def working_interpreter(startup: Startup) -> Interpreter:
    if startup.interpreter is None:
        raise NotApplicable("the target Python does not start")
    return startup.interpreter


class _Starter(NamedTuple):
    python: Path
    settings: Settings
    children: Children

    def attempt(
        self, without: tuple[str, ...] = (), flags: tuple[str, ...] = ()
    ) -> tuple[ChildResult, Interpreter | None]:
        python, settings, children = self
        left_out = (*_NOT_FOR_CHILDREN, *without)
        variables = {k: v for k, v in settings.variables.items() if k not in left_out}
        command = [str(python), "-B", *flags, str(child_script("describe_interpreter"))]
        timeout = min(_LONGEST_START, children.seconds_left * 0.8)  # leaves time to find out why
        result = children.run(command, variables=variables, timeout=timeout)
        answers = result.answers
        if not answers:
            return result, None
        return result, _interpreter(answers[-1], python, settings, variables, ("-B", *flags))

    def experiment(self, failure: ChildResult) -> Startup:
        """Finds the smallest change with which it starts."""
        for without, flags in self._changes(failure):
            if interpreter := self.attempt(without, flags)[1]:
                for name in without if len(without) > 1 else ():
                    fewer = tuple(other for other in without if other != name)
                    if innocent := self.attempt(fewer, flags)[1]:
                        without, interpreter = fewer, innocent
                return Startup(failure, interpreter, without, bool(flags))
        return Startup(failure)

    def _changes(self, failure: ChildResult) -> Iterator[tuple[tuple[str, ...], tuple[str, ...]]]:
        """Variables to leave out, and flags to add."""
        yield (), ("-S",)
        names = (name for name in self.settings.variables if name not in _NOT_FOR_CHILDREN)
        suspects = tuple(name for name in names if name.startswith(_SUSPECT_VARIABLES))
        # Singly first, since Python may need one of the others to start at all.
        groups = dict.fromkeys([*((name,) for name in suspects), suspects])
        if suspects and not failure.timed_out:
            yield from ((group, flags) for flags in ((), ("-S",)) for group in groups)


def _interpreter(
    answer: dict[str, Any],
    python: Path,
    settings: Settings,
    variables: Mapping[str, str],
    flags: tuple[str, ...],
) -> Interpreter:
    def path(text: str) -> Path:
        # Round trip: a target in the C locale escapes bytes that envdoctor can decode.
        return Path(os.path.abspath(settings.working_folder / os.fsdecode(os.fsencode(text))))

    pythonpath = settings.variables.get("PYTHONPATH")
    converted: dict[str, Any] = {
        "executable": path(answer["executable"]) if answer["executable"] else python,
        "path": tuple(map(path, answer["path"])),
        "pythonpath": tuple(map(path, pythonpath.split(os.pathsep))) if pythonpath else (),
        "user_site": path(answer["user_site"]) if answer["user_site"] else None,
        "extension_suffixes": tuple(answer["extension_suffixes"]),
        "encodings": Encodings(**answer["encodings"]),
        **{name: path(answer[name]) for name in ("prefix", "base_prefix", "stdlib")},
        **{name: frozenset(answer[name]) for name in answer if name.endswith("_modules")},
    }
    return Interpreter(**(answer | converted), variables=variables, flags=flags)
