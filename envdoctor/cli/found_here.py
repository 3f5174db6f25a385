"""What this machine adds to an explanation, if the log seems to have been written here."""

import os
import re
import time
from dataclasses import replace
from pathlib import Path

from envdoctor.base import shell
from envdoctor.base.errors import UsageError
from envdoctor.base.process import Children
from envdoctor.base.tasks import Task
from envdoctor.cli.examining import ending_children_on_signals, examine_with_progress
from envdoctor.engine.config import Options, resolve_settings
from envdoctor.engine.facts import Facts
from envdoctor.engine.vetting import vetted_fix
from envdoctor.explain import Explanation
from envdoctor.explain.commands import RUNS_THE_SCRIPT, Search, SearchByRunning, Upgrade
from envdoctor.explain.frames import is_library_path
from envdoctor.facts.python.interpreter import Interpreter
from envdoctor.facts.python.target import is_conda_prefix
from envdoctor.knowledge.frameworks import is_framework
from envdoctor.model.findings import Finding, Fix
from envdoctor.model.settings import Settings
from envdoctor.model.wishes import Install, Wish

_MOST_FINDINGS = 3


def look_here(
    explanation: Explanation, python: str | None, timeout: str | None
) -> tuple[Explanation, list[Finding]]:
    """Returns it with this environment's commands, and the faults that its cause's checks find."""
    checks = explanation.diagnoses[0].checks if explanation.diagnoses else ()
    if not checks and not _wished(explanation):
        return explanation, []
    telling, present = _paths_of(explanation)
    if python is None and 2 * len(present) < len(telling):
        return explanation, []
    started = time.monotonic()
    try:
        options = Options(path=_script(explanation), python=python, quick=True, timeout=timeout)
        settings = resolve_settings(options)
        if python or present:
            explanation = with_own_commands(explanation, settings, named=bool(python))
        if not checks:
            return explanation, []
        report = examine_with_progress(settings._replace(only=checks, skip=()), started)
    except UsageError:  # A faulty project file is for `check` to report.
        return explanation, []
    if python is None and any(_in_other_environment(path, report.python) for path in present):
        return explanation, []
    # With no path to go by, only an error is likely enough to be the log's own fault.
    wanted = ("error", "warning") if present or python else ("error",)
    findings = [finding for finding in report.findings if finding.severity in wanted]
    failed = explanation.failed_installs
    return explanation, [_without_repeats(found, failed) for found in findings[:_MOST_FINDINGS]]


def _without_repeats(finding: Finding, failed_installs: tuple[str, ...]) -> Finding:
    """Returns it without the commands that would try the log's failed install again."""

    def repeats(command: str) -> bool:
        in_new_environment = re.search(r" (?:venv|create) ", command)
        words = {word.strip("'") for word in command.lower().replace("_", "-").split()}
        return (
            not in_new_environment and "install" in words and not words.isdisjoint(failed_installs)
        )

    fixes = (fix for fix in finding.fixes if not repeats(fix.command or ""))
    return finding._replace(fixes=tuple(fixes))


def with_own_commands(explanation: Explanation, settings: Settings, *, named: bool) -> Explanation:
    """Returns it with the planner's commands, or as it is if the target cannot be examined.

    Unless the user `named` the target, a traceback from another environment also leaves it so.
    """
    if not (wished := _wished(explanation)):
        return explanation
    deadline = time.monotonic() + settings.timeout / 2  # the rest is for the checks
    children = Children(deadline, settings.variables)
    paths = [] if named else _paths_of(explanation)[1]
    planning = Task(lambda: _planned(wished, settings, children, paths))
    try:
        with ending_children_on_signals():
            plans = planning.result() if planning.wait_until(deadline) else {}
    except Exception:  # such as NotApplicable, for a Python that does not start
        return explanation
    finally:
        children.end_all()
    diagnoses = (
        replace(diagnosis, fixes=tuple(plans.get(fix, fix) for fix in diagnosis.fixes))
        for diagnosis in explanation.diagnoses
    )
    return replace(explanation, diagnoses=tuple(diagnoses))


def _planned(
    wished: list[Fix], settings: Settings, children: Children, paths: list[Path]
) -> dict[Fix, Fix]:
    from envdoctor.facts.packages.installed import Packages
    from envdoctor.fixes.installer import find_own_command
    from envdoctor.fixes.planner import Planner
    from envdoctor.fixes.search_command import search_fix

    facts = Facts(settings, children)
    python = str(facts.get(Interpreter).executable)
    if any(_in_other_environment(path, python) for path in paths):
        return {}
    planner, packages = facts.get(Planner), facts.get(Packages)

    def exact(wish: Wish) -> Wish:
        if not isinstance(wish, Upgrade):
            return wish
        installed = packages.get(wish.requirement)
        newer = f">{installed.version.partition('+')[0]}" if installed else ""
        return Install(wish.requirement + newer)

    def planned(fix: Fix) -> Fix:
        if isinstance(wish := fix.wishes[0], Search):
            framework = wish.requirement if is_framework(wish.requirement) else ""
            search = search_fix(find_own_command(settings), settings, framework, "python.imports")
            return _with_run(search, fix, settings) if isinstance(wish, SearchByRunning) else search
        return planner.plan_fix(Fix(fix.description, wishes=tuple(map(exact, fix.wishes))))

    return {fix: vetted_fix(planned(fix)) for fix in wished}


def _with_run(search: Fix, unplanned: Fix, settings: Settings) -> Fix:
    """Adds the command that failed, which only `envdoctor run` knows in full."""
    if settings.script is None:
        return unplanned
    script = shell.short_path(settings.script, settings.working_folder)
    run = shell.quote(shell.command(*settings.command.words or ("python", script)))
    description = f"{search.description}; {RUNS_THE_SCRIPT}"
    return search._replace(description=description, command=f"{search.command} --run {run}")


def _wished(explanation: Explanation) -> list[Fix]:
    return [fix for diagnosis in explanation.diagnoses for fix in diagnosis.fixes if fix.wishes]


def _paths_of(explanation: Explanation) -> tuple[list[str], list[Path]]:
    """Returns the files that tell where the log was written, and those of them that are here."""
    telling = list(filter(is_library_path, explanation.paths)) or list(explanation.paths)
    return telling, [Path(path) for path in telling if _is_local_file(path)]


def _is_local_file(path: str) -> bool:
    # Looking at a network path would contact whichever host the log names.
    return not path.replace("\\", "/").startswith("//") and os.path.isfile(path)


def _script(explanation: Explanation) -> str | None:
    """Returns the script that failed. A log may not point outside the working folder."""
    for path in explanation.paths:
        if path.endswith(".py") and not is_library_path(path) and _is_local_file(path):
            return path if Path(path).resolve().is_relative_to(Path.cwd().resolve()) else None
    return None


def _in_other_environment(file: Path, python: str | None) -> bool:
    for folder in file.absolute().parents if is_library_path(str(file)) and python else ():
        if os.path.exists(folder / "pyvenv.cfg") or is_conda_prefix(folder):
            interpreter = Path(python or "")
            places = interpreter.parent.resolve(), interpreter.resolve()
            return not any(place.is_relative_to(folder.resolve()) for place in places)
    return False
