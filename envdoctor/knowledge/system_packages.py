"""Which of a system's packages provide a shared library."""

from fnmatch import fnmatchcase

from envdoctor.knowledge import table


def packages_providing(soname: str) -> dict[str, str]:
    """Returns the package's name by package manager, or `advice` where no package is the cure."""
    rows = table("system_packages")["libraries"].items()
    return next((row for pattern, row in rows if fnmatchcase(soname, pattern)), {})
