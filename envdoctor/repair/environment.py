"""The target as it is just before or just after an install."""

import contextlib
import time
from typing import NamedTuple

from envdoctor.base.errors import CannotTell, NotApplicable
from envdoctor.base.process import Children
from envdoctor.facts.packages.file_lists import FileLists, read_file_lists
from envdoctor.facts.packages.installed import Packages, read_packages
from envdoctor.facts.python.interpreter import Startup, start_target
from envdoctor.facts.python.site import Site, find_site
from envdoctor.facts.python.target import find_target
from envdoctor.model.settings import Settings

_SECONDS_TO_START = 60.0


class Environment(NamedTuple):
    startup: Startup
    site: Site | None
    packages: Packages
    file_lists: FileLists


def read_environment(settings: Settings) -> Environment:
    children = Children(time.monotonic() + _SECONDS_TO_START, settings.variables)
    startup, site = Startup(None), None
    try:
        with contextlib.suppress(CannotTell, NotApplicable):
            target = find_target(settings)
            startup = start_target(target, settings, children)
            site = find_site(target, startup)
    finally:
        children.end_all()
    packages = read_packages(site) if site else Packages(())
    return Environment(startup, site, packages, read_file_lists(packages))
