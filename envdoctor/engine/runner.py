"""Runs the selected checks side by side, and stops waiting at the deadline."""

import time
from collections.abc import Callable

from envdoctor.base.errors import CannotTell, NotApplicable
from envdoctor.base.process import Children
from envdoctor.base.tasks import Task, describe_crash
from envdoctor.engine.assembly import CheckRun, assemble
from envdoctor.engine.catalogue import built_in_ids, load_built_in, load_plugins, require_known
from envdoctor.engine.facts import Facts
from envdoctor.engine.planning import with_commands
from envdoctor.engine.vetting import vetted
from envdoctor.facts.python.interpreter import Startup
from envdoctor.facts.python.target import Target
from envdoctor.model.declarations import Check
from envdoctor.model.findings import Result
from envdoctor.model.report import Report
from envdoctor.model.settings import Settings

Progress = Callable[[list[str]], None]
"""Called a few times a second with the ids of the checks that have not finished."""

_TICK = 0.1


def run_checks(
    settings: Settings, *, progress: Progress | None = None, started: float | None = None
) -> Report:
    """`started` is the `time.monotonic()` from which the deadline counts."""
    deadline = (started or time.monotonic()) + settings.timeout
    # Children end a little early, so that their checks can still say what did not answer.
    children = Children(deadline - min(0.5, settings.timeout / 5), settings.variables)
    facts = Facts(settings, children)
    running: dict[Check, tuple[Task[None], list[Result]]] = {}

    def start(check: Check) -> None:
        if check.healthcheck or not settings.job_stoppers_only:
            results: list[Result] = []
            running[check] = Task(lambda: _collect(check, facts, results)), results

    try:
        facts.start(Startup)
        ids = built_in_ids()
        for check_id in filter(settings.selects, ids):
            start(load_built_in(check_id))
        plugins = load_plugins(deadline)
        require_known((*settings.only, *settings.skip), ids + [check.id for check in plugins])
        for check in plugins:
            if settings.selects(check.id):
                start(check)
        _wait({check.id: task for check, (task, _) in running.items()}, deadline, progress)
        facts.wait_until(Startup, deadline)
        runs = [_conclude(check, *run, settings) for check, run in running.items()]
    finally:
        children.end_all()
    report = assemble(runs, settings, facts.peek(Target), facts.peek(Startup))
    return report._replace(findings=tuple(with_commands(list(report.findings), facts, deadline)))


def _collect(check: Check, facts: Facts, results: list[Result]) -> None:
    for result in facts.call(check.function) or ():
        results.append(vetted(result))


def _wait(tasks: dict[str, Task[None]], deadline: float, progress: Progress | None) -> None:
    for task in tasks.values():
        while not task.wait_until(min(deadline, time.monotonic() + _TICK)):
            if time.monotonic() >= deadline:
                return
            if progress:
                progress([check_id for check_id, other in tasks.items() if not other.done])


def _conclude(
    check: Check, task: Task[None], results: list[Result], settings: Settings
) -> CheckRun:
    run = CheckRun(check, list(results))
    if not task.done:
        return run._replace(status="unknown", reason=f"no answer within {settings.timeout:g} s")
    if isinstance(task.failure, NotApplicable):
        return run._replace(status="skipped", reason=str(task.failure))
    if isinstance(task.failure, CannotTell):
        return run._replace(status="unknown", reason=str(task.failure))
    if task.failure:
        return run._replace(status="unknown", reason=f"crashed: {describe_crash(task.failure)}")
    return run
