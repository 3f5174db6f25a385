"""What the readers of lock files share."""

import re
from pathlib import Path
from typing import Any

from envdoctor.base.specs import Spec
from envdoctor.base.text import canonical_name
from envdoctor.base.units import MIB
from envdoctor.facts.project.collector import MOST_ENTRIES, Collector
from envdoctor.facts.project.model import Lock, LockedPackage, ProjectRequirement
from envdoctor.facts.project.toml_file import TomlFile

LARGEST_LOCK = 16 * MIB
NOT_A_LOCK = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
"""What reading a document of another shape raises. Tools write locks, so one message will do."""
_DOWNLOAD = r'\n(?: +\{ ?(?:url|file) = "[^\n]*\},|sdist = \{[^\n]*\})(?=\n)'


def load_toml_lock(collector: Collector, file: Path) -> tuple[dict[str, Any], dict[str, int]]:
    """Returns the document and each package's line. Downloads, most of the text, are left out."""
    text = re.sub(_DOWNLOAD, "\n", collector.text_of(file, limit=LARGEST_LOCK))
    if text.count("[[package]]") > MOST_ENTRIES:
        collector.give_up(file, f"is past the limit of {MOST_ENTRIES:,} packages")
        return {}, {}
    return TomlFile(collector, file, text).document, lines_of_names(text, r'^name = "([\w.-]+)"')


def lines_of_names(text: str, pattern: str) -> dict[str, int]:
    lines: dict[str, int] = {}
    line, position = 1, 0
    for found in re.finditer(pattern, text, re.MULTILINE):
        line, position = line + text.count("\n", position, found.start()), found.start()
        lines.setdefault(canonical_name(found[1]), line)
    return lines


def project_name(name: Any) -> str:
    """Returns it in canonical form. Raises what NOT_A_LOCK lists, so no junk reaches a command."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,200}", name):
        raise ValueError(name)
    return canonical_name(name)


def not_required(packages: list[LockedPackage]) -> list[Spec]:
    """Returns those that no other accounts for, so that the project itself must ask for them."""
    lists = (specs for p in packages for specs in (p.requires, *p.extras.values()))
    required = {spec.name for specs in lists for spec in specs}
    return [Spec(p.name, marker=p.marker) for p in packages if p.name not in required]


def add_lock(
    collector: Collector,
    file: Path,
    packages: list[LockedPackage],
    needs: list[Spec],
    *,
    has_ranges: bool,
) -> None:
    """`needs` are the project's own main requirements, where no manifest states them."""
    by_name: dict[str, list[LockedPackage]] = {}
    for package in packages:
        by_name.setdefault(package.name, []).append(package)
    role = collector.role_of_another_way()
    for spec in dict.fromkeys(needs):
        line = by_name[spec.name][0].line if spec.name in by_name else 1
        source = collector.sources.get(spec.name)
        spec = spec._replace(url=source.url) if source else spec
        collector.add(ProjectRequirement(spec, file, line, role, file))
    locked = {name: tuple(versions) for name, versions in by_name.items()}
    collector.locks.append(Lock(file, locked, states_all=role == "main" and not has_ranges))
