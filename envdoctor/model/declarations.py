"""The `@check` and `@probe` decorators. A function's parameter types name the facts it needs."""

import functools
import re
import types
import typing
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from envdoctor.model.findings import Result
from envdoctor.model.stages import Stage

ProbeFunction = TypeVar("ProbeFunction", bound=Callable[..., object])
CheckFunction = Callable[..., Iterable[Result]]

PROBES: dict[type, Callable[..., object]] = {}


class Check(NamedTuple):
    id: str
    function: CheckFunction
    healthcheck: bool
    stage: Stage = Stage.LAST

    @property
    def description(self) -> str:
        from inspect import cleandoc

        return cleandoc(self.function.__doc__ or "")

    @property
    def question(self) -> str:
        """The description's first paragraph."""
        return " ".join(self.description.partition("\n\n")[0].split())


class FactParameter(NamedTuple):
    parameter: str
    fact: type
    optional: bool


def check(
    check_id: str, *, stage: Stage = Stage.LAST, healthcheck: bool = False
) -> Callable[[CheckFunction], Check]:
    """Declares a check. `stage` places its commands among the others.

    With `healthcheck`, its errors make a container unhealthy.
    """
    if not isinstance(check_id, str) or not re.fullmatch(r"[\w-]+(\.[\w-]+)*", check_id):
        raise ValueError(f"a check's id looks like 'area.name', not {check_id!r}")
    return lambda function: Check(check_id, function, healthcheck, Stage(stage))


def probe(function: ProbeFunction) -> ProbeFunction:
    """Declares the function that gathers the fact named by its return type."""
    fact = _annotations(function).get("return")
    if not isinstance(fact, type):
        raise TypeError(f"the probe {function.__name__} needs a class as its return type")
    known = PROBES.setdefault(fact, function)
    if (known.__module__, known.__qualname__) != (function.__module__, function.__qualname__):
        raise TypeError(f"{fact.__name__} is already gathered by {known.__name__}")
    return function


@functools.cache
def needs_of(function: Callable[..., object]) -> list[FactParameter]:
    """Returns the facts that its parameters name. `Fact | None` is an optional one."""
    needs = []
    for parameter, annotation in _annotations(function).items():
        if parameter != "return":
            optional = typing.get_origin(annotation) in (typing.Union, types.UnionType)
            choices = typing.get_args(annotation) if optional else (annotation,)
            fact = next(choice for choice in choices if choice is not type(None))
            needs.append(FactParameter(parameter, fact, optional))
    return needs


def _annotations(function: Callable[..., object]) -> dict[str, Any]:
    written = function.__annotations__
    if any(isinstance(annotation, str) for annotation in written.values()):
        return typing.get_type_hints(function)
    return written
