"""An editable install that still names the folder from which the project was moved."""

import os
from pathlib import Path

from envdoctor import Unreadable, WriteFile, read_bytes
from envdoctor.base.files import names_in
from envdoctor.base.text import canonical_name
from envdoctor_checks.packages.metadata.faults import MetadataFault, Repair


def moved_project(link: Path, old: str, project: Path | None) -> MetadataFault | None:
    """Returns a fault if the project holds the egg-info that the link seeks in a missing folder."""
    folders = (project, project / os.path.basename(old)) if project else ()
    new = next((folder for folder in folders if _has_record(folder, link.stem)), None)
    if new is None:
        return None
    files = (link.with_name("easy-install.pth"), link)
    steps = tuple(step for file in files if (step := _redirected(file, old, new)))
    return MetadataFault(
        link.name,
        f"{link.name} points to {old}, and the project is now in {new}, so it is not found from "
        "other folders and `pip install -e .` may fail",
        link,
        (f"It is in {link.parent}",),
        Repair("Point it to the project's folder", steps, asks=True, project=project),
    )


def _has_record(folder: Path, project_name: str) -> bool:
    records = (name for name in names_in(folder) if name.endswith(".egg-info"))
    return any(canonical_name(Path(name).stem) == canonical_name(project_name) for name in records)


def _redirected(file: Path, old: str, new: Path) -> WriteFile | None:
    try:
        content = read_bytes(file)
    except Unreadable:
        return None

    def place(line: str) -> str:
        return os.path.normcase(os.path.normpath(file.parent / line))

    lines = content.splitlines(keepends=True)
    for number, line in enumerate(lines):
        if place(line.rstrip().decode(errors="replace")) == place(old):
            lines[number] = os.fsencode(new) + line[len(line.rstrip()) :]
    changed = b"".join(lines)
    return WriteFile(file, content, changed) if changed != content else None
