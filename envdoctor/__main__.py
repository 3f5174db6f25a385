"""The entry point. It gets clear of the user's files before it imports anything else."""

import gc
import os
import sys
import time


def main() -> None:
    started = time.monotonic()
    gc.set_threshold(100_000)  # a run is mostly imports, which leave nothing to collect
    _leave_users_folders()
    _restore_users_locale()

    from envdoctor.base import quick_imports

    quick_imports.install()

    from envdoctor.cli.app import run

    run(sys.argv[1:], started)


def _leave_users_folders() -> None:
    """Takes the working folder and PYTHONPATH off sys.path, unless envdoctor lives there."""
    entries = (
        [] if sys.flags.ignore_environment else os.environ.get("PYTHONPATH", "").split(os.pathsep)
    )
    suspects = {os.path.abspath(entry) for entry in entries if any(entries)}
    if not sys.flags.isolated and not getattr(sys.flags, "safe_path", False):
        suspects.add(sys.path[0])
    stdlib = os.path.dirname(os.__file__)
    standard = {stdlib, os.path.join(stdlib, "lib-dynload")}
    suspects -= standard
    needed = [
        folder
        for folder in sys.path
        if folder in suspects
        and any(os.path.isdir(os.path.join(folder, own)) for own in _OWN_PACKAGES)
    ]
    sys.path[:] = [folder for folder in sys.path if folder not in suspects] + needed
    sys.path.sort(key=lambda folder: folder not in standard)  # a .pth can put a backport first


_OWN_PACKAGES = ("envdoctor", "envdoctor_checks", "typer")


def _restore_users_locale() -> None:
    """Takes back the LC_CTYPE that Python sets in the C locale (PEP 538): it would mask a fault."""
    if os.environ.get("LC_CTYPE") not in ("C.UTF-8", "C.utf8", "UTF-8"):
        return
    try:
        with open("/proc/self/environ", "rb") as file:
            original = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0"))
    except OSError:
        return
    if b"LC_CTYPE" in original:
        os.environ["LC_CTYPE"] = os.fsdecode(original[b"LC_CTYPE"])
    else:
        del os.environ["LC_CTYPE"]


if __name__ == "__main__":
    main()
