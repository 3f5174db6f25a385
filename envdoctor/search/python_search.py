"""Finds another Python for what no version can cure on the target's."""

import datetime
import tempfile
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from envdoctor.base.specs import Spec, can_be_met
from envdoctor.base.text import dotted, listed, version_numbers
from envdoctor.engine.facts import Facts
from envdoctor.engine.runner import run_checks
from envdoctor.facts.imports.package_modules import PackageModules
from envdoctor.facts.imports.script_steps import tried_imports
from envdoctor.facts.packages.requirements import Requirements
from envdoctor.facts.python.interpreter import Interpreter
from envdoctor.facts.source.model import Source
from envdoctor.fixes.installs import Installs
from envdoctor.fixes.resolver import range_of
from envdoctor.knowledge.frameworks import is_framework
from envdoctor.knowledge.providers import providers_of
from envdoctor.knowledge.wheels import known_pythons
from envdoctor.model.findings import Fix
from envdoctor.model.report import Report
from envdoctor.model.settings import Settings
from envdoctor.search.candidates import Candidates
from envdoctor.search.python_limits import exclusions_for
from envdoctor.search.uv import UvRunner
from envdoctor.search.version_ranges import series_of

_MOST_ENVIRONMENTS = 6
_LONGEST_TRIAL = 300.0


class PythonFault(NamedTuple):
    why: str
    """What shows that the target's Python is at fault. If it is empty, only a trial can."""
    date: datetime.datetime | None
    kept: Collection[str] = ()
    """The packages that keep their installed version."""
    own_code: Collection[str] = ()
    """The keys of the findings about the project's own syntax and use of the standard library."""
    too_new: Collection[str] = ()
    """The packages that lack what the script uses, in every release for the target's Python."""
    needs_older_framework: bool = False
    """Only the framework of the date will do, and the user has allowed a change of framework."""


class PythonSearch:
    def __init__(
        self,
        target: Facts,
        uv: UvRunner,
        candidates: Candidates,
        scratch: Path,
        deadline: float,
        say: Callable[[str], None],
    ) -> None:
        self._target, self._uv, self._candidates = target, uv, candidates
        self._scratch, self._deadline, self._say = scratch, deadline, say
        self._other = target.get(Installs).other_python
        self._environments = 0
        self._missing: set[str] = set()
        """The projects that the last environment lacked, and that the target has from an index."""

    def find(self, fault: PythonFault) -> Fix | None:
        """Returns the fix that makes the environment. It says so if that was not tried."""
        listed_by_project, untried = self._listed(), None
        imported = self._imported(set(fault.kept).difference(fault.too_new))
        names = (spec.name for spec in (*listed_by_project.values(), *imported))
        if any(self._candidates.has_own_source(n) and not is_framework(n) for n in names):
            return None
        for python in self._pythons(fault):
            program = self._other.installed_python(python)
            if fault.own_code and not (program and self._runs_own_code(program, fault.own_code)):
                continue
            older, date = self._older_releases(fault, python)
            if fault.too_new and not older:
                continue
            more = older + [
                spec
                for spec in imported
                if spec.name not in (other.name for other in older)
                if spec.name not in listed_by_project
                or (spec.specifier and not listed_by_project[spec.name].specifier)
            ]
            lines = list(map(str, (*listed_by_project.values(), *more)))
            if fault.needs_older_framework:
                if fix := self._as_of_date(fault, python, program, lines):
                    return fix
                if self._environments:  # each takes gigabytes
                    break
                continue
            newest = self._uv.resolve(lines, python_version=python) if lines else {}
            if newest is None:
                continue
            if program is None or any(map(is_framework, newest)):
                why_not = "that means downloading a framework" if program else "it is not installed"
                remark = f"{fault.why}. It was not tried, since {why_not}"
                untried = untried or (self._fix(python, more, remark) if fault.why else None)
                if program:
                    break
                continue
            passed = f"{fault.why}, and the trial passed" if fault.why else "the trial passed"
            if self._passes(python, program, newest):
                return self._fix(python, more, f"{passed} in one")
            if date and lines:
                then = self._pins_of(date, python, program, lines)
                if then and then != newest and self._passes(python, program, then):
                    pins = [Spec(name, f"=={version}") for name, version in then.items()]
                    return self._fix(python, pins, f"{passed} in one, with these versions")
            if self._environments >= _MOST_ENVIRONMENTS:
                break
        return untried

    def _as_of_date(
        self, fault: PythonFault, python: str, program: Path | None, lines: list[str]
    ) -> Fix | None:
        """Tries the packages of the date, and again with those that they import undeclared."""
        before = fault.date and fault.date + datetime.timedelta(days=1)
        while then := self._pins_of(before, python, program, lines):
            pins = [Spec(name, f"=={version}") for name, version in then.items()]
            if program is None:
                remark = "It was not tried, since it is not installed"
                return self._fix(python, pins, f"{fault.why}. {remark}")
            if self._passes(python, program, then):
                remark = "and the trial passed in one, with these versions"
                return self._fix(python, pins, f"{fault.why}, {remark}")
            if not (lacking := self._missing - then.keys()):
                break
            lines = [*lines, *sorted(lacking)]
        return None

    def _pins_of(
        self, date: datetime.datetime | None, python: str, program: Path | None, lines: list[str]
    ) -> dict[str, str] | None:
        """Returns the versions of the date that pip, too, will install for that Python."""
        excluded: list[str] = []
        while pins := self._uv.resolve(lines, excluded, python_version=python, before=date):
            with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
                if program:
                    wanted = (f"{name}=={version}" for name, version in pins.items())
                    self._uv.make_environment(program, Path(folder), wanted)
                records = Path(folder).glob("[Ll]ib/**/site-packages/*.dist-info")
                more = set(exclusions_for(records, f"{python}.99")).difference(excluded)
            if not more:
                return pins
            excluded += more
        return None

    def _older_releases(
        self, fault: PythonFault, python: str
    ) -> tuple[list[Spec], datetime.datetime | None]:
        """Returns the first series for that Python of each package that is too new, and a date."""
        specs, dates = [], []
        for name in fault.too_new:
            here = self._candidates.oldest(name)
            below = f"<{here.version}" if here else ""
            if first := self._uv.release(name, below, oldest=True, python_version=python):
                series = f"=={dotted(series_of(first.version))}.*"
                last = self._uv.release(name, series, python_version=python) or first
                specs.append(Spec(name, f"=={last.version}"))
                dates += [last.uploaded + datetime.timedelta(days=1)] if last.uploaded else []
        return specs, max(dates, default=fault.date)

    def _fix(self, python: str, more: list[Spec], remark: str) -> Fix:
        fix = self._other.environment_with(python, more)
        return fix._replace(description=f"{fix.description}: {remark}")

    def _pythons(self, fault: PythonFault) -> list[str]:
        """Returns those that the project allows, nearest to the date's or the target's first."""
        own = self._target.get(Interpreter).version[1]
        # Since 3.8 one comes each October, and packages take about a year to follow it.
        middle = min(fault.date.year - 2012, own) if fault.date else own
        on_python = self._target.get(Requirements).on.get("python", ())
        ranges = [r.spec.specifier for r in on_python if r.line and r.binding]
        minors = (version_numbers(python)[1] for python in known_pythons())
        nearest = sorted(minors, key=lambda minor: (abs(minor - middle), minor))
        if fault.too_new:
            nearest = sorted((minor for minor in nearest if minor < own), reverse=True)
        elif not fault.why:  # only a guess, which is worth one try if the target is of a later time
            nearest = nearest[:1]
        return [f"3.{m}" for m in nearest if m != own and can_be_met(f"==3.{m}.*", *ranges)]

    def _listed(self) -> dict[str, Spec]:
        return {
            name: range_of(name, on_it)
            for name, on_it in self._target.get(Requirements).on.items()
            if name != "python"
            and any(r.line and r.binding and not r.line.constraint for r in on_it)
        }

    def _imported(self, kept: Collection[str]) -> Sequence[Spec]:
        modules, installed = self._target.get(PackageModules), self._candidates.installed
        names = []
        for statement in tried_imports(self._target.get(Source)):
            owner = modules.owner_of_module(statement.module)
            names += [owner.name] if owner else providers_of(statement.module)[:1]
        return [
            Spec(name, f"=={installed[name]}" if name in kept and name in installed else "")
            for name in dict.fromkeys(names)
        ]

    def _runs_own_code(self, python: Path, keys: Collection[str]) -> bool:
        report = self._check(python, quick=True)
        return not any(fault.key in keys for fault in report.faults)

    def _passes(self, python: str, program: Path, pins: dict[str, str]) -> bool:
        self._environments += 1
        wanted = [f"{name}=={version}" for name, version in pins.items()]
        folder = self._scratch / f"python-{self._environments}"
        made = self._uv.make_environment(program, folder, wanted)
        problems = ["the packages could not be installed"]
        if made:
            report = self._check(made, quick=False)
            effects = {e for fault in report.faults for e in (*fault.explains, *fault.symptom_of)}
            missing = (n for n in self._candidates.installed if f"missing:{n}" in effects)
            self._missing = {name for name in missing if not self._candidates.has_own_source(name)}
            problems = [fault.message for fault in report.faults if fault.severity == "error"]
            problems += (check.summary for check in report.checks if check.status == "unknown")
            problems += (f.message for f in report.findings if f.subject == "trial")
        beside = f" with {listed(wanted, 2)}" if wanted else ""
        self._say(f"      Python {python}{beside}: {problems[0][:100] if problems else 'passes'}")
        return not problems

    def _check(self, python: Path, *, quick: bool) -> Report:
        timeout = max(min(self._deadline - time.monotonic(), _LONGEST_TRIAL), 1.0)
        settings = self._target.get(Settings)._replace(
            python=python, only=("python.imports",), skip=(), quick=quick, deep=False
        )
        return run_checks(settings._replace(timeout=timeout, trial_overtime=0.0))
