"""Findings for damaged and doubly owned files, each with what a trial import made of it."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from envdoctor import Distribution, Finding, count, listed, names_in, note, warning
from envdoctor.facts.imports.impact import Impact, titled
from envdoctor.facts.native.binaries import trusted_records
from envdoctor.facts.packages.damaged_files import INSTALLERS, DamagedFile, assess
from envdoctor.facts.packages.overlaps import Overlap
from envdoctor.frameworks import is_framework
from envdoctor.native import Importer, NotElf, Trial, read_elf

_Rows = list[tuple[str, int | None, int]]
_Differences = Mapping[Path, _Rows]
_WORST_FIRST = ("cut short", "corrupt", "missing", "shrunk", "edited")
_MOST_TRIED = 8


class Examiner(NamedTuple):
    impact: Impact
    importer: Importer | None
    deep: bool

    def findings(self, differences: _Differences, overlaps: list[Overlap]) -> Iterator[Finding]:
        yield from (self._overlap(overlap, differences) for overlap in overlaps)
        disputed = {package.name for overlap in overlaps for package in overlap.packages}
        damaged = []
        for package in trusted_records(self.impact.packages):
            if package.record in differences and package.name not in disputed:
                found = assess(package, self._own(package, differences[package.record]))
                found.sort(key=lambda file: (_WORST_FIRST.index(file.state), file.path.count("/")))
                damaged += [(package, found)] if found else []
        # A package that others need fails their imports too, so it is tried first.
        damaged.sort(key=lambda each: -len(self.impact.required_by(each[0].name)))
        trials = Importer.side_by_side(lambda each: self._try(*each), damaged[:_MOST_TRIED])
        trials += [None] * (len(damaged) - len(trials))
        for (package, found), trial in zip(damaged, trials, strict=True):
            if finding := self._damage(package, found, trial):
                yield finding

    def _own(self, package: Distribution, rows: _Rows) -> _Rows:
        """Without the files that are there in another package's version."""
        return [row for row in rows if row[2] < 0 or not self.impact.is_shared(package, row[0])]

    def _try(self, package: Distribution, found: list[DamagedFile]) -> Trial | None:
        """The failed import, if the damage causes one."""
        worst = found[0]
        entry = self.impact.entry(package, worst.path)
        if not self.importer or not entry or worst.state == "edited":
            return None
        if not self.importer.sees(package.location):
            return None
        # The subpackage that holds the file, if it is still there: `import scipy` loads little.
        folder = worst.path.rpartition("/")[0]
        holder = folder.replace("/", ".") if worst.module else ""
        public = holder.split("._")[0] if os.path.isdir(package.location / folder) else ""
        by_script = self.impact.imported_by_script(entry.partition(".")[0])
        for module in filter(None, dict.fromkeys((entry, *by_script, public))):
            trial = self.importer.try_import(module)
            if trial.failed:
                is_main = module == entry or module in by_script
                shown = _shows(trial, found)
                return trial if shown or (is_main and _may_follow(trial, package, worst)) else None
        return None

    def _damage(
        self, package: Distribution, found: list[DamagedFile], trial: Trial | None
    ) -> Finding | None:
        # conda and the system split and trim what they build, and leave its RECORD as it was.
        is_trimmed = not trial and package.installer in ("conda", "system")
        doubtful = ("edited", "missing") if is_trimmed else ("edited",)
        serious = [d for d in found if d.state not in doubtful and (trial or not d.may_be_an_edit)]
        if not serious:
            return self._edits(package, found)
        is_gone = self._is_gone(package)
        what = "its files are gone" if is_gone else _summary(serious)
        finding = warning(
            f"{titled([package])} {'cannot be imported' if trial else 'is damaged'}: {what}",
            subject=package.name,
            evidence=[*map(str, serious[:3]), *_tried(trial)],
            fixes=[self.impact.reinstall("Install it again", [package])],
            explains=[f"files:{package.name}", *_libraries(serious)],
            symptom_of=[f"files:{package.name}"],
        )
        if package.name in INSTALLERS and not self.impact.required_by(package.name):
            # No job needs them, and slimmed images delete them.
            return finding._replace(severity="note" if is_gone else "warning")
        is_fatal = any(self._is_fatal(package, each) for each in serious)
        return self.impact.judged(finding, [package]) if trial or is_gone or is_fatal else finding

    def _is_gone(self, package: Distribution) -> bool:
        names = {name.partition(".")[0] for name in names_in(package.location) if "-" not in name}
        return names.isdisjoint(self.impact.top_levels(package))

    def _is_fatal(self, package: Distribution, damage: DamagedFile) -> bool:
        """Even though the package can be imported."""
        if damage.state in ("corrupt", "shrunk"):
            return False
        # Without its `__init__.py` a package imports as an empty namespace, and fails in use.
        is_front = damage.path.endswith("/__init__.py") and damage.path.count("/") == 1
        is_wanted = not damage.is_binary and self.impact.script_needs(damage.module)
        return is_front or is_wanted or _kills_its_import(package, damage)

    def _edits(self, package: Distribution, found: list[DamagedFile]) -> Finding | None:
        edited = [file.path for file in found if file.state != "missing"]
        if not self.deep or not edited or package.installer in ("conda", "system"):
            return None
        message = f"{titled([package])} was edited after it was installed: {listed(edited, 3)}"
        return note(message, subject=package.name)

    def _overlap(self, overlap: Overlap, differences: _Differences) -> Finding:
        names = [package.name for package in overlap.packages]
        on_disk = self._in_use(overlap, differences)
        kept = max(overlap.packages, key=lambda each: self._preference(each, on_disk))
        module = self.impact.entry(on_disk, overlap.example)
        installer = self.impact.installer
        pinned = f"{kept.name}=={kept.version}" if kept.release else kept.name
        fix = installer.sequence(
            f"Remove {'both' if len(names) == 2 else 'them all'}, and install only {kept.title}",
            ("uninstall", *names),
            ("install", "--no-deps", pinned),
        )
        effects = [f"files:{name}" for name in names]
        harm, *evidence = _in_words(overlap, on_disk)
        finding = warning(
            f"{titled(overlap.packages)} install the same module, {module}: {harm}",
            subject=module,
            evidence=evidence,
            fixes=[fix._replace(replaces_framework=any(map(is_framework, names)))],
            explains=effects,
            symptom_of=effects,
        )
        damage = assess(on_disk, differences.get(on_disk.record, []))
        trial = self.importer.try_import(module) if damage and self.importer else None
        if trial and trial.failed and _shows(trial, damage):
            finding = finding._replace(evidence=(*finding.evidence, *_tried(trial)))
            return self.impact.judged(finding, overlap.packages)
        return finding

    def _in_use(self, overlap: Overlap, differences: _Differences) -> Distribution:
        if overlap.paths:
            return min(
                overlap.packages, key=lambda package: len(differences.get(package.record, ()))
            )
        # The hidden file is another package's.
        return max(overlap.packages, key=lambda each: self.impact.is_shared(each, overlap.example))

    def _preference(self, package: Distribution, on_disk: Distribution) -> tuple[bool, ...]:
        """What is required, then what can do more, then what is in use now."""
        does_more = any(word in package.name for word in ("gpu", "contrib"))
        return bool(self.impact.required_by(package.name)), does_more, package is on_disk


def _in_words(overlap: Overlap, on_disk: Distribution) -> tuple[str, ...]:
    """The harm, then the evidence."""
    if not overlap.paths:
        folder = overlap.example.removesuffix(".py")
        return f"only {on_disk.title}'s can be imported", f"{folder}/ hides {overlap.example}"
    return (
        "one has overwritten the other, and removing either breaks it",
        f"They share {count(len(overlap.paths), 'file')}, such as {overlap.example}",
        f"Most of what is on disk is {on_disk.title}'s",
    )


def _summary(found: list[DamagedFile]) -> str:
    state = "cut short" if found[0].state == "shrunk" else found[0].state
    more = f" (and {count(len(found) - 1, 'more damaged file')})" if found[1:] else ""
    return f"{found[0].path} is {state}{more}"


def _shows(trial: Trial, found: list[DamagedFile]) -> bool:
    if trial.outcome == "crash":
        return any(file.is_binary for file in found)
    for each in found:
        name = each.module.rpartition(".")[2] if each.module else os.path.basename(each.path)
        in_traceback = any(each.path in file.replace("\\", "/") for file in trial.files[-1:])
        inside = trial.missing and f"{each.module}.".startswith(f"{trial.missing}.")
        if in_traceback or inside or trial.mentions(name):
            return True
    return False


def _may_follow(trial: Trial, package: Distribution, worst: DamagedFile) -> bool:
    """The failure does not name the file, but was raised by the package about its own parts."""
    own = os.path.join(package.location, trial.module.partition(".")[0])
    is_own = bool(trial.files) and trial.files[-1].startswith(own)
    return is_own and worst.state != "shrunk" and not trial.missing and not trial.mentions(".so")


def _kills_its_import(package: Distribution, damage: DamagedFile) -> bool:
    if not damage.is_binary or damage.state != "cut short":
        return False
    try:
        read_elf(package.location / damage.path)
    except NotElf:
        return bool(damage.module)
    return False  # it lost only debugging data


def _tried(trial: Trial | None) -> list[str]:
    return [f"import {trial.module}: {trial.line}"] if trial else []


def _libraries(found: list[DamagedFile]) -> list[str]:
    return [f"library:{os.path.basename(file.path)}" for file in found if file.is_binary]
