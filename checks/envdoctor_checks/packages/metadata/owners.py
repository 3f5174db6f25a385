"""Whether a file belongs to conda or to the system's package manager."""

import functools
import os
import re
from pathlib import Path

from envdoctor import CondaRecords, find_program
from envdoctor_checks.packages.metadata.context import MetadataContext
from envdoctor_checks.packages.metadata.faults import Owner

_SYSTEM_FOLDERS = ("/usr/lib/", "/usr/lib64/", "/usr/share/", "/usr/libexec/")
_IMMUTABLE_STORES = ("/nix/store/", "/gnu/store/")
# How to ask who owns a path, and where the package's name is in the answer.
_OWNER_QUERIES = (
    (("dpkg-query", "-S"), r"^([a-z0-9][a-z0-9.+-]+)(?::\w+)?[:,] "),
    (("rpm", "-qf", "--queryformat", "%{NAME}\\n"), r"^([\w.+-]+)$"),
    (("pacman", "-Qqo"), r"^([\w.+@-]+)$"),
    (("apk", "info", "-W"), r"owned by (\S+?)-\d"),
)
_QUERY_TIMEOUT = 10.0


class Owners:
    def __init__(self, context: MetadataContext) -> None:
        self._context = context
        self._conda_records = functools.cache(CondaRecords)

    def of(self, path: Path) -> Owner | None:
        real = Path(os.path.realpath(path.parent), path.name)
        if str(real).startswith(_IMMUTABLE_STORES):
            return Owner("system")
        if str(real).startswith(_SYSTEM_FOLDERS):
            return self._system_package(real)
        # A venv inside a conda environment's folder is in none of its lists.
        prefix = next(
            (folder for folder in real.parents if os.path.isdir(folder / "conda-meta")), None
        )
        return self._conda_package(real, prefix) if prefix else None

    def _system_package(self, path: Path) -> Owner | None:
        variables = {**self._context.variables, "LC_ALL": "C"}
        for (name, *options), pattern in _OWNER_QUERIES:
            if program := find_program(name, {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin"}):
                result = self._context.children.run(
                    [program, *options, path], timeout=_QUERY_TIMEOUT, variables=variables
                )
                found = re.search(pattern, result.stdout, re.M) if result.succeeded else None
                if found or result.status != 1:
                    return Owner("system", found[1] if found else "")
                return None
        return Owner("system")

    def _conda_package(self, path: Path, prefix: Path) -> Owner | None:
        found = self._conda_records(prefix).owner_of(path.relative_to(prefix).as_posix())
        return Owner("conda", "=".join(found), prefix) if found else None
