"""Private mounts, in which a test may change the machine: they vanish with the command."""

import functools
import shlex
import subprocess
import tempfile

from tests.support.shell import Report
from tests.support.tools import need, unavailable


def tmpfs(folder, options="size=64m"):
    return shlex.join(["mount", "-t", "tmpfs", "-o", options, "tmpfs", str(folder)])


def bind(source, target):
    return shlex.join(["mount", "--bind", str(source), str(target)])


def overlay(shell, folder):
    """Makes a folder writable in private. What is written there lasts until the test ends."""
    layer = tempfile.mkdtemp(prefix="overlay", dir=shell.root)
    upper, work = f"{layer}/upper", f"{layer}/work"
    options = f"lowerdir={folder},upperdir={upper},workdir={work}"
    mount = shlex.join(["mount", "-t", "overlay", "-o", options, "overlay", str(folder)])
    return f"{shlex.join(['mkdir', '-p', upper, work])} && {mount}"


class Namespace:
    """`Namespace(shell, tmpfs("/dev/shm")).check(only="host.shm")`. Needs root.

    Each call makes the mounts anew, so a tmpfs starts empty, and an overlay keeps its changes.
    A set-up line may be any command, such as one that fills the tmpfs.
    """

    def __init__(self, shell, *setup):
        if not _may_unshare():
            unavailable("`unshare -m` is not allowed here")
        self.shell, self.setup = shell, setup

    def run(self, line):
        """Pastes a line into bash, after the set-up."""
        setup = "".join(f"{{ {step}; }} >&2 || exit 97\n" for step in self.setup)
        script = f'{setup}cd "$PWD"\n{line}'
        outcome = self.shell.call(need("unshare"), "-m", "/bin/bash", "-c", script, timeout=900)
        assert outcome.status != 97, f"the set-up failed\n{outcome}"
        return outcome

    def python(self, code):
        return self.run(shlex.join(["python", "-B", "-c", code]))

    def check(self, *arguments, only=None, after=":"):
        """`after` is a line to paste first in the same shell, such as a printed `export`."""
        words = ["envdoctor", "check", "--json", *(("--only", only) if only else ()), *arguments]
        # `exec` keeps the process, for which the set-up may have mounted over /proc/$$.
        line = f"{{ {after}; }} >&2 && exec {shlex.join(map(str, words))}"
        return Report(self.run(line), only)


@functools.cache
def _may_unshare():
    command = [need("unshare"), "-m", "true"]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0
