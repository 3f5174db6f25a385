"""Where uv is to look for packages: where the installer that applies the change would."""

import configparser
import contextlib
import itertools
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from envdoctor.base.files import text_or_empty
from envdoctor.facts.project.model import Project
from envdoctor.fixes.installer import Installer
from envdoctor.search.poetry_sources import poetry_variables

_PipOptions = dict[str, str]
_LISTS = ("extra-index-url", "find-links", "trusted-host", "constraint")
_SHORT_FLAGS = {"i": "index-url", "f": "find-links"}
_YES = ("1", "y", "yes", "t", "true", "on")
_UV_INDEXES = ("UV_INDEX", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL")
_UV_SOURCES = (*_UV_INDEXES, "UV_FIND_LINKS", "UV_CONFIG_FILE", "UV_OVERRIDE")
_UV_VARIABLES = {
    "index-url": "UV_DEFAULT_INDEX",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}
_UV_LISTS = {
    "extra-index-url": ("UV_EXTRA_INDEX_URL", " "),
    "find-links": ("UV_FIND_LINKS", ","),
    "trusted-host": ("UV_INSECURE_HOST", " "),
}


class IndexSettings(NamedTuple):
    flags: tuple[str, ...]
    variables: Mapping[str, str]
    """The addresses go here, since they may hold credentials and a command line is public."""
    constraint_files: tuple[str, ...]
    trusts_system: bool = False
    """The installer also trusts the system's certificates, as pip does and uv does not."""


def index_settings(
    installer: Installer, project: Project, variables: Mapping[str, str]
) -> IndexSettings:
    """Returns uv's own settings if uv installs here, and else pip's in uv's words."""
    flags, for_uv, options = [], dict(variables), {}
    if installer.kind != "uv":
        options = _pip_options(installer.prefix, variables)
        for_uv = {name: value for name, value in for_uv.items() if name not in _UV_SOURCES}
        for_uv["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # as pip chooses
        flags.append("--no-config")
        # The requests library, with which pip downloads, puts these before pip's own setting.
        bundle = variables.get("REQUESTS_CA_BUNDLE") or variables.get("CURL_CA_BUNDLE")
        options["cert"] = os.path.expanduser(bundle or options.get("cert", ""))
        if os.path.isdir(options["cert"]):
            for_uv.pop("SSL_CERT_FILE", None)
            for_uv["SSL_CERT_DIR"] = options.pop("cert")
    poetry = poetry_variables(project.folder, variables, options.get("index-url", ""))
    for name, value in _project_options(
        project, with_manifest=installer.kind != "uv" and not poetry
    ):
        options[name] = f"{options.get(name, '')} {value}" if name in _LISTS else value
    if poetry:  # the first source that has a name serves it, so PyPI cannot outbid a private one
        options = {name: value for name, value in options.items() if "index-url" not in name}
        for_uv = {name: v for name, v in for_uv.items() if name not in _UV_INDEXES} | poetry
        for_uv["UV_INDEX_STRATEGY"], flags = "first-index", ["--no-config"]
    for name, variable in _UV_VARIABLES.items():
        if options.get(name):
            for_uv[variable] = os.path.expanduser(options[name])
    for name, (variable, separator) in _UV_LISTS.items():
        values = [for_uv.get(variable, ""), *map(os.path.expanduser, options.get(name, "").split())]
        if name == "find-links":  # pip passes over a folder that is gone, and uv stops
            values[1:] = (link for link in values[1:] if "://" in link or os.path.exists(link))
        if any(values):
            for_uv[variable] = separator.join(filter(None, values))
    if options.get("no-index", "").lower() in _YES:
        flags.append("--no-index")
    constraints = f"{options.get('constraint', '')} {for_uv.pop('UV_CONSTRAINT', '')}"
    return IndexSettings(tuple(flags), for_uv, tuple(constraints.split()), installer.kind != "uv")


def _pip_options(prefix: Path, variables: Mapping[str, str]) -> _PipOptions:
    """Returns what `pip install` would use: variables beat `[install]`, and that `[global]`."""
    parser = configparser.RawConfigParser(strict=False)
    for file in _pip_files(prefix, variables):
        with contextlib.suppress(configparser.Error):
            parser.read_string(text_or_empty(file))
    sections = (parser.items(name) for name in ("global", "install") if parser.has_section(name))
    exported = [(name[4:], value) for name, value in variables.items() if name.startswith("PIP_")]
    pairs = itertools.chain(*sections, exported)
    return {name.lower().replace("_", "-").lstrip("-"): value for name, value in pairs if value}


def _pip_files(prefix: Path, variables: Mapping[str, str]) -> list[Path]:
    """Returns pip's configuration files, the weakest first."""
    named = variables.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    home = Path(os.path.expanduser("~"))
    if sys.platform == "win32":
        name, machine = "pip.ini", [Path(variables.get("PROGRAMDATA", ""), "pip")]
        user = [home / "pip", Path(variables.get("APPDATA", home), "pip")]
    else:
        shared = variables.get("XDG_CONFIG_DIRS") or "/etc/xdg"
        name, machine = "pip.conf", [*(Path(top, "pip") for top in shared.split(":")), Path("/etc")]
        user = [home / ".pip", Path(variables.get("XDG_CONFIG_HOME") or home / ".config", "pip")]
    if sys.platform == "darwin":
        machine.append(Path("/Library/Application Support/pip"))
        user.append(home / "Library/Application Support/pip")
    folders = [*machine, *([] if os.path.exists(named) else user), prefix]
    return [*(folder / name for folder in folders), *([Path(named)] if named else [])]


def _project_options(project: Project, *, with_manifest: bool) -> Iterator[tuple[str, str]]:
    """Yields the sources that the project's main requirements name for all packages."""
    roots = dict.fromkeys(line.root for line in project.requirements if line.role == "main")
    lists = [
        project.index_options.get(r, ()) for r in roots if with_manifest or r.suffix != ".toml"
    ]
    lists += (source.options for source in project.sources.values() if source.serves_all)
    for options in dict.fromkeys(lists):
        words = iter(options)
        for word in words:
            name, _, value = word.lstrip("-").partition("=")
            if name in ("no-index", "pre"):
                yield name, "1"
            else:
                yield _SHORT_FLAGS.get(name, name), value or next(words, "")
