"""Runs the real command line once for each request, in a fork that has imported it already.

A request is a line of JSON on stdin, and the answer is the exit status. That costs a fifth of a
fresh start, which makes hundreds of runs affordable. File operations can be made to fail.
"""

import errno
import gc
import importlib
import json
import os
import signal
import sys
import time

from envdoctor.cli.app import run

_OPERATIONS = ("mkdir", "rename", "replace", "unlink", "rmdir", "fsync", "chmod")
_NEED_SPACE = ("mkdir", "fsync")


def serve():
    for name in (
        *("envdoctor.cli.check", "envdoctor.cli.fix", "filelock", "psutil", "tomli"),
        *("envdoctor_checks.packages.metadata", "envdoctor_checks.python.interpreter"),
        "envdoctor.fixes.planner",
    ):
        importlib.import_module(name)
    gc.freeze()
    for line in sys.stdin:
        if (child := os.fork()) == 0:
            _become_envdoctor(**json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _become_envdoctor(argv, variables, folder, streams, plugins=(), **sabotage):
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(folder)
    for number, path in enumerate(streams):
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC if number else os.O_RDONLY | os.O_NOCTTY
        os.dup2(os.open(path, flags), number)
    sys.argv, sys.dont_write_bytecode = argv, True
    sys.path += plugins
    _sabotage(**sabotage)
    run(argv[1:], time.monotonic())


def _sabotage(kill_at=None, full_from=None, cross_device=False, links=True):
    """Operations are counted from 1. Syncing is left out: only a power cut would need it."""
    done = 0
    if not links:
        del os.link

    def sabotaged(name, real):
        def operation(*words, **options):
            nonlocal done
            done += full_from is None or name in _NEED_SPACE
            if done == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)
            if full_from and done >= full_from and name in _NEED_SPACE:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            if cross_device and name == "rename":
                raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
            return None if name == "fsync" else real(*words, **options)

        return operation

    for name in _OPERATIONS:
        setattr(os, name, sabotaged(name, getattr(os, name)))


if __name__ == "__main__":
    serve()
