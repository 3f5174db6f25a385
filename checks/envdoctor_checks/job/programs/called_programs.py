"""Finds the programs that the source starts, itself or through a package, and that are missing."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from envdoctor import Interpreter, Settings, find_program, load_table, probe
from envdoctor.facts.python.target import is_conda_prefix
from envdoctor.facts.source.calls import Call, Expression
from envdoctor.source import Certainty, Source
from envdoctor_checks.job._source_calls import calls_into, is_certain_here

TABLE = Path(__file__).with_name("called_programs.toml")
_SUBPROCESS_CALLS = ("run", "call", "check_call", "check_output", "Popen")
# With these, the script may bring the program along, or look for it first.
_SUPPLIES_PROGRAMS = ('"PATH"', "'PATH'", "static_ffmpeg", "which(", "find_executable(")


class CalledProgram(NamedTuple):
    name: str
    caller: str
    """`pydub`, or `subprocess.run`."""
    place: str
    certain: bool
    found: bool = False
    at_import: bool = False


class CalledPrograms(NamedTuple):
    all: tuple[CalledProgram, ...]
    """The most certain call of each."""
    in_conda: bool = False


@probe
def find_called_programs(
    source: Source, settings: Settings, interpreter: Interpreter
) -> CalledPrograms:
    def is_found(name: str) -> bool:
        # Activating the environment would put its own programs on PATH.
        own = {"PATH": str(interpreter.executable.parent)}
        return bool(find_program(name, settings.variables) or find_program(name, own))

    calls = list(_started_directly(source, settings))
    for row in load_table(TABLE)["call"]:
        statement = source.mentions(row["module"])
        if statement and statement.found and not _is_spared(row, source, settings):
            name, *alternatives = row["programs"].split()
            if not any(map(is_found, alternatives)):
                calls += _started_by_package(name, row, source, settings)
    if not calls or source.contains(*_SUPPLIES_PROGRAMS):
        return CalledPrograms(())
    best: dict[str, CalledProgram] = {}
    for call in sorted(calls, key=lambda call: not call.certain):
        best.setdefault(call.name, call)
    looked_up = tuple(call._replace(found=is_found(call.name)) for call in best.values())
    return CalledPrograms(looked_up, in_conda=is_conda_prefix(interpreter.prefix))


def _started_directly(source: Source, settings: Settings) -> Iterator[CalledProgram]:
    """Yields only certain calls: projects keep many helpers that this job never calls."""
    calls = calls_into(source, "subprocess", *_SUBPROCESS_CALLS)
    for call in calls:
        words = call.arguments[0] if call.arguments else call.keywords.get("args")
        name = words[0] if isinstance(words, tuple | list) and words else None
        is_plain = not call.keywords.keys() & {"", "shell", "env", "executable"}
        is_named = isinstance(name, str) and name.isprintable() and not os.path.dirname(name)
        if name and is_named and is_plain and call.certainty == Certainty.CERTAIN:
            # A command before it may install the program.
            certain = is_certain_here(call, source, settings) and not _installs(calls)
            yield CalledProgram(name, call.name, call.place, certain)


def _installs(calls: list[Call]) -> bool:
    return any("install" in repr(call.arguments) for call in calls)


def _is_spared(row: dict[str, Any], source: Source, settings: Settings) -> bool:
    words = row.get("spared_by", "").split()
    return any(map(settings.variables.get, words)) or source.contains(*words)


def _started_by_package(
    name: str, row: dict[str, Any], source: Source, settings: Settings
) -> Iterator[CalledProgram]:
    module = row["module"]
    functions, methods = (row.get(key, "").split() for key in ("calls", "methods"))
    if not functions + methods and (statement := source.needs(module)):
        certain = settings.command.is_as_seen
        yield CalledProgram(name, module, statement.place, certain, at_import=True)
    calls = calls_into(source, module, *functions)
    for call in calls + calls_into(source, module, *methods, methods=True):
        arguments = _arguments_of(call)
        if not re.search(row.get("unless", "(?!)"), arguments):
            needs_it = re.search(row.get("when", ""), arguments) is not None
            certain = needs_it and is_certain_here(call, source, settings)
            yield CalledProgram(name, module, call.place, certain)


def _arguments_of(call: Call) -> str:
    def shown(value: object) -> str:
        return "?" if isinstance(value, Expression) else repr(value)

    keywords = (f"{name}={shown(value)}" for name, value in call.keywords.items())
    return " ".join([*map(shown, call.arguments), *keywords])
