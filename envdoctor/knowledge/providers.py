"""Which project on PyPI provides a well-known module. A guess could install a stranger's."""

import functools

from envdoctor import knowledge
from envdoctor.base.text import canonical_name


def providers_of(module: str) -> list[str]:
    """The one to install comes first. Empty for a name that the table does not have."""
    parts = module.split(".")
    names = (".".join(parts[:length]) for length in range(len(parts), 0, -1))
    return next((_table()[name] for name in names if name in _table()), [])


def modules_of(project: str) -> list[str]:
    """For a canonical name."""
    return [module for module, names in _table().items() if project in map(canonical_name, names)]


@functools.cache
def _table() -> dict[str, list[str]]:
    table = knowledge.table("providers")
    same = {module: [module.replace("_", "-")] for module in table["same_name"].split()}
    return same | {module: names.split() for module, names in table["other_name"].items()}
