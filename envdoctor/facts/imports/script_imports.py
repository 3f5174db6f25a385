"""With `--deep`: really imports each installed package that the script does."""

import functools
import re
from typing import NamedTuple

from envdoctor.base.process import Children
from envdoctor.facts.imports.importer import Importer, Trial
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.project.model import Project
from envdoctor.facts.python.interpreter import Interpreter
from envdoctor.facts.source.model import Certainty, Import, Source
from envdoctor.knowledge.providers import modules_of

_MOST_SUBMODULES = 8
_SHORTEST_HANG, _LONGEST_IMPORT = 10.0, 120.0
# Scripts choose a back end or a device in this way before they import.
_SETS_A_VARIABLE = (
    r"""environ(?:\[|\.setdefault\()['"](\w+)['"](?:\] *=|,) *['"]([^'"\n\\\0]*)['"]"""
)


class Attempt(NamedTuple):
    statement: Import
    trial: Trial


def import_for_real(
    imports: list[Import],
    source: Source,
    interpreter: Interpreter,
    importer: Importer,
    children: Children,
) -> list[Attempt]:
    by_package: dict[str, dict[str, list[Import]]] = {}
    for statement in imports:
        if _is_third_party(statement, interpreter):
            by_package.setdefault(statement.top_level, {}).setdefault(statement.module, []).append(
                statement
            )
    texts = (file.text for file in source.files.values())
    variables = dict(pair for text in texts for pair in re.findall(_SETS_A_VARIABLE, text))
    # A hang has to end before the run's deadline does, or there is no time left to report it.
    timeout = min(max(children.seconds_left * 0.8, _SHORTEST_HANG), _LONGEST_IMPORT)
    try_import = functools.partial(importer.try_import, variables=variables, timeout=timeout)

    def attempt(statements: list[Import], earlier: list[str]) -> Attempt:
        first = statements[0]
        alike = [statement for statement in statements if statement.certainty == first.certainty]
        names = dict.fromkeys(name for each in alike for name in each.names if name != "*")
        trial = try_import(first.module, names=names)
        if trial.outcome == "exception" and earlier:  # it may count on what torch has loaded
            trial = try_import(first.module, names=names, after=earlier)
        at_fault = (each for each in alike if any(trial.mentions(f"'{n}'") for n in each.names))
        return Attempt(next(at_fault, first), trial)

    def attempt_package(package: str) -> list[Attempt]:
        earlier = list(by_package)[: list(by_package).index(package)]
        attempts = []
        for statements in list(by_package[package].values())[:_MOST_SUBMODULES]:
            attempts.append(attempt(statements, earlier))
            if attempts[-1].trial.outcome != "imported":
                break
        return attempts

    by_packages = importer.side_by_side(attempt_package, list(by_package))
    return [attempt for attempts in by_packages for attempt in attempts]


def required_imports(project: Project, packages: Packages, source: Source) -> list[Import]:
    """The project's main requirements stand in for a script."""
    found = []
    for line in project.requirements:
        if line.role == "main" and not line.constraint and line.name in packages:
            name = (modules_of(line.name) or [line.name.replace("-", "_")])[0]
            module = source.finder.find(name.partition(".")[0])
            place = f"{line.file.name}:{line.line}"
            found.append(Import(name, (), None, 0, place, Certainty.POSSIBLE, module, False))
    return found


def _is_third_party(statement: Import, interpreter: Interpreter) -> bool:
    if not statement.found or statement.own or statement.found.kind == "built-in":
        return False
    path = statement.found.path
    standard = path.startswith(str(interpreter.stdlib)) and "-packages" not in path
    return not standard and statement.certainty > Certainty.GUARDED
