"""Finds the keyword arguments that a function would refuse, without calling it."""

import ast

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FunctionType = type(lambda: None)
TAKES_ANY_NUMBER, TAKES_ANY_KEYWORD = 0x04, 0x08  # CO_VARARGS, CO_VARKEYWORDS
RUNS_LATER = 0x20 | 0x80 | 0x200  # CO_GENERATOR, CO_COROUTINE, CO_ASYNC_GENERATOR
MOST_WRAPPERS = 4
REMOVING_NO_KEY = ("get", "items", "keys", "values", "copy", "update", "setdefault")


def refused_keywords(called: "Any", keywords: "list[str]", wrappers: int = 0) -> "list[str]":
    """Returns those that the code which really receives the call has no parameter for."""
    if issubclass(type(called), type):
        if isinstance(type(called).__call__, FunctionType):
            return []  # its metaclass decides
        has_own_new = (
            isinstance(called.__new__, FunctionType) and called.__new__.__module__ != "typing"
        )
        called = called.__new__ if has_own_new else called.__init__
    elif type(called).__name__ == "method":
        called = called.__func__
    if type(called) is not FunctionType:
        return []
    code = called.__code__
    first, end = getattr(code, "co_posonlyargcount", 0), code.co_argcount + code.co_kwonlyargcount
    unnamed = [keyword for keyword in keywords if keyword not in code.co_varnames[first:end]]
    if not (unnamed and code.co_flags & TAKES_ANY_KEYWORD):
        return unnamed
    if wrappers == MOST_WRAPPERS or code.co_flags & RUNS_LATER:
        return []
    # A decorator's wrapper takes any keyword, and may well rename or drop the old ones.
    options = code.co_varnames[end + bool(code.co_flags & TAKES_ANY_NUMBER)]
    for name, cell in zip(code.co_freevars, called.__closure__ or ()):  # noqa: B905
        try:
            refused = refused_keywords(cell.cell_contents, unnamed, wrappers + 1)
            if refused and Wrapper(code, options, name).passes_all_on():
                return refused
        except (ValueError, OSError, SyntaxError, StopIteration):  # an empty cell, or no source
            continue
    return []


class Wrapper:
    """The source of a function with `**options`, which may call the function named `wrapped`."""

    def __init__(self, code: "Any", options: str, wrapped: str) -> None:
        self.options, self.wrapped = options, wrapped
        with open(code.co_filename, "rb") as file:
            nodes = ast.walk(ast.parse(file.read()))
        named = (n for n in nodes if isinstance(n, ast.FunctionDef) and n.name == code.co_name)
        self.function = next(
            function
            for function in named
            if code.co_firstlineno
            in [function.lineno] + [d.lineno for d in function.decorator_list]
        )

    def passes_all_on(self) -> bool:
        """Whether every run of it that does not raise calls `wrapped` with all of its keywords."""
        return self.forwards(self.function.body) is True and all(
            self.is_harmless(child, parent)
            for parent in ast.walk(self.function)
            for child in ast.iter_child_nodes(parent)
            if is_name(child, self.options)
        )

    def forwards(self, statements: "list[Any]") -> "bool | None":
        """Returns True if every path makes the call, False if one may return first, else None."""
        for statement in statements:
            if isinstance(statement, ast.If):
                branches = self.forwards(statement.body), self.forwards(statement.orelse)
                verdict = False if False in branches else all(branches) or None
            elif isinstance(statement, ast.With):
                verdict = "suppress" not in "".join(map(ast.dump, statement.items))
                verdict = verdict and self.forwards(statement.body)
            elif isinstance(statement, ast.Try) and not statement.handlers:
                verdict = self.forwards(statement.body)
            elif self.is_the_call(getattr(statement, "value", None)):
                verdict = True
            else:
                returns = any(isinstance(node, ast.Return) for node in ast.walk(statement))
                verdict = False if returns else None
            if verdict is not None:
                return verdict
        return None

    def is_the_call(self, node: "Any") -> bool:
        is_called = isinstance(node, ast.Call) and is_name(node.func, self.wrapped)
        return is_called and any(k.arg is None and self.has_all(k.value) for k in node.keywords)

    def is_harmless(self, use: "Any", parent: "Any") -> bool:
        """Whether this use of the dictionary of keywords cannot take a key out of it."""
        if isinstance(use.ctx, ast.Store):
            is_alone = isinstance(parent, ast.Assign) and len(parent.targets) == 1
            return is_alone and self.has_all(parent.value)
        if isinstance(parent, ast.Attribute):
            return parent.attr in REMOVING_NO_KEY
        if isinstance(parent, ast.Subscript):
            return not isinstance(parent.ctx, ast.Del)
        if isinstance(parent, ast.Call):
            return is_name(parent.func, "dict", "len", "list", "set", "sorted")
        if isinstance(parent, ast.keyword):
            return parent.arg is None  # `**options` makes a copy
        if isinstance(parent, ast.Dict):
            return self.has_all(parent)
        return isinstance(parent, (ast.Compare, ast.BinOp, ast.If, ast.For, ast.comprehension))

    def has_all(self, node: "Any") -> bool:
        """Whether the expression's value has every keyword, as `{**defaults, **options}` does."""
        parts = []
        if isinstance(node, ast.BinOp) and isinstance(node.op, (ast.Add, ast.BitOr)):
            parts = [node.left, node.right]
        elif isinstance(node, ast.Dict):
            parts = [value for index, value in enumerate(node.values) if node.keys[index] is None]
        elif isinstance(node, ast.Call) and is_name(node.func, "dict", "list"):
            parts = node.args + [keyword.value for keyword in node.keywords if keyword.arg is None]
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            parts = [node.func.value] if node.func.attr in ("items", "copy") else []
        return is_name(node, self.options) or any(map(self.has_all, parts))


def is_name(node: "Any", *names: str) -> bool:
    return isinstance(node, ast.Name) and node.id in names
