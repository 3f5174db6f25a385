"""Finds a function's source, and answers questions about code, for `trial_calls`."""

import ast

from trial_keywords import RUNS_LATER, FunctionType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def is_an_exit(node: "Any") -> bool:
    called = getattr(node, "func", None)
    name = getattr(called, "attr", None) or getattr(called, "id", "")
    return name in ("exit", "_exit", "quit") or name.startswith(("execv", "execl"))


def contains(node: "Any", kinds: "tuple[type, ...]") -> bool:
    """Whether the code has such a node, outside the functions that it defines."""
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
        return False
    return isinstance(node, kinds) or any(contains(n, kinds) for n in ast.iter_child_nodes(node))


def source_of(called: "Any") -> "Any":
    """Returns the definition of an installed or the script's function, if a call runs its body."""
    if type(called) is ast.FunctionDef:
        is_generator = any(contains(n, (ast.Yield, ast.YieldFrom)) for n in called.body)
        return None if is_generator else called
    code = called.__code__ if type(called) is FunctionType else None
    if not code or code.co_flags & RUNS_LATER or "-packages" not in code.co_filename:
        return None
    import inspect
    import linecache

    try:
        lines = inspect.getblock(linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :])
        block: "Any" = ast.parse(
            "if 1:\n" + "".join(lines) if lines[0][0] in " \t" else "".join(lines)
        )
    except Exception:  # it has no source, or not this one
        return None
    tree = block.body[0].body[0] if isinstance(block.body[0], ast.If) else block.body[0]
    ast.increment_lineno(tree, code.co_firstlineno - 1 - (tree is not block.body[0]))
    return tree if isinstance(tree, ast.FunctionDef) and tree.name == code.co_name else None
