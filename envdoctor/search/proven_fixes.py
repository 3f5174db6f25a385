"""Puts the search's result into a report, as the fix of the findings that it cures."""

import datetime
from collections.abc import Callable, Sequence
from pathlib import Path

from envdoctor.base.files import names_in
from envdoctor.fixes.installer import find_own_command
from envdoctor.fixes.search_command import is_search_fix, search_fix
from envdoctor.knowledge.frameworks import is_framework
from envdoctor.model.findings import Finding, Fix
from envdoctor.model.report import Report
from envdoctor.model.settings import Settings
from envdoctor.search.outcome import SearchResult

_IMPORTS, _COMPATIBILITY = "python.imports", "packages.compatibility"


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
        self.gave_up = False
        """The last report has a failure that waits for a search, and the search found nothing."""

    def added_to(self, report: Report) -> Report:
        self.gave_up = False
        wanting = [] if self._settings.quick else list(filter(_wants_search, report.faults))
        if not wanting:
            return report
        result = self._result_for(wanting)
        changed = {finding.key: self._with_result(finding, result) for finding in wanting}
        return report._replace(findings=tuple(changed.get(f.key, f) for f in report.findings))

    def _result_for(self, findings: list[Finding]) -> SearchResult:
        from envdoctor.search.version_search import SearchOptions, search  # most runs need none

        modules = frozenset(module for finding in findings for module in _modules_of(finding))
        names = (name for folder in self._import_path for name in names_in(folder))
        key = modules, frozenset(name for name in names if name.endswith(("-info", ".pth")))
        if key not in self._results:
            may_move = all(finding.check in self._named_checks for finding in findings)
            options = SearchOptions(modules, self._as_of, may_move, self._say)
            self._results[key] = search(self._settings, options)
        return self._results[key]

    def _with_result(self, finding: Finding, result: SearchResult) -> Finding:
        others = [fix for fix in finding.fixes if not is_search_fix(fix)]
        was_searched = not result.modules.isdisjoint(_modules_of(finding))
        if was_searched and result.fix:
            return finding._replace(fixes=(result.fix, *map(_only_printed, others)))
        depends_on_it = any(map(is_search_fix, [fix for fix in finding.fixes if fix.command][:1]))
        if not depends_on_it and not (was_searched and result.tries):
            return finding._replace(fixes=tuple(others))
        self.gave_up = True
        fixes = [Fix(result.why_not or "The search did not see this failure")]
        framework = next(filter(is_framework, result.held), "")
        if framework and finding.check not in self._named_checks:
            own = find_own_command(self._settings)
            fixes.append(search_fix(own, self._settings, framework, _IMPORTS))
        return finding._replace(fixes=(*fixes, *map(_only_printed, others)))


def _wants_search(finding: Finding) -> bool:
    is_incompatible = finding.check == _COMPATIBILITY and finding.severity == "error"
    return is_incompatible or any(map(is_search_fix, finding.fixes))


def _modules_of(finding: Finding) -> set[str]:
    """Returns the top-level modules whose failure it reports."""
    effects = (effect.partition(":") for effect in (*finding.explains, *finding.symptom_of))
    named = {module for kind, _, module in effects if kind == "import"}
    return named | {finding.subject.partition(".")[0]}


def _only_printed(fix: Fix) -> Fix:
    return fix._replace(steps=())
