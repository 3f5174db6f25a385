"""Compiles files without running them, and answers with the file, line and reason of each error."""

import os
import sys


def was_compiled(path: str) -> bool:
    """Returns whether this Python has cached the file as it is now."""
    folder, name = os.path.split(path)
    cached = "{}.{}.pyc".format(name[:-3], sys.implementation.cache_tag)
    try:
        with open(os.path.join(folder, "__pycache__", cached), "rb") as file:
            header = file.read(16)
        status = os.stat(path)
    except OSError:
        return False
    numbers = (int(status.st_mtime) & 0xFFFFFFFF, status.st_size)
    return b"".join(number.to_bytes(4, "little") for number in numbers) in header


for number, path in enumerate(sys.argv[1:]):
    try:
        if not (number and was_compiled(path)):  # Python never takes a script from its cache
            with open(path, "rb") as file:
                compile(file.read(), "<script>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        failure = number, getattr(error, "lineno", None) or 1, getattr(error, "msg", str(error))
        print("envdoctor-answer:" + ascii(failure))
    except (OSError, RecursionError, MemoryError):
        pass
