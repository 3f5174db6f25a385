"""Gathers each fact once, when something first needs it, beside all the others."""

import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from envdoctor.base.errors import CannotTell, NotApplicable
from envdoctor.base.tasks import Task
from envdoctor.model.declarations import PROBES, needs_of

Fact = TypeVar("Fact")


class Facts:
    def __init__(self, *given: object, strict: bool = False) -> None:
        """With `strict`, a built-in probe that returns a finding or a fix has crashed."""
        self.strict = strict
        self._given = {type(fact): fact for fact in given}
        self._tasks: dict[type, Task[object]] = {}
        self._lock = threading.RLock()

    def start(self, fact: type, wanted_by: tuple[type, ...] = ()) -> None:
        """Starts the fact's probe, after those that it needs."""
        with self._lock:
            if fact in self._given or fact in self._tasks:
                return
            name = getattr(fact, "__name__", fact)
            if fact not in PROBES:
                raise CannotTell(f"no probe gathers {name}")
            if fact in wanted_by:
                raise CannotTell(f"the probe for {name} needs its own result")
            for need in needs_of(PROBES[fact]):
                self.start(need.fact, (*wanted_by, fact))
            self._tasks[fact] = Task(lambda: self._gather(PROBES[fact]))

    def get(self, fact: type[Fact]) -> Fact:
        """Waits for the fact, and raises what its probe raised."""
        self.start(fact)
        return cast(Fact, self._given[fact] if fact in self._given else self._tasks[fact].result())

    def peek(self, fact: type[Fact]) -> Fact | None:
        """Returns the fact if it has been gathered by now."""
        task = self._tasks.get(fact)
        return cast(Fact, task.result()) if task and task.done and not task.failure else None

    def wait_until(self, fact: type, moment: float) -> None:
        self.start(fact)
        self._tasks[fact].wait_until(moment)

    def arguments_for(self, function: Callable[..., object]) -> dict[str, Any]:
        """Returns the facts that a probe's or a check's parameters name."""
        needs = needs_of(function)
        for need in needs:
            self.start(need.fact)
        arguments: dict[str, Any] = {}
        for need in needs:
            try:
                arguments[need.parameter] = self.get(need.fact)
            except Exception:
                if not need.optional:
                    raise
                arguments[need.parameter] = None
        return arguments

    def failures_behind(self, function: Callable[..., object]) -> Iterator[BaseException]:
        """Yields the crashes of the probes on which it rests, however far down.

        Also CannotTell from those that it names itself. Further down, a probe that took None for
        such a fact and still answered has found out in another way.
        """
        waiting = [(need.fact, True) for need in needs_of(function)]
        seen = {fact for fact, _ in waiting}
        for fact, is_named in waiting:
            task = self._tasks.get(fact)
            if task and task.failure and not isinstance(task.failure, NotApplicable):
                if is_named or not isinstance(task.failure, CannotTell):
                    yield task.failure
            elif task:
                deeper = [need.fact for need in needs_of(PROBES[fact]) if need.fact not in seen]
                seen.update(deeper)
                waiting += ((fact, False) for fact in deeper)

    def is_strict_with(self, function: Callable[..., object]) -> bool:
        """Returns whether the guards apply. Released plug-ins may break their rules."""
        return self.strict and function.__module__.startswith(("envdoctor.", "envdoctor_checks."))

    def _gather(self, probe: Callable[..., object]) -> object:
        fact = probe(**self.arguments_for(probe))
        if self.is_strict_with(probe):
            from envdoctor.engine.guards import require_plain_fact

            require_plain_fact(fact)
        return fact
