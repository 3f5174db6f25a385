"""Turns a library's own demand, such as `requires accelerate>=0.26`, into that install."""

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from envdoctor.base.specs import parse_spec, project_of
from envdoctor.base.text import dotted, version_numbers
from envdoctor.explain.commands import known_project, package_fix
from envdoctor.explain.message import Message
from envdoctor.explain.readers.interpretation import Interpretation
from envdoctor.model.findings import Fix

_Q = r"[`'\"]?"
_NAME = r"(?<![\w./-])(?P<name>[A-Za-z][\w-]{1,40})(?P<extras>\[[\w,-]{1,40}\])?"
_WHOLE = r"(?![\w+:/@-]|\.\w)"  # It is not the start of a URL or a file name.
_VERSION = r"\d{1,4}(?:\.\d{1,4}){0,3}(?:(?:a|b|rc|\.post|\.dev)\d{1,3})?"
_BOUND = rf"(?:[<>]=?|[=!~]=) ?{_VERSION}"
_RANGE = re.compile(
    rf"{_NAME}{_Q} ?(?:version )?\(?(?P<range>{_BOUND}(?:(?:, ?| and ){_BOUND}){{0,3}})"
)
_IN_WORDS = (
    rf"{_NAME}{_Q} (?:version |v)?(?P<v>{_VERSION}) (?:or|and) (?P<side>[a-z]{{4,7}})",
    rf"version {_Q}(?P<v>{_VERSION}){_Q} or (?P<side>newer) of {_Q}{_NAME}",
    rf"{_NAME}{_Q} (?:version )?(?:to |of |must be )?at (?P<side>least) v?(?P<v>{_VERSION})",
)
_AT_LEAST = ("newer", "higher", "later", "greater", "above", "least")
_AT_MOST = ("less", "lower", "older", "earlier", "below")
_INSTALL = re.compile(rf"pip3? install (?P<up>-U |--upgrade )?{_Q}{_NAME}{_WHOLE}")
_NAMED = re.compile(
    r"(?i:requires|install|dependency|found for|your environment:|needs?)"
    rf"(?: the)?(?P<up> latest version of)? {_Q}{_NAME}{_WHOLE}"
)
_DEMANDS = re.compile(r"requir|need|install|upgrade|expect|must|support|metadata", re.IGNORECASE)
_QUOTES_A_COMMAND = re.compile(r"Command[: ].{0,300}install")  # That install has just failed.
_ABOUT_PACKAGES = re.compile(r"Import|ModuleNotFound|PackageNotFound|Distribution|Version|Depend")
_FOUND = re.compile(
    rf"(?:[Ff]ound|[Gg]ot|have|detected):? (?:[\w-]{{1,40}}(?:==| ))?(?:version )?({_VERSION})"
)
_NOT_PACKAGES = re.compile(
    r"(?i)python\d?|versions?|cuda\w*|cudnn|nccl|gcc|glibc|driver|capability|sqlite3?|openssl"
    r"|rocm|ffmpeg|git|java|is|be|to|of|and|or|need|least|requires?|required|the|it|with"
)
# Under these names PyPI has another project, or a build that does not suit the machine.
_NOT_FROM_PYPI = ("apex", "clip", "mmcv", "mmcv-full", "cupy", "detectron2", "pytorch3d")


def read_demand(message: Message, _: Mapping[str, str]) -> Interpretation:
    """Adds the install to a signature that already says what kind of demand this is."""
    return replace(demand_in(message) or Interpretation(), signature=None)


def read_missing_metadata(message: Message, _: Mapping[str, str]) -> Interpretation:
    """A library that asks for a well-known package's version has found that it is not there."""
    return demand_in(message) or Interpretation()


def read_newer_model(message: Message, _: Mapping[str, str]) -> Interpretation:
    if not re.search("Transformers does not|rope_scaling|Tokenizer class", message.text):
        return Interpretation()
    upgrade = package_fix("Upgrade transformers", "upgrade", "transformers")
    return Interpretation(
        cause="The installed transformers is too old for this model", fixes=(upgrade,)
    )


def demand_in(message: Message) -> Interpretation | None:
    """Returns the install that the message asks for. Only a name and versions are taken from it."""
    text = message.text[:1000]
    if _QUOTES_A_COMMAND.search(text) or not _DEMANDS.search(text):
        return None
    demand = next(_demands(message, text), None)
    if demand is None or parse_spec(demand[1]) is None:
        return None
    action, requirement = demand
    name = project_of(requirement)
    libraries = [frame.package for frame in message.frames if frame.package]
    who = next((lib for lib in reversed(libraries) if lib != "pkg_resources"), "The code")
    found = _FOUND.search(text)
    if action == "upgrade":
        cause = f"{who} needs a recent {name}, which this environment does not have"
    elif found and requirement != name:
        cause = f"{who} needs {requirement}, and found version {found[1]}"
    else:
        cause = f"{who} needs {requirement}, which this environment does not have"
    if name in _NOT_FROM_PYPI:
        fix = Fix(f"Install {requirement} by that project's own instructions")
    else:
        doubt = "" if known_project(name) else " (the name comes from the log, so check it first)"
        wanted = " ".join([requirement, *_installed_with(name, text)])
        fix = package_fix(f"Install what it asks for{doubt}", action, wanted)
    return Interpretation("version-refused-at-import", cause=cause, fixes=(fix,), complete=True)


def _installed_with(name: str, text: str) -> list[str]:
    """Returns the well-known projects that follow it in the message's own `pip install`."""
    found = re.search(rf"pip3? install {re.escape(name)}((?: [A-Za-z][\w-]{{1,40}}){{1,9}})", text)
    projects = map(known_project, found[1].split()) if found else ()
    return [project for project in itertools.takewhile(bool, projects) if project]


def _demands(message: Message, text: str) -> Iterator[tuple[str, str]]:
    """Yields the installer's action and the requirement, the most exact first."""
    culprit = message.culprit
    about_packages = bool(_ABOUT_PACKAGES.search((message.exception or "").partition(":")[0]))
    at_import = bool(culprit and culprit.in_library and culprit.function == "<module>")
    for found in _RANGE.finditer(text):
        before = text[max(0, found.start() - 16) : found.start()].lower()
        states_what_is_there = found["range"].startswith("==") and not _DEMANDS.search(before)
        # `requires n_samples >= 2` has the same form.
        name = _project(found, unknown_too=about_packages or at_import or "install" in before)
        if name and not states_what_is_there:
            yield "install", name + found["range"].replace(" and ", ",").replace(" ", "")
    for form in _IN_WORDS:
        for found in re.finditer(form, text):
            name = _project(found, unknown_too=about_packages and bool(culprit))
            if name and found["side"] in _AT_LEAST:
                yield "install", f"{name}>={found['v']}"
            elif name and found["side"] in _AT_MOST:
                *start, last = version_numbers(found["v"])
                yield "install", f"{name}<{dotted((*start, last + 1))}"
    # `needs datasets with labels` also names a package.
    for pattern in (_INSTALL, _NAMED) if about_packages or "install" in text else ():
        for found in pattern.finditer(text):
            by_library = pattern is _INSTALL and bool(culprit and culprit.package)
            if name := _project(found, unknown_too=by_library):
                yield "upgrade" if found["up"] else "install", name


def _project(found: re.Match[str], *, unknown_too: bool) -> str | None:
    name = found["name"]
    if _NOT_PACKAGES.fullmatch(name):
        return None
    project = known_project(name) or (name.lower() if unknown_too else None)
    return project and project + (found["extras"] or "")
