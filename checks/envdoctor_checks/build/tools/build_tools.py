"""What would stop pip from building a missing requirement."""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from envdoctor import (
    Children,
    Interpreter,
    Settings,
    canonical_name,
    dotted,
    find_program,
    load_table,
    names_in,
    probe,
)
from envdoctor.facts.host.build_tools import BuildTools, absence
from envdoctor.facts.packages.inventory import Inventory
from envdoctor.facts.packages.requirements import Requirement, Requirements
from envdoctor.facts.python.target import is_conda_prefix
from envdoctor.project import Project, Spec, can_be_met, satisfies

_INCLUDE_FOLDERS = ("/usr/include", "/usr/local/include", "/opt/homebrew/include")
_TIMEOUT = 5.0
_TABLE = Path(__file__).with_name("source_only.toml")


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
def find_missing_tools(
    settings: Settings,
    requirements: Requirements,
    interpreter: Interpreter,
    tools: BuildTools,
    children: Children,
    project: Project,
    inventory: Inventory,
) -> MissingTools:
    builds = _SourceBuilds(settings.variables, project, interpreter, tools, children)
    found: list[MissingTool] = []
    for name, (first, *_) in requirements.unmet().items():
        if first.severity != "note":
            built = _brought_by(first.spec, inventory) or name
            binding = (
                other for other in requirements.on.get(built, ()) if other.severity != "note"
            )
            found += builds.missing_tools(first, built, [other.spec.specifier for other in binding])
    return MissingTools(tuple(found))


def _brought_by(spec: Spec, inventory: Inventory) -> str | None:
    brings: dict[str, str] = load_table(_TABLE)["_brings"]
    forms = (spec.name, *(f"{spec.name}[{extra}]" for extra in spec.extras))
    brought = (brings[form] for form in forms if form in brings)
    return next((name for name in brought if name not in inventory.packages), None)


class _SourceBuilds(NamedTuple):
    """Finds what would stop pip from building a requirement."""

    variables: Mapping[str, str]
    project: Project
    interpreter: Interpreter
    tools: BuildTools
    children: Children

    def missing_tools(
        self, requirement: Requirement, built: str, specifiers: list[str]
    ) -> Iterator[MissingTool]:
        if requirement.spec.url.startswith("git+") and not find_program("git", self.variables):
            yield MissingTool("git", "git is not on PATH", requirement)
        row = self._release(built, specifiers)
        if row is None or self._comes_built(requirement, built, specifiers):
            return
        instead = row.get("instead", "")
        if problem := self._problem(row):
            yield MissingTool(row["tool"], problem, requirement, instead)
        for tool in ("compiler", "Python.h"):
            if not self.tools.found[tool]:
                yield MissingTool(tool, absence(tool, self.tools), requirement, instead)

    def _release(self, name: str, specifiers: list[str]) -> dict[str, Any] | None:
        """Returns the row of the newest release that pip could pick."""
        rows: list[dict[str, Any]] = load_table(_TABLE).get(name, [])
        for row in rows:
            runs = satisfies(dotted(self.interpreter.version), row.get("python", ""))
            if runs and can_be_met(*specifiers, row.get("versions", "")):
                return row
        return None

    def _comes_built(self, requirement: Requirement, built: str, specifiers: list[str]) -> bool:
        line, is_conda = requirement.line, is_conda_prefix(self.interpreter.prefix)
        if (is_conda and line and line.conda_name) or ".whl" in requirement.spec.url:
            return True
        folders = self.variables.get("PIP_FIND_LINKS", "").split()
        options = self.project.index_options.get(line.root, ()) if line else ()
        folders += [value for option, value in pairwise(options) if option == "--find-links"]
        wheels = (
            f.split("-") for folder in folders for f in names_in(folder) if f.endswith(".whl")
        )
        return any(
            canonical_name(name) == built
            and rest
            and all(satisfies(rest[0], specifier) for specifier in specifiers)
            for name, *rest in wheels
        )

    def _problem(self, row: dict[str, Any]) -> str:
        if "unless" in row and all(map(self.variables.get, row["unless"])):
            return ""
        if "programs" in row:
            return self._program_problem(row["programs"], row["asks"], row.get("headers", []))
        if "modules" in row:
            return self._module_problem(row["modules"])
        return self._header_problem(row.get("headers", []))

    def _program_problem(self, names: list[str], option: str, headers: list[str]) -> str:
        problem = f"{names[0]} is not on PATH"
        for program in filter(None, (find_program(name, self.variables) for name in names)):
            result = self.children.run([program, option], timeout=_TIMEOUT)
            if result.succeeded or result.timed_out:
                # A PostgreSQL server brings pg_config, but not the client's headers.
                folder = result.stdout.strip()
                return self._header_problem(headers, folder) if os.path.isabs(folder) else ""
            problem = f"`{program} {option}` {result.ending}"
        return problem

    def _module_problem(self, modules: list[str]) -> str:
        program = find_program("pkg-config", self.variables)
        if not program:
            return f"pkg-config, which it asks for {modules[0]}'s files, is not on PATH"
        asked = (self.children.run([program, "--exists", m], timeout=_TIMEOUT) for m in modules)
        if any(result.succeeded or result.timed_out for result in asked):
            return ""
        return f"pkg-config finds no development files for {' or '.join(modules[:2])}"

    def _header_problem(self, headers: list[str], *own: str) -> str:
        paths = ":".join(self.variables.get(name, "") for name in ("CPATH", "C_INCLUDE_PATH"))
        flags = " ".join(self.variables.get(name, "") for name in ("CFLAGS", "CPPFLAGS"))
        named = [*filter(None, paths.split(":")), *re.findall(r"(?:-I|-isystem) *(\S+)", flags)]
        folders = (*own, *named, *_INCLUDE_FOLDERS, self.interpreter.prefix / "include")
        for header in headers:
            if not any(os.path.isfile(os.path.join(folder, header)) for folder in folders):
                return f"the header {header} is missing"
        return ""
