"""Describes the installed envdoctor's public names, flags and check ids as plain data.

`python tests/released/interface.py > tests/released/COMMIT.json`, in a checkout of that commit,
records a release.
"""

import dataclasses
import functools
import importlib
import inspect
import json
import re
import subprocess
import sys
import typing

PUBLIC_MODULES = ["envdoctor"] + [
    f"envdoctor.{name}"
    for name in ("gpu", "native", "source", "project", "frameworks", "explain", "host")
]
COMMANDS = ("check", "fix", "healthcheck", "explain", "run", "diff", "fleet", "list")
_PROTOCOL_METHODS = ("__call__", "__contains__", "__iter__", "__len__", "__enter__", "__exit__")


def public_names():
    """Maps a dotted name to its parameters, its fields, its choices or its plain value."""
    described = {}
    for module in map(importlib.import_module, PUBLIC_MODULES):
        for name in module.__all__:
            described |= _describe(f"{module.__name__}.{name}", getattr(module, name))
    return described


def flags():
    """Maps each command to the flags that its help lists."""
    helps = {command: _envdoctor(command, "--help") for command in COMMANDS}
    rows = {name: re.findall(r"(?m)^  (-\S+(?: -\S+)?)", text) for name, text in helps.items()}
    return {name: sorted(re.findall(r"-[\w-]+", " ".join(found))) for name, found in rows.items()}


def check_ids():
    return [check["id"] for check in json.loads(_envdoctor("list", "--json"))["checks"]]


def _envdoctor(*arguments):
    return subprocess.check_output([sys.executable, "-I", "-m", "envdoctor", *arguments], text=True)


def _describe(name, value):
    if inspect.ismodule(value):
        own = {
            member: found
            for member, found in vars(value).items()
            if member[0] != "_" and getattr(found, "__module__", None) == value.__name__
        }
        return {f"{name}.{member}": _parameters(found) for member, found in own.items()}
    if choices := typing.get_args(value):
        return {name: {"choices": sorted(getattr(c, "__name__", str(c)) for c in choices)}}
    if inspect.isclass(value):
        return _describe_class(name, value)
    return {name: _parameters(value) if callable(value) else {"value": repr(value)}}


def _describe_class(name, kind):
    has_fields = hasattr(kind, "_fields") or dataclasses.is_dataclass(kind)
    described = {name: _parameters(kind) if has_fields or "__init__" in vars(kind) else {}}
    own_classes = [base for base in kind.__mro__ if base.__module__.startswith("envdoctor")]
    for member in {member for base in own_classes for member in vars(base)}:
        found = inspect.getattr_static(kind, member)
        if isinstance(found, property | functools.cached_property) and member[0] != "_":
            described[f"{name}.{member}"] = {}
        elif member[0] != "_" or member in _PROTOCOL_METHODS:
            if inspect.isfunction(getattr(kind, member)):
                described[f"{name}.{member}"] = _parameters(getattr(kind, member))
            elif isinstance(found, int | str):
                described[f"{name}.{member}"] = {"value": repr(found)}
    return described


def _parameters(function):
    """Each as `name`, `name=default`, `*name` or, if it must be named, `name:` and so on."""
    written = []
    for parameter in inspect.signature(function).parameters.values():
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        star = "*" if parameter.kind is parameter.VAR_POSITIONAL else ""
        colon = ":" if parameter.kind is parameter.KEYWORD_ONLY else ""
        written.append(f"{star}{parameter.name}{colon}{re.sub(r'[(].+[)]', '(...)', default)}")
    return {"parameters": written}


if __name__ == "__main__":
    names = sorted(public_names().items())
    rows = ",\n".join(f"  {json.dumps(name)}: {json.dumps(shape)}" for name, shape in names)
    print(f'{{"checks": {json.dumps(check_ids())},\n "flags": {json.dumps(flags())},')
    print(f' "names": {{\n{rows}\n}}}}')
