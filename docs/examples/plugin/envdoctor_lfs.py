from collections.abc import Iterator
from typing import NamedTuple

from envdoctor import (
    Fix,
    Install,
    Packages,
    Result,
    Settings,
    Stage,
    Summary,
    check,
    error,
    probe,
    shell,
    text_or_empty,
    warning,
)


class Checkpoints(NamedTuple):
    names: tuple[str, ...]
    pointers: tuple[str, ...] = ()


@probe
def find_checkpoints(settings: Settings) -> Checkpoints:
    files = sorted(settings.project.glob("checkpoints/*"))
    pointers = (f for f in files if text_or_empty(f, 1024).startswith("version https://git-lfs"))
    return Checkpoints(tuple(f.name for f in files), tuple(f.name for f in pointers))


@check("data.checkpoints", stage=Stage.REQUIREMENTS, healthcheck=True)
def checkpoints_can_load(checkpoints: Checkpoints, packages: Packages) -> Iterator[Result]:
    """Are the checkpoints real files, in a format that can be read here?"""
    yield Summary("no Git LFS pointers")
    for name in checkpoints.pointers:
        yield error(
            f"{name} is a Git LFS pointer, so loading it will fail",
            subject=name,
            fixes=[Fix("Fetch it", shell.command("git", "lfs", "pull"))],
        )
    needed = any(name.endswith(".safetensors") for name in checkpoints.names)
    if needed and "safetensors" not in packages:
        yield warning("safetensors is missing", subject="reader", fixes=[Install("safetensors")])
