"""Reads uv.lock: every platform's packages, with the markers on the edges between them."""

from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from envdoctor.base.specs import Spec, satisfies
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


def read_uv_lock(collector: Collector, file: Path, has_manifest: bool) -> None:
    document, lines = load_toml_lock(collector, file)
    if document.get("version", 1) != 1 or "distribution" in document:
        collector.skip(f"{file.name}, which is in another version of the format")
        return
    try:
        entries = document.get("package", [])
        own = _own_entries(document, entries)
        own_names = {entry["name"] for entry in own}
        others = [entry for entry in entries if entry["name"] not in own_names]
        packages = [_package(entry, lines) for entry in others]
        needs = [] if has_manifest else _needs(document, own, packages)
        _tie(collector, file, others)
    except NOT_A_LOCK:
        collector.give_up(file, "does not parse as uv's lock")
        return
    has_ranges = has_manifest or any("metadata" in entry for entry in own)
    add_lock(collector, file, packages, needs, has_ranges=has_ranges)


def _own_entries(document: dict[str, Any], entries: list[Any]) -> list[Any]:
    """Returns the project's entry or, for a workspace that is no project itself, its members'."""
    own = [entry for entry in entries if "." in entry.get("source", {}).values()]
    members = document.get("manifest", {}).get("members", [])
    return own or [entry for entry in entries if entry["name"] in members]


def _package(entry: dict[str, Any], lines: dict[str, int]) -> LockedPackage:
    name = project_name(entry["name"])
    extras = entry.get("optional-dependencies", {})
    is_released = "registry" in entry.get("source", {"registry": PYPI})
    return LockedPackage(
        name,
        str(entry.get("version", "")) if is_released else "",
        lines.get(name, 1),
        " or ".join(f"({marker})" for marker in entry.get("resolution-markers", [])),
        tuple(map(_edge, entry.get("dependencies", []))),
        {canonical_name(extra): tuple(map(_edge, edges)) for extra, edges in extras.items()},
    )


def _edge(edge: dict[str, Any]) -> Spec:
    """Returns a locked dependency, or a declared one with its range."""
    extras = tuple(map(project_name, edge.get("extra") or edge.get("extras", [])))
    specifier = str(edge.get("specifier", ""))
    if satisfies("0", specifier) is None:
        raise ValueError(specifier)
    return Spec(project_name(edge["name"]), specifier, extras, str(edge.get("marker", "")))


def _needs(document: dict[str, Any], own: list[Any], packages: list[LockedPackage]) -> list[Spec]:
    """Returns the main requirements, of which the lock keeps a copy."""
    needs = [] if own else not_required(packages)
    overridden = {edge["name"] for edge in document.get("manifest", {}).get("overrides", [])}
    own_names = {entry["name"] for entry in own}
    for entry in own:
        locked = {edge["name"]: edge for edge in entry.get("dependencies", [])}
        declared = entry.get("metadata", {}).get("requires-dist", locked.values())
        for edge in declared:
            if edge["name"] in locked and edge["name"] not in own_names:
                needs.append(_edge(locked[edge["name"]] if edge["name"] in overridden else edge))
    python = str(document.get("requires-python", "")).replace(" ", "")
    return (
        [Spec("python", python), *needs] if python and satisfies("0", python) is not None else needs
    )


def _tie(collector: Collector, file: Path, entries: list[Any]) -> None:
    pairs = []
    for entry in entries:
        name, source = project_name(entry["name"]), entry.get("source", {"registry": PYPI})
        if "registry" in source:
            pairs.append((name, str(source["registry"])))
        else:
            collector.sources[name] = PackageSource(file, url=_url(source))
    tie_all(collector, file, pairs, only_index(pairs))


def _url(source: dict[str, Any]) -> str:
    """Returns pip's form of it. uv writes `URL?rev=TAG&subdirectory=FOLDER#COMMIT` for Git."""
    if "git" not in source:
        inner = f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
        return str(next(iter(source.values()), "")) + inner
    address, _, commit = source["git"].partition("#")
    repository, _, query = address.partition("?")
    inner = "".join(f"#subdirectory={name}" for name in parse_qs(query).get("subdirectory", []))
    return f"git+{repository}" + (f"@{commit}" if commit else "") + inner
