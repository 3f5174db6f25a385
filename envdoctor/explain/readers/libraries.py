"""Names the system package that provides a missing shared library."""

import re
from collections.abc import Mapping

from envdoctor.base import shell
from envdoctor.explain.message import Message
from envdoctor.explain.readers.interpretation import Interpretation
from envdoctor.knowledge.system_packages import packages_providing
from envdoctor.model.findings import Fix

_MISSING = re.compile(r"(?<![\w.+-])(lib[\w.+-]{1,80}): cannot open shared object")


def read_missing_library(message: Message, _: Mapping[str, str]) -> Interpretation:
    found = _MISSING.search(message.text)
    if found is None:
        return Interpretation()
    soname, packages = found[1], packages_providing(found[1])
    fixes = [Fix(packages["advice"])] if "advice" in packages else []
    if "apt" in packages:
        command = shell.command("apt-get", "install", "-y", packages["apt"])
        fixes.append(Fix("On Debian or Ubuntu, install it as root", command))
    if "conda" in packages:
        command = shell.command("conda", "install", "-c", "conda-forge", packages["conda"])
        fixes.append(Fix("Or, in a conda environment, install it from conda-forge", command))
    cause = f"The shared library {soname} is not installed, or not on the library path"
    return Interpretation(cause=cause, fixes=tuple(fixes))
