"""Where a package came from. Its name alone may mean a stranger's package on the index."""

import json
import os
import re
from urllib.parse import urlsplit
from urllib.request import url2pathname

from envdoctor import Site, text_or_empty
from envdoctor_checks.packages.metadata.faults import MetadataFault, Reinstall

_PYTORCH_INDEX = "https://download.pytorch.org/whl/"


def with_sources(fault: MetadataFault, site: Site) -> MetadataFault:
    def sourced(reinstall: Reinstall) -> Reinstall:
        return reinstall._replace(source=_source_of(reinstall, site))

    reinstall = sourced(fault.reinstall) if fault.reinstall else None
    return fault._replace(reinstall=reinstall, lost=tuple(map(sourced, fault.lost)))


def _source_of(reinstall: Reinstall, site: Site) -> tuple[str, ...]:
    """The installer's arguments; none if the target's installer does not manage that folder."""
    distribution = reinstall.distribution
    name, location = distribution.name, distribution.location
    if location not in site.own:
        projects = (
            folder
            for folder in (location, location.parent)
            if any(os.path.exists(folder / file) for file in ("setup.py", "pyproject.toml"))
        )
        project = next(projects, None) if distribution.record.suffix == ".egg-info" else None
        return ("-e", str(project)) if project else ()
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", name):
        return ()
    user = () if location.is_relative_to(site.prefix) else ("--user",)
    if direct := _direct_source(name, text_or_empty(distribution.record / "direct_url.json")):
        return (*user, *direct)
    known = reinstall.same_version and re.fullmatch(r"\d[\w.!+]*", distribution.version)
    flavour = re.search(r"\+(cpu|cu\d+|rocm[\d.]+|xpu)$", distribution.version)
    index = ("--index-url", _PYTORCH_INDEX + flavour[1]) if flavour and "torch" in name else ()
    return (*user, *index, f"{name}=={distribution.version}" if known else name)


def _direct_source(name: str, direct_url: str) -> tuple[str, ...]:
    """From PEP 610's file. A local archive that is gone, as conda's builds name, is no source."""
    try:
        origin = json.loads(direct_url)
        url, parts = origin["url"], urlsplit(origin["url"])
        inner = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
        if vcs := origin.get("vcs_info"):
            return (f"{name} @ {vcs['vcs']}+{url}@{vcs['commit_id']}{inner}",)
        if parts.scheme != "file":
            return (f"{name} @ {url}{inner}",)
        path = url2pathname(parts.path)
        if origin.get("dir_info", {}).get("editable"):
            return ("-e", path)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return ()
    return (path,) if os.path.exists(path) else ()
