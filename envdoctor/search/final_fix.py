"""Turns the change that the search has proven into a fix with exact pins."""

from collections.abc import Callable

from envdoctor.base.specs import satisfies
from envdoctor.base.text import listed
from envdoctor.engine.facts import Facts
from envdoctor.engine.vetting import vetted_fix
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.packages.inventory import Inventory
from envdoctor.facts.packages.locked import LockedVersions
from envdoctor.facts.project.model import Project
from envdoctor.fixes.installer import Installer
from envdoctor.fixes.planner import Planner
from envdoctor.fixes.project_tools import find_project_tool
from envdoctor.knowledge.frameworks import is_framework
from envdoctor.model.findings import Fix, wish
from envdoctor.model.repairs import Remind
from envdoctor.model.settings import Settings
from envdoctor.model.wishes import Install
from envdoctor.search.attempts import Attempt
from envdoctor.search.candidates import Change

_MOST_MOVES_NAMED = 12


def fix_for(best: Attempt, target: Facts, proof: str = "with which the trial passed") -> Fix:
    packages, change = target.get(Packages), best.change
    pins = {name: _pin(name, version, packages) for name, version in change.items()}
    moves = [
        f"{name} {change[name]}" + (f" (now {old.version})" if (old := packages.get(name)) else "")
        for name in sorted(change, key=lambda name: name not in best.choices)
    ]
    if failing := list(dict.fromkeys(failure.top_level for failure in best.failures)):
        proof = f"which breaks nothing, but leaves {listed(failing, 3)} failing"
        if all(failure.offline_in for failure in best.failures):
            proof = "with which the trial gets as far as it can without a network"
    if _has_project_tool(target):  # which records each pin, and finds what those require itself
        pins = {name: pin for name, pin in pins.items() if name in best.choices or name in packages}
    wished = wish(
        f"Install {listed(moves, _MOST_MOVES_NAMED)}, {proof}",
        *(Install(pin, dependencies=False) for pin in pins.values()),
        replaces_framework=any(is_framework(name) and name in packages for name in change),
    )
    fix = vetted_fix(target.get(Planner).plan_fix(wished))
    chosen = " ".join(pin for name, pin in pins.items() if name in best.choices)
    keep = Remind(f"To keep this, add to the project's requirements: {chosen}")
    return fix._replace(steps=(*fix.steps, keep)) if fix.steps and chosen else fix


def say_pins(change: Change, say: Callable[[str], None]) -> None:
    if change:
        say("These lines keep it in the project's requirements:")
    for name, version in change.items():
        say(f"  {name}=={version}")


def _pin(name: str, version: str, packages: Packages) -> str:
    """conda's channels may lack the very release that was proven. The trial is made again later."""
    old = packages.get(name)
    goes_back = old and old.installer == "conda" and satisfies(old.version, f">{version}")
    return f"{name}<={version}" if goes_back else f"{name}=={version}"


def _has_project_tool(target: Facts) -> bool:
    settings, installer, project = target.get(Settings), target.get(Installer), target.get(Project)
    locked, inventory = target.get(LockedVersions), target.get(Inventory)
    return find_project_tool(settings, installer, project, locked, inventory) is not None
