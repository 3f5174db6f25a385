"""What every search works with: uv, the candidates and the shadow, in a temporary folder."""

import collections
import contextlib
import datetime
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envdoctor import knowledge
from envdoctor.base.errors import CannotTell, NotApplicable
from envdoctor.base.process import Children
from envdoctor.engine.facts import Facts
from envdoctor.facts.packages.file_lists import FileLists
from envdoctor.facts.packages.graph import DependencyGraph
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.packages.inventory import Inventory
from envdoctor.facts.packages.locked import LockedVersions
from envdoctor.facts.packages.requirements import Requirements
from envdoctor.facts.project.model import Project
from envdoctor.facts.python.interpreter import Interpreter
from envdoctor.facts.python.site import Site
from envdoctor.facts.python.target import find_program
from envdoctor.fixes.installer import Installer
from envdoctor.model.settings import Settings
from envdoctor.search.candidates import Candidates
from envdoctor.search.index_settings import index_settings
from envdoctor.search.outcome import SearchStopped
from envdoctor.search.shadow import Shadow
from envdoctor.search.uv import UvRunner


class SearchTools(NamedTuple):
    target: Facts
    uv: UvRunner
    candidates: Candidates
    shadow: Shadow
    scratch: Path
    deadline: float


@contextlib.contextmanager
def search_tools(
    settings: Settings, seconds: float, frameworks_may_move: bool
) -> Iterator[SearchTools]:
    """Whatever keeps the search from going on comes out as SearchStopped."""
    deadline = time.monotonic() + seconds
    children = Children(deadline, settings.variables)
    try:
        with tempfile.TemporaryDirectory(
            prefix="envdoctor-search-", ignore_cleanup_errors=True
        ) as scratch:
            try:
                yield _tools(
                    Facts(settings, children), Path(scratch), deadline, frameworks_may_move
                )
            finally:
                children.end_all()
    except (CannotTell, NotApplicable, OSError, ImportError) as reason:
        raise SearchStopped(str(reason)) from None


def _tools(target: Facts, scratch: Path, deadline: float, frameworks_may_move: bool) -> SearchTools:
    settings, project = target.get(Settings), target.get(Project)
    index = index_settings(target.get(Installer), project, settings.variables)
    python, site_folder = target.get(Interpreter).executable, _site_folder(target)
    uv = UvRunner(
        python, index, target.get(Children), scratch, settings.working_folder, _compiled(target)
    )
    candidates = Candidates(
        uv,
        target.get(Inventory),
        target.get(Requirements),
        target.get(DependencyGraph),
        project,
        site_folder=site_folder,
        scratch=scratch,
        frameworks_may_move=frameworks_may_move,
        locked=target.get(LockedVersions),
    )
    shadow = Shadow(target, uv, site_folder, scratch, deadline)
    return SearchTools(target, uv, candidates, shadow, scratch, deadline)


def _compiled(target: Facts) -> set[str]:
    """Returns the projects that would take too long to build from source."""
    lists = target.get(FileLists)
    installed = (
        p for p in target.get(Packages) if any(map(lists.of(p).ending_in, (".so", ".pyd")))
    )
    return {*knowledge.table("wheels"), *(package.name for package in installed)}


def _site_folder(target: Facts) -> Path:
    """Returns the folder whose packages may be replaced: of the target's own, the fullest."""
    counts = collections.Counter(package.location for package in target.get(Packages))
    own = target.get(Site).own
    if not own:
        raise SearchStopped("this Python has no folder of its own for packages")
    return max(own, key=lambda folder: counts[folder])


def last_commit(target: Facts) -> datetime.datetime | None:
    settings = target.get(Settings)
    git = find_program("git", settings.variables)
    if git is None:
        return None
    command = (git, "rev-list", "--max-count=1", "--timestamp", "HEAD")
    done = target.get(Children).run(command, timeout=10, folder=settings.project)
    seconds = done.stdout.partition(" ")[0]
    if not seconds.isdecimal():
        return None
    return datetime.datetime.fromtimestamp(int(seconds), datetime.timezone.utc)
