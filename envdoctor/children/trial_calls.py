"""Reads the library code that a script's calls are certain to run, for what is gone from below it.

Nothing is called. It follows a branch only if constants decide it, and passes over loops, `try` and
`with`. It leaves a function at the first `return` that may or may not be reached.
"""

import ast
import sys

import trial_values as values
from trial_keywords import refused_keywords
from trial_names import UNKNOWN, Lacking, member_of
from trial_source import contains, is_an_exit, source_of
from trial_values import FunctionType, Instance, Method, lose_track

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MOST_FUNCTIONS, MOST_DEPTH = 80, 8
SET_AT_RUN_TIME = ("sys", "builtins", "__main__")
IMPORTS = (ast.Import, ast.ImportFrom)
NOT_FOLLOWED = ("Lambda", "ListComp", "SetComp", "DictComp", "GeneratorExp", "NamedExpr")


class Fails(Exception):
    """Its argument is the trial's answer."""


class Ends(Exception):
    """The script may end here."""


class Leaves(Exception):
    """The function returns its argument, or may return."""


def failure_in_calls(script: str) -> "dict[str, object]":
    try:
        tree = ast.parse(script)
        Scope(Reading(tree), tree, {"__name__": "__main__"}).block(tree.body)
    except Fails as failure:
        return dict(failure.args[0])
    except Exception:  # Ends, or an object is of an odd kind
        pass
    return {}


class Reading:
    def __init__(self, tree: "Any") -> None:
        self.stack: "list[Scope]" = []
        self.functions = 0
        self.assigned: "set[str]" = set()
        """The attributes that some code which was seen gives to some object."""
        inner = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
        bodies = (node for node in ast.walk(tree) if isinstance(node, inner))
        self.shared = {getattr(node, "id", "") for body in bodies for node in ast.walk(body)}
        """The names that the script's functions may use at any time."""


class Scope:
    """One run of a library's function, or of the script or one of its own functions."""

    def __init__(
        self, reading: Reading, tree: "Any", names: "dict[str, Any]", function: "Any" = None
    ) -> None:
        self.reading, self.names, self.function, self.line = reading, names, function, 0
        self.is_script = isinstance(tree, ast.Module)
        outer = (node for node in ast.walk(tree) if isinstance(node, (ast.Global, ast.Nonlocal)))
        self.unsteady = {name for node in outer for name in node.names}
        reading.stack.append(self)

    def block(self, statements: "list[Any]") -> None:
        for node in statements:
            test = values.truth_of(self.value(node.test)) if isinstance(node, ast.If) else None
            if test is not None:
                self.block(node.body if test else node.orelse)
            elif isinstance(node, ast.Return):
                raise Leaves(self.value(node.value) if node.value else None)
            elif isinstance(node, ast.Raise):
                raise Ends
            elif isinstance(node, ast.Expr):
                self.value(node.value)
            elif isinstance(node, ast.Assign):
                value = self.value(node.value)
                for target in node.targets:
                    self.assign(target, value)
            elif isinstance(node, IMPORTS):
                self.bind_imports(node)
            else:
                self.pass_over(node)
                if self.is_script and isinstance(node, ast.FunctionDef) and not node.decorator_list:
                    self.names[node.name] = node

    def pass_over(self, code: "Any") -> None:
        """Forgets what the code may change. Raises Leaves if what follows may not run."""
        for node in ast.walk(code):
            if isinstance(node, ast.Name):
                lose_track(self.look_up(node.id))
            if isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del)):
                self.reading.assigned.add(getattr(node, "attr", ""))
                self.names[getattr(node, "id", "")] = UNKNOWN
            elif isinstance(getattr(node, "name", None), str):  # a definition, or an import
                name = getattr(node, "asname", None) or vars(node)["name"]
                self.names.update(dict.fromkeys(self.names if name == "*" else [name], UNKNOWN))
        # A module that a library imports may add to the others.
        if contains(code, (ast.Return, *IMPORTS) if self.function else (ast.Return,)):
            raise Leaves(UNKNOWN)
        if not isinstance(code, ast.FunctionDef) and any(map(is_an_exit, ast.walk(code))):
            raise Ends

    def bind_imports(self, node: "Any") -> None:
        source = getattr(node, "module", None)
        modules = [source] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
        is_loaded = not getattr(node, "level", 0) and all(name in sys.modules for name in modules)
        if not is_loaded or node.names[0].name == "*":
            return self.pass_over(node)
        for alias in node.names:
            name = alias.name if alias.asname else alias.name.partition(".")[0]
            found = vars(sys.modules[source]).get(name) if source else sys.modules[name]
            self.names[alias.asname or name] = values.definition(found)
        return None

    def assign(self, target: "Any", value: "Any") -> None:
        if isinstance(target, ast.Name):
            self.names[target.id] = value
            if self.is_script and target.id in self.reading.shared:
                lose_track(value)
            return
        lose_track(value)
        owner = self.value(target.value) if isinstance(target, ast.Attribute) else UNKNOWN
        is_tracked = type(owner) is Instance and owner.is_tracked
        if is_tracked and values.member_in(owner.kind.__mro__, target.attr) is UNKNOWN:
            owner.attributes[target.attr] = value
        else:
            self.pass_over(target)

    def look_up(self, name: str) -> "Any":
        script = self.reading.stack[0]
        if name in self.unsteady or (name in script.unsteady and not self.function):
            return UNKNOWN
        if name in self.names:
            return self.names[name]
        if self.function:
            return values.definition(self.function.__globals__.get(name))
        return script.names.get(name, UNKNOWN)

    def value(self, node: "Any") -> "Any":
        if isinstance(node, ast.Name):
            return self.look_up(node.id)
        if isinstance(node, ast.Attribute):
            return self.attribute(node)
        if isinstance(node, ast.Call):
            return self.call(node)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            truth = values.truth_of(self.value(node.operand))
            return UNKNOWN if truth is None else not truth
        if isinstance(node, ast.Compare) and len(node.ops) == 1:
            left, right = self.value(node.left), self.value(node.comparators[0])
            return values.compared(left, node.ops[0], right)
        if isinstance(node, ast.BoolOp):
            for part in node.values:
                value = self.value(part)
                truth = values.truth_of(value)
                if truth is None:
                    break
                if truth == isinstance(node.op, ast.Or) or part is node.values[-1]:
                    return value
        if isinstance(node, (ast.BoolOp, ast.IfExp, ast.Compare)) or (
            type(node).__name__ in NOT_FOLLOWED
        ):
            self.pass_over(node)
            return UNKNOWN
        lose_track(*map(self.value, ast.iter_child_nodes(node)))
        return values.literal(node)

    def attribute(self, node: "Any") -> "Any":
        if getattr(getattr(node.value, "func", None), "id", "") == "super":
            return self.inherited(node.attr)
        owner, self.line = self.value(node.value), node.lineno
        if type(owner) is Instance and node.attr in owner.attributes:
            return owner.attributes[node.attr]
        if node.attr in self.reading.assigned:
            lose_track(owner)
        elif type(owner) is Instance:
            return values.bound(owner, owner.kind.__mro__, node.attr)
        elif values.is_class(owner):
            return values.bound(owner, owner.__mro__, node.attr)
        elif values.is_module(owner):
            try:
                return values.definition(member_of(owner, owner.__name__ + "." + node.attr, False))
            except Lacking as lacking:
                if lacking.args[0] == "name" and self.is_foreign(owner.__name__):
                    text = "AttributeError: module {!r} has no attribute {!r}"
                    self.fail(text.format(owner.__name__, node.attr), lacking=lacking.args)
        return UNKNOWN

    def inherited(self, name: str) -> "Any":
        first = self.function.__code__.co_varnames[0] if self.function else ""
        owner, own = self.look_up(first), self.look_up("__class__")
        if type(owner) is not Instance or own not in owner.kind.__mro__:
            lose_track(*self.names.values())
            return UNKNOWN
        classes = owner.kind.__mro__
        return values.bound(owner, classes[classes.index(own) + 1 :], name)

    def call(self, node: "Any") -> "Any":
        called, arguments = self.value(node.func), [self.value(a) for a in node.args]
        keywords = {keyword.arg: self.value(keyword.value) for keyword in node.keywords}
        if is_an_exit(node):
            raise Ends
        stars = [index for index, a in enumerate(node.args) if isinstance(a, ast.Starred)]
        lose_track(*arguments[min(stars, default=len(arguments)) :])
        arguments, self.line = arguments[: min(stars, default=None)], node.lineno
        are_all, made = keywords.pop(None, True) is True and not stars, UNKNOWN
        if values.is_class(called) and values.is_plain_class(called):
            made = Instance(called)
            called = values.bound(made, called.__mro__, "__init__")
        if type(called) is Method:
            called, arguments = called.function, [called.owner, *arguments]
        if type(called) is FunctionType and self.is_foreign(called.__module__):
            for keyword in refused_keywords(called, list(keywords)):
                text = "TypeError: {}() got an unexpected keyword argument {!r}"
                self.fail(text.format(called.__name__, keyword), definer=called.__module__)
        result = self.enter(called, arguments, keywords, are_all)
        return result if made is UNKNOWN else made

    def enter(
        self, called: "Any", arguments: "list[Any]", keywords: "dict[str, Any]", are_all: bool
    ) -> "Any":
        reading = self.reading
        has_room = reading.functions < MOST_FUNCTIONS and len(reading.stack) < MOST_DEPTH
        tree = source_of(called) if has_room else None
        if tree is None or tree is called:
            lose_track(*arguments, *keywords.values())
        if tree is None:
            return UNKNOWN
        reading.functions += 1
        if tree is called:  # one of the script's own
            own = (n for n in ast.walk(tree) if isinstance(n, ast.arg))
            scope = Scope(reading, tree, {parameter.arg: UNKNOWN for parameter in own})
        else:
            names = values.parameters(called, arguments, keywords, are_all)
            scope = Scope(reading, tree, names, called)
        try:
            scope.block(tree.body)
        except Leaves as leaving:
            if leaving.args[0] is UNKNOWN:
                lose_track(*arguments, *keywords.values(), *scope.names.values())
            return leaving.args[0]
        finally:
            reading.stack.pop()
        return None

    def is_foreign(self, module: "str | None") -> bool:
        """Whether a library's code is being read, and the module is of another package."""
        own = str(self.function.__globals__.get("__name__")) if self.function else ""
        top_level = str(module).partition(".")[0]
        return bool(own) and top_level not in (own.partition(".")[0], *SET_AT_RUN_TIME)

    def fail(self, text: str, **more: object) -> None:
        inside = [(s.function, s.line) for s in self.reading.stack if s.function]
        frames = [
            (f.__code__.co_filename, line, f.__globals__["__name__"], f.__name__, True)
            for f, line in inside
        ]
        first = inside[0][0]
        more.update(outcome="exception", text=text, frames=frames)
        more["files"] = tuple("{}:{}".format(*frame) for frame in frames)
        more["module"] = "{}.{}".format(first.__module__, first.__qualname__)
        more["script_line"] = [s.line for s in self.reading.stack if not s.function][-1]
        raise Fails(more)
