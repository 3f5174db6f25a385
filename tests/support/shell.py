"""A user's shell: a working folder, variables that last between commands, and the real CLI."""

import json
import os
import shlex
import subprocess
from pathlib import Path
from typing import ClassVar

from tests.support import venvs
from tests.support.tools import BIN, OWN_VERSION

_INDEX_SETTINGS = ("PIP_", "UV_", "SSL_", "REQUESTS_", "CURL_", "CONDA_SSL", "MAMBA_")
_PROXY_SETTINGS = ("http_proxy", "https_proxy", "no_proxy")


class Outcome:
    def __init__(self, done):
        self.status = done.returncode
        self.stdout = done.stdout.decode("utf-8", "replace")
        self.stderr = done.stderr.decode("utf-8", "replace")
        self.output = self.stdout + self.stderr
        self.succeeded = self.status == 0
        self.failed = not self.succeeded

    def __repr__(self):
        return f"<exit {self.status}>\n{self.output[-3000:]}"


class Finding:
    def __init__(self, fields):
        vars(self).update(fields)
        self.command = self.fixes[0]["command"] if self.fixes else None
        self.text = json.dumps(fields, ensure_ascii=False)

    def __repr__(self):
        return self.text


class Report:
    keys_seen: ClassVar = set()
    """Those of every report in the current test, for tests/released/finding_keys.py."""

    def __init__(self, outcome, only=None):
        assert outcome.status in (0, 1) and "Traceback" not in outcome.stderr, outcome
        self.exit = outcome.status
        self.json = json.loads(outcome.stdout)
        self.not_tried = "; ".join(self.json["not_tried"])
        self.findings = [Finding(fields) for fields in self.json["findings"]]
        self.keys_seen.update(finding.key for finding in self.findings)
        self.faults = [finding for finding in self.findings if finding.severity != "note"]
        self.notes = [finding for finding in self.findings if finding.severity == "note"]
        self.status = {check["id"]: check["status"] for check in self.json["checks"]}
        self.summary = {check["id"]: check["summary"] for check in self.json["checks"]}
        self._asked_for = only.split(",") if only else [""]

    @property
    def faultless(self):
        """No error, warning or `unknown`, though every check may have been skipped."""
        return self.json["status"] == "ok"

    @property
    def healthy(self):
        """Faultless, and each id in `only` ran, as did a check under each prefix."""
        ran = [f"{id_}." for id_, status in self.status.items() if status == "ok"]
        prefixes = (name and f"{name}." for name in self._asked_for)
        return self.faultless and all(any(id_.startswith(p) for id_ in ran) for p in prefixes)

    @property
    def skipped(self):
        return {id_ for id_, status in self.status.items() if status == "skipped"}

    def healthy_but_skipped(self, *ids):
        """Faultless, and exactly these checks were skipped."""
        return self.faultless and self.skipped == set(ids)

    def only_fault(self, check):
        """The report's one error or warning, which must be this check's."""
        assert [finding.check for finding in self.faults] == [check], self
        return self.faults[0]

    def __repr__(self):
        unknown = {id_: self.summary[id_] for id_ in self.status if self.status[id_] == "unknown"}
        return f"<report {self.findings} unknown={unknown} skipped={sorted(self.skipped)}>"


class Shell:
    """Starts with no Python activated, and with pip and uv seeing only `wheelhouse`."""

    def __init__(self, root):
        self.root = root
        self.folder, self.home = root / "project", root / "home"
        self.wheelhouse, self.bin = root / "wheelhouse", root / "bin"
        for folder in (self.folder, self.home, self.wheelhouse, self.bin):
            folder.mkdir()
        (self.bin / "envdoctor").symlink_to(BIN / "envdoctor")
        self._envdoctor = [BIN / "envdoctor"]
        self.env = {
            "PATH": f"{self.bin}:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "ENVDOCTOR_STRICT_CHECKS": "1",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(self.wheelhouse),
            "UV_OFFLINE": "1",
            "UV_FIND_LINKS": str(self.wheelhouse),
        }

    def use_index(self):
        """Lets pip and uv reach the package index as this machine has it set up."""
        self.env = {k: v for k, v in self.env.items() if not k.startswith(("PIP_", "UV_"))}
        for name, value in os.environ.items():
            if name.startswith(_INDEX_SETTINGS) or name.lower() in _PROXY_SETTINGS:
                self.env[name] = value
        self.env["XDG_CONFIG_HOME"] = str(Path.home() / ".config")
        self.env["XDG_CACHE_HOME"] = str(Path.home() / ".cache")

    def isolate_envdoctor(self):
        """With `python -I`, as scripts/envdoctor starts it, for faults that stop any Python."""
        self.use_envdoctor(BIN / "python", "-I", "-m", "envdoctor")

    def use_envdoctor(self, *command):
        self._envdoctor = command

    def venv(self, version=OWN_VERSION, *, pip=False, name="env", activate=True):
        """A new real venv. Its `.site` is its site-packages."""
        made = venvs.create(self.root / name, version, pip=pip)
        if activate:
            self.activate(made.folder)
        return made

    def activate(self, folder):
        conda = (folder / "conda-meta").is_dir()
        self.env["CONDA_PREFIX" if conda else "VIRTUAL_ENV"] = str(folder)
        self.env["PATH"] = f"{folder / 'bin'}:{self.env['PATH']}"

    def link(self, program):
        """Puts a program on PATH."""
        (self.bin / Path(program).name).symlink_to(program)

    def write(self, path, content=""):
        """Relative to the working folder."""
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def call(self, *words, stdin=b"", timeout=300):
        done = subprocess.run(
            list(map(str, words)),
            cwd=self.folder,
            env=self.env,
            input=stdin,
            capture_output=True,
            timeout=timeout,
            check=False,
        )
        return Outcome(done)

    def run(self, line, timeout=900):
        """Pastes a line into bash. What it exports stays set."""
        saved = self.root / "variables"
        keep = shlex.quote(f"/usr/bin/env -0 > {shlex.quote(str(saved))}")
        outcome = self.call("/bin/bash", "-c", f"trap {keep} EXIT\n{line}", timeout=timeout)
        if saved.exists():
            pairs = (os.fsdecode(e).partition("=") for e in saved.read_bytes().split(b"\0") if e)
            self.env = {k: v for k, _, v in pairs if k not in ("_", "SHLVL", "PWD", "OLDPWD")}
            saved.unlink()
        return outcome

    def python(self, code):
        return self.run(shlex.join(["python", "-B", "-c", code]))

    def envdoctor(self, *arguments, **options):
        return self.call(*self._envdoctor, *arguments, **options)

    def check(self, *arguments, only=None):
        selection = ("--only", only) if only else ()
        return Report(self.envdoctor("check", "--json", *selection, *arguments), only)

    def cure(self, finding):
        """Runs the finding's first printed command, which must succeed."""
        assert finding.command, finding
        outcome = self.run(finding.command)
        assert outcome.succeeded, f"{finding.command}\n{outcome}"
