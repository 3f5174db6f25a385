"""Claims on GPUs, so that two waiting jobs don't take the same one.

A claim is a name in the kernel that one process at a time can hold: an abstract socket on Linux,
a named pipe on Windows. It is shared by all users, leaves no file, and ends with the process.
"""

import errno
import socket
import sys
from typing import Protocol

from envdoctor.facts.gpu.model import Gpu


class Claim(Protocol):
    def close(self) -> None: ...


def claim(gpu: Gpu) -> Claim | None:
    """Claims the GPU, or returns None if another job has it."""
    name = f"envdoctor-{gpu.uuid or gpu.label}"
    if sys.platform == "win32":
        from multiprocessing.connection import Listener

        try:
            return Listener(rf"\\.\pipe\{name}")
        except PermissionError:
            return None
    # It never listens, so nothing can connect to it.
    holder = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
    try:
        holder.bind(f"\0{name}")
    except OSError as error:
        holder.close()
        if error.errno != errno.EADDRINUSE:
            raise
        return None
    return holder
