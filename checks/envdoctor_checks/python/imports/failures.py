"""Turns the imports and names that fail in a child of the target into findings."""

from collections.abc import Iterator
from typing import NamedTuple

from envdoctor import (
    Finding,
    Fix,
    Install,
    OwnCommand,
    Reinstall,
    Uninstall,
    canonical_name,
    dotted,
    error,
    note,
    warning,
    wish,
)
from envdoctor.facts.imports.causes.missing_name import MissingName
from envdoctor.facts.imports.causes.numpy_abi import BuiltForNumpy1
from envdoctor.facts.imports.causes.trial_condition import is_broken_code
from envdoctor.facts.imports.script_trial import StepFailure
from envdoctor.facts.imports.trial import Step, Trial
from envdoctor.facts.packages.graph import DependencyGraph
from envdoctor.fixes.search_command import search_for_version_of, with_search
from envdoctor.fixes.versions import for_numpy_1_builds, upgrade
from envdoctor.knowledge.frameworks import framework_changed_with
from envdoctor.model.distribution import Distribution, titled
from envdoctor.project import satisfies
from envdoctor.source import providers_of
from envdoctor_checks.python.imports.findings import FIND_THE_PROVIDER, MissingModuleFindings
from envdoctor_checks.python.imports.trial_failures import (
    LoggedCause,
    is_inconclusive,
    top_level_asked,
    why_inconclusive,
)


class FailureFindings(NamedTuple):
    modules: MissingModuleFindings
    graph: DependencyGraph
    own: OwnCommand

    def finding(self, step: StepFailure, logged: LoggedCause) -> Finding | None:
        at, (trial, cause, package, *_) = step
        top_level = trial.module.partition(".")[0]
        evidence = list(filter(None, [at.quote]))
        if is_inconclusive(step) and trial.lacking and not trial.frames:
            return None  # the script's own folders supply it
        if is_inconclusive(step):
            message = f"{trial.module} could not be tried: {why_inconclusive(step)}"
            evidence += [trial.line] if trial.failed and trial.line else []
            return note(message, subject=f"untried:{top_level}", evidence=evidence)
        symptoms = [f"import:{top_level}", "startup"]
        if isinstance(cause, MissingName):
            need = self._need(step, cause, logged.is_there)
            happened = f"fails with {_exception_of(step, cause)}: {need}"
            evidence += [trial.line] if trial.text else []
            fixes = self._fixes(step, cause)
            symptoms += self._symptoms(cause)
        elif isinstance(cause, BuiltForNumpy1) and package:
            numpy = titled(filter(None, [self.modules.packages.get("numpy")]))
            happened = f"fails: {titled([package])} was built for NumPy 1, and {numpy} is installed"
            evidence.append(trial.line)
            symptoms.append("abi:numpy")
            fixes = for_numpy_1_builds([package], self.modules.interpreter.version)
            fixes = self._with_search(step, fixes, package)
        else:
            evidence += [f"It fails in {titled([package])}"] if package else []
            happened = f"fails with {trial.line}" if trial.outcome == "exception" else trial.line
            evidence += logged.lines
            # Versions can only fail to fit where a package requires or imports another.
            outer = self.modules.packages.get(top_level) or package
            requires = outer and (outer is not package or self.graph.requirements_of(outer.name))
            may_misfit = requires or logged.uses_others or (package and trial.raised_in_stdlib)
            is_searched = may_misfit and trial.outcome == "exception"
            search = self._search(step, self._blamed(trial)) if is_searched else []
            fixes = [*(self._right_project(step) or search), *map(Fix, logged.advice)]
        symptoms += (f"import:{frame.module.partition('.')[0]}" for frame in trial.frames[-1:])
        is_loading = at.step.kind in ("import", "from")
        code = trial.module if trial.script_line else _code_of(at.step)
        return (error if self._is_certain(step) else warning)(
            f"`{code}` {happened}",
            subject=top_level if is_loading else trial.module,
            evidence=[*evidence, *(f"Raised at {place}" for place in trial.files[-1:])],
            fixes=fixes,
            explains=[f"import:{top_level}"] if at.step.kind == "import" else [],
            symptom_of=dict.fromkeys(symptoms),
        )

    def with_search(self, finding: Finding) -> Finding:
        """Returns a finding about the project's own code, with the search as its last fix."""
        blamed = (
            e.removeprefix("version:") for e in finding.symptom_of if e.startswith("version:")
        )
        provider = self.modules.packages.get(next(blamed, ""))
        if finding.severity != "error" or not provider or any(f.wishes for f in finding.fixes):
            return finding
        return finding._replace(fixes=(*finding.fixes, self._search_fix(provider)))

    def _blamed(self, trial: Trial) -> Distribution | None:
        """Returns the package that the error names, or a framework at the traceback's end."""
        last = (*(frame.module for frame in trial.frames[-1:]), *trial.used)
        others = (name for name in map(_top_level, last) if name != _top_level(trial.module))
        name = _top_level(trial.definer) or next(filter(framework_changed_with, others), "")
        return self.modules.packages.get(name)

    def _is_certain(self, step: StepFailure) -> bool:
        at, (trial, _, _, essential, _) = step
        if trial.lacking and trial.lacking.kind in ("member", "submodule"):
            return essential and not at.follows_a_call  # a call may add or import it
        if at.place and not self.modules.source.has_script:
            # A requirement may want settings that the project makes before it imports it.
            return essential and (is_broken_code(trial) or trial.outcome == "crash")
        return essential

    def _need(self, step: StepFailure, cause: MissingName, is_there: bool) -> str:
        """Returns who needs what from whom."""
        (kind, name), needer, provider = cause
        who = titled([needer]) if needer else step.at.place or "it"
        top_level = top_level_asked(step, cause)
        standard = self.modules.standard_cause(top_level)
        python = f"Python {dotted(self.modules.interpreter.version)}"
        whom = titled([provider]) if provider else python if standard else top_level
        if kind == "keyword":
            return f"{who} passes `{name}`, which it does not take in {whom}"
        if kind == "submodule":
            return f"{who} needs `{name}`, which {whom} has only after `import {name}`"
        if not is_there:
            known = standard or self.modules.package_for(name)
            return f"{who} needs `{name}`, {known.text if known else 'which is not installed'}"
        return f"{who} needs `{name}`, which {whom} lacks"

    def _fixes(self, step: StepFailure, cause: MissingName) -> list[Fix]:
        (kind, name), needer, provider = cause
        if replacement := self._right_project(step):
            return replacement
        if kind == "submodule":
            return [Fix(f"Add `import {name}`")]
        if kind == "module" and not (provider and "." in name):
            known = self.modules.package_for(name)
            fixes = list(known.fixes) if known else [FIND_THE_PROVIDER]
            fixes = fixes or [Fix(f"Upgrade {needer.title}" if needer else "Update the code")]
            return self._with_search(step, fixes, needer) if needer else fixes
        whom = provider.title if provider else "Python"
        if needer is None:
            by_hand = Fix(f"Update the code, or install the {whom} that it was written for")
            return [*(self._search(step, provider) if provider else []), by_hand]
        if needer is provider:
            again = wish(f"Install {needer.title} again", Reinstall(needer))
            return self._with_search(step, [again], needer)
        by_hand = Fix(f"Install a version of {whom} from the time of {titled([needer])}")
        return [*self._search(step, provider), upgrade([needer]), by_hand]

    def _with_search(self, step: StepFailure, known: list[Fix], failing: Distribution) -> list[Fix]:
        project, settings = self.modules.project, self.modules.settings
        for search in self._search(step):
            return with_search(known, search, [failing], self.graph, project, settings)
        return known

    def _search(self, step: StepFailure, provider: Distribution | None = None) -> list[Fix]:
        """Returns the `envdoctor fix` that looks for a cure, unless the code may never run."""
        if step.at.step.kind == "peek" or not step.at.place:
            return []
        return [self._search_fix(provider)]

    def _search_fix(self, provider: Distribution | None) -> Fix:
        return search_for_version_of(
            provider, self.modules.packages, self.own, self.modules.settings
        )

    def _symptoms(self, cause: MissingName) -> Iterator[str]:
        (kind, name), needer, provider = cause
        if provider is None:
            top_level = name.partition(".")[0]
            yield f"import:{top_level}"
            projects = (providers_of(name) or [top_level]) if kind == "module" else []
            yield from (f"missing:{canonical_name(project)}" for project in projects)
            return
        yield f"files:{provider.name}"
        # Somebody else's unmet requirement of it says nothing of this name.
        line = self.modules.project.named(provider.name) if self.modules.project else None
        required = self.graph.required_by(provider.name).get(needer.name) if needer else None
        specs = filter(None, (required, line.spec if line else None))
        if any(satisfies(provider.version, spec.specifier) is False for spec in specs):
            yield f"version:{provider.name}"

    def _right_project(self, step: StepFailure) -> list[Fix]:
        """Returns the fix for a project that only shares the module's name, as `docx` does."""
        trial, packages, project = step.failure.trial, self.modules.packages, self.modules.project
        top_level = trial.module.partition(".")[0]
        wrong, usual = packages.get(top_level), providers_of(top_level)
        if not wrong or not usual or wrong.name in map(canonical_name, usual):
            return []
        description = f"Replace {titled([wrong])} by {usual[0]}, which `{top_level}` usually means"
        if self.graph.required_by(wrong.name) or (project and project.named(wrong.name)):
            return [Fix(f"{description}, and update whatever requires it")]
        right = packages.get(usual[0])
        return [
            wish(
                description, Uninstall(wrong.name), Reinstall(right) if right else Install(usual[0])
            )
        ]


def _top_level(module: str) -> str:
    return module.partition(".")[0]


def _code_of(step: Step) -> str:
    if step.kind == "from":
        return f"from {step.name} import {step.detail}"
    return f"import {step.name}" if step.kind == "import" else step.name


def _exception_of(step: StepFailure, cause: MissingName) -> str:
    unraised = "TypeError" if cause.lacking.kind == "keyword" else "AttributeError"
    return step.failure.trial.text.partition(":")[0] or unraised
