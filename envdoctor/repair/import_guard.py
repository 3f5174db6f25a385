"""Which imports an install may have broken, and whether they work."""

import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from envdoctor.base.process import Children
from envdoctor.base.text import canonical_name
from envdoctor.facts.imports.trial import Trial
from envdoctor.facts.packages.file_lists import top_levels_of
from envdoctor.facts.packages.graph import make_dependency_graph
from envdoctor.facts.packages.inventory import Inventory
from envdoctor.facts.packages.public_modules import public_modules_of
from envdoctor.model.distribution import Distribution
from envdoctor.model.settings import Settings
from envdoctor.native import Importer
from envdoctor.repair.environment import Environment
from envdoctor.repair.install_backup import Difference

_REMOVALS = frozenset(("uninstall", "remove"))


def removed_by_name(commands: Sequence[Sequence[str]], before: Environment) -> set[str]:
    """Returns the projects that the commands remove, under their own names or under conda's."""
    names = {canonical_name(w) for words in commands if _REMOVALS & {*words} for w in words}
    if not names or not before.site:
        return names
    inventory = Inventory(before.packages, before.site, before.startup.interpreter)
    owners = ((package.name, inventory.conda_owner(package)) for package in before.packages)
    return names | {name for name, owner in owners if owner and canonical_name(owner) in names}


def modules_at_risk(
    before: Environment, after: Environment, changed: Sequence[Difference], removed: Collection[str]
) -> list[str]:
    """Returns the old modules of the changed packages and of all that require them.

    A package that is `removed` by name is meant to go, so only its dependants count.
    """
    entries = _changed_entries(before, (difference.path for difference in changed))
    heads = {entry.partition(".")[0] for entry in entries}
    names = {package.name for package in after.packages if package.name not in before.packages}
    for package in before.packages:
        modules = top_levels_of(package, before.file_lists.of(package))
        if package.record.name in entries or heads.intersection(modules):
            names.add(package.name)
    meant_to_go = {name for name in removed if name not in after.packages}
    affected = make_dependency_graph(before.packages, before.startup).with_dependants(names)
    packages = filter(None, map(before.packages.get, sorted(affected - meant_to_go)))
    at_risk = [name for package in packages for name in _modules(package, before)]
    # A package whose damaged record was moved aside had its modules there all the same.
    rewritten = _changed_entries(before, (d.path for d in changed if d.before))
    old_heads = {entry.partition(".")[0] for entry in rewritten}
    for package in (new for new in after.packages if new.name not in before.packages):
        at_risk += (m for m in _modules(package, after) if m.partition(".")[0] in old_heads)
    return list(dict.fromkeys(at_risk))


def try_imports(
    modules: Collection[str], environment: Environment, settings: Settings
) -> list[Trial]:
    """Tries each in a child of its own. Returns none if Python does not start."""
    interpreter, site = environment.startup.interpreter, environment.site
    if interpreter is None or site is None:
        return []
    children = Children(float("inf"), settings.variables)
    try:
        importer = Importer(settings, interpreter, site, children)
        return importer.side_by_side(importer.try_import, list(modules))
    finally:
        children.end_all()


def _changed_entries(environment: Environment, changed: Iterable[Path]) -> set[str]:
    """Returns the names in site-packages under which something other than bytecode changed."""
    folders = environment.site.folders if environment.site else ()
    heads = [os.path.realpath(folder) + os.sep for folder in folders]
    paths = (str(path) for path in changed if "__pycache__" not in path.parts)
    inside = (path[len(head) :] for path in paths for head in heads if path.startswith(head))
    return {path.partition(os.sep)[0] for path in inside}


def _modules(package: Distribution, environment: Environment) -> list[str]:
    return public_modules_of(package, environment.file_lists.of(package))
