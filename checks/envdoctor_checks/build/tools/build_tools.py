"""The facts of build.tools: where the usual tools are, and what stops a build that is needed."""

import os
from pathlib import Path
from typing import NamedTuple

from envdoctor import (
    Children,
    Interpreter,
    NotApplicable,
    Settings,
    System,
    dotted,
    find_program,
    probe,
)
from envdoctor.facts.packages.inventory import Inventory
from envdoctor.facts.packages.requirements import Requirement, Requirements
from envdoctor.project import Project


class BuildTools(NamedTuple):
    found: dict[str, Path | None]
    """mysql_config, pg_config, compiler and, if the target starts, Python.h."""
    named_compiler: str
    """The program in CC, which takes the usual compiler's place."""


class MissingTool(NamedTuple):
    tool: str
    problem: str
    """What is wrong with the tool, as a clause."""
    requirement: Requirement
    instead: str = ""
    """A build of the same project that needs no tool."""


class MissingTools(NamedTuple):
    found: tuple[MissingTool, ...]


@probe
def find_build_tools(
    settings: Settings, system: System, interpreter: Interpreter | None
) -> BuildTools:
    if system.kind == "windows":
        raise NotApplicable("Windows builds use no mysql_config or pg_config, and wheels are usual")

    def first(*names: str) -> Path | None:
        return next(filter(None, (find_program(name, settings.variables) for name in names)), None)

    named = "".join(settings.variables.get("CC", "").split()[:1])
    found = {
        "mysql_config": first("mysql_config", "mariadb_config"),
        "pg_config": first("pg_config"),
        "compiler": first(named) if named else first("gcc", "cc", "clang"),
    }
    if interpreter:
        found["Python.h"] = _python_header(interpreter)
    return BuildTools(found, named)


@probe
def find_missing_tools(
    settings: Settings,
    requirements: Requirements,
    interpreter: Interpreter,
    tools: BuildTools,
    children: Children,
    project: Project,
    inventory: Inventory,
) -> MissingTools:
    if all(first.severity == "note" for first, *_ in requirements.unmet().values()):
        return MissingTools(())
    from envdoctor_checks.build.tools.source_builds import missing_tools_for

    found = missing_tools_for(
        settings, project, requirements, inventory, interpreter, tools, children
    )
    return MissingTools(found)


def absence(tool: str, tools: BuildTools) -> str:
    if tool == "compiler":
        named = tools.named_compiler
        return (
            f"CC names {named}, which is not there"
            if named
            else "gcc is not on PATH, nor cc or clang"
        )
    return "Python.h is not installed" if tool == "Python.h" else f"{tool} is not on PATH"


def _python_header(interpreter: Interpreter) -> Path | None:
    version, base = dotted(interpreter.version[:2]), interpreter.base_prefix
    folders = [f"include/python{version}{abi}" for abi in ("", "m", "t", "d")]
    headers = (
        base / folder / "Python.h" for folder in (*folders, f"include/pypy{version}", "Headers")
    )
    return next(filter(os.path.isfile, headers), None)
