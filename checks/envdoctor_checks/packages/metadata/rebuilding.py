"""Lists a package's files again, where they can be known."""

import csv
import io
import os
from pathlib import Path

from envdoctor import Distribution, listed, names_in, text_or_empty
from envdoctor_checks.packages.metadata.faults import MetadataContext

_MODULE_ENDINGS = (".py", ".so", ".pyd")


def rebuilt_list(distribution: Distribution, context: MetadataContext) -> bytes | str:
    """Returns the new RECORD or installed-files.txt, or why there can be none.

    It has no hashes: those of today's files would vouch for any damage that they have.
    """
    record, location = distribution.record, distribution.location
    names = set(text_or_empty(record / "top_level.txt").split())
    if not names:
        return "no top_level.txt says which folders are the package's"
    if '"editable"' in text_or_empty(record / "direct_url.json"):
        return "it is an editable install"
    if shared := sorted(names & _claimed_by_others(distribution, context)):
        return f"another package also has files in {listed(shared)}"
    roots = [record, *_scripts(distribution, context)]
    for name in sorted(names):
        found = _roots_of(name, distribution)
        if isinstance(found, str):
            return found
        roots += found
    vendored = location / f"{record.name.partition('-')[0]}.libs"
    roots += [vendored] if os.path.isdir(vendored) else []
    list_file = context.file_lists.of(distribution).file
    files = sorted({list_file, *(file for root in roots for file in _files_in(root))})
    if not all(os.path.relpath(file, location).isprintable() for file in files):
        return "some of its files have names that a list cannot hold"
    if list_file.name != "RECORD":
        return "".join(f"{os.path.relpath(file, record)}\n" for file in files).encode()
    rows = io.StringIO()
    relative = (os.path.relpath(file, location).replace(os.sep, "/") for file in files)
    csv.writer(rows).writerows((path, "", "") for path in relative)
    return rows.getvalue().encode()


def _claimed_by_others(distribution: Distribution, context: MetadataContext) -> set[str]:
    claimed: set[str] = set()
    for other in context.packages.records:
        if other.location == distribution.location and other.record != distribution.record:
            claimed |= context.file_lists.of(other).top_levels or {other.name.replace("-", "_")}
    return claimed


def _roots_of(name: str, distribution: Distribution) -> list[Path] | str:
    location = distribution.location
    folder = location / name
    if not name.isidentifier() or os.path.islink(folder):
        return f"{name} is not a plain module or folder of its own"
    if os.path.isdir(folder):
        start = text_or_empty(folder / "__init__.py")
        is_package = any(entry.startswith("__init__.") for entry in names_in(folder))
        if not is_package or "extend_path" in start or "declare_namespace" in start:
            return f"{name} is a namespace that packages share"
        return [folder]
    modules = [
        location / entry
        for entry in names_in(location)
        if entry.partition(".")[0] == name and entry.endswith(_MODULE_ENDINGS)
    ]
    return modules or f"{name} is not there"


def _scripts(distribution: Distribution, context: MetadataContext) -> list[Path]:
    """Returns its launchers, each known by the module that it imports."""
    if not distribution.location.is_relative_to(context.site.prefix):
        return []
    import configparser  # few packages have such a file

    parser = configparser.ConfigParser(delimiters="=", interpolation=None, strict=False)
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    try:
        parser.read_string(text_or_empty(distribution.record / "entry_points.txt"))
    except configparser.Error:
        return []
    folder = context.site.prefix / ("Scripts" if os.name == "nt" else "bin")
    launchers = {
        folder / (name + (".exe" if os.name == "nt" else "")): target.partition(":")[0].strip()
        for group in ("console_scripts", "gui_scripts")
        if group in parser
        for name, target in parser[group].items()
        if name == os.path.basename(name)
    }
    return [file for file in launchers if f"from {launchers[file]} import" in text_or_empty(file)]


def _files_in(root: Path) -> list[Path]:
    """Returns the files under it. pip and uv remove a module's bytecode with the module."""
    if os.path.islink(root) or not os.path.isdir(root):
        return [root]
    names = (name for name in names_in(root) if not name.startswith(".envdoctor-"))
    return [file for name in names for file in _files_in(root / name)]
