"""Where the target finds the certificates that it trusts."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from envdoctor import (
    Children,
    Interpreter,
    Packages,
    Settings,
    System,
    Unreadable,
    child_script,
    names_in,
    probe,
    read_bytes,
    unicode_codec,
)

READERS = {
    "SSL_CERT_FILE": "Python's ssl module",
    "SSL_CERT_DIR": "Python's ssl module",
    "REQUESTS_CA_BUNDLE": "requests and pip",
    "CURL_CA_BUNDLE": "curl, requests and pip",
    "PIP_CERT": "pip",
    "GIT_SSL_CAINFO": "git",
    "AWS_CA_BUNDLE": "boto3",
}
_MAY_BE_FOLDERS = ("SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT")
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


class BadVariable(NamedTuple):
    name: str
    value: str
    problem: str


class CaBundles(NamedTuple):
    bad_variables: tuple[BadVariable, ...]
    store: str | None
    """Where the certificates are, if the bad variables were unset."""
    searched: tuple[str, ...]
    """Where the target's OpenSSL looks. Empty if it could not be asked, or need not be."""
    spare: Path | None = None
    """A sound bundle that it does not look at."""


@probe
def find_ca_bundles(
    settings: Settings,
    system: System,
    children: Children,
    interpreter: Interpreter | None,
    packages: Packages | None,
) -> CaBundles:
    values = {name: settings.variables[name] for name in READERS if settings.variables.get(name)}
    problems = {name: _problem_with_variable(name, value) for name, value in values.items()}
    bad = tuple(
        BadVariable(name, values[name], problem) for name, problem in problems.items() if problem
    )
    if system.kind == "windows":
        return CaBundles(bad, "Windows's certificate store", ())
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        if name in values and not problems[name]:
            return CaBundles(bad, values[name], ())
    own = interpreter and os.path.isdir(interpreter.base_prefix / "conda-meta")
    usual = (
        [f"{interpreter.base_prefix}/ssl/cacert.pem"] if interpreter and own else _SYSTEM_BUNDLES
    )
    store = next((path for path in usual if not _problem_with(path)), None)
    # Asking takes a process, so it is kept for doubt: python.org's macOS build has its own place.
    if interpreter is None or (store and system.kind == "linux"):
        return CaBundles(bad, store, () if store else tuple(usual))
    answers = interpreter.run(children, child_script("default_trust_store"), timeout=10).answers
    if not answers:
        return CaBundles(bad, store, ())
    store = next((path for path in answers[-1] if not _problem_with(path)), None)
    return CaBundles(bad, store, tuple(answers[-1]), None if store else _spare_bundle(packages))


def _problem_with_variable(name: str, value: str) -> str:
    if name == "SSL_CERT_DIR":
        problems = [_problem_with(folder) for folder in value.split(os.pathsep)]
        return problems[0] if all(problems) else ""
    if name not in _MAY_BE_FOLDERS and os.path.isdir(value):
        return "is a folder, not a file"
    return _problem_with(os.path.expanduser(value) if name == "PIP_CERT" else value)


def _problem_with(path: str) -> str:
    """Why OpenSSL would get no certificate from a file or folder; empty if it would."""
    if os.path.isdir(path):
        hashed = (name for name in names_in(path) if re.fullmatch(r"[0-9a-f]{8}\.\d+", name))
        usable = any(os.path.exists(os.path.join(path, name)) for name in hashed)
        return "" if usable else "holds no certificate under its hash (see `openssl rehash`)"
    try:
        content = read_bytes(path)
    except Unreadable as failure:
        return failure.reason
    if re.search(rb"-----END (TRUSTED |X509 )?CERTIFICATE-----", content):
        return ""
    if (unicode_codec(content[:64]) or "").startswith("utf-16"):
        return "is saved as UTF-16, which OpenSSL cannot read"
    return "holds no PEM certificate" if content else "is empty"


def _spare_bundle(packages: Packages | None) -> Path | None:
    bundles = [Path(path) for path in _SYSTEM_BUNDLES]
    for name, folder in (("certifi", "certifi"), ("pip", "pip/_vendor/certifi")):
        if package := packages.get(name) if packages else None:
            bundles.append(package.location / folder / "cacert.pem")
    return next((bundle for bundle in bundles if not _problem_with(str(bundle))), None)
