"""What Python's operators give for the values of setup.py, some of which are not known."""

import ast
import operator
import re
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from envdoctor.facts.project.setup_library import Library
from envdoctor.facts.project.setup_values import (
    UNKNOWN,
    Maybe,
    Symbol,
    as_list,
    doubt,
    is_known,
    update,
)

_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


def combined(library: Library, left: Any, sign: ast.operator, right: Any) -> Any:
    """Returns the result of a binary operator."""
    match left, sign, right:
        case (str(), ast.Add(), str()) | (int(), ast.Add(), int()):
            return left + right
        case (str() | PurePath(), ast.Div(), PurePath()) | (PurePath(), ast.Div(), str()):
            return PurePath(library.budget.spend_on(str(left / right)))
        case (list() | tuple(), ast.Add(), _) | (_, ast.Add(), list() | tuple()):
            return as_list(left) + as_list(right)
        case dict(), ast.BitOr(), _:
            update(merged := dict(left), right, certain=True)
            return merged
        case str(), ast.Mod(), _ if not re.search(r"[{}]|%(?![sd])", left):
            parts = list(right) if isinstance(right, tuple) else [right]
            return library.call_method(re.sub("%.", "{}", left), "format", parts, {}, True)
    return UNKNOWN


def compared(left: Any, sign: ast.cmpop, right: Any) -> Any:
    if isinstance(right, dict) and isinstance(sign, ast.In | ast.NotIn):
        right = as_list(right)
    try:
        return _COMPARISONS[type(sign)](left, right) if is_known(left, right) else UNKNOWN
    except TypeError:
        return UNKNOWN


def attribute_of(owner: Any, name: str) -> Any:
    if isinstance(owner, Symbol):
        return Symbol(f"{owner.name[:200]}.{name}")
    if isinstance(owner, PurePath) and name in ("parent", "name", "stem"):
        return getattr(owner, name)
    doubt(owner)  # a method that is kept, to be called out of sight
    return UNKNOWN


def item_of(owner: Any, *index: Any) -> Any:
    """Returns `owner[index]`, where two indexes are the ends of a slice."""
    has_gaps = isinstance(owner, list | tuple) and any(isinstance(v, Maybe) for v in owner)
    if has_gaps or not is_known(index):
        return UNKNOWN
    try:
        return owner[index[0] if len(index) == 1 else slice(*index)]
    except (TypeError, LookupError):
        return UNKNOWN
