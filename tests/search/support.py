"""Small environments that have drifted, and indexes that hold their cures."""

import contextlib
import http.server
import io
import json
import re
import tarfile
import threading
from base64 import b64encode

from tests.support.wheels import build_wheel, install_wheel

CHECK = "python.imports"
HAS_IT, LACKS_IT = "def register(): pass", ""
PLOTS = {"files": {"plots.py": "from lib import register"}, "requires": ["lib"]}


def publish(shell, name, code_by_version, **options):
    for version, code in code_by_version.items():
        build_wheel(shell.wheelhouse, name, version, files={f"{name}/__init__.py": code}, **options)


def drifted(shell, *python, pip=True, older=("1.0", "1.4", "1.5", "1.5.2"), name="env"):
    """plots 0.11 needs a name that lib 2.0 removed."""
    venv = shell.venv(*python, pip=pip, name=name)
    publish(shell, "lib", dict.fromkeys(older, HAS_IT) | dict.fromkeys(["2.0", "2.1"], LACKS_IT))
    install_wheel(shell, venv, "lib", "3.0", files={"lib/__init__.py": LACKS_IT})
    install_wheel(shell, venv, "plots", "0.11", **PLOTS)
    shell.write("train.py", "import plots")
    assert not runs(shell)
    return venv


def runs(shell):
    return shell.run("python -B train.py").succeeded


def fix(shell, *flags):
    outcome = shell.envdoctor("fix", "train.py", "--skip", "gpu,host", *flags)
    assert "Traceback" not in outcome.stderr, outcome
    return outcome


def versions(venv):
    names = (record.stem.split("-") for record in venv.site.glob("*.dist-info"))
    return {name: version for name, version in names if name not in ("pip", "setuptools")}


def snapshot(venv):
    return {path: path.lstat().st_mtime_ns for path in venv.folder.rglob("*")}


def words(outcome):
    return " ".join(outcome.stdout.split())


def publish_source(shell, name, version, code, backend_code="", build_requires=()):
    """A source release with a build backend of its own, so that building it needs no index."""
    wheel = build_wheel(shell.root, name, version, files={f"{name}/__init__.py": code})
    backend = (
        f"import shutil\n{backend_code}\ndef build_wheel(folder, *_, **__):\n"
        f"    shutil.copy({wheel.name!r}, folder)\n    return {wheel.name!r}\n"
    )
    build = f"[build-system]\nrequires = {list(build_requires)}\n"
    build += 'build-backend = "backend"\nbackend-path = ["."]\n'
    files = {"backend.py": backend.encode(), "pyproject.toml": build.encode()}
    with tarfile.open(shell.wheelhouse / f"{name}-{version}.tar.gz", "w:gz") as archive:
        for path, content in (files | {wheel.name: wheel.read_bytes()}).items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def forget_wheelhouse(shell):
    for name in ("PIP_NO_INDEX", "PIP_FIND_LINKS", "UV_OFFLINE", "UV_FIND_LINKS"):
        shell.env.pop(name, None)


@contextlib.contextmanager
def serving(folder, dates=None, login="", tls=None):
    """Serves a folder of wheels as an index. Yields its URL, and the paths that were asked for."""
    asked = []

    class Index(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=folder)

        def do_GET(self):
            asked.append(self.path)
            if (
                login
                and self.headers["Authorization"] != f"Basic {b64encode(login.encode()).decode()}"
            ):
                return self.send_error(401)
            if not self.path.startswith("/simple/"):
                return super().do_GET()
            name = self.path.split("/")[2]
            files = [
                {"filename": wheel.name, "url": f"/{wheel.name}", "hashes": {}}
                | (
                    {"upload-time": dates[re.split("-py3|.tar", wheel.name)[0]] + "T00:00:00Z"}
                    if dates
                    else {}
                )
                for wheel in folder.glob(f"{name}-[0-9]*")
            ]
            if not files:
                return self.send_error(404)
            page = json.dumps({"meta": {"api-version": "1.1"}, "name": name, "files": files})
            self.send_response(200)
            self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
            self.send_header("Content-Length", str(len(page)))
            self.end_headers()
            return self.wfile.write(page.encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Index) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}/simple", asked
        server.shutdown()


@contextlib.contextmanager
def dated_index(shell, dates):
    """Serves the wheelhouse as pip's only index. Yields the paths that were asked for."""
    with serving(shell.wheelhouse, dates) as (url, asked):
        forget_wheelhouse(shell)
        config = f"[global]\nindex-url = {url}\n"
        shell.env["PIP_CONFIG_FILE"] = str(shell.write("../pip.conf", config))
        yield asked
