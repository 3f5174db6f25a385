"""A module, name or keyword that some code needs and the installed release does not have."""

from typing import NamedTuple

from envdoctor.facts.imports.package_modules import PackageModules
from envdoctor.facts.imports.trial import Lacking, Trial
from envdoctor.model.distribution import Distribution


class MissingName(NamedTuple):
    lacking: Lacking
    needed_by: Distribution | None
    """None for the project's own code."""
    provider: Distribution | None
    """The package that would have it, if one is installed."""


def missing_name_in(trial: Trial, modules: PackageModules) -> MissingName | None:
    if trial.lacking is None:
        return None
    is_keyword = trial.lacking.kind == "keyword"
    provider = modules.owner_of_module(trial.module if is_keyword else trial.lacking.name)
    # The provider's own `__getattr__` and import helpers only pass the request on.
    asking = [
        owner
        for frame in trial.frames
        if (owner := modules.owner_of_file(frame.file))
        and (owner is not provider or frame.function == "<module>")
    ]
    return MissingName(trial.lacking, asking[-1] if asking else None, provider)
