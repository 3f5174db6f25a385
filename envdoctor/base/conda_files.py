"""Tells conda's environment files from other YAML, whatever they are called, without a parser."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from envdoctor.base.files import each_name_in, text_or_empty
from envdoctor.base.units import MIB

LARGEST_YAML = MIB // 4  # PyYAML takes about a second for this much
_MOST_OPENED = 12
_FOLDERS = r"(conda[-_]?)?(envs?|environments?)|conda"
_TELLING_NAME = r"conda|mamba|(?<![a-z])env(?![a-z])|env(ironment)?s?$|requirements|dependencies"
_KEYS = {"name", "channels", "dependencies", "prefix", "variables", "platforms", "category"}


def conda_files_among(folder: Path, names: list[str]) -> Iterator[Path]:
    """Yields those that are among these names, or in a folder such as envs/."""
    for name in _worth_opening(names):
        if _is_condas(folder / name, bool(re.search(r"conda|^env\.", name.lower()))):
            yield folder / name
    for name in names:
        if re.fullmatch(_FOLDERS, name.lower()):
            for inner in _worth_opening(each_name_in(folder / name)):
                if _is_condas(folder / name / inner, "conda" in name.lower()):
                    yield folder / name / inner


def _worth_opening(names: Iterable[str]) -> list[str]:
    """Among many, which are mostly an experiment's settings, only a telling name is."""
    files = [name for name in names if re.fullmatch(r"[^.].*\.ya?ml", name.lower())]
    files = sorted(name for name in files if not name.lower().startswith("conda-lock"))
    if len(files) > _MOST_OPENED:
        files = [name for name in files if re.search(_TELLING_NAME, Path(name.lower()).stem)]
    return files[:_MOST_OPENED]


def _is_condas(file: Path, is_named_so: bool) -> bool:
    text = text_or_empty(file, LARGEST_YAML)
    found = re.findall(r"(?m)^([ {]{0,8})[\"']?(\w[\w-]*)[\"']? *:", text)
    keys = {key for indent, key in found if len(indent) <= len(found[0][0])}
    if "dependencies" not in keys or re.search(r"(?m)^ *- +(name|role|repo|src) *:", text):
        return False
    has_python = bool(re.search(r"(- |[\[,]) ?[\"']?([\w-]+::)?(python|pip)(?![\w.-])", text))
    if keys <= _KEYS:
        return is_named_so or has_python or "channels" in keys
    return has_python and "channels" in keys
