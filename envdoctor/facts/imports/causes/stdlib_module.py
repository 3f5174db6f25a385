"""A part of the standard library, such as `_lzma`, that does not load."""

from collections.abc import Iterator
from typing import NamedTuple

from envdoctor.facts.imports.suspicion import Suspicion, by_signs, only
from envdoctor.facts.python.stdlib import StandardModules
from envdoctor.facts.source.model import Source

_MOST_TRIALS = 12


class BrokenStandardModule(NamedTuple):
    name: str


def suspicions(standard: StandardModules, source: Source) -> Iterator[Suspicion]:
    """Any of the script's imports may need it. Installed packages are tried first."""
    needed = source.needed if standard.failures else ()
    certain = (s for s in source.imports if s.certain and s.top_level in needed)
    installed = {s.module: "-packages" in s.found.path for s in certain if s.found}
    for module in sorted(installed, key=lambda name: not installed[name])[:_MOST_TRIALS]:
        for name, failure in standard.failures.items():
            confirm = by_signs(BrokenStandardModule(name), failure.splitlines()[:1])
            yield Suspicion(None, confirm, parts=only(module))
