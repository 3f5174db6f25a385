from collections.abc import Iterator

from envdoctor import (
    Finding,
    Fix,
    NotApplicable,
    Result,
    Stage,
    Summary,
    System,
    check,
    listed,
    note,
    shell,
    warning,
)
from envdoctor_checks.host.certificates.ca_bundles import READERS, BadVariable, CaBundles

_SYSTEM_FOLDERS = ("/etc/ssl/certs", "/etc/pki/tls/certs")
_PACKAGE = dict.fromkeys(("apt", "dnf", "zypper", "apk", "pacman"), "ca-certificates")


@check("host.certificates", stage=Stage.MACHINE)
def certificates_are_there(bundles: CaBundles, system: System) -> Iterator[Result]:
    """Are there certificates with which to verify HTTPS downloads?

    These are warnings, since a job that downloads nothing is not hurt:

    - SSL_CERT_FILE, SSL_CERT_DIR, REQUESTS_CA_BUNDLE, CURL_CA_BUNDLE, PIP_CERT, GIT_SSL_CAINFO or
      AWS_CA_BUNDLE names a path that is missing, unreadable or holds no certificate. An unusable
      SSL_CERT_DIR beside a sound bundle is a note.
    - There is no bundle where the target's OpenSSL looks, as in a minimal image.

    No connection is made, so an expired certificate or a proxy that signs traffic anew is not seen.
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
        f"{listed(names, len(READERS))} {verb} {first.value}, which "
        f"{first.problem}, so HTTPS may fail in {READERS[first.name]}",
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
        evidence.append(f"Nor are there any in the path of {listed(variables, len(READERS))}")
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
