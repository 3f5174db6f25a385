"""The folders in which the target finds packages, even when it cannot start."""

import functools
import itertools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from envdoctor.base.errors import NotApplicable
from envdoctor.base.files import each_name_in
from envdoctor.facts.python.interpreter import Interpreter, Startup
from envdoctor.facts.python.target import Target
from envdoctor.model.declarations import probe

_SITE_NAMES = ("site-packages", "dist-packages")
CROWDED = 20_000
_BEARS_ON_IMPORTS = r"(?i)(\.(py[cdw]?|so[.\d]*|pth|egg|egg-link)|-info)$"


class Site(NamedTuple):
    prefix: Path
    """The environment's folder."""
    folders: tuple[Path, ...]
    """Its site-packages folders, whose .pth files run at start-up."""
    listings: Mapping[Path, tuple[str, ...]]
    """The entries of each folder on PYTHONPATH and sys.path, in Python's order."""
    own: tuple[Path, ...] = ()
    """Those of `folders` that it does not borrow from a venv's base or another environment."""


@probe
def find_site(target: Target, startup: Startup) -> Site:
    interpreter = startup.interpreter
    if interpreter and not startup.site_fails:
        prefix, own = interpreter.prefix, list(interpreter.path)
    else:
        # Under -S, Python before 3.14 does not know that it is in a venv.
        known = target.prefix or (interpreter.prefix if interpreter else _beside(target.python))
        if known is None:
            raise NotApplicable("there is no Python to examine")
        prefix, own = known, _usual_site_folders(known, target, startup)
        if not own and not interpreter:
            raise NotApplicable("the target Python does not start, and its packages were not found")
        own = [*(interpreter.path if interpreter else ()), *own]
    real_path = functools.cache(os.path.realpath)  # lib64 is often a link to lib
    distinct: dict[str, Path] = {}
    for folder in (*(interpreter.pythonpath if interpreter else ()), *own):
        distinct.setdefault(real_path(folder), folder)
    listings = {f: path_entries(f) for f in distinct.values() if os.path.isdir(f)}
    own_folders = {real_path(f) for f in own if f.name.lower() in _SITE_NAMES}
    folders = tuple(f for real, f in distinct.items() if real in own_folders and f in listings)
    roots = [prefix] if target.venv else [prefix, _user_site_root(startup)]
    unshared = {real_path(f) for f in own if any(map(f.is_relative_to, roots))}
    owned = tuple(folder for folder in folders if real_path(folder) in unshared)
    return Site(prefix, folders, listings, owned)


def path_entries(folder: Path | str) -> tuple[str, ...]:
    """Returns a sys.path folder's entries. Past the first CROWDED, only code and its records."""
    names = each_name_in(folder)
    first = tuple(itertools.islice(names, CROWDED))
    return (*first, *filter(re.compile(_BEARS_ON_IMPORTS).search, names))


def _user_site_root(startup: Startup) -> Path:
    """The user's site-packages, or a folder above it when Python cannot say where that is."""
    interpreter = startup.interpreter
    if interpreter and interpreter.user_site:
        return interpreter.user_site
    return _user_base(interpreter) / "lib"


def _user_base(interpreter: Interpreter | None) -> Path:
    named = interpreter.variables.get("PYTHONUSERBASE") if interpreter else None
    return Path(named or os.path.expanduser("~/.local"))


def _beside(python: Path | None) -> Path | None:
    if python is None:
        return None
    return python.parent.parent if python.parent.name in ("bin", "Scripts") else python.parent


def _usual_site_folders(prefix: Path, target: Target, startup: Startup) -> list[Path]:
    interpreter = startup.interpreter
    version = "{}.{}".format(*interpreter.version) if interpreter else "*"
    shared = target.venv.get("include-system-site-packages", "false").lower() == "true"
    roots = [prefix]
    if interpreter and (shared or not target.venv):
        user = _user_base(interpreter)
        roots = [prefix, user, interpreter.base_prefix] if shared else [user, prefix]
    patterns = (
        "Lib/site-packages",
        f"local/lib*/python{version}/*-packages",
        f"lib*/python{version}/*-packages",
        f"lib*/python{version}t/site-packages",
        "lib/python3/dist-packages",
    )
    return [found for root in roots for pattern in patterns for found in sorted(root.glob(pattern))]
