"""Tells apart the reasons why an installer finds nothing to install."""

import re
from collections.abc import Mapping

from envdoctor.base import shell
from envdoctor.base.specs import Spec, parse_spec
from envdoctor.base.text import canonical_name, listed
from envdoctor.explain.commands import known_project, package_fix
from envdoctor.explain.message import Message
from envdoctor.explain.readers.interpretation import Interpretation
from envdoctor.knowledge.frameworks import TORCH_COMPANIONS, torch_index
from envdoctor.knowledge.project_names import meant_by
from envdoctor.knowledge.wheels import pythons_with_wheels
from envdoctor.model.findings import Fix
from envdoctor.model.wishes import Install

_REQUIREMENT = r"([A-Za-z0-9][\w.\[\]<>=!~,+*-]{0,120})"
_FAILED = re.compile(
    r"(?:satisfies the requirement|distribution found for|there is no version of|Because(?= \S+ "
    r"(?:was not found|has no wheels))|Failed building wheel for|Could not build wheels for"
    rf"|Failed to (?:download and )?build) [`']?{_REQUIREMENT}"
)
_VERSIONS = re.compile(r"\(from versions: ?([^)]{0,4000})")
_NO_INDEX = re.compile(
    r"Retrying \(Retry|Could not fetch URL|NewConnectionError|ProxyError|connection broken by"
    r"|network was disabled|index lookups were disabled"
)
_OTHER_PYTHON = re.compile(r"require a different python|has no wheels with a matching")
_CONFLICTING = re.compile(
    rf"The user requested (?:\(constraint\) )?{_REQUIREMENT}|\S{{1,60}} \S{{1,30}} depends on \S+"
)
_BEING_BUILT = re.compile(
    r"pip-(?:install|build)-\w{8}[/\\]([A-Za-z][\w.-]{0,60}?)(?:_[0-9a-f]{32})?[/\\]"
    r"|(?:Failed to (?:download and )?build [`']|(?:[Bb]uilding (?:wheel|editable)|wheels) for "
    r"(?!collected))([A-Za-z][\w.-]{0,60})"
)
_SOURCE_RELEASE = re.compile(
    r"(?:Downloading|Using cached) (?:\S{0,300}/)?"
    r"([A-Za-z][\w.-]{0,60})-(\d[\d.]{0,20})\.(?:tar|zip)"
)


def package_being_built(message: Message) -> str:
    built = _BEING_BUILT.search(message.nearby.written)
    return (built[1] or built[2]) if built else ""


def failed_install_in(text: str) -> Spec | None:
    found = _FAILED.search(text)
    return parse_spec(found[1].rstrip(".,")) if found else None


def read_no_release(message: Message, _: Mapping[str, str]) -> Interpretation:
    nearby = message.nearby.written
    spec = failed_install_in(message.text) or failed_install_in(nearby)
    offered = _VERSIONS.search(message.text) or _VERSIONS.search(nearby)
    versions = re.findall(r"\d[\w.+]*", offered[1]) if offered else []
    if not versions and _NO_INDEX.search(nearby):
        return Interpretation("index-unreachable")
    if spec is None:
        return Interpretation()
    values = {"requirement": str(spec), "name": spec.name}
    if spec.name.endswith(("-txt", "-in")):
        written = _FAILED.search(message.text) or _FAILED.search(nearby)
        file = written[1].rstrip(".,") if written else spec.name
        fix = Fix(
            "Name the file with -r", shell.command("python", "-m", "pip", "install", "-r", file)
        )
        return Interpretation("no-such-project", values, fixes=(fix,), complete=True)
    if meant := meant_by(spec.name):
        fix = package_fix(f"The project's name on PyPI is {meant}", "install", meant)
        return Interpretation("no-such-project", values, fixes=(fix,), complete=True)
    if "+" in spec.specifier:
        return Interpretation("build-from-other-index", values, fixes=_from_torch_index(spec))
    pythons = pythons_with_wheels(spec.name, spec.specifier)
    is_real = versions or pythons or known_project(spec.name) or _OTHER_PYTHON.search(nearby)
    if not is_real and (offered or "was not found" in nearby):
        return Interpretation("no-such-project", values)
    if not is_real:
        return Interpretation()
    details, fixes = [], []
    if versions:
        details.append(f"For this Python, the index has {versions[0]} to {versions[-1]}.")
    if pythons and spec.specifier:
        details.append("An old pin often needs an older Python, and a new pin a newer one.")
        details.append(f"{spec} has wheels for Python {listed(pythons[::-1], 9)}.")
        fixes.append(_other_python(pythons[0]))
    if versions and spec.specifier and known_project(spec.name):
        fixes.append(package_fix("Or drop the pin, if the code allows it", "install", spec.name))
    return Interpretation(
        "no-matching-release",
        cause=f"The index has no release of {spec} for this Python and platform",
        details=tuple(details),
        fixes=tuple(fixes),
        complete=bool(fixes),
    )


def read_conflict(message: Message, values: Mapping[str, str]) -> Interpretation:
    """uv words every failure to resolve as a conflict, so the reason may be another."""
    nearby = message.nearby.written
    if re.search(r"was not found in the|there is no version of|has no wheels with", nearby):
        reading = read_no_release(message, values)
        if reading.signature:
            return reading
    sides = list(dict.fromkeys(found[0] for found in _CONFLICTING.finditer(nearby)))
    return Interpretation(details=(f"{'; '.join(sides[:6])}.",) if sides else ())


def read_failed_build(message: Message, _: Mapping[str, str]) -> Interpretation:
    """pip builds a well-known compiled project only if that release has no wheel for the Python."""
    name = package_being_built(message)
    sources = _SOURCE_RELEASE.findall(message.nearby.written)
    if sources and name in ("", sources[-1][0]):
        name, version = sources[-1]
        if pythons := pythons_with_wheels(canonical_name(name), f"=={version}"):
            cause = f"{name} {version} has no wheel for this Python, and does not build from source"
            detail = f"It has wheels for Python {listed(pythons[::-1], 9)}."
            newer = package_fix("Or drop the pin, if the code allows it", "install", name)
            fixes = (_other_python(pythons[0]), newer)
            return Interpretation(cause=cause, details=(detail,), fixes=fixes, complete=True)
    cause = f"Building {name} from source failed; the build's own first error is further up"
    return Interpretation(cause=cause if name else "")


def _other_python(python: str) -> Fix:
    command = shell.command("uv", "venv", "--seed", "--python", python, f"py{python}")
    return Fix(f"Make an environment with Python {python}, and install there", command)


def _from_torch_index(spec: Spec) -> tuple[Fix, ...]:
    index = torch_index(spec.specifier)
    if not index or spec.name not in ("torch", *TORCH_COMPANIONS):
        return ()
    command = shell.command("python", "-m", "pip", "install", str(spec), "--index-url", index)
    wish = Install(str(spec), index_url=index)
    return (Fix("Install it from PyTorch's index", command, wishes=(wish,)),)
