"""The search trusts a real HTTPS index exactly where the environment's installer does."""

import ssl

import pytest

from tests.search.support import drifted, fix, forget_wheelhouse, runs, serving, words
from tests.support.tools import need

NEW = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
SIGNED = "-CA authority/ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"


@pytest.fixture
def tls(shell):
    """A server's side, with a certificate from the private authority in `authority/ca.pem`."""
    shell.link(need("openssl"))
    made = shell.run(
        f"mkdir authority && {NEW} -subj /CN=Own -addext keyUsage=keyCertSign -keyout ca.key"
        " -out authority/ca.pem && openssl rehash authority"
        f" && {NEW} {SIGNED} -subj /CN=index -addext subjectAltName=IP:127.0.0.1"
        " -keyout server.key -out server.pem"
        f" && {NEW} {SIGNED} -subj /CN=me -keyout me.key -out me.crt && cat me.key me.crt > me.pem"
    )
    assert made.succeeded, made
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(shell.folder / "server.pem", shell.folder / "server.key")
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"):
        shell.env.pop(name, None)
    return context


def fix_through(shell, tls, setting=""):
    """`setting` is a line of pip.conf, or `NAME=value` for a variable."""
    setting = setting.format(authority=shell.folder / "authority")
    name, _, value = setting.partition("=")
    forget_wheelhouse(shell)
    with serving(shell.wheelhouse, tls=tls) as (url, asked):
        config = f"[global]\nindex-url = {url}\n{'' if name.isupper() else setting}\n"
        shell.env["PIP_CONFIG_FILE"] = str(shell.write("../pip.conf", config))
        shell.env |= {"UV_DEFAULT_INDEX": url} | ({name: value} if name.isupper() else {})
        return fix(shell, "--yes"), asked


@pytest.mark.parametrize(
    "setting",
    [
        "cert = {authority}/ca.pem",
        "cert = {authority}",
        "REQUESTS_CA_BUNDLE={authority}/ca.pem",
        "SSL_CERT_FILE={authority}/ca.pem",
        "trusted-host = 127.0.0.1",
    ],
)
def test_a_private_authority_is_trusted_as_the_installer_is_told_to(shell, tls, setting):
    shell.link(need("uv"))
    drifted(shell, older=("1.0",), pip=not setting.startswith("SSL_"))
    outcome, _ = fix_through(shell, tls, setting)
    assert outcome.succeeded and "lib 1.0: passes" in outcome.stdout and runs(shell), outcome


def test_an_index_that_wants_a_client_certificate_gets_pips(shell, tls):
    drifted(shell, older=("1.0",))
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_verify_locations(shell.folder / "authority/ca.pem")
    outcome, _ = fix_through(shell, tls, "cert = {authority}/ca.pem\nclient-cert = me.pem")
    assert outcome.succeeded and runs(shell), outcome


def test_an_unknown_authority_is_refused_and_named(shell, tls):
    drifted(shell)
    shell.env["UV_HTTP_RETRIES"] = "0"
    outcome, asked = fix_through(shell, tls)
    assert outcome.status == 1 and not asked and not runs(shell), outcome
    assert "certificate of the index is not trusted" in words(outcome)
