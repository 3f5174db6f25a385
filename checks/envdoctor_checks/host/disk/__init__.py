import sys
from collections.abc import Iterator
from pathlib import Path

from envdoctor import (
    Finding,
    Fix,
    Result,
    Settings,
    Stage,
    Summary,
    check,
    error,
    listed,
    note,
    shell,
    size,
    warning,
)
from envdoctor_checks.host.disk.folders import TEMPORARY_VARIABLES, Folder, Folders

_HUB_CACHES = ("HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "TRANSFORMERS_CACHE")
_OFFLINE = ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")


@check("host.disk", stage=Stage.MACHINE)
def folders_have_room(settings: Settings, folders: Folders) -> Iterator[Result]:
    """Can the job write to its temporary, working and model-cache folders?

    The caches are Hugging Face's and PyTorch's, where those are in use, and the folders named by
    HF_DATASETS_CACHE, TRANSFORMERS_CACHE, KERAS_HOME and TRITON_CACHE_DIR. A cache that does not
    exist yet is judged by the folder in which it would be made.

    - Warning: a folder cannot be written, or has less than 512 MiB free (1 GiB for a cache) or
      fewer than 1,000 inodes. Folders on one full disk are one finding.
    - Error: no place that Python tries for temporary files can take one.
    - Note: Hugging Face's cache cannot be written while HF_HUB_OFFLINE is set.

    Nothing is written to find this out, so a user's quota on a shared file system is not seen.
    """
    least = min(folder.state.free for folder in folders.used)
    room = f", with at least {size(least)} free" if least < sys.maxsize else ""
    yield Summary(f"{len(folders.used)} folders examined{room}")
    causes: dict[tuple[str, object], list[Folder]] = {}
    for folder in folders.used:
        state = folder.state
        if state.problem and _is_only_read(folder, settings):
            message = f"{_title(folder)} {_condition(folder)}, which is enough offline"
            yield note(message, subject=folder.variable)
        elif state.problem:
            whole_disk = state.problem in ("space", "inodes", "read-only")
            cause = state.problem, state.device if whole_disk else state.at
            causes.setdefault(cause, []).append(folder)
    for sharing in causes.values():
        yield _finding(sharing, folders)


def _is_only_read(folder: Folder, settings: Settings) -> bool:
    offline = any(
        settings.variables.get(n, "").lower() in ("1", "true", "yes", "on") for n in _OFFLINE
    )
    holds_models = folder.variable in _HUB_CACHES
    return offline and holds_models and folder.state.problem != "not a folder"


def _finding(sharing: list[Folder], folders: Folders) -> Finding:
    first = sharing[0]
    is_temporary = first.variable in TEMPORARY_VARIABLES
    effect = "downloads to it will fail" if first.variable else "saving checkpoints there will fail"
    if first.state.problem in ("space", "inodes") and first.state.free and first.state.inodes != 0:
        effect = "it will soon fail with `No space left on device`"
    elif is_temporary:
        effect = "Python will put temporary files elsewhere, and other programs will fail"
    fatal = is_temporary and not folders.has_temporary
    return (error if fatal else warning)(
        f"{_title(first)} {_condition(first)}, so "
        + ("Python will find no usable temporary directory" if fatal else effect),
        subject=first.variable or "working-folder",
        evidence=[f"{_title(other)} shares that fault" for other in sharing[1:]],
        fixes=_fixes(sharing, folders.spare_folder),
    )


def _title(folder: Folder) -> str:
    return f"{folder.purpose} {folder.path}" + (f" ({folder.variable})" if folder.variable else "")


def _condition(folder: Folder) -> str:
    state = folder.state
    if state.problem == "not a folder":
        inside = "" if state.at == folder.path else f"is under {state.at}, which "
        return f"{inside}is a file or a dead link"
    return {
        "missing": "does not exist",
        "read-only": "is on a read-only file system",
        "forbidden": "may not be written by this user",
        "space": f"has only {size(state.free)} free" if state.free else "has no free space",
        "inodes": f"has only {state.inodes} free inodes" if state.inodes else "has no free inodes",
    }[state.problem]


def _fixes(sharing: list[Folder], spare_folder: Path | None) -> list[Fix]:
    state = sharing[0].state
    if state.problem == "missing":
        return [Fix("Create it", _make_folder(sharing[0].path))]
    full = state.problem in ("space", "inodes")
    by_hand = Fix(
        f"Delete files on the disk of {state.at}" if full else f"Make {state.at} a writable folder"
    )
    movable = [folder.variable for folder in sharing if folder.variable]
    if len(movable) < len(sharing):
        by_hand = by_hand._replace(description=f"{by_hand.description}, or run from another folder")
    if not movable:
        return [by_hand]
    if not spare_folder:
        return [Fix(f"Point {listed(movable)} at a writable disk with room"), by_hand]
    places = {name: spare_folder / name.lower().replace("_", "-") for name in movable}
    steps = [
        step for n, p in places.items() for step in (_make_folder(p), shell.set_variable(n, p))
    ]
    anew = " (a cache starts empty there)" if set(movable) - set(TEMPORARY_VARIABLES) else ""
    move = Fix(f"Point {listed(movable)} at a disk with room{anew}", shell.chain(*steps))
    return [move, by_hand] if len(movable) == len(sharing) else [by_hand, move]


def _make_folder(path: Path) -> str:
    if shell.POWERSHELL:
        return shell.command("New-Item", "-ItemType", "Directory", "-Force", "-Path", path)
    return shell.command("mkdir", "-p", path)
