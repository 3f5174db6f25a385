"""Which of the system's packages provides a library."""

import re

from envdoctor import knowledge, names_in, version_numbers
from envdoctor.knowledge.system_packages import packages_providing

_DPKG_LISTS = "/var/lib/dpkg/info"


def dpkg_has(package: str) -> bool:
    return any(re.split(r":|\.list$", file)[0] == package for file in names_in(_DPKG_LISTS))


def system_package(soname: str, family: str) -> str | None:
    row = packages_providing(soname)
    by_soname = {"dnf": "{}()(64bit)", "zypper": "{}()(64bit)", "apk": "so:{}"}.get(family, "")
    name: str | None = row.get(family)
    return name or (by_soname.format(soname) if "apt" in row else None)


def gcc_that_has(version: str) -> int | None:
    """A version past the table's end needs at least the next GCC."""
    family, _, number = version.rpartition("_")
    table: dict[str, int] = knowledge.table("system_packages")["gcc_of_version"]
    known = {version_numbers(k.rpartition("_")[2]): v for k, v in table.items() if family in k}
    later = [gcc for numbers, gcc in known.items() if numbers >= version_numbers(number)]
    return min(later, default=max(known.values()) + 1) if known and family else None
