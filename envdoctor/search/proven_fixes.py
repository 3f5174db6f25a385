"""Puts the search's result into a report, as the fix of the findings that it cures."""

import datetime
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from envdoctor.base.files import names_in
from envdoctor.fixes.installer import find_own_command
from envdoctor.fixes.search_command import search_fix
from envdoctor.knowledge.frameworks import TORCH_INDEX, is_framework
from envdoctor.knowledge.removed_modules import modules_absent_from
from envdoctor.model.findings import Finding, Fix
from envdoctor.model.repairs import RunInstaller
from envdoctor.model.report import Report
from envdoctor.model.settings import Settings
from envdoctor.search.outcome import SearchResult

_IMPORTS, _COMPATIBILITY = "python.imports", "packages.compatibility"
_REQUIREMENTS = "packages.requirements"
# An install with one of these does more than fetch releases from the index.
_SPECIAL_WORDS = {"uninstall", "--force-reinstall", "--no-build-isolation", "--no-deps"}
_ANY_FUTURE_PYTHON = (99,)


class _Wanted(NamedTuple):
    """The findings that the search is to take on."""

    failures: list[Finding]
    unmet: list[Finding]
    own_code: list[Finding]


class ProvenFixes:
    """It searches again only when the failures or the installed packages have changed."""

    def __init__(
        self,
        settings: Settings,
        *,
        as_of: datetime.datetime | None,
        named_checks: Sequence[str],
        import_path: Sequence[Path],
        say: Callable[[str], None],
    ) -> None:
        self._settings, self._as_of, self._say = settings, as_of, say
        self._named_checks, self._import_path = named_checks, import_path
        self._results: dict[object, SearchResult] = {}
        self._last = SearchResult()
        self.gave_up = False
        """The last report has a failure that waits for a search, and the search found nothing."""

    def added_to(self, report: Report) -> Report:
        wanted = _Wanted([], [], []) if self._settings.quick else self._wanted_in(report)
        left = self._last.left if self._last.fix else frozenset()
        self.gave_up = any(not left.isdisjoint(_modules_of(fault)) for fault in report.faults)
        if not any(wanted):
            return report
        result = self._last = self._result_for(wanted)
        changed = {f.key: self._for_failure(f, result) for f in wanted.failures}
        changed |= {f.key: self._for_requirement(f, result) for f in wanted.unmet}
        if result.other_python:
            changed |= {f.key: self._giving_up(f, result.other_python) for f in wanted.own_code}
        return report._replace(findings=tuple(changed.get(f.key, f) for f in report.findings))

    def _wanted_in(self, report: Report) -> _Wanted:
        errors = [fault for fault in report.faults if fault.severity == "error"]
        unmet = [f for f in errors if f.check == _REQUIREMENTS and _install_of(f)]
        # The planner may have merged them into one command, so it is all or none.
        are_plain = all(_is_plain(f) and "pip" in _install_of(f) and f.explains for f in unmet)
        are_plain &= all(finding.subject != "python" for finding in unmet)
        failures = list(filter(_wants_search, report.faults))
        own_code = [f for f in errors if f not in failures and _is_about_python(f)]
        return _Wanted(failures, unmet if are_plain else [], own_code)

    def _result_for(self, wanted: _Wanted) -> SearchResult:
        from envdoctor.search.version_search import SearchOptions, search  # most runs need none

        modules = frozenset(m for finding in wanted.failures for m in _modules_of(finding))
        unmet = frozenset(finding.subject for finding in wanted.unmet)
        own_code = frozenset(finding.key for finding in wanted.own_code)
        names = (name for folder in self._import_path for name in names_in(folder))
        records = frozenset(name for name in names if name.endswith(("-info", ".pth")))
        key, last = (modules, unmet, own_code, records), self._last
        is_left_over = all(not last.left.isdisjoint(_modules_of(f)) for f in wanted.failures)
        if key not in self._results and last.fix and is_left_over and unmet <= last.refused:
            self._results[key] = last._replace(fix=None)  # that search has tried its best
        if key not in self._results:
            findings = (*wanted.failures, *wanted.unmet)
            may_move = all(finding.check in self._named_checks for finding in findings)
            options = SearchOptions(modules, unmet, own_code, self._as_of, may_move, self._say)
            self._results[key] = search(self._settings, options)
        return self._results[key]

    def _for_failure(self, finding: Finding, result: SearchResult) -> Finding:
        modules, others = _modules_of(finding), [f for f in finding.fixes if not f.search]
        best = next((fix for fix in finding.fixes if fix.command), Fix(""))
        depends_on_it = best.search == "needed"
        finding = finding._replace(fixes=tuple(others))
        if result.fix and modules & result.helped:
            return _with_first(finding, result.fix)
        is_like_a_try = _is_plain(finding) or not _install_of(finding)  # a reinstall is not
        was_tried = is_like_a_try and (result.has_judged or result.other_python)
        is_ruled_out = modules & result.left and was_tried
        if not depends_on_it and not is_ruled_out:
            return finding
        fixes = [Fix(result.why_not or "The search did not see this failure")]
        framework = next(filter(is_framework, result.held), "")
        if framework and finding.check not in self._named_checks:
            own = find_own_command(self._settings)
            fixes.append(search_fix(own, self._settings, framework, _IMPORTS))
        return self._giving_up(finding, *fixes, *filter(None, [result.other_python]))

    def _for_requirement(self, finding: Finding, result: SearchResult) -> Finding:
        if result.fix and finding.subject in result.met:
            return _with_first(finding, result.fix)
        if finding.subject in result.refused or (result.other_python and not result.met):
            return self._giving_up(
                finding, Fix(result.why_not), *filter(None, [result.other_python])
            )
        return finding

    def _giving_up(self, finding: Finding, *fixes: Fix) -> Finding:
        self.gave_up = True
        return _with_first(finding, *fixes)


def _with_first(finding: Finding, *fixes: Fix) -> Finding:
    """Its own fixes are then only printed."""
    return finding._replace(fixes=(*fixes, *(fix._replace(steps=()) for fix in finding.fixes)))


def _wants_search(finding: Finding) -> bool:
    if any(fix.search == "needed" for fix in finding.fixes):
        return True
    if any(Path(program).stem == "pixi" for program in _install_of(finding)[:1]):
        return False  # the search knows neither its channels nor its indexes
    if any(fix.search for fix in finding.fixes):
        return True
    if finding.check == _COMPATIBILITY:
        return finding.severity == "error"
    # Of a module that no table knows, an older release of some package may have brought the owner.
    lacks_a_module = any(effect.startswith("missing:") for effect in finding.symptom_of)
    is_a_packages_need = finding.explains and lacks_a_module and not _install_of(finding)
    return finding.check == _IMPORTS and bool(is_a_packages_need or _is_plain(finding))


def _is_about_python(finding: Finding) -> bool:
    """Whether it is about the project's own syntax, or its use of the standard library."""
    top_level = re.split("[.:]", finding.subject)[0]
    standard = {"syntax", *sys.stdlib_module_names, *modules_absent_from(_ANY_FUTURE_PYTHON)}
    return finding.check == _IMPORTS and top_level in standard


def _install_of(finding: Finding) -> list[str]:
    """Returns the words of the installers that its best fix with steps runs."""
    fix = next((fix for fix in finding.fixes if fix.steps), Fix(""))
    steps = () if fix.replaces_framework else fix.steps
    return [str(word) for s in steps if isinstance(s, RunInstaller) for word in s.command]


def _is_plain(finding: Finding) -> bool:
    """Whether its fix only installs releases that the search can fetch too."""
    words = _install_of(finding)
    is_pips = "pip" in words or "add" in words
    is_located = any(" @ " in word or word.startswith(TORCH_INDEX) for word in words)
    return is_pips and not is_located and _SPECIAL_WORDS.isdisjoint(words)


def _modules_of(finding: Finding) -> set[str]:
    """Returns the top-level modules whose failure it reports."""
    effects = (effect.partition(":") for effect in (*finding.explains, *finding.symptom_of))
    named = {module for kind, _, module in effects if kind == "import"}
    return named | {finding.subject.partition(".")[0]}
