"""Works out the folders that a file adds to sys.path, where its text alone decides that."""

import ast
import os
from typing import NamedTuple

from envdoctor.facts.source.flow import called_name

_SAME_PATH = ("str", "fspath", "as_posix")
_ABSOLUTE = ("abspath", "realpath", "resolve", "absolute")
_JOINS = ("join", "joinpath", "Path", "PurePath")
_LONGEST_PATH = 4096


class PathEdit(NamedTuple):
    folders: tuple[str, ...] | None
    """None if only a run would tell."""
    in_front: bool = False


class _Unknown(Exception):
    pass


class PathEdits:
    """Is shown one file's statements in order, and remembers the paths that they assign."""

    def __init__(self, file: str, working_folder: str) -> None:
        self._values = {"__file__": file}
        self._working_folder = working_folder

    def made_by(self, statement: ast.stmt) -> PathEdit | None:
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            return self._call(statement.value)
        if isinstance(statement, ast.Assign | ast.AugAssign):
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            if isinstance(target, ast.Name):
                self._remember(target.id, statement)
            elif _text(target).startswith(("sys.path", "sys.modules", "sys.meta_path")):
                return PathEdit(None)
        return None

    def _remember(self, name: str, statement: ast.Assign | ast.AugAssign) -> None:
        try:
            value = self._path(statement.value) if isinstance(statement, ast.Assign) else None
        except _Unknown:
            value = None
        self._values.pop(name, None)
        if value is not None and len(value) < _LONGEST_PATH:
            self._values[name] = value

    def _call(self, call: ast.Call) -> PathEdit | None:
        owner, _, method = _text(call.func).rpartition(".")
        if owner.endswith(("meta_path", "path_hooks", "sys.modules")) or method == "setup_root":
            return PathEdit(None)
        adds = owner.endswith(("sys.path", "__path__")) or owner == "path"
        if not call.args or not (
            method == "addsitedir" or (adds and method in ("append", "insert", "extend"))
        ):
            return None
        added = call.args[-1]
        try:
            paths = [self._path(element) for element in getattr(added, "elts", [added])]
        except _Unknown:
            return PathEdit(None)
        return PathEdit(tuple(map(self._absolute, paths)), method == "insert")

    def _absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._working_folder, path))

    def _path(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(value=str(text)):
                return text
            case ast.Name(id=name) if name in self._values:
                return self._values[name]
            case ast.Attribute(attr="pardir"):
                return os.pardir
            case ast.Attribute(value=inner, attr="parent"):
                return os.path.dirname(self._path(inner))
            case ast.Subscript(ast.Attribute(inner, "parents"), ast.Constant(int(up))) if up < 99:
                return os.path.normpath(os.path.join(self._path(inner), *[os.pardir] * (up + 1)))
            case ast.BinOp(left, ast.Div(), right):
                return os.path.join(self._path(left), self._path(right))
            case ast.BinOp(left, ast.Add(), right):
                return self._path(left) + self._path(right)
            case ast.Call():
                return self._result_of(node)
        raise _Unknown

    def _result_of(self, call: ast.Call) -> str:
        name = called_name(call)
        if name in ("getcwd", "cwd"):
            return self._working_folder
        is_method = name in ("resolve", "absolute", "joinpath", "as_posix")
        receiver = [call.func.value] if is_method and isinstance(call.func, ast.Attribute) else []
        if name not in (*_SAME_PATH, *_ABSOLUTE, *_JOINS, "dirname", "normpath"):
            raise _Unknown
        path = os.path.join("", *map(self._path, [*receiver, *call.args]))
        if name == "dirname":
            return os.path.dirname(path)
        return self._absolute(path) if name in _ABSOLUTE else path


def _text(node: ast.expr) -> str:
    """Returns the expression without its subscript: `sys.path` for `sys.path[:0]`."""
    if isinstance(node, ast.Subscript):
        return _text(node.value)
    if isinstance(node, ast.Attribute):
        return f"{_text(node.value)}.{node.attr}"
    return getattr(node, "id", "")
