"""The modules of a package that a change must not break."""

from envdoctor.facts.packages.file_lists import FileList, top_levels_of
from envdoctor.model.distribution import Distribution

# Wheels ship these by mistake, and a later release may drop them.
_STRAYS = frozenset(
    ("test", "tests", "testing", "doc", "docs", "example", "examples", "benchmark", "benchmarks")
) | {"scripts", "tools", "build", "setup", "conftest"}
_MOST_MODULES_OF_A_PACKAGE = 5


def public_modules_of(package: Distribution, listing: FileList) -> list[str]:
    """Returns the first few: `google.protobuf`, and not the namespace `google`."""
    folders = (row.path.split("/")[:-1] for row in listing.ending_in("/__init__.py"))
    packages = sorted((parts for parts in folders if all(map(_is_public, parts))), key=len)
    names = []
    for top in top_levels_of(package, listing):
        below = [parts for parts in packages if parts[0] == top]
        if top not in _STRAYS and not top.startswith("_"):
            names += [".".join(parts) for parts in below if len(parts) == len(below[0])] or [top]
    own = package.name.replace("-", "_")
    return sorted(names, key=lambda name: name.lower() != own)[:_MOST_MODULES_OF_A_PACKAGE]


def _is_public(name: str) -> bool:
    return name.isidentifier() and not name.startswith("_")
