"""Chooses, among the builds that exist, those that suit a machine."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from envdoctor.base.text import dotted, version_numbers
from envdoctor.facts.cuda import compatibility
from envdoctor.facts.cuda.compatibility import Machine
from envdoctor.facts.frameworks.model import Build, Version
from envdoctor.knowledge import table
from envdoctor.knowledge.frameworks import TORCH_INDEX, companion_release


class AvailableBuild(NamedTuple):
    version: str
    cuda: Version
    cudnn: Version
    archs: tuple[str, ...]
    requirements: tuple[str, ...]
    index_url: str = ""
    bare: bool = False
    """It brings none of NVIDIA's libraries."""


def offers_for(
    build: Build, machine: Machine, companions: Mapping[str, str]
) -> list[AvailableBuild]:
    """Returns those that suit, best first. `companions` are torch's, with their versions."""
    if build.module == "torch":
        offers = list(_torch_offers(build, machine, companions))
    else:
        offers = list(_other_offers(build, machine))
    fitting = [offer for offer in offers if fits(offer, machine)]
    return sorted(fitting, key=lambda offer: _rank(offer, build.release, machine), reverse=True)


def fits(offer: AvailableBuild, machine: Machine) -> bool:
    kernels = set(compatibility.capabilities_by_kernels(offer.archs, offer.cuda, machine))
    sound = {"compiled", "plausible"} | ({"ptx"} if offer.cuda >= (11,) else set())
    dropped = machine.has_old_gpus and offer.cudnn >= compatibility.CUDNN_WITHOUT_OLD_GPUS
    return compatibility.driver_runs(offer.cuda, machine) and kernels <= sound and not dropped


def usual_archs(build: Build, machine: Machine) -> tuple[str, ...]:
    """Returns the kernels of the official build, for one that records none."""
    if build.module == "torch" and build.distribution.installer != "conda":
        rows = (row for row in _indexes(build.release) if row["cuda"] == dotted(build.cuda))
        return _archs(next(rows, {}).get(machine.processor, ""))
    for row in _table().get(build.module, ()):
        same = row["cuda"] == dotted(build.cuda) and _covers(row.get("keeps"), build.release)
        if same and machine.processor == "x86_64":
            return _archs(row.get("archs", ""))
    return ()


def _rank(offer: AvailableBuild, installed: Version, machine: Machine) -> tuple[object, ...]:
    """Returns a sort key: the installed or nearest release, then a CUDA that runs in full."""
    release = version_numbers(offer.version)
    newer = release > installed
    nearness = tuple(-number for number in (*release, 0)[:3]) if newer else release
    same_api = release[:1] == installed[:1]
    return (
        release == installed,
        same_api,
        not offer.bare,
        newer,
        nearness,
        offer.cuda <= machine.cuda,
        offer.cuda if offer.cuda <= machine.cuda else tuple(-number for number in offer.cuda),
        bool(offer.index_url),
    )


def _torch_offers(
    build: Build, machine: Machine, installed: Mapping[str, str]
) -> Iterator[AvailableBuild]:
    for row in _table()["torch_releases"]:
        release = version_numbers(row["torch"])
        versions = {"torch": row["torch"]}
        for name in installed:
            versions[name] = row.get(name) or dotted((*companion_release(name, release), 0)[:3])
        is_another_patch = release[:2] == build.release[:2] and release != build.release
        if is_another_patch and _is_release(build.version):
            # Its own patch release, with the companions that came with it.
            versions = {"torch": dotted(build.release), **installed}
        elif not _covers(row["python"], machine.python):
            continue
        for index in (index for index in _indexes(release) if index.get("offered", True)):
            cuda, archs = version_numbers(index["cuda"]), _archs(index.get(machine.processor, ""))
            tag = "cu" + index["cuda"].replace(".", "")
            # Elsewhere the companions' wheels have no local version.
            tagged = versions if machine.processor == "x86_64" else ("torch",)
            if archs:
                pins = _pins(versions, tagged, f"+{tag}")
                yield AvailableBuild(versions["torch"], cuda, (), archs, pins, TORCH_INDEX + tag)
            on_pypi = (machine.system, machine.processor) == ("linux", "x86_64")
            if on_pypi and row.get("pypi") == index["cuda"]:
                # `===`, since 2.1.0+cpu satisfies ==2.1.0.
                pins = tuple(f"{name}==={version}" for name, version in versions.items())
                yield AvailableBuild(versions["torch"], cuda, (), archs, pins)


def _pins(versions: Mapping[str, str], tagged: Collection[str], tag: str) -> tuple[str, ...]:
    return tuple(f"{name}=={v}{tag if name in tagged else ''}" for name, v in versions.items())


def _other_offers(build: Build, machine: Machine) -> Iterator[AvailableBuild]:
    for row in _table().get(build.module, ()):
        if not all(map(row.get, {machine.system, machine.processor} - {"linux", "x86_64"})):
            continue
        keeps = _is_release(build.version) and _covers(row.get("keeps"), build.release)
        if not keeps and not _covers(row["python"], machine.python):
            continue
        version = dotted(build.release) if keeps else row["version"]
        cuda, cudnn = (version_numbers(row.get(key, "")) for key in ("cuda", "cudnn"))
        limit = [] if row.get("pins_cudnn") else compatibility.cudnn_limit(cudnn, machine)
        requirements = (row["install"].format(version), *limit)
        archs = _archs(row.get("archs", ""))
        offer = AvailableBuild(version, cuda, cudnn, archs, requirements)
        yield offer._replace(index_url=row.get("index", ""), bare="bare" in row)


def _table() -> dict[str, Any]:
    return table("framework_builds")


def _indexes(release: Version) -> list[dict[str, Any]]:
    return [row for row in _table()["torch_indexes"] if _covers(row["torch"], release)]


def _covers(bounds: Sequence[str] | None, version: Version) -> bool:
    if not bounds:
        return False
    lowest, highest = map(version_numbers, bounds)
    return lowest <= version and version[: len(highest)] <= highest


def _is_release(version: str) -> bool:
    """Whether it can be on an index, as nightly and source builds are not."""
    public = version.partition("+")[0].partition(".post")[0]
    return public == dotted(version_numbers(version))


def _archs(listed: str) -> tuple[str, ...]:
    """Returns the table's kernels by their names. `+80` is PTX."""
    return tuple(
        f"compute_{number[1:]}" if number[0] == "+" else f"sm_{number}" for number in listed.split()
    )
