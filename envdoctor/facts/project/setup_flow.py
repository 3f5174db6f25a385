"""Follows setup.py's syntax tree to the arguments of its setup() call. None of its code is run.

A branch that only a run would decide is followed too, and what it changes is marked uncertain.
"""

import ast
import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from envdoctor.facts.project.setup_library import Library, iterable
from envdoctor.facts.project.setup_operators import attribute_of, combined, compared, item_of
from envdoctor.facts.project.setup_values import (
    UNKNOWN,
    Budget,
    Maybe,
    OutOfSteps,
    Symbol,
    Unknown,
    as_list,
    doubt,
    either,
    items_of,
    store,
    truth,
    update,
)

_STEPS = 200_000
_DEEPEST_CALL = 12


class _Scope:
    """The names of the module, of one call or of one comprehension."""

    def __init__(self, outer: "_Scope | None", names: dict[str, Any]) -> None:
        self.outer, self.names = outer, names
        self.shared: set[str] = set()
        """Declared global or nonlocal."""
        self.results: list[Any] = []
        self.yielded: list[Any] = []

    def holder_of(self, name: str) -> "_Scope":
        return self if name in self.names or not self.outer else self.outer.holder_of(name)


class _Function(Unknown):
    def __init__(self, node: ast.FunctionDef | ast.Lambda, scope: _Scope) -> None:
        self.node, self.scope = node, scope

    @functools.cached_property
    def is_generator(self) -> bool:
        nodes = list(ast.iter_child_nodes(self.node))
        for node in nodes:  # which grows
            if not isinstance(node, ast.FunctionDef | ast.Lambda):
                nodes += ast.iter_child_nodes(node)
        return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes)


def follow_setup(tree: ast.Module, file: Path) -> tuple[dict[Any, Any] | None, dict[Path, str]]:
    """Returns setup()'s keywords, None if no call is reached, and the files that were read."""
    flow = _Flow(file)
    try:
        flow.block(tree.body)
    except (OutOfSteps, RecursionError):
        return None, {}
    return flow.keywords, flow.library.texts


class _Flow:
    def __init__(self, file: Path) -> None:
        self._budget = Budget(_STEPS)
        self.library = Library(file.parent, self._budget)
        self.keywords: dict[Any, Any] | None = None
        self._scope = _Scope(None, {"__name__": "__main__", "__file__": str(file)})
        self._certain = True
        """That the current call, or the module, gets to this point."""
        self._call_is_certain = True
        self._in_try = False
        self._depth = 0
        self._possible_jumps: set[type[ast.stmt]] = set()
        """The kinds of return, break and continue that a run may have taken by now."""

    @property
    def _is_reached(self) -> bool:
        return self._call_is_certain and self._is_reached_in_call

    @property
    def _is_reached_in_call(self) -> bool:
        return self._certain and not self._possible_jumps

    def block(self, body: list[ast.stmt]) -> type[ast.stmt] | None:
        """Returns the kind of the return, break or continue that certainly ends it."""
        for statement in body:
            self._budget.spend()
            if jump := self._statement(statement):
                return jump
        return None

    def _possibly(self, body: list[ast.stmt]) -> None:
        with self._only_if(False):
            if jump := self.block(body):
                self._possible_jumps.add(jump)

    @contextlib.contextmanager
    def _only_if(self, certain: bool) -> Iterator[None]:
        before = self._certain
        self._certain = before and certain
        yield
        if not certain:
            self._certain = before

    @contextlib.contextmanager
    def _within(self, scope: _Scope) -> Iterator[None]:
        outer, self._scope = self._scope, scope
        yield
        self._scope = outer

    def _statement(self, node: ast.stmt) -> type[ast.stmt] | None:
        match node:
            case ast.Expr(value):
                self._value(value)
            case ast.Assign(targets, value):
                result = self._value(value)
                for target in targets:
                    self._assign(target, result)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, self._value(value))
            case ast.AugAssign(target, sign, value):
                self._change(target, sign, self._value(value))
            case ast.Delete(targets):
                for target in targets:
                    with self._only_if(False):
                        self._assign(target, UNKNOWN)
            case ast.If(test, body, other):
                taken = truth(self._value(test))
                if taken is not None:
                    return self.block(body if taken else other)
                self._possibly(body)
                self._possibly(other)
            case ast.For(target, source, body, other):
                return self._loop(target, self._value(source), body, other)
            case ast.While(test, body, other):
                self._value(test)
                return self._loop(None, UNKNOWN, body, other)
            case ast.With(managers, body):
                for manager in managers:
                    entered = self._value(manager.context_expr)
                    if manager.optional_vars:
                        self._assign(manager.optional_vars, entered, anew=True)
                if "suppress(" in ast.unparse(managers[0])[:40]:
                    return self._try(body, [[]], [])
                return self.block(body)
            case ast.Try(body, handlers, other, last):
                jump = self._try(body, [handler.body for handler in handlers], other)
                return self.block(last) or jump
            case ast.Match(_, cases):
                for case in cases:
                    self._possibly(case.body)
            case ast.FunctionDef(name):
                self._bind(name, UNKNOWN if node.decorator_list else _Function(node, self._scope))
            case ast.ClassDef(name):
                self._bind(name, UNKNOWN)
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case ast.Global(names) | ast.Nonlocal(names):
                self._scope.shared.update(names)
            case ast.Raise():
                self._may_fail()
            case ast.Return(value):
                self._scope.results.append(self._value(value))
                return ast.Return
            case ast.Break() | ast.Continue():
                return type(node)
        return None

    def _loop(
        self, target: ast.expr | None, source: Any, body: list[ast.stmt], other: list[ast.stmt]
    ) -> type[ast.stmt] | None:
        outer_jumps = self._possible_jumps - {ast.Return}
        jump = None
        for item, certain in items_of(iterable(source)):
            if target:
                self._assign(target, item, anew=True)
            if certain:
                jump = self.block(body)
            else:
                self._possibly(body)
            if jump and ast.Continue in self._possible_jumps:  # which would have passed it by
                self._possible_jumps.add(jump)
                jump = None
            self._possible_jumps -= {ast.Continue} - outer_jumps
            if jump in (ast.Break, ast.Return):
                break
        if jump is ast.Return and ast.Break in self._possible_jumps:
            self._possible_jumps.add(ast.Return)
            jump = ast.Break
        self._possible_jumps -= {ast.Break} - outer_jumps
        if jump not in (ast.Break, ast.Return):
            self._possibly(other)
        return jump if jump is ast.Return else None

    def _try(
        self, body: list[ast.stmt], handlers: list[list[ast.stmt]], other: list[ast.stmt]
    ) -> type[ast.stmt] | None:
        """Once a step may have failed, the handlers count and the rest is uncertain."""
        if not handlers:
            return self.block(body)
        was_certain, was_in_try, self._in_try = self._certain, self._in_try, True
        jump = self.block(body)
        self._in_try = was_in_try
        jump = jump or self.block(other)
        if self._certain:
            return jump
        for handler in handlers:
            self._possibly(handler)
        self._certain = was_certain and not was_in_try
        self._possible_jumps |= {jump} if jump else set()
        return None

    def _may_fail(self) -> None:
        self._certain = self._certain and not self._in_try

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        self._may_fail()
        for alias in node.names:
            if isinstance(node, ast.ImportFrom):
                name = f"{node.module}.{alias.name}"
            else:
                name = alias.name if alias.asname else alias.name.partition(".")[0]
            self._bind(alias.asname or alias.name.partition(".")[0], Symbol(name))

    def _bind(self, name: str, value: Any, anew: bool = False) -> None:
        scope = self._scope.holder_of(name) if name in self._scope.shared else self._scope
        certain = self._is_reached_in_call if scope is self._scope else self._is_reached
        if not (certain or anew) and name in scope.names:
            value = self._budget.spend_on(either(scope.names[name], value))
        scope.names[name] = value

    def _assign(self, target: ast.expr, value: Any, anew: bool = False) -> None:
        """`anew` is for the variable of a loop or a `with`, whose earlier value is of no use."""
        match target:
            case ast.Name(name):
                self._bind(name, value, anew)
            case ast.Tuple(targets) | ast.List(targets):
                parts = items_of(value)
                fits = len(parts) == len(targets) and all(part.certain for part in parts)
                for place, inner in enumerate(targets):
                    self._assign(inner, parts[place].value if fits else UNKNOWN, anew)
            case ast.Starred(inner):
                self._assign(inner, UNKNOWN, anew)
            case ast.Subscript(owner, key):
                container = self._value(owner)
                if isinstance(container, dict):
                    store(container, self._value(key), value, certain=self._is_reached)
                else:
                    doubt(container)
            case ast.Attribute():  # what is kept on an object can be changed out of sight
                doubt(value)

    def _change(self, target: ast.expr, sign: ast.operator, operand: Any) -> None:
        current = self._value(target)
        if isinstance(current, list | dict) and isinstance(sign, ast.Add | ast.BitOr):
            self.library.call_method(current, "update", [operand], {}, self._is_reached)
            self._budget.spend_on(current)
        else:
            doubt(current)
            self._assign(
                target, self._budget.spend_on(combined(self.library, current, sign, operand))
            )

    def _value(self, node: ast.expr | None) -> Any:
        self._budget.spend()
        value = self._budget.spend_on(self._expression(node))
        if value is UNKNOWN:
            self._may_fail()
        return value

    def _expression(self, node: ast.expr | None) -> Any:
        match node:
            case None:
                return None
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._scope.holder_of(name).names.get(name, Symbol(name))
            case ast.List(elements) | ast.Set(elements):
                return self._elements(elements)
            case ast.Tuple(elements):
                return tuple(self._elements(elements))
            case ast.Dict(keys, values):
                table: dict[Any, Any] = {}
                for key, entry in zip(keys, values, strict=True):
                    pairs = [(self._value(key), self._value(entry))] if key else self._value(entry)
                    update(table, pairs, certain=True)
                return table
            case ast.JoinedStr(parts):
                texts = [self._value(part) for part in parts]
                return self.library.call_method("", "join", [texts], {}, True)
            case ast.FormattedValue(inner, -1, None):
                return self.library.call("str", [self._value(inner)], {})
            case ast.BinOp(left, sign, right):
                return combined(self.library, self._value(left), sign, self._value(right))
            case ast.UnaryOp(ast.Not(), operand):
                holds = truth(self._value(operand))
                return UNKNOWN if holds is None else not holds
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
                return -number
            case ast.BoolOp(sign, operands):
                return self._first_decisive(operands, isinstance(sign, ast.Or))
            case ast.Compare(left, [sign], [right]):
                return compared(self._value(left), sign, self._value(right))
            case ast.IfExp(test, first, second):
                taken = truth(self._value(test))
                if taken is not None:
                    return self._value(first if taken else second)
                with self._only_if(False):
                    return either(self._value(first), self._value(second))
            case ast.NamedExpr(target, inner):
                self._assign(target, named := self._value(inner))
                return named
            case ast.Attribute(owner, name):
                return attribute_of(self._value(owner), name)
            case ast.Subscript(owner, ast.Slice(lower, upper, None)):
                return item_of(self._value(owner), self._value(lower), self._value(upper))
            case ast.Subscript(owner, index):
                return item_of(self._value(owner), self._value(index))
            case (
                ast.ListComp(item, loops) | ast.SetComp(item, loops) | ast.GeneratorExp(item, loops)
            ):
                return self._comprehension(item, loops)
            case ast.DictComp(key, entry, loops):
                pairs = self._comprehension(ast.Tuple([key, entry]), loops)
                return self.library.call("dict", [pairs], {})
            case ast.Lambda():
                return _Function(node, self._scope)
            case ast.Yield(inner) | ast.YieldFrom(inner):
                given = [self._value(inner)] if isinstance(node, ast.Yield) else self._value(inner)
                self._scope.yielded += as_list(iterable(given), certain=self._is_reached)
            case ast.Call():
                return self._call(node)
        return UNKNOWN

    def _elements(self, nodes: list[ast.expr]) -> list[Any]:
        elements = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                elements += as_list(iterable(self._value(node.value)))
            else:
                elements.append(self._value(node))
        return elements

    def _first_decisive(self, operands: list[ast.expr], decisive: bool) -> Any:
        """Returns the value of `or`, for which truth is decisive, or of `and`."""
        value = self._value(operands[0])
        if len(operands) == 1 or truth(value) is decisive:
            return value
        with self._only_if(truth(value) is not None):
            rest = self._first_decisive(operands[1:], decisive)
        return rest if truth(value) is not None else either(value, rest)

    def _comprehension(self, item: ast.expr, loops: list[ast.comprehension]) -> list[Any]:
        if not loops:
            return [self._value(item)]
        results = []
        for value, certain in items_of(iterable(self._value(loops[0].iter))):
            with self._within(_Scope(self._scope, {})):
                self._assign(loops[0].target, value)
                tests = []
                for test in loops[0].ifs:
                    tests += [] if False in tests else [truth(self._value(test))]
                if False not in tests:
                    sure = certain and None not in tests
                    with self._only_if(sure):
                        results += as_list(self._comprehension(item, loops[1:]), certain=sure)
        return results

    def _call(self, node: ast.Call) -> Any:
        method = node.func.attr if isinstance(node.func, ast.Attribute) else ""
        callee = self._value(node.func.value if isinstance(node.func, ast.Attribute) else node.func)
        arguments = self._elements(node.args)
        keywords: dict[Any, Any] = {}
        for keyword in node.keywords:  # no name can be given twice, so `**` overrides none
            given = self._value(keyword.value)
            unpacked = given if isinstance(given, dict) else {UNKNOWN: UNKNOWN}
            keywords |= {keyword.arg: given} if keyword.arg else unpacked
        if any(isinstance(argument, Maybe) for argument in arguments):
            arguments = [Maybe(argument).item for argument in arguments]
            return self._unseen_call(callee, arguments, keywords)
        if method and not isinstance(callee, Symbol):
            return self.library.call_method(callee, method, arguments, keywords, self._is_reached)
        return self._apply(attribute_of(callee, method) if method else callee, arguments, keywords)

    def _unseen_call(self, callee: Any, arguments: list[Any], keywords: dict[Any, Any]) -> Any:
        """Which argument goes where is not known."""
        if isinstance(callee, _Function):
            with self._only_if(False):
                self._enter(callee, [], {UNKNOWN: UNKNOWN})
        return self.library.call("", [callee, *arguments], keywords)

    def _apply(self, callee: Any, arguments: list[Any], keywords: dict[Any, Any]) -> Any:
        if isinstance(callee, _Function):
            return self._enter(callee, arguments, keywords)
        name = callee.name if isinstance(callee, Symbol) else ""
        if name.rpartition(".")[2] == "setup" and keywords:
            self.keywords = keywords if self.keywords is None else either(self.keywords, keywords)
            return None
        if name in ("map", "filter") and len(arguments) == 2:
            return list(self._mapped(name == "filter", *arguments))
        return self.library.call(name, arguments, keywords)

    def _mapped(self, filters: bool, function: Any, source: Any) -> Iterator[Any]:
        for item, certain in items_of(iterable(source)):
            with self._only_if(certain):
                result = item if function is None else self._apply(function, [item], {})
            if not filters:
                yield result if certain else Maybe(result)
            elif (kept := truth(result)) is not False:
                yield item if certain and kept else Maybe(item)

    def _enter(self, function: _Function, arguments: list[Any], keywords: dict[Any, Any]) -> Any:
        if self._depth >= _DEEPEST_CALL:
            return self.library.call("", arguments, keywords)
        node, scope = function.node, _Scope(function.scope, {})
        with self._within(function.scope):
            scope.names = self._parameters(node.args, arguments, keywords)
        callers = self._certain, self._call_is_certain, self._possible_jumps
        self._certain, self._call_is_certain, self._possible_jumps = True, self._is_reached, set()
        self._depth += 1
        with self._within(scope):
            body = [ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body
            if not self.block(list(body)) and not (scope.results and _always_leaves(body[-1])):
                scope.results.append(None)
        self._depth -= 1
        cannot_have_failed = self._certain
        self._certain, self._call_is_certain, self._possible_jumps = callers
        self._certain &= cannot_have_failed
        result, *others = scope.results
        for other in others:
            result = self._budget.spend_on(either(result, other))
        return scope.yielded if function.is_generator else result

    def _parameters(
        self, declared: ast.arguments, arguments: list[Any], keywords: dict[Any, Any]
    ) -> dict[str, Any]:
        positional = [parameter.arg for parameter in (*declared.posonlyargs, *declared.args)]
        named = [parameter.arg for parameter in declared.kwonlyargs]
        values: dict[str, Any] = dict.fromkeys(positional + named, UNKNOWN)
        if UNKNOWN not in keywords:
            defaults = zip(positional[::-1], declared.defaults[::-1], strict=False)
            for name, default in (*defaults, *zip(named, declared.kw_defaults, strict=True)):
                values[name] = self._value(default)
        values |= zip(positional, arguments, strict=False)
        rest = {name: value for name, value in keywords.items() if name not in values}
        values |= {name: value for name, value in keywords.items() if name in values}
        if declared.vararg:
            values[declared.vararg.arg] = tuple(arguments[len(positional) :])
        if declared.kwarg:
            values[declared.kwarg.arg] = rest
        return values


def _always_leaves(statement: ast.stmt) -> bool:
    """Whether every way through it ends in a return or a raise."""
    match statement:
        case ast.If(_, body, other):
            return bool(other) and _always_leaves(body[-1]) and _always_leaves(other[-1])
        case ast.With(_, body):
            return _always_leaves(body[-1])
        case ast.Try(body, handlers):
            return all(_always_leaves(part[-1]) for part in (body, *(h.body for h in handlers)))
    return isinstance(statement, ast.Return | ast.Raise)
