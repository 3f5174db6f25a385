"""Judges a change in the shadow: does the trial pass, and does all that worked still work?"""

import functools
from collections.abc import Collection, Iterator

from envdoctor.base.errors import CannotTell, NotApplicable
from envdoctor.base.process import Children
from envdoctor.engine.facts import Facts
from envdoctor.engine.runner import run_checks
from envdoctor.facts.imports.causes.missing_name import missing_name_in
from envdoctor.facts.imports.causes.numpy_abi import numpy_1_build_in
from envdoctor.facts.imports.causes.trial_condition import TrialCondition
from envdoctor.facts.imports.importer import Importer, RunOptions
from envdoctor.facts.imports.package_modules import PackageModules
from envdoctor.facts.imports.script_trial import ScriptTrial
from envdoctor.facts.imports.trial import Step
from envdoctor.facts.packages.file_lists import FileLists
from envdoctor.facts.packages.graph import DependencyGraph
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.packages.public_modules import public_modules_of
from envdoctor.knowledge.frameworks import is_framework
from envdoctor.search.candidates import Change
from envdoctor.search.outcome import SearchStopped
from envdoctor.search.shadow import Shadow
from envdoctor.search.suspects import ImportFailure, failure_of

_ALL_AT_ONCE = RunOptions(hides_gpus=True, patience=float("inf"))


class Proof:
    """A failure that no version can cure, or in code that may never run, may stay as it is."""

    def __init__(
        self, target: Facts, shadow: Shadow, modules: Collection[str], projects: Collection[str]
    ) -> None:
        """Only the failures of these top-level modules, or for want of these projects, count."""
        self._target, self._shadow = target, shadow
        self._worked: dict[str, bool] = {}
        self._gpu_errors_now = functools.cache(lambda: self._gpu_errors({}))
        with shadow.facts_with({}) as facts:
            trial = facts.get(ScriptTrial)
            if trial.unfinished:
                raise SearchStopped(f"the trial did not finish: {trial.unfinished}")
            found = list(_failures_in(trial, facts))
        self._passed = {*trial.imported, *trial.found}
        self._failed = {failure.step for failure, _ in found}  # a call's name is found all the same
        self.to_cure = [
            f
            for f, is_certain in found
            if is_certain and f.concerns_versions
            if f.top_level in modules or any(name in projects for name in f.suspects)
        ]
        self._may_stay = {failure.identity for failure, _ in found if failure not in self.to_cure}

    def failures_with(self, change: Change) -> list[ImportFailure]:
        """Returns what still fails in the trial. What it cannot judge counts as harm."""
        with self._shadow.facts_with(change) as facts:
            try:
                trial = facts.get(ScriptTrial)
            except (CannotTell, NotApplicable) as reason:
                return [ImportFailure(("", "start"), str(reason), is_harm=True)]
            if trial.unfinished:
                return [ImportFailure(("", "unfinished"), trial.unfinished, is_harm=True)]
            return [
                failure._replace(is_harm=self._has_passed(failure.step))
                for failure, is_certain in _failures_in(trial, facts)
                if failure.identity not in self._may_stay
                if is_certain or self._has_passed(failure.step) or _is_import(failure)
            ]

    def harm_of(self, change: Change) -> list[ImportFailure]:
        """Returns what it breaks in the changed packages and in all that require them."""
        affected = dict.fromkeys(self._modules_affected_by(change))
        modules = [module for module in affected if self._worked.get(module, True)]
        broken = []
        with self._shadow.facts_with(change) as facts:
            importer, steps = facts.get(Importer), [Step("import", module) for module in modules]
            run = importer.run_steps(steps, facts.get(Children), _ALL_AT_ONCE)
            reached = len(modules) if run.finished else max(run.failures)
            doubted = [step for i, step in enumerate(steps) if i in run.failures or i >= reached]
            for step in (step for step in doubted if self._works_now(step.name)):
                if (trial := importer.try_import(step.name)).outcome != "imported":
                    cause = numpy_1_build_in(trial, facts.get(Packages)) or missing_name_in(
                        trial, facts.get(PackageModules)
                    )
                    broken.append(failure_of(trial, step, cause, facts)._replace(is_harm=True))
        if not broken and any(map(is_framework, change)):
            frameworks, errors = tuple(filter(is_framework, change)), self._gpu_errors(change)
            new = sorted(errors.keys() - self._gpu_errors_now().keys())
            return [ImportFailure(("", key), errors[key], frameworks, is_harm=True) for key in new]
        return broken

    def _has_passed(self, step: Step | None) -> bool:
        name = step and (f"{step.name}.{step.detail}" if step.kind == "from" else step.name)
        return name in self._passed and step not in self._failed

    def _works_now(self, module: str) -> bool:
        if module not in self._worked:
            outcome = self._target.get(Importer).try_import(module).outcome
            if not self._target.get(Children).seconds_left:
                raise SearchStopped("its time ran out")
            self._worked[module] = outcome == "imported"
        return self._worked[module]

    def _modules_affected_by(self, change: Change) -> Iterator[str]:
        packages, modules = self._target.get(Packages), self._target.get(PackageModules)
        lists = self._target.get(FileLists)
        owners = map(modules.owner_of_module, self._shadow.top_levels_in(change))
        touched = {*change, *(owner.name for owner in owners if owner)}
        names = sorted(self._target.get(DependencyGraph).with_dependants(touched))
        for package in filter(None, map(packages.get, names)):
            yield from public_modules_of(package, lists.of(package))

    def _gpu_errors(self, change: Change) -> dict[str, str]:
        settings = self._shadow.settings_with(change)._replace(only=("gpu",), skip=())
        report = run_checks(settings)
        silent = {check.id: check.summary for check in report.checks if check.status == "unknown"}
        return silent | {fault.key: fault.message for fault in report.faults}


def _failures_in(trial: ScriptTrial, facts: Facts) -> Iterator[tuple[ImportFailure, bool]]:
    """Yields each failure, and whether it is sure to stop the run."""
    for at, failed in trial.failures:
        is_sure = failed.trial.failed and not isinstance(failed.cause, TrialCondition)
        is_lazy = failed.trial.lacking is not None and failed.trial.lacking.kind == "submodule"
        is_certain = is_sure and not is_lazy and at.step.kind != "peek"
        yield failure_of(failed.trial, at.step, failed.cause, facts), is_certain


def _is_import(failure: ImportFailure) -> bool:
    return bool(failure.step and failure.step.kind == "import")
