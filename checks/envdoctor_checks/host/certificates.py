import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envdoctor import (
    Children,
    Finding,
    Fix,
    Interpreter,
    NotApplicable,
    Packages,
    Result,
    Settings,
    Stage,
    Summary,
    System,
    Unreadable,
    check,
    child_script,
    listed,
    names_in,
    note,
    probe,
    read_bytes,
    shell,
    unicode_codec,
    warning,
)
from envdoctor.facts.python.target import is_conda_prefix

_READERS = {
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
_SYSTEM_FOLDERS = ("/etc/ssl/certs", "/etc/pki/tls/certs")
_PACKAGE = dict.fromkeys(("apt", "dnf", "zypper", "apk", "pacman"), "ca-certificates")


class BadVariable(NamedTuple):
    name: str
    value: str
    problem: str


class CaBundles(NamedTuple):
    bad_variables: tuple[BadVariable, ...]
    store: str | None
    """Where the certificates are, if the bad variables were unset."""
    searched: tuple[str, ...] = ()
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
    values = {name: settings.variables[name] for name in _READERS if settings.variables.get(name)}
    problems = {name: _problem_with_variable(name, value) for name, value in values.items()}
    bad = tuple(BadVariable(name, values[name], why) for name, why in problems.items() if why)
    if system.kind == "windows":
        return CaBundles(bad, store="Windows's certificate store")
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        if name in values and not problems[name]:
            return CaBundles(bad, store=values[name])
    usual: tuple[str, ...] = _SYSTEM_BUNDLES
    if interpreter and is_conda_prefix(interpreter.base_prefix):
        usual = (f"{interpreter.base_prefix}/ssl/cacert.pem",)
    store = next((path for path in usual if not _problem_with(path)), None)
    # Asking takes a process, so it is kept for doubt: python.org's macOS build has its own place.
    if interpreter is None or (store and system.kind == "linux"):
        return CaBundles(bad, store, () if store else usual)
    answers = interpreter.run(children, child_script("default_trust_store"), timeout=10).answers
    if not answers:
        return CaBundles(bad, store)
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
    """Returns why OpenSSL would get no certificate from a file or folder; empty if it would."""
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


@check("host.certificates", stage=Stage.MACHINE)
def certificates_are_there(bundles: CaBundles, system: System) -> Iterator[Result]:
    """Are there certificates with which to verify HTTPS downloads?

    These are warnings, since a job that downloads nothing is not hurt:

    - SSL_CERT_FILE, SSL_CERT_DIR, REQUESTS_CA_BUNDLE, CURL_CA_BUNDLE, PIP_CERT, GIT_SSL_CAINFO or
      AWS_CA_BUNDLE names a path that is missing, unreadable or holds no certificate. An unusable
      SSL_CERT_DIR is only a note if there is a valid bundle.
    - There is no bundle where Python's OpenSSL looks, as in a minimal image.

    No connection is made, so an expired certificate or a proxy that intercepts TLS is not seen.
    """
    by_value: dict[str, list[BadVariable]] = {}
    following = []  # they name the system's store, so its absence is their cause
    for variable in bundles.bad_variables:
        if bundles.searched and not bundles.store and variable.value.startswith(_SYSTEM_FOLDERS):
            following.append(variable.name)
        else:
            by_value.setdefault(variable.value, []).append(variable)
    for sharing in by_value.values():
        yield _bad_path(sharing, bundles)
    if bundles.store:
        yield Summary(f"certificates come from {bundles.store}")
    elif bundles.searched:
        yield _no_bundle(bundles, following, system)
    else:
        raise NotApplicable("the target has no ssl module that could say where it looks")


def _bad_path(sharing: list[BadVariable], bundles: CaBundles) -> Finding:
    first, names = sharing[0], [variable.name for variable in sharing]
    harmless = names == ["SSL_CERT_DIR"] and bundles.store and first.problem.startswith("holds")
    verb = "names" if len(names) == 1 else "name"
    return (note if harmless else warning)(
        f"{listed(names, len(_READERS))} {verb} {first.value}, which "
        f"{first.problem}, so HTTPS may fail in {_READERS[first.name]}",
        subject=first.name,
        fixes=[
            Fix("Use the default certificates", shell.unset_variable(*names)),
            Fix("If your network needs a bundle of its own, put it there in PEM form"),
        ],
    )


def _no_bundle(bundles: CaBundles, variables: list[str], system: System) -> Finding:
    fixes = [Fix("Install the system's certificates", system.install(_PACKAGE, reinstall=True))]
    evidence = [f"There are none in {' or '.join(bundles.searched)}"]
    if variables:
        evidence.append(f"Nor are there any in the path of {listed(variables, len(_READERS))}")
    if bundles.spare:
        steps = [shell.unset_variable(*variables)] if variables else []
        steps.append(shell.set_variable("SSL_CERT_FILE", bundles.spare))
        fixes.insert(0, Fix("Use a bundle that is already here", shell.chain(*steps)))
    return warning(
        "Python has no CA certificates, so downloads with urllib or torch.hub will fail with "
        "CERTIFICATE_VERIFY_FAILED",
        subject="bundle",
        evidence=evidence,
        fixes=fixes,
    )
