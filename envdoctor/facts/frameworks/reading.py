"""Small readers that the adapters share. Nothing here runs a framework's code."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from envdoctor.base.files import load_table, names_in, text_or_empty
from envdoctor.base.process import Children
from envdoctor.base.specs import parse_spec, project_of
from envdoctor.base.text import version_numbers
from envdoctor.facts.frameworks.model import Context, Version
from envdoctor.model.distribution import Distribution

_ASSIGNMENT = (
    r"""(?m)(?:^(\w+)[ \t]*(?::[^=\n]*)?=|\(["'](\w+)["'],|["'](\w+)["']:)"""
    r"""(?=\s*('[^'\n]*'|"[^"\n]*"|\[[^\][]*\]|[\w.]+))"""
)


def assigned(text: str, name: str) -> str | None:
    """Returns x of `name = 'x'`, `name: T = x`, `('name', 'x')` or `'name': [x]`, unquoted."""
    for found in re.finditer(_ASSIGNMENT, text):
        if name in found.group(1, 2, 3):
            return found[4].strip("'\"")
    return None


def defined(text: str, macro: str) -> str:
    """Returns the rest of a header's `#define` line, unquoted."""
    found = re.search(rf"#define[ \t]+{macro}[ \t]+(.*)", text) if text else None
    return found[1].strip().strip('"') if found else ""


def cudnn_in_headers(folder: Path) -> Version:
    """Returns cuDNN's version, which cuDNN 8 moved from cudnn.h to a header of its own."""
    for name in ("cudnn_version.h", "cudnn.h"):
        text = text_or_empty(folder / name)
        parts = (defined(text, f"CUDNN_{part}") for part in ("MAJOR", "MINOR", "PATCHLEVEL"))
        if version := version_numbers(".".join(parts)):
            return version
    return ()


def cuda_in_tag(text: str) -> Version:
    """Returns (12, 1) for `2.1.0+cu121`, (10, 2) for `cupy-cuda102`, and (12,) for `cuda12x`."""
    found = re.search(r"cu(?:da)?(\d{2,3})(?!\d)", text)
    if not found:
        return ()
    number = int(found[1])
    return (number,) if number < 70 else divmod(number, 10)


def nvidia_requirements(distribution: Distribution, system: str) -> tuple[str, ...]:
    """Returns them without their markers, which only ever name an extra or Linux."""
    starts = ("nvidia", "cuda-toolkit")
    lines = (line for line in distribution.requires if project_of(line).startswith(starts))
    specs = filter(None, map(parse_spec, lines))
    here = (spec for spec in specs if system == "linux" or "linux" not in spec.marker.lower())
    return tuple(dict.fromkeys(map(str, here)))


def lowest_required(requirements: Iterable[str], project_start: str) -> Version:
    """Returns the pin or floor of the first requirement whose name starts so."""
    for requirement in requirements:
        if project_of(requirement).startswith(project_start):
            floor = re.search(r"[=>~]=([\d.]+)", requirement)
            return version_numbers(floor[1]) if floor else ()
    return ()


def wheel_folders(context: Context, cuda: Version) -> tuple[Path, ...]:
    """Returns the folders in which NVIDIA's wheels put their libraries."""
    folders: list[Path] = []
    for entry in context.path:
        for part in sorted(names_in(entry / "nvidia")):
            # CUDA 13 put all parts in one folder, and kept some of CUDA 12's file names.
            if part[2:].isdigit() and cuda and part != f"cu{cuda[0]}":
                continue
            inside = ("bin", "bin/x86_64") if context.system == "windows" else ("lib",)
            folders += (entry / "nvidia" / part / subfolder for subfolder in inside)
    return tuple(folders)


def package_folder(distribution: Distribution, module: str, context: Context) -> Path:
    """Returns the package's folder, which an editable install keeps away from its metadata."""
    beside = distribution.location / module
    others = (entry / module for entry in context.path)
    return beside if os.path.isdir(beside) else next(filter(os.path.isdir, others), beside)


def binaries(folder: Path, *names: str) -> tuple[Path, ...]:
    """Returns the ELF files among these. conda links them in from its own lib folder."""
    present = filter(_is_elf, (folder / name for name in names))
    return tuple(Path(os.path.realpath(path)) if os.path.islink(path) else path for path in present)


def _is_elf(path: Path) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb", buffering=0) as file:
        return file.read(4) == b"\x7fELF"


def usual_build(module: str, release: Version) -> tuple[Version, Version]:
    """Returns the CUDA and cuDNN of a release's default GPU build, for one that records none."""
    for row in load_table(Path(__file__).with_name("releases.toml"))[module]:
        if version_numbers(row["from"]) <= release[:2] <= version_numbers(row["to"]):
            return version_numbers(row["cuda"]), version_numbers(row["cudnn"])
    return (), ()


def nvcc_version(nvcc: Path, children: Children) -> Version:
    """Returns what nvcc says, since it is often a wrapper script far from its toolkit."""
    found = re.search(r"release (\d+\.\d+)", children.run([nvcc, "--version"], timeout=10).stdout)
    return version_numbers(found[1]) if found else ()


def last_installed(distributions: tuple[Distribution, ...]) -> Distribution:
    """Returns, of projects that share a folder, the one whose files are there now."""

    def installed_at(distribution: Distribution) -> int:
        try:
            return os.stat(distribution.record).st_mtime_ns
        except OSError:
            return 0

    nearest = distributions[0]
    return max((nearest, *rivals_of(nearest, distributions)), key=installed_at)


def rivals_of(chosen: Distribution, others: Iterable[Distribution]) -> tuple[Distribution, ...]:
    beside = (package for package in others if package.location == chosen.location)
    return tuple(package for package in beside if package is not chosen)
