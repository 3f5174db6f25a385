"""How much a hidden module matters, and how to uncover it."""

import collections
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from envdoctor import (
    Finding,
    Fix,
    Installer,
    Interpreter,
    Rename,
    Settings,
    error,
    listed,
    load_table,
    shell,
)
from envdoctor.source import Certainty, Source, Use
from envdoctor_checks.python.shadowing.hidden_modules import ShadowImpact

_Severity = Literal["error", "warning", "note"]
_A_WHOLE_LIBRARY = 20


class _Verdict(NamedTuple):
    severity: _Severity
    consequence: str
    evidence: tuple[str, ...] = ()


class FindingBuilder:
    def __init__(
        self, settings: Settings, interpreter: Interpreter, source: Source, installer: Installer
    ) -> None:
        self._settings, self._interpreter = settings, interpreter
        self._source, self._installer = source, installer
        table = load_table(Path(__file__).with_name("module_names.toml"))
        self._names = {kind: set(names.split()) for kind, names in table.items()}

    def all(self, impacts: Sequence[ShadowImpact]) -> Iterator[Finding]:
        by_folder = collections.defaultdict(list)
        for impact in impacts:
            by_folder[impact.hidden.folder].append(impact)
        for folder, found in by_folder.items():
            names = [impact.hidden.name for impact in found if impact.hidden.standard]
            if len(names) > _A_WHOLE_LIBRARY and (drop := self._drop_from_pythonpath(folder)):
                yield _foreign_library(folder, names, drop)
            else:
                yield from filter(None, map(self._finding, found))

    def _finding(self, impact: ShadowImpact) -> Finding | None:
        hidden = impact.hidden
        verdict = self._standard(impact) if hidden.standard else self._installed(impact)
        if verdict is None:
            return None
        if not hidden.in_this_run:
            severity: _Severity = (
                "note" if self._source.has_script or verdict.severity == "note" else "warning"
            )
            verdict = _Verdict(
                severity, " from `python -c`, `python -m` and scripts in this folder"
            )
        shown = self._shown(hidden.winner.path) + os.sep * bool(hidden.winner.folders)
        if impact.backport:
            shown = f"The old backport {impact.backport.title} {impact.backport.version}"
        whose = "the standard library's" if hidden.standard else "the installed"
        return Finding(
            verdict.severity,
            f"{shown} hides {whose} {hidden.name} module{verdict.consequence}",
            subject=hidden.name,
            evidence=(
                f"{hidden.winner.path} comes before {hidden.real_module.path}",
                *verdict.evidence,
            ),
            fixes=() if verdict.severity == "note" else tuple(self._fixes(impact)),
            explains=(f"import:{hidden.name}",) * hidden.in_this_run,
        )

    def _standard(self, impact: ShadowImpact) -> _Verdict:
        follow = self._to_update(impact)
        if impact.hidden.name in self._names["commonly_imported"]:
            return _Verdict("error", ", so the libraries that import it will fail", follow)
        if impact.real_uses:
            return self._not_found(impact.real_uses[0], follow)
        if impact.hidden.name in self._names["seldom_imported"]:
            return _Verdict("note", ", which libraries seldom import")
        return _Verdict("warning", ", so a library that imports it will fail", follow)

    def _installed(self, impact: ShadowImpact) -> _Verdict | None:
        hidden, imports, follow = impact.hidden, impact.imports, self._to_update(impact)
        if impact.lacks_compiled_parts:
            return _Verdict("warning" if imports else "note", ", and lacks its compiled parts")
        if impact.is_a_copy:
            return _Verdict("note", " with another copy of it")
        if impact.real_uses:
            return self._not_found(impact.real_uses[0], follow)
        if impact.dependant:
            via, user = impact.dependant
            evidence = (f"{via.place} imports {via.module}", *follow)
            return _Verdict(
                self._severity(via.certainty), f", which {user.title} imports", evidence
            )
        itself = [statement for statement in imports if str(statement.file) == hidden.winner.path]
        usual = hidden.name in self._names["usual_in_projects"]
        if not itself and (impact.own_uses or usual):
            return _Verdict("note", ", which nothing here seems to need") if imports else None
        if imports:
            first = (itself or imports)[0]
            consequence = f", so {first.place} imports the wrong one"
            return _Verdict(self._severity(first.certainty), consequence)
        return _Verdict("warning", f", so `import {hidden.name}` gets the wrong one")

    def _not_found(self, use: Use, evidence: tuple[str, ...]) -> _Verdict:
        consequence = f", so {use.place} will not find {use.name}"
        # Named or not, that script is proved to fail because of the file.
        certain = use.certainty == Certainty.CERTAIN
        return _Verdict("error" if certain else "warning", consequence, evidence)

    def _severity(self, certainty: int) -> _Severity:
        return "error" if self._source.has_script and certainty == Certainty.CERTAIN else "warning"

    def _to_update(self, impact: ShadowImpact) -> tuple[str, ...]:
        """Where the project means its own file."""
        files = {use.place.rpartition(":")[0] for use in impact.own_uses}
        files.discard(self._shown(impact.hidden.winner.path))
        lines = [
            statement.place
            for statement in impact.imports
            if statement.place.rpartition(":")[0] in files
        ]
        return (f"After renaming it, change the import at {listed(lines)}",) if lines else ()

    def _fixes(self, impact: ShadowImpact) -> list[Fix]:
        hidden, stem, backport = impact.hidden, impact.free_name, impact.backport
        paths = [Path(winner.path) for winner in hidden.winners]
        steps = tuple(Rename(p, p.with_name(stem + p.name[len(hidden.name) :])) for p in paths)
        moves = [shell.move(self._shown(s.path), self._shown(s.destination)) for s in steps]
        rename = Fix("Rename it", shell.chain(*moves), steps)
        drop = self._drop_from_pythonpath(hidden.folder)
        if drop and Path(hidden.folder) in self._interpreter.path:
            return [drop]  # it is site-packages, which belongs after the standard library
        if backport and not drop:
            # pip may not start until the module is out of the way.
            removal = self._installer.uninstall("", backport.name)
            command = shell.chain(*moves, removal.command or "")
            return [Fix("Move it away and uninstall it", command, steps + removal.steps)]
        return [rename, drop] if drop else [rename]

    def _drop_from_pythonpath(self, folder: str) -> Fix | None:
        entries = list(map(str, self._interpreter.pythonpath))
        if folder not in entries or folder in self._source.finder.first:
            return None
        rest = os.pathsep.join(entry for entry in entries if entry != folder)
        command = shell.set_or_unset_variable("PYTHONPATH", rest)
        return Fix(f"Take {folder} off PYTHONPATH", command)

    def _shown(self, path: Path | str) -> str:
        return shell.short_path(Path(path), self._settings.working_folder)


def _foreign_library(folder: str, names: list[str], drop: Fix) -> Finding:
    return error(
        f"PYTHONPATH leads to another Python's standard library, {folder}",
        subject="PYTHONPATH",
        evidence=[f"It hides {listed([name for name in names if name[0] != '_'])}"],
        fixes=[drop],
        explains=["import:*"],
    )
