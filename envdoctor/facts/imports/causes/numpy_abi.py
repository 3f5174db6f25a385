"""Compiled modules that were built for NumPy 1, under NumPy 2."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from envdoctor import knowledge
from envdoctor.base.text import version_numbers
from envdoctor.base.units import MIB
from envdoctor.facts.imports.suspicion import Confirm, Suspicion, by_signs, only
from envdoctor.facts.imports.trial import Trial
from envdoctor.facts.native.binaries import Binaries, Binary, Compiled
from envdoctor.facts.native.elf import NotElf
from envdoctor.facts.native.sections import Sections
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.packages.scope import Scope

SIGNS = ("numpy.dtype size changed", "_ARRAY_API", "multiarray failed", "NumPy 1.x")
_C_API, _NUMPY_2 = b"_ARRAY_API", b"numpy._core"
_NUMPY_1 = (b"numpy.core._multiarray_umath\0", b"numpy.core.multiarray\0")
_MOST_MODULES_SEARCHED = 12
_PACKAGES_SAMPLED = 25
# How much constant data is searched in a package that is known to use NumPy, and in any other.
_BUDGET, _SMALL_BUDGET = 64 * MIB, MIB // 2


class BuiltForNumpy1(NamedTuple):
    file: str


def suspicions(
    packages: Packages, binaries: Binaries, scope: Scope, deep: bool
) -> Iterator[Suspicion]:
    numpy = packages.get("numpy")
    if numpy is None or numpy.release < (2,):
        return
    table = knowledge.table("compatibility")
    for compiled in binaries.packages:
        package = compiled.package
        first_fit = table["numpy_2_since"].get(package.name, "")
        # Searching the largest packages would take long, and their releases' dates settle it.
        is_settled = bool(first_fit) and package.release >= version_numbers(first_fit)
        is_large = package.name.startswith(tuple(table["numpy"]["large"]))
        if package is numpy or not compiled.modules or (is_settled and is_large and not deep):
            continue
        uses_numpy = deep or first_fit or any(r[:5].lower() == "numpy" for r in package.requires)
        if not uses_numpy and not scope.share(package, 1, _PACKAGES_SAMPLED, least=0):
            continue
        if old := _numpy_1_binary(compiled, _BUDGET if uses_numpy else _SMALL_BUDGET):
            confirm = _confirm(BuiltForNumpy1(old.relative))
            yield Suspicion(package, confirm, old.relative, only(old.module))


def numpy_1_build_in(trial: Trial, packages: Packages) -> BuiltForNumpy1 | None:
    """Returns the cause if a failure says so, also where no binary gave it away."""
    numpy = packages.get("numpy")
    is_said = any(map(trial.mentions, SIGNS))
    return BuiltForNumpy1("") if numpy and numpy.release >= (2,) and is_said else None


def _confirm(cause: BuiltForNumpy1) -> Confirm:
    by_words = by_signs(cause, SIGNS, may_only_warn=True)

    def confirm(trial: Trial, essential: bool) -> object | None:
        return cause if "NumPy 1.x" in trial.stderr else by_words(trial, essential)

    return confirm


def _numpy_1_binary(compiled: Compiled, budget: int) -> Binary | None:
    """A package's modules are built together, so the first that uses NumPy speaks for all."""
    bridges = [binary for binary in compiled.binaries if "_python." in binary.relative]
    modules = compiled.modules
    spread = modules[:: max(1, len(modules) // _MOST_MODULES_SEARCHED)]
    for binary in dict.fromkeys((*bridges, *spread)):
        with contextlib.suppress(NotElf), Sections(binary.path) as sections:
            if sections.constants_size > budget:
                continue
            budget -= sections.constants_size
            if sections.constants_among([_C_API]):
                names = sections.constants_among([_NUMPY_2, *_NUMPY_1])
                if names:
                    return None if _NUMPY_2 in names else binary
    return None
