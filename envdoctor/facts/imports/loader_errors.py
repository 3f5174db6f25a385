"""Turns suspicions into facts: imports the package, and sees whether the obstacle stops it."""

import ast
import os
from collections.abc import Iterator
from typing import NamedTuple

from envdoctor.base.files import text_or_empty
from envdoctor.facts.imports.impact import Impact
from envdoctor.facts.imports.importer import Importer, Trial
from envdoctor.facts.native.binaries import TEST_FOLDERS, Binary, front_of, module_name
from envdoctor.facts.native.survey import WRONG_BUILD, Obstacle, Suspect, is_of_the_driver
from envdoctor.facts.source.parsing import parse_exactly
from envdoctor.model.distribution import Distribution

_MOST_FILES_SEARCHED = 3000
_WORDS_ABOUT_LOADING = ("ImportError", "OSError", "load", "librar", "built", "compile", "extension")


class Failure(NamedTuple):
    package: Distribution
    obstacle: Obstacle
    """The one that stopped the import."""
    others: tuple[Obstacle, ...]
    """Those that would stop the same binaries next."""
    trial: Trial
    partial: bool = False
    """The package itself imports, and a submodule fails."""
    share: float = 1.0
    """The part of its compiled modules that is blocked."""


def confirm(suspect: Suspect, importer: Importer, impact: Impact) -> Failure | None:
    """A failure whose trial is `untried` could be neither confirmed nor ruled out."""
    package = suspect.package
    first = min(suspect.blocked, key=lambda each: _rank(each, impact))
    entry = impact.entry(package, first.relative)
    if not entry or not importer.sees(package.location):
        return None
    by_script = impact.imported_by_script(entry.partition(".")[0])
    for module in dict.fromkeys((entry, *by_script)):
        trial = importer.try_import(module)
        if trial.outcome != "imported":
            return _failure(suspect, trial)
    return _of_a_submodule(suspect, first, importer, impact) if first.module else None


def _rank(binary: Binary, impact: Impact) -> tuple[bool, bool, int]:
    """What the script imports comes first, then the module nearest to the top."""
    return not impact.script_needs(binary.module), not binary.module, binary.relative.count("/")


def _of_a_submodule(
    suspect: Suspect, binary: Binary, importer: Importer, impact: Impact
) -> Failure | None:
    """Many packages load their compiled parts only when a submodule is imported."""
    is_wanted = impact.script_needs(binary.module)
    user = binary.module if is_wanted else _user_of(binary, suspect.package)
    failure = _failure(suspect, importer.try_import(user))
    if failure is None or impact.script_needs(user):
        return failure
    share = suspect.share
    is_unused = user == binary.module and share < 1
    if is_unused and failure.obstacle.kind in WRONG_BUILD:
        return None  # a build for another platform, beside the one that is picked here
    if is_of_the_driver(failure.obstacle.library):
        return None
    # PyYAML's `__init__.py` tries `yaml.cyaml`, and has just done without it.
    is_guarded = _imports(front_of(binary, suspect.package), user.rpartition(".")[2])
    may_be_optional = is_unused or is_guarded or failure.obstacle.kind == "missing"
    return failure._replace(partial=may_be_optional, share=share)


def _failure(suspect: Suspect, trial: Trial) -> Failure | None:
    if trial.outcome == "imported":
        return None
    pairs = [(binary, each) for binary, found in suspect.blocked.items() for each in found]
    named = [(binary, each) for binary, each in pairs if _is_named(binary, each, trial)]
    if not named and (trial.outcome == "untried" or _hides_its_cause(suspect, trial)):
        named = pairs
    if not named:
        return None
    obstacle = named[0][1]
    stopped = {binary for binary, each in named if each[:2] == obstacle[:2]}
    others = {each[:3]: each for binary, each in pairs if binary in stopped}
    return Failure(suspect.package, obstacle, tuple(others.values()), trial)


def _is_named(binary: Binary, obstacle: Obstacle, trial: Trial) -> bool:
    if obstacle.kind == "python":
        return trial.mentions(binary.module.rpartition(".")[2])
    if obstacle.kind == "version":
        return trial.mentions(obstacle.detail)
    if obstacle.kind in ("symbol", "unresolved"):  # the loader stops at any one of several
        asking = obstacle.chain[0].path if obstacle.chain else binary.path
        return trial.mentions(f"{os.path.basename(asking)}: undefined symbol")
    if obstacle.kind == "damaged" and trial.outcome == "crash":
        return True
    if obstacle.kind == "libc" and trial.mentions("libc."):
        return True
    return trial.mentions(obstacle.library)


def _hides_its_cause(suspect: Suspect, trial: Trial) -> bool:
    """The package raised an error of its own, having caught the loader's."""
    if trial.outcome != "exception" or not trial.files or trial.missing:
        return False
    file = trial.files[-1].rpartition(":")[0]
    own = os.path.join(suspect.package.location, trial.module.partition(".")[0])
    about_loading = any(map(trial.mentions, _WORDS_ABOUT_LOADING))
    is_another = any(map(trial.mentions, ("undefined symbol", "cannot import name", "numpy.")))
    return file.startswith(own) and suspect.share == 1 and about_loading and not is_another


def _user_of(binary: Binary, package: Distribution) -> str:
    """The Python module that imports this one, and knows whether it can do without it."""
    top_level, leaf = binary.module.partition(".")[0], binary.module.rpartition(".")[2]
    for relative in _sources(package, top_level):
        text = text_or_empty(package.location / relative)
        if leaf in text and _imports(text, leaf) and (user := module_name(relative)):
            return user
    return binary.module


def _sources(package: Distribution, top_level: str) -> Iterator[str]:
    left = _MOST_FILES_SEARCHED
    for folder, inner, files in os.walk(package.location / top_level):
        inner[:] = sorted(set(inner) - TEST_FOLDERS)
        relative = os.path.relpath(folder, package.location)
        names = sorted(name for name in files if name.endswith(".py") and name != "__main__.py")
        yield from (f"{relative}/{name}" for name in names)
        if (left := left - len(names)) < 0:
            return


def _imports(text: str, leaf: str) -> bool:
    tree = parse_exactly(text)
    if tree is None:
        return False
    statements = (node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom))
    return any(
        leaf in f"{getattr(node, 'module', '')}.{alias.name}".split(".")
        for node in statements
        for alias in node.names
    )
