"""What a Ray worker runs. It is sent by value, so it may use only the standard library."""

import os
import shutil
import subprocess
import sys

_NOT_FOUND = 127
_KEPT = 1 << 24


def check_this_node(
    programs: list[str], arguments: list[str], folder: str, seconds: float
) -> tuple[int | None, str, str]:
    """The exit status, which is None if the time ran out, then stdout and stderr."""
    search = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])
    program = next(filter(None, (shutil.which(program, path=search) for program in programs)), None)
    if program is None:
        return _NOT_FOUND, "", ""
    # Ray's tasks run in the worker's Python, whatever PATH says. A later --python wins.
    command = [program, arguments[0], f"--python={sys.executable}", *arguments[1:]]
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd=folder if os.path.isdir(folder) else None,
            timeout=seconds,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return None, "", ""
    stdout, stderr = (
        output[-_KEPT:].decode(errors="replace") for output in (done.stdout, done.stderr)
    )
    return done.returncode, stdout, stderr
