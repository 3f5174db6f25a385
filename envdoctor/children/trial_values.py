"""What is known of a value without running anything, for `trial_calls`."""

import ast

from trial_keywords import FunctionType
from trial_names import UNKNOWN, ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CONSTANTS = (type(None), bool, int, float, str)
LITERALS = ("Constant", "NameConstant", "Num", "Str")


class Instance:
    """An object that the script would have made."""

    def __init__(self, kind: type) -> None:
        self.kind = kind
        self.is_tracked = not isinstance(member_in(kind.__mro__, "__setattr__"), FunctionType)
        self.attributes: "dict[str, Any]" = {}


class Method:
    def __init__(self, function: "Any", owner: "Any") -> None:
        self.function, self.owner = function, owner


def lose_track(*values: "Any") -> None:
    """Forgets the attributes of objects that code which is not followed may change."""
    for value in values:
        instance = value.owner if type(value) is Method else value
        if type(instance) is Instance:
            instance.is_tracked, instance.attributes = False, {}


def is_class(value: "Any") -> bool:
    return issubclass(type(value), type)


def is_module(value: "Any") -> bool:
    return issubclass(type(value), ModuleType)


def definition(value: "Any") -> "Any":
    """Returns a module, class or function. Any other global may have changed by the call."""
    return value if is_module(value) or is_class(value) or type(value) is FunctionType else UNKNOWN


def constant(value: "Any") -> "Any":
    return value if type(value) in CONSTANTS else UNKNOWN


def literal(node: "Any") -> "Any":
    return constant(ast.literal_eval(node)) if type(node).__name__ in LITERALS else UNKNOWN


def member_in(classes: "tuple[type, ...]", name: str) -> "Any":
    return next((vars(kind)[name] for kind in classes if name in vars(kind)), UNKNOWN)


def bound(owner: "Any", classes: "tuple[type, ...]", name: str) -> "Any":
    """Returns the method of a class or an instance. Any other member is unknown."""
    member, is_instance = member_in(classes, name), type(owner) is Instance
    if type(member) is FunctionType:
        return Method(member, owner) if is_instance else member
    if type(member) is classmethod:
        return Method(member.__func__, owner.kind if is_instance else owner)
    if type(member) is staticmethod:
        return definition(member.__func__)
    lose_track(owner)  # it may be a property
    return UNKNOWN


def is_plain_class(kind: "Any") -> bool:
    """Whether calling it only runs `__init__`, on an object whose methods are the class's."""
    return (
        member_in(type(kind).__mro__, "__call__") is vars(type)["__call__"]
        and member_in(kind.__mro__, "__new__") is vars(object)["__new__"]
        and not isinstance(member_in(kind.__mro__, "__getattribute__"), FunctionType)
    )


def truth_of(value: "Any") -> "bool | None":
    return bool(value) if type(value) in CONSTANTS else None


def compared(left: "Any", operator: "Any", right: "Any") -> "Any":
    if isinstance(operator, (ast.Is, ast.IsNot)) and right is None and left is not UNKNOWN:
        return (left is None) == isinstance(operator, ast.Is)
    are_constants = type(left) in CONSTANTS and type(right) in CONSTANTS
    if isinstance(operator, (ast.Eq, ast.NotEq)) and are_constants:
        return (left == right) == isinstance(operator, ast.Eq)
    return UNKNOWN


def parameters(
    function: "Any", arguments: "list[Any]", keywords: "dict[str, Any]", are_all: bool
) -> "dict[str, Any]":
    """Returns the values with which it starts. Without `are_all`, a default may be overridden."""
    code, defaults = function.__code__, function.__defaults__ or ()
    positional = code.co_varnames[: code.co_argcount]
    named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    given = dict(zip(reversed(positional), reversed(defaults)))  # noqa: B905
    given.update(function.__kwdefaults__ or {})
    values = dict.fromkeys(code.co_varnames + code.co_cellvars, UNKNOWN)
    values.update((name, constant(value)) for name, value in given.items() if are_all)
    values.update(zip(positional, arguments))  # noqa: B905
    values.update((name, value) for name, value in keywords.items() if name in named)
    lose_track(*arguments[len(positional) :], *(v for k, v in keywords.items() if k not in named))
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):  # noqa: B905
        try:
            values[name] = definition(cell.cell_contents)
        except ValueError:
            values[name] = UNKNOWN
    return values
