"""What the project does with the modules that it imports. This parses whole files, so ask late."""

import ast
import collections
from collections.abc import Iterator

from envdoctor.facts.source.flow import statements
from envdoctor.facts.source.model import Certainty, Source, SourceFile, Use
from envdoctor.facts.source.parsing import parse

_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_LAZY_ANNOTATIONS = ("annotation", "returns")
_CHOICES = (ast.IfExp, ast.BoolOp)
_DEFERRED = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_REPLACES_STDOUT = ("reconfigure", "sys.stdout", "redirect_stdout", "def print", "import print")


def uses_in(file: SourceFile) -> list[Use]:
    """Returns the uses of imported names, of those that nothing else in the file binds."""
    tree = parse(file.text)
    if tree is None:
        return []
    meanings, found = _meanings(tree), []
    for statement, certainty in _steps(file, tree):
        if isinstance(statement, ast.ImportFrom) and not statement.level:
            place = file.place(statement.lineno)
            found += [
                Use(f"{statement.module}.{a.name}", place, certainty) for a in statement.names
            ]
        for node, inner in _expressions(statement, certainty):
            if isinstance(node, ast.Attribute) and (name := _full_name(node, meanings)):
                assigned = isinstance(node.ctx, ast.Store)
                found.append(Use(name, file.place(node.lineno), inner, assigned))
    return found


def names_bound_in(text: str) -> set[str] | None:
    """What a module may define. None if its text does not show that."""
    tree = parse(text)
    names = {name for name, _ in _bindings(tree)} if tree else {"*"}
    dynamic = names & {"*", "__getattr__"} or any(w in text for w in ("globals()", "sys.modules"))
    return None if dynamic else names


def printed_text(source: Source) -> Iterator[tuple[str, str]]:
    """The non-ASCII strings that are certain to reach the original stdout, with their places."""
    files = source.files.values()
    if any(word in file.text for file in files for word in _REPLACES_STDOUT):
        return
    for file in files:
        tree = parse(file.text) if "print" in file.text and not file.cell_starts else None
        for statement, certainty in _steps(file, tree) if tree else ():
            if certainty == Certainty.CERTAIN:
                texts = (text for text in _printed_by(statement) if not text.isascii())
                yield from ((file.place(statement.lineno), text) for text in texts)


def _printed_by(statement: ast.stmt) -> Iterator[str]:
    match statement:
        case ast.Expr(ast.Call(ast.Name("print"), arguments, keywords)):
            if all(keyword.arg in ("end", "sep", "flush") for keyword in keywords):
                for argument in arguments:
                    parts = argument.values if isinstance(argument, ast.JoinedStr) else [argument]
                    yield from (str(p.value) for p in parts if isinstance(p, ast.Constant))


def _steps(file: SourceFile, tree: ast.Module) -> Iterator[tuple[ast.stmt, int]]:
    try:
        for statement, certainty in statements(tree, is_script=file.is_script):
            yield statement, min(certainty, file.certainty)
    except RecursionError:
        return


def _expressions(statement: ast.stmt, certainty: int) -> Iterator[tuple[ast.AST, int]]:
    """The nodes of the statement itself, without those in its blocks."""
    waiting: list[tuple[ast.AST, int]] = [(statement, certainty)]
    while waiting:
        node, certainty = waiting.pop()
        yield node, certainty
        if isinstance(node, _CHOICES):
            certainty = Certainty.GUARDED
        elif isinstance(node, _DEFERRED):
            certainty = min(certainty, Certainty.POSSIBLE)
        for field, value in ast.iter_fields(node):
            if field not in _LAZY_ANNOTATIONS and not (node is statement and field in _BLOCKS):
                children = value if isinstance(value, list) else [value]
                waiting += [(child, certainty) for child in children if isinstance(child, ast.AST)]


def _full_name(node: ast.expr, meanings: dict[str, str]) -> str | None:
    parts: list[str] = []
    while isinstance(node, ast.Attribute):
        parts.insert(0, node.attr)
        node = node.value
    root = meanings.get(getattr(node, "id", ""))
    return ".".join([root, *parts]) if root else None


def _meanings(tree: ast.Module) -> dict[str, str]:
    bound = collections.defaultdict(set)
    for name, meaning in _bindings(tree):
        bound[name].add(meaning)
    return {name: meanings.pop() for name, meanings in bound.items() if len(meanings) == 1}


def _bindings(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """Each name that is bound anywhere, and the module or member if an import binds it."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (top, top)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield (
                    alias.asname or alias.name,
                    "" if node.level else f"{node.module}.{alias.name}",
                )
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id, ""
        elif isinstance(node, ast.arg):
            yield node.arg, ""
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name, ""
