"""Reads poetry.lock. It has no entry for the project, and only some versions name the groups."""

from pathlib import Path
from typing import Any

from envdoctor.base.specs import Spec, project_of
from envdoctor.base.text import canonical_name
from envdoctor.facts.project.collector import Collector
from envdoctor.facts.project.indexes import PYPI, only_index, tie_all
from envdoctor.facts.project.locks import (
    NOT_A_LOCK,
    add_lock,
    load_toml_lock,
    not_required,
    project_name,
)
from envdoctor.facts.project.model import LockedPackage, PackageSource

# Poetry 1.5 to 1.8 do not say which group a package is in.
_DEVELOPMENT_TOOLS = (
    *("autoflake", "autopep8", "bandit", "black", "bump", "codespell", "coverage", "flake8"),
    *("furo", "hypothesis", "ipdb", "ipykernel", "ipython", "isort", "jupyter", "mkdocs", "mypy"),
    *("myst-", "nbsphinx", "notebook", "nox", "pre-commit", "pydocstyle", "pylint", "pyright"),
    *("pytest", "ruff", "sphinx", "tox", "twine", "types-", "yapf"),
)


def read_poetry_lock(collector: Collector, file: Path, has_manifest: bool) -> None:
    document, lines = load_toml_lock(collector, file)
    try:
        entries = document.get("package", [])
        packages = [_package(entry, lines) for entry in entries]
        main = [p for p, entry in zip(packages, entries, strict=True) if _may_be_main(entry)]
        tools = {project_name(entry["name"]) for entry in entries if _seems_a_tool(entry)}
        _tie(collector, file, entries)
    except NOT_A_LOCK:
        collector.give_up(file, "does not parse as Poetry's lock")
        return
    needs = [] if has_manifest else [spec for spec in not_required(main) if spec.name not in tools]
    add_lock(collector, file, packages, needs, has_ranges=has_manifest)


def _may_be_main(entry: dict[str, Any]) -> bool:
    return "main" in entry.get("groups", [entry.get("category", "main")]) and not entry.get(
        "optional"
    )


def _seems_a_tool(entry: dict[str, Any]) -> bool:
    is_grouped = "groups" in entry or "category" in entry
    return not is_grouped and project_name(entry["name"]).startswith(_DEVELOPMENT_TOOLS)


def _package(entry: dict[str, Any], lines: dict[str, int]) -> LockedPackage:
    name, marker = project_name(entry["name"]), entry.get("markers", "")
    requires, optional = [], {}
    for needed, choices in entry.get("dependencies", {}).items():
        for choice in choices if isinstance(choices, list) else [choices]:
            table = choice if isinstance(choice, dict) else {}
            its_extras = tuple(map(canonical_name, table.get("extras", [])))
            spec = Spec(project_name(needed), "", its_extras, str(table.get("markers", "")))
            if table.get("optional"):
                optional[spec.name] = spec
            else:
                requires.append(spec)
    extras = {
        canonical_name(extra): tuple(optional[n] for n in map(project_of, texts) if n in optional)
        for extra, texts in (entry.get("extras", {}).items() if optional else ())
    }
    is_released = entry.get("source", {}).get("type", "legacy") == "legacy"
    return LockedPackage(
        name,
        str(entry["version"]) if is_released else "",
        lines.get(name, 1),
        str(marker.get("main", "") if isinstance(marker, dict) else marker),
        tuple(requires),
        extras,
    )


def _tie(collector: Collector, file: Path, entries: list[Any]) -> None:
    pairs = []
    for entry in entries:
        name, source = project_name(entry["name"]), entry.get("source", {})
        kind, url = source.get("type", "legacy"), str(source.get("url", PYPI))
        if kind == "legacy":
            pairs.append((name, url))
            continue
        if kind == "git":
            revision = source.get("resolved_reference") or source.get("reference")
            url = f"git+{url}" + (f"@{revision}" if revision else "")
        inner = f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
        collector.sources[name] = PackageSource(file, url=url + inner)
    tie_all(collector, file, pairs, only_index(pairs))
