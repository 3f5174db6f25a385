"""Records which index a package is tied to, where that is not a public one."""

import os
import re
from pathlib import Path

from envdoctor.facts.project.collector import Collector
from envdoctor.facts.project.model import PackageSource

PYPI = "https://pypi.org/simple"
_PYPI_OR_MIRROR = (
    r"https?://(pypi\.org|pypi\.python\.org|(pypi|mirrors)\.tuna\.tsinghua\.edu\.cn"
    r"|(pypi\.)?mirrors\.ustc\.edu\.cn|mirrors\.aliyun\.com|pypi\.douban(io)?\.com)(/|$)"
)
_PYTORCH = "https://download.pytorch.org/"


def tie_to_index(collector: Collector, file: Path, name: str, index: str) -> None:
    if _is_private(index):
        collector.sources[name] = PackageSource(file, _options(index, file))


def tie_all(collector: Collector, file: Path, pairs: list[tuple[str, str]], default: str) -> None:
    """Takes each package's name and index. `default` also serves what those require."""
    in_pypis_place = _is_private(default)
    if in_pypis_place:
        collector.add_index_option(file, *_options(default, file))
    builds = {index for _, index in pairs if index.startswith(_PYTORCH)}
    if len(builds) == 1 and not in_pypis_place:
        collector.add_index_option(file, "--extra-index-url", *builds)
    for name, index in pairs:
        if index == default and in_pypis_place:
            collector.sources[name] = PackageSource(file, _options(index, file), serves_all=True)
        else:
            tie_to_index(collector, file, name, index)


def only_index(pairs: list[tuple[str, str]]) -> str:
    """Returns the index that all of a lock's packages are from, or else PyPI."""
    indexes = {index for _, index in pairs}
    return indexes.pop() if len(indexes) == 1 else PYPI


def _is_private(index: str) -> bool:
    """PyTorch's index only has other builds of PyPI's own projects."""
    return not re.match(_PYPI_OR_MIRROR, index) and not index.startswith(_PYTORCH)


def _options(index: str, file: Path) -> tuple[str, ...]:
    """uv also takes a folder or a page of links for an index."""
    if "://" not in index and "$" not in index:
        return "--no-index", "--find-links", os.path.normpath(file.parent / index)
    if index.endswith(".html"):
        return "--no-index", "--find-links", index
    return "--index-url", index
