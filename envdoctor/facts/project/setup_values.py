"""The values that reading setup.py deals in: Python's own, and marks for what is not certain."""

from typing import Any, NamedTuple

_MOST_PARTS = 5_000
_DEEPEST = 3


class Unknown:
    """A value that only a run would show."""


UNKNOWN = Unknown()


class Maybe:
    """An item that a list may hold or not. `Maybe(UNKNOWN)` stands for any number of them."""

    def __init__(self, item: Any) -> None:
        self.item: Any = item.item if isinstance(item, Maybe) else item


class Symbol(Unknown):
    """A built-in or an imported object, of which only the dotted name is known."""

    def __init__(self, name: str) -> None:
        self.name = name


class Item(NamedTuple):
    value: Any
    certain: bool


class OutOfSteps(Exception):
    """The file takes more work to follow than a check can spend."""


class Budget:
    def __init__(self, steps: int) -> None:
        self.steps = steps

    def spend(self, steps: int = 1) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise OutOfSteps

    def spend_on(self, value: Any) -> Any:
        """Returns the value, having paid for its size."""
        if isinstance(value, str | list | tuple | dict):
            self.spend(len(value) // (500 if isinstance(value, str) else 5))
        return value


def is_known(*values: Any) -> bool:
    """Whether they are small and certain throughout, so that Python's own operations apply."""
    parts = list(values)
    for part in parts:  # which grows
        if isinstance(part, Unknown | Maybe) or len(parts) > _MOST_PARTS:
            return False
        if isinstance(part, dict):
            parts += [*part, *part.values()]
        elif isinstance(part, list | tuple):
            parts += part
    return True


def truth(value: Any) -> bool | None:
    """Returns None if only a run would tell."""
    if isinstance(value, list | tuple | dict) and value:
        return any(item.certain for item in items_of(value)) or None
    return None if isinstance(value, Unknown) else bool(value)


def items_of(value: Any) -> list[Item]:
    """Returns what a loop over the value would get."""
    if isinstance(value, dict):
        return [Item(key, key is not UNKNOWN and UNKNOWN not in value) for key in value]
    if not isinstance(value, list | tuple):
        return [Item(UNKNOWN, False)]
    return [Item(v.item, False) if isinstance(v, Maybe) else Item(v, True) for v in value]


def as_list(value: Any, *, certain: bool = True) -> list[Any]:
    return [item if sure and certain else Maybe(item) for item, sure in items_of(value)]


def either(first: Any, second: Any, depth: int = 0) -> Any:
    """Returns what holds whichever of the two a run would have."""
    if first is second or (is_known(first, second) and first == second):
        return first
    if isinstance(first, Symbol) and isinstance(second, Symbol):  # setuptools' setup, or distutils'
        alike = first.name.rpartition(".")[2] == second.name.rpartition(".")[2]
        return first if alike else UNKNOWN
    if isinstance(first, list | tuple) or isinstance(second, list | tuple):
        ours, theirs = as_list(first), as_list(second)
        shared = _strings(ours) & _strings(theirs)
        kept = [item for item in ours if isinstance(item, str) and item in shared]
        rest = (item for item in ours + theirs if not (isinstance(item, str) and item in shared))
        return [*kept, *map(Maybe, rest)]
    if (isinstance(first, dict) or isinstance(second, dict)) and depth < _DEEPEST:
        one, other = (v if isinstance(v, dict) else {UNKNOWN: UNKNOWN} for v in (first, second))
        merged = {
            key: either(one.get(key, UNKNOWN), other.get(key, UNKNOWN), depth + 1)
            for key in {**one, **other}
        }
        return merged if one.keys() == other.keys() else {**merged, UNKNOWN: UNKNOWN}
    return UNKNOWN


def doubt(value: Any, depth: int = 0) -> None:
    """Marks a list or a dict as changed in a way that only a run would show."""
    if isinstance(value, list):
        value[:] = [*map(Maybe, value), Maybe(UNKNOWN)]
    elif isinstance(value, dict) and depth < _DEEPEST and value.get(UNKNOWN) is not True:
        value[UNKNOWN] = True  # a dict may hold itself
        for key, inner in value.items():
            if isinstance(inner, list | dict):
                doubt(inner, depth + 1)
            elif key is not UNKNOWN:
                value[key] = UNKNOWN
        value[UNKNOWN] = UNKNOWN


def store(table: dict[Any, Any], key: Any, value: Any, *, certain: bool) -> None:
    """Sets an entry. A dict whose keys are not all certain has the key UNKNOWN."""
    if not isinstance(key, str | int):
        doubt(table)
    elif certain:
        table[key] = value
    else:
        if key not in table:
            table[UNKNOWN] = UNKNOWN
        table[key] = either(table.get(key, UNKNOWN), value)


def update(table: dict[Any, Any], other: Any, *, certain: bool) -> None:
    """Does as dict.update, from a dict or a list of pairs."""
    if isinstance(other, dict):
        if UNKNOWN in other:
            doubt(table)
        other = [pair for pair in other.items() if pair[0] is not UNKNOWN]
    for pair, sure in items_of(other):
        key, value = pair if isinstance(pair, list | tuple) and len(pair) == 2 else (None, None)
        store(table, key, UNKNOWN if isinstance(value, Maybe) else value, certain=certain and sure)


def _strings(items: list[Any]) -> set[str]:
    return {item for item in items if isinstance(item, str)}
