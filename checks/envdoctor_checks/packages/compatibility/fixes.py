"""The smallest change that makes two packages fit, and that other requirements allow."""

from typing import Any

from envdoctor import Distribution, Fix, dotted, listed, version_numbers
from envdoctor.facts.imports.binary_suspicions import companion_release
from envdoctor.facts.imports.impact import Impact, torch_index
from envdoctor.facts.imports.suspicion import Suspicion, knowledge
from envdoctor.frameworks import Build, is_framework
from envdoctor.project import parse_spec

_Choice = tuple[Fix, list[str]]
"""A fix, and the installed packages that rule it out."""


def for_numpy(packages: list[Distribution], impact: Impact) -> list[Fix]:
    table = knowledge("numpy")
    description = "Go back to NumPy 1, which runs modules built for either"
    back, against = _choice(description, ["numpy<2", table["last_1"]], impact)
    if impact.python >= version_numbers(table["no_wheels_from_python"]):
        against = [*against, "this Python"]
    since = knowledge("numpy_2_since")
    forward = _upgrade("Upgrade {} to a build for NumPy 2", packages, impact, since)
    return _best_first([(back, against), forward])


def for_protobuf(doubts: list[Suspicion], impact: Impact) -> list[Fix]:
    packages = [suspicion.package for suspicion in doubts]
    needed = max(
        (suspicion.detail for suspicion in doubts), key=lambda s: version_numbers(s.lstrip("<>="))
    )
    is_old = needed.startswith("<")
    version = "3.20.3" if is_old else needed.removeprefix(">=")
    # Within one major release, since the next may refuse other packages' code.
    bounded = needed if is_old else f"{needed},<{version_numbers(version)[0] + 1}"
    description = "Install a protobuf that reads this code"
    choices = [_choice(description, [f"protobuf{bounded}", version], impact)]
    if is_old:
        choices.append(_upgrade("Upgrade {}", packages, impact, {}))
    return _best_first(choices)


def for_removed(row: dict[str, Any], packages: list[Distribution], impact: Impact) -> list[Fix]:
    choices = [_upgrade("Upgrade {}", packages, impact, {})]
    if "install" in row:
        choices.insert(0, _choice("Install what brings it back", row["install"], impact))
    return _best_first(choices)


def for_pair(rows: list[dict[str, Any]], impact: Impact) -> list[Fix]:
    offered = (each for row in rows for each in row["fixes"])
    advice = [Fix(row["advice"]) for row in rows if "advice" in row]
    return [*_best_first([_choice("Install {}", each, impact) for each in offered]), *advice]


def for_torch_add_on(package: Distribution, torch: Build, impact: Impact) -> list[Fix]:
    """Always changes the add-on. `--no-deps` keeps pip away from torch."""
    anew = ("--force-reinstall", "--no-deps", "--no-cache-dir")
    install, name = impact.installer.install, package.name
    description = f"Install the {package.title} that was made for {torch.name}"
    if package.installer == "conda":
        pin = f"pytorch={dotted(torch.release)}"
        return [impact.installer.conda_install(description, "--force-reinstall", name, pin)]
    if release := companion_release(name, torch.release):
        pinned = f"{name}=={dotted(release)}.{_patch(name, release, torch)}"
        index = torch_index(torch.version)
        source = ("--index-url", index[1]) if index else ()
        return [install(description, *anew, *source, pinned)]
    rebuild = install(
        f"Compile {package.title} against this PyTorch, which needs a compiler and takes a while",
        *anew,
        "--no-build-isolation",
        *("--no-binary", name, f"{name}=={package.version.partition('+')[0]}"),
    )
    if name not in knowledge("torch")["from_pyg"]:
        return [rebuild]
    flavour = f"cu{torch.cuda[0]}{''.join(map(str, torch.cuda[1:2]))}" if torch.cuda else "cpu"
    page = f"https://data.pyg.org/whl/torch-{dotted(torch.release[:2])}.0+{flavour}.html"
    return [install(description, *anew, "--no-index", "--find-links", page, name), rebuild]


def _patch(name: str, release: tuple[int, ...], torch: Build) -> str:
    if list(release) == knowledge("torch_companions")[name].get("last"):
        return "*"
    patch = torch.release[2] if torch.release[2:] else 0
    return str(patch + (torch.release[:2] == (2, 0)))  # torch 2.0.0 went with 0.15.1 and 2.0.1


def _choice(description: str, offered: list[str], impact: Impact) -> _Choice:
    """`offered` is pip's requirements, then a version of the first that they would install."""
    *requirements, version = offered
    spec = parse_spec(requirements[0])
    if spec and spec.name == "tf-keras" and (tensorflow := _tensorflow(impact)):
        # Any other release, or its requirements, would bring another TensorFlow.
        requirements = ["--no-deps", f"tf-keras=={dotted(tensorflow.release[:2])}.*"]
    named = listed([requirement for requirement in requirements if not requirement.startswith("-")])
    against = impact.objectors(spec.name, version) if spec else []
    # Named too, they are moved to a release that fits, and not left in conflict.
    movable = [name for name in against if name in impact.packages and not is_framework(name)]
    return impact.install(description.format(named), *requirements, *movable), against


def _tensorflow(impact: Impact) -> Distribution | None:
    found = (p for p in impact.packages if p.name.startswith("tensorflow") and is_framework(p.name))
    return next(found, None)


def _upgrade(
    description: str, packages: list[Distribution], impact: Impact, since: dict[str, str]
) -> _Choice:
    installed = [package for package in packages if package.installer != "hand"]
    if not installed:
        return Fix("Build it again"), ["no installer"]
    requirements = []
    for package in installed:
        first = since.get(package.name, "0")
        is_behind = package.release < version_numbers(first)
        requirements.append(
            f"{package.name}>={first}" if is_behind else f"{package.name}>{_public(package)}"
        )
    fix = impact.install(description.format(listed([p.title for p in installed])), *requirements)
    pinned_by = [
        u
        for distribution in installed
        for u in impact.objectors(distribution.name, since.get(distribution.name, "9999"))
    ]
    return fix, pinned_by


def _public(package: Distribution) -> str:
    return dotted(package.release) or "0"


def _best_first(choices: list[_Choice]) -> list[Fix]:
    """Those that nothing rules out first, and a change of framework last."""
    ranked = sorted(choices, key=lambda each: (each[0].replaces_framework, bool(each[1])))
    return [
        fix._replace(description=f"{fix.description} (this goes against {listed(against, 3)})")
        if against
        else fix
        for fix, against in ranked
    ]
