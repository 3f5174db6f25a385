"""What the built-ins and methods that setup.py files use would return. None of them writes."""

import os
import re
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any

from envdoctor.base.files import Unreadable, read_text
from envdoctor.base.units import MIB
from envdoctor.facts.project.pip_files import logical_lines
from envdoctor.facts.project.setup_values import (
    UNKNOWN,
    Budget,
    Maybe,
    Unknown,
    as_list,
    doubt,
    is_known,
    items_of,
    store,
    update,
)

_STEPS_FOR_A_FILE = 500
_STRING_METHODS = {
    *("strip", "lstrip", "rstrip", "split", "rsplit", "splitlines", "partition", "rpartition"),
    *("startswith", "endswith", "lower", "upper", "find", "index", "count", "isspace"),
    *("removeprefix", "removesuffix"),
}
_PURE_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "len": len,
    "bool": bool,
    "any": any,
    "all": all,
    "enumerate": lambda items, start=0: list(enumerate(items, start)),
    "zip": lambda first, second: list(zip(first, second, strict=False)),
    "os.path.join": os.path.join,
    "os.path.dirname": os.path.dirname,
    "os.path.basename": os.path.basename,
    "os.path.split": os.path.split,
    "os.path.normpath": os.path.normpath,
    "pathlib.Path": PurePath,
}
_LEAVE_THEIR_ARGUMENTS = {"print", "str", "isinstance", "repr", "pprint.pprint", *_PURE_FUNCTIONS}
_WRONG_USE = (TypeError, ValueError, LookupError, AttributeError, OverflowError, re.error)


class OpenFile(Unknown):
    def __init__(self, text: str) -> None:
        self.text = text


class Pattern(Unknown):
    def __init__(self, text: str) -> None:
        self.text = text


def iterable(value: Any) -> Any:
    return value.text.splitlines(keepends=True) if isinstance(value, OpenFile) else value


class Library:
    def __init__(self, folder: Path, budget: Budget) -> None:
        self._folder, self.budget = folder, budget
        self.texts: dict[Path, str] = {}
        """The files that were read."""

    def call(self, name: str, arguments: list[Any], keywords: dict[Any, Any]) -> Any:
        """Returns the result of a function with this dotted name."""
        try:
            result = self._function(name, arguments, keywords)
        except _WRONG_USE:
            result = UNKNOWN
        if result is UNKNOWN and name not in _LEAVE_THEIR_ARGUMENTS:
            for argument in (*arguments, *keywords.values()):
                doubt(self.budget.spend_on(argument))
        return result

    def call_method(
        self, owner: Any, name: str, arguments: list[Any], keywords: dict[Any, Any], certain: bool
    ) -> Any:
        try:
            if isinstance(owner, list):
                return _list_method(owner, name, arguments, certain)
            if isinstance(owner, dict):
                return _dict_method(owner, name, arguments, keywords, certain)
            if isinstance(owner, str):
                return self._string_method(owner, name, arguments, keywords)
            if isinstance(owner, PurePath):
                return self._path_method(owner, name, arguments)
            if isinstance(owner, tuple) and name == "group":  # a match is the tuple of its groups
                return owner[arguments[0] if arguments else 0]
            if isinstance(owner, Pattern):
                return self._function(f"re.{name}", [owner.text, *arguments], keywords)
        except _WRONG_USE:
            doubt(owner)
            return UNKNOWN
        if isinstance(owner, OpenFile):
            return {"read": owner.text, "readlines": iterable(owner)}.get(name, UNKNOWN)
        return self.call("", arguments, keywords)

    def _function(self, name: str, arguments: list[Any], keywords: dict[Any, Any]) -> Any:
        match name, arguments:
            case "list" | "tuple" | "set" | "frozenset", []:
                return []
            case "list" | "tuple" | "set" | "frozenset" | "iter" | "copy.copy", [items]:
                is_copy = name == "copy.copy" and isinstance(items, dict)
                return dict(items) if is_copy else as_list(iterable(items))
            case "sorted", [items]:
                items = as_list(iterable(items))
                in_order = is_known(items) and not keywords
                return sorted(items) if in_order else [*items, Maybe(UNKNOWN)]
            case "dict" | "collections.OrderedDict", [] | [_]:
                table: dict[Any, Any] = {}
                _dict_method(table, "update", arguments, keywords, True)
                return table
            case "itertools.chain", _:
                return self._chained(arguments)
            case "itertools.chain.from_iterable", [lists]:
                return self._chained(lists)
            case "sum", [lists, list(start)]:
                return start + self._chained(lists)
            case "str" | "os.fspath", [str() | int() | PurePath() as value]:
                return str(value)
            case "open" | "io.open" | "codecs.open", [str() | PurePath() as path, *rest]:
                return self._open(path, rest[0] if rest else keywords.get("mode", "r"))
            case "os.path.abspath" | "os.path.realpath", [str() | PurePath() as path]:
                return os.path.normpath(self._folder / path)
            case "os.path.exists" | "os.path.isfile", [str() | PurePath() as path]:
                return self._path_method(PurePath(path), "exists", [])
            case "os.getcwd" | "pathlib.Path.cwd", []:
                return str(self._folder) if name == "os.getcwd" else PurePath(self._folder)
            case "pkg_resources.parse_requirements", [lines]:
                lines = iterable(lines)
                text = lines if isinstance(lines, str) else "\n".join(map(str.strip, lines))
                return [line for _, line in logical_lines(text)]
            case "re.compile", [str(pattern)] if not keywords:
                return Pattern(pattern)
            case "re.findall" | "re.split" | "re.match" | "re.search", [str(pattern), str(text)]:
                return self._matched(name[3:], pattern, text, keywords)
            case "str.strip" | "str.rstrip", [str(text)]:
                return self._string_method(text, name[4:], [], {})
        if name in _PURE_FUNCTIONS and is_known(arguments, keywords):
            return _PURE_FUNCTIONS[name](*arguments, **keywords)
        return UNKNOWN

    def _chained(self, lists: Any) -> list[Any]:
        parts = (as_list(iterable(part), certain=sure) for part, sure in items_of(lists))
        return [item for part in parts for item in self.budget.spend_on(part)]

    def _matched(self, how: str, pattern: str, text: str, keywords: dict[Any, Any]) -> Any:
        """A search cannot be interrupted, so its worst case must be affordable beforehand."""
        if len(pattern) > 200 or re.search(r"\)[*+{]|\{|\(\?[^:]", pattern):
            return UNKNOWN
        repeats, choices = (sum(map(pattern.count, signs)) for signs in ("*+", "?|"))
        steps = len(text) ** (repeats + 1) * 2**choices // 5000
        if steps > self.budget.steps // 10 or not keywords.keys() <= {"maxsplit"}:
            return UNKNOWN
        self.budget.spend(steps)
        result = getattr(re, how)(pattern, text, **keywords)
        return (result[0], *result.groups()) if isinstance(result, re.Match) else result

    def _string_method(
        self, text: str, name: str, arguments: list[Any], keywords: dict[Any, Any]
    ) -> Any:
        if name in ("decode", "encode"):
            return text
        if not is_known(arguments, keywords):
            return UNKNOWN
        if name in _STRING_METHODS:
            return getattr(text, name)(*arguments, **keywords)
        parts = arguments[0] if name == "join" else [*arguments, *keywords.values()]
        if not all(isinstance(part, str | int | PurePath) for part in parts):
            return UNKNOWN
        size = sum(len(str(part)) for part in parts)
        if name == "join":
            self.budget.spend((size + len(text) * len(parts)) // 500)
            return text.join(parts)
        if name == "replace":
            self.budget.spend(size * text.count(arguments[0]) // 500)
            return text.replace(*arguments)
        if name == "format" and not re.search(r"[{}]", re.sub(r"\{\w*\}", "", text)):
            self.budget.spend(size * text.count("{") // 500)
            return text.format(*arguments, **keywords)
        return UNKNOWN

    def _path_method(self, path: PurePath, name: str, arguments: list[Any]) -> Any:
        if name in ("resolve", "absolute"):
            return PurePath(os.path.normpath(self._folder / path))
        if name in ("joinpath", "with_name", "as_posix") and is_known(arguments):
            return getattr(path, name)(*arguments)
        if name == "open":
            return self._open(path, arguments[0] if arguments else "r")
        if name == "read_text":
            return getattr(self._open(path, "r"), "text", UNKNOWN)
        if name in ("exists", "is_file") and (file := self._inside(path)):
            self.budget.spend(_STEPS_FOR_A_FILE)
            return os.path.exists(file) or UNKNOWN  # the run may make it
        return UNKNOWN

    def _open(self, path: str | PurePath, mode: Any) -> Any:
        file = self._inside(path)
        if not file or mode not in ("r", "rt", "rb", "rU"):
            return UNKNOWN
        if file not in self.texts:
            self.budget.spend(_STEPS_FOR_A_FILE)
            try:
                self.texts[file] = read_text(file, MIB)
            except Unreadable:
                return UNKNOWN
        return OpenFile(self.budget.spend_on(self.texts[file]))

    def _inside(self, path: str | PurePath) -> Path | None:
        """What lies outside the project is the machine's, and no business of this reader."""
        file = Path(os.path.normpath(self._folder / path))
        return file if file.is_relative_to(os.path.normpath(self._folder)) else None


def _list_method(items: list[Any], name: str, arguments: list[Any], certain: bool) -> Any:
    """Sets are lists here too."""
    match name, arguments:
        case "append" | "add", [item]:
            items.append(item if certain else Maybe(item))
        case "insert", [int(place), item]:
            items.insert(place, item if certain else Maybe(item))
        case "extend" | "update", [more]:
            items += as_list(iterable(more), certain=certain)
        case "remove" | "discard", [str(gone)]:
            if certain and is_known(items) and gone in items:
                items.remove(gone)
            else:
                items[:] = [Maybe(item) if item == gone else item for item in items]
        case "copy", []:
            return list(items)
        case "union", [more]:
            return items + as_list(more)
        case "sort" | "reverse", _:  # the items stay, but no index can be trusted
            items.append(Maybe(UNKNOWN))
        case "pop" | "index" | "count", _ if certain and is_known(items, arguments):
            return getattr(items, name)(*arguments)
        case _:
            doubt(items)
            return UNKNOWN
    return None


def _dict_method(
    table: dict[Any, Any], name: str, arguments: list[Any], keywords: dict[Any, Any], certain: bool
) -> Any:
    keys = items_of(table)
    match name, arguments:
        case "update", _:
            for other in (*arguments, keywords):
                update(table, other, certain=certain)
            return None
        case "keys", []:
            return as_list(table)
        case "values", []:
            return [table[key] if sure else Maybe(table[key]) for key, sure in keys]
        case "items", []:
            return [(key, table[key]) if sure else Maybe((key, table[key])) for key, sure in keys]
        case "copy", []:
            return dict(table)
        case "get" | "pop" | "setdefault", [str(key), *default]:
            absent = UNKNOWN if UNKNOWN in table else default[0] if default else None
            value = table.get(key, absent)
            if name == "pop" and certain:
                table.pop(key, None)
            elif name == "pop" or (name == "setdefault" and key not in table):
                store(table, key, UNKNOWN if name == "pop" else value, certain=certain)
            return value
    doubt(table)
    return UNKNOWN
