"""A reason, read from files, to think that an import will fail."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from envdoctor.facts.imports.trial import Trial
from envdoctor.model.distribution import Distribution

Confirm = Callable[[Trial, bool], object | None]
"""Returns the cause if the trial shows it or could not be made. The flag says whether the module
is an essential one."""


class Suspicion(NamedTuple):
    package: Distribution | None
    confirm: Confirm
    file: str = ""
    """The one that raised it, from the package's location."""
    parts: Callable[[], Iterable[str]] = tuple
    """Gives the modules to try if the package itself imports."""
    after: tuple[str, ...] = ()
    """Modules that any user imports first."""


def by_signs(cause: object, signs: Iterable[str], *, may_only_warn: bool = False) -> Confirm:
    """Confirms the cause by words in the failure or, with `may_only_warn`, on stderr."""

    def confirm(trial: Trial, _: bool) -> object | None:
        warned = may_only_warn and not trial.failed and any(s in trial.stderr for s in signs)
        shown = warned or (trial.failed and any(map(trial.mentions, signs)))
        return cause if shown or trial.outcome == "untried" else None

    return confirm


def only(*modules: str) -> Callable[[], list[str]]:
    return lambda: list(filter(None, modules))
