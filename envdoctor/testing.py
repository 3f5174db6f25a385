"""Calls one check or probe with made-up facts. See docs/api.md.

A `make_` function for a NamedTuple takes any of its fields as a keyword.
"""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from envdoctor.base.errors import CannotTell, NotApplicable
from envdoctor.base.process import Children
from envdoctor.base.text import canonical_name, version_numbers
from envdoctor.engine.assembly import assemble
from envdoctor.engine.guards import RuleBroken as RuleBroken
from envdoctor.engine.guards import no_io, require_plain_fact
from envdoctor.engine.runner import collect, conclude
from envdoctor.facts.host.system import System
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.python.interpreter import Encodings, Interpreter
from envdoctor.model.declarations import Check, needs_of
from envdoctor.model.distribution import Distribution
from envdoctor.model.findings import Finding, Result
from envdoctor.model.report import Status
from envdoctor.model.settings import Settings

Fact = TypeVar("Fact")
_PROJECT, _PREFIX = Path("/project"), Path("/env")
_SITE = _PREFIX / "lib/site-packages"


class Outcome(NamedTuple):
    """What a report would say of one check, but that its fixes still hold their wishes."""

    status: Status
    summary: str
    findings: tuple[Finding, ...]
    results: tuple[Result, ...]
    """All that it yielded, `Glance` and `Recorded` included."""

    @property
    def keys(self) -> list[str]:
        return [finding.key for finding in self.findings]


def run_check(check: Check, *facts: object) -> Outcome:
    """Returns the check's outcome. Its crash is raised, and so is RuleBroken if it does I/O."""
    arguments = _arguments(check.function, facts)
    results: list[Result] = []
    failure = None
    try:
        with no_io():
            collect(check, arguments, results)
    except (NotApplicable, CannotTell) as ending:
        failure = ending
    settings = next((fact for fact in facts if isinstance(fact, Settings)), make_settings())
    report = assemble([conclude(check, results, failure)], settings, None, None)
    [line] = report.checks
    return Outcome(line.status, line.summary, report.findings, tuple(results))


def run_probe(probe: Callable[..., Fact], *facts: object) -> Fact:
    """Returns the probe's fact. Raises RuleBroken if that holds a finding or a fix."""
    fact = probe(**_arguments(probe, facts))
    require_plain_fact(fact)
    return fact


def _arguments(function: Callable[..., object], facts: tuple[object, ...]) -> dict[str, object]:
    arguments = {}
    for name, kind, optional in needs_of(function):
        arguments[name] = next((fact for fact in facts if isinstance(fact, kind)), None)
        if arguments[name] is None and not optional:
            raise TypeError(f"{function.__name__} needs a {kind.__name__} for `{name}`: pass one")
    return arguments


def make_settings(folder: Path = _PROJECT, **fields: Any) -> Settings:
    """Returns the settings of a plain `envdoctor check` in this folder, with no variables."""
    return Settings(folder, folder, folder, variables={}, timeout=30.0)._replace(**fields)


def make_children(variables: Mapping[str, str] | None = None, timeout: float = 30.0) -> Children:
    """Returns one that starts real processes, by default with this process's variables."""
    return Children(time.monotonic() + timeout, os.environ if variables is None else variables)


def make_distribution(
    name: str, version: str = "1.0", requires: Iterable[str] = (), **fields: Any
) -> Distribution:
    """Returns a wheel that pip installed."""
    requires = tuple(requires)
    record = fields.get("location", _SITE) / f"{name.replace('-', '_')}-{version}.dist-info"
    headers = {"name": (name,), "version": (version,), "requires-dist": requires}
    lines = (f"{field.title()}: {value}\n" for field in headers for value in headers[field])
    return Distribution(
        name=canonical_name(name),
        version=version,
        record=record,
        location=record.parent,
        metadata_file=record / "METADATA",
        metadata=f"Metadata-Version: 2.1\n{''.join(lines)}".encode(),
        headers=headers,
        requires=requires,
        installer="pip",
    )._replace(**fields)


def make_packages(*installed: str | Distribution) -> Packages:
    """Returns these as installed: `make_packages("torch==2.4.1", "six")`."""
    made = (make_distribution(*p.split("==")) if isinstance(p, str) else p for p in installed)
    return Packages(tuple(made))


def make_system(**fields: Any) -> System:
    """Returns Debian 12 on x86-64, as root and outside a container."""
    debian = "linux", "Debian GNU/Linux 12", "debian", "12", "x86_64", "apt", "apt-get"
    return System(*debian, is_root=True, in_container=False)._replace(**fields)


def make_interpreter(version: str = "3.11.9", **fields: Any) -> Interpreter:
    """Returns a CPython for Linux, in a venv at /env and a UTF-8 locale."""
    numbers = (*version_numbers(version), 0)[:3]
    stdlib = Path("/usr/lib/python{}.{}".format(*numbers))
    return Interpreter(
        executable=_PREFIX / "bin/python",
        version=numbers,
        full_version=version,
        build=version,
        implementation="cpython",
        platform="linux",
        bits=64,
        prefix=_PREFIX,
        base_prefix=Path("/usr"),
        stdlib=stdlib,
        path=(stdlib, _SITE),
        pythonpath=(),
        user_site=None,
        builtin_modules=frozenset({"builtins", "sys"}),
        frozen_modules=frozenset(),
        preloaded_modules=frozenset({"builtins", "os", "site", "sys"}),
        extension_suffixes=(".cpython-{}{}-x86_64-linux-gnu.so".format(*numbers), ".so"),
        encodings=Encodings("utf-8", "strict", "UTF-8", "UTF-8", "C.UTF-8", "utf-8", False),
        variables={},
        flags=("-B",),
    )._replace(**fields)
