"""Reads Pipenv's Pipfile and Pipfile.lock: https://pipenv.pypa.io/en/latest/pipfile.html"""

import json
import os
import re
from pathlib import Path
from typing import Any

from envdoctor.base.specs import Spec, parse_spec, satisfies
from envdoctor.facts.project.collector import MOST_ENTRIES, Collector
from envdoctor.facts.project.indexes import PYPI, tie_all
from envdoctor.facts.project.locks import LARGEST_LOCK, NOT_A_LOCK, add_lock, lines_of_names
from envdoctor.facts.project.model import LockedPackage, PackageSource, ProjectRequirement
from envdoctor.facts.project.toml_file import TomlFile

_SETTINGS = ("source", "requires", "scripts", "pipenv", "pipfile", "tool", "build-system")
_SYSTEMS = ("git", "hg", "svn", "bzr")
_MARKER_KEYS = r"os_name|sys_platform|(platform|python|implementation)_\w+"


def read_pipfile(collector: Collector, file: Path) -> None:
    toml = TomlFile(collector, file, collector.text_of(file))
    role, packages = collector.role_of_another_way(), []
    for category in (key for key in toml.document if key not in _SETTINGS):
        for name, entry in toml.value(dict, category).items():
            line = toml.line_of(f"\n{name} ")
            if _is_nameless(name, entry):
                continue
            if not (spec := _spec(name, entry)):
                collector.reject(file, line, f"{name} = {entry}")
                continue
            packages.append((spec, entry))
            its_role = role if category == "packages" else "optional"
            collector.add(ProjectRequirement(spec, file, line, its_role, file))
    _tie(collector, file, packages, toml.value(list, "source"))
    requires = toml.value(dict, "requires")
    python = requires.get("python_full_version") or requires.get("python_version")
    if python and satisfies("0", f"=={python}.*") is not None:  # Pipenv itself only warns of it
        spec, line = Spec("python", f"=={python}.*"), toml.line_of("\npython_")
        collector.add(ProjectRequirement(spec, file, line, "optional", file))


def read_pipfile_lock(collector: Collector, file: Path, has_pipfile: bool) -> None:
    text = collector.text_of(file, limit=LARGEST_LOCK)
    if not text.strip():
        return
    lines = lines_of_names(text, r'^ *"([\w.-]+)": \{')
    try:
        document = json.loads(text)
        sources = list(document.pop("_meta", {}).get("sources", []))
        entries = [
            (category, spec, entry)
            for category, table in document.items()
            for name, entry in table.items()
            if not _is_nameless(name, entry) and (spec := _spec(name, entry))
        ]
    except NOT_A_LOCK:
        collector.give_up(file, "does not parse as Pipenv's lock")
        return
    if len(entries) > MOST_ENTRIES:
        collector.give_up(file, f"is past the limit of {MOST_ENTRIES:,} packages")
        return
    _tie(collector, file, [(spec, entry) for _, spec, entry in entries], sources)
    main = [spec for category, spec, _ in entries if category == "default"]
    packages = [
        LockedPackage(s.name, s.specifier.lstrip("="), lines.get(s.name, 1), s.marker) for s in main
    ]
    needs = [] if has_pipfile else [spec._replace(specifier="") for spec in main]
    add_lock(collector, file, packages, needs, has_ranges=has_pipfile)


def _is_nameless(name: str, entry: object) -> bool:
    """The project itself, or a URL for which an old Pipenv made up a key."""
    if not isinstance(entry, dict) or not (place := entry.get("path") or entry.get("file")):
        return False
    is_own = os.path.normpath(str(place).removeprefix("file:")) == "."
    return is_own or bool(re.fullmatch(r"[0-9a-f]{7}", name))


def _spec(name: str, entry: object) -> Spec | None:
    table = entry if isinstance(entry, dict) else {"version": entry}
    version, extras = table.get("version", "*"), table.get("extras", [])
    if not isinstance(version, str) or not isinstance(extras, list):
        return None
    version = "" if version.strip() in ("*", "==*") else version.strip()
    sign = "==" if version[:1].isdigit() else ""
    conditions = [f"{key} {table[key]}" for key in table if re.fullmatch(_MARKER_KEYS, key)]
    marker = " and ".join(f"({part})" for part in (table.get("markers"), *conditions) if part)
    named = f"{name}[{','.join(map(str, extras))}]" if extras else name
    spec = parse_spec(f"{named} {sign}{version}" + (f";{marker}" if marker else ""))
    return spec and spec._replace(url=_url(table))


def _url(table: dict[str, Any]) -> str:
    for system in (system for system in _SYSTEMS if system in table):
        url = f"{system}+{str(table[system]).removeprefix(f'{system}+')}"
        inner = f"#subdirectory={table['subdirectory']}" if "subdirectory" in table else ""
        return url + (f"@{table['ref']}" if "ref" in table else "") + inner
    return str(table.get("file") or table.get("path") or "")


def _tie(
    collector: Collector, file: Path, packages: list[tuple[Spec, Any]], sources: list[Any]
) -> None:
    """A package comes from the source that it names, and otherwise from the first."""
    urls = {
        str(s.get("name")): str(s["url"]) for s in sources if isinstance(s, dict) and "url" in s
    }
    default, pairs = next(iter(urls.values()), PYPI), []
    for spec, entry in packages:
        index = str(entry.get("index", "")) if isinstance(entry, dict) else ""
        is_undeclared = index not in urls and index.lower() not in ("", "pypi")
        if spec.url or is_undeclared:
            collector.sources[spec.name] = PackageSource(file, url=spec.url)
        else:
            pairs.append((spec.name, urls.get(index, default)))
    tie_all(collector, file, pairs, default)
