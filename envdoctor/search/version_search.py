"""One search, from the target as it is to a fix with exact pins."""

import collections
import datetime
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from envdoctor.base.errors import CannotTell, NotApplicable
from envdoctor.base.process import Children
from envdoctor.base.secrets import redact
from envdoctor.base.text import count, listed
from envdoctor.engine.facts import Facts
from envdoctor.engine.vetting import vetted_fix
from envdoctor.facts.packages.graph import DependencyGraph
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.packages.inventory import Inventory
from envdoctor.facts.packages.requirements import Requirements
from envdoctor.facts.project.model import Project
from envdoctor.facts.python.interpreter import Interpreter
from envdoctor.facts.python.site import Site
from envdoctor.facts.python.target import find_program
from envdoctor.fixes.installer import Installer
from envdoctor.fixes.planner import Planner
from envdoctor.knowledge.frameworks import is_framework
from envdoctor.model.findings import Fix, wish
from envdoctor.model.repairs import Remind
from envdoctor.model.settings import Settings
from envdoctor.model.wishes import Install
from envdoctor.search.candidates import Candidates, Change
from envdoctor.search.index_settings import index_settings
from envdoctor.search.outcome import SearchResult, SearchStopped
from envdoctor.search.proof import Proof
from envdoctor.search.shadow import Shadow
from envdoctor.search.strategy import Dates, Strategy
from envdoctor.search.suspects import Failure
from envdoctor.search.uv import Uv

_MOST_SECONDS = 900.0


class SearchOptions(NamedTuple):
    modules: frozenset[str]
    """The top-level modules whose failures are to be cured."""
    as_of: datetime.datetime | None
    frameworks_may_move: bool
    say: Callable[[str], None]


def search(settings: Settings, options: SearchOptions) -> SearchResult:
    deadline = time.monotonic() + _MOST_SECONDS
    children = Children(deadline, settings.variables)
    try:
        with tempfile.TemporaryDirectory(
            prefix="envdoctor-search-", ignore_cleanup_errors=True
        ) as scratch:
            try:
                return _search_in(Path(scratch), Facts(settings, children), options, deadline)
            finally:
                children.end_all()
    except (SearchStopped, CannotTell, NotApplicable, OSError, ImportError) as reason:
        return SearchResult(why_not=redact(f"The search for versions stopped: {reason}"))


def _search_in(
    scratch: Path, target: Facts, options: SearchOptions, deadline: float
) -> SearchResult:
    settings, project, graph = (
        target.get(Settings),
        target.get(Project),
        target.get(DependencyGraph),
    )
    index = index_settings(target.get(Installer), project, settings.variables)
    python, site_folder = target.get(Interpreter).executable, _site_folder(target)
    uv = Uv(python, index, target.get(Children), scratch, settings.working_folder)
    proof = Proof(target, Shadow(target, uv, site_folder, scratch, deadline), options.modules)
    if not proof.to_cure:
        return SearchResult(why_not="The search found no failure that another version could cure")
    candidates = Candidates(
        uv,
        target.get(Inventory),
        target.get(Requirements),
        graph,
        project,
        site_folder=site_folder,
        scratch=scratch,
        frameworks_may_move=options.frameworks_may_move,
    )

    def report(number: int, change: Change, failures: list[Failure]) -> None:
        tried = listed([f"{name} {version}" for name, version in change.items()], 4)
        options.say(f"  {number:2}. {tried}: {failures[0].line[:100] if failures else 'passes'}")

    options.say("Searching for versions that work, beside the environment:")
    strategy = Strategy(
        candidates, proof, graph, Dates(options.as_of, _last_commit(target)), report
    )
    modules, stopped = frozenset(failure.top_level for failure in proof.to_cure), ""
    try:
        change = strategy.find()
    except SearchStopped as reason:
        change, stopped = None, f"The search for versions stopped: {reason}"
    if change is None:
        tried = f"in {count(strategy.tries, 'try', 'tries')}" if strategy.tries else "to try"
        why_not = stopped or f"The search found no working versions {tried}"
        why_not += "".join(f". {name} stays, since it {why}" for name, why in strategy.held.items())
        return SearchResult(None, modules, strategy.tries, redact(why_not), tuple(strategy.held))
    options.say("These lines keep it in the project's requirements:")
    for name, version in change.items():
        options.say(f"  {name}=={version}")
    options.say("")
    return SearchResult(_fix_for(change, target), modules, strategy.tries)


def _fix_for(change: Change, target: Facts) -> Fix:
    packages, pins = target.get(Packages), [f"{name}=={v}" for name, v in change.items()]
    moves = [
        f"{name} {version}" + (f" (now {old.version})" if (old := packages.get(name)) else "")
        for name, version in change.items()
    ]
    description = f"Install {listed(moves, len(moves))}, with which the trial passed"
    wished = wish(
        description,
        *(Install(pin, dependencies=False) for pin in pins),
        replaces_framework=any(is_framework(name) and name in packages for name in change),
    )
    fix = vetted_fix(target.get(Planner).plan_fix(wished))
    keep = Remind(f"To keep this, add to the project's requirements: {' '.join(pins)}")
    return fix._replace(steps=(*fix.steps, keep)) if fix.steps else fix


def _site_folder(target: Facts) -> Path:
    """Returns the folder whose packages may be replaced: of the target's own, the fullest."""
    counts = collections.Counter(package.location for package in target.get(Packages))
    own = target.get(Site).own
    if not own:
        raise SearchStopped("this Python has no folder of its own for packages")
    return max(own, key=lambda folder: counts[folder])


def _last_commit(target: Facts) -> datetime.datetime | None:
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
