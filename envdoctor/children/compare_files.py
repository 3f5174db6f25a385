"""Compares the importable files in site-packages folders with what their packages recorded.

This is thousands of `stat` calls. In a process of their own they run beside the other checks,
and do not queue for the GIL after each call. It reads the lists itself, so that it can start
before `FileLists` is gathered. Arguments: `sizes` or `hashes`, then the folders.

Answers with `(folder number, name, files compared, [(path, recorded size, size or -1)])` for each
dist-info and egg-info. A row whose sizes agree has another hash.
"""

import os
import sys
from pathlib import Path
from stat import S_ISREG

# It runs in envdoctor's own Python, without site-packages.
sys.path.append(str(Path(__file__).parents[2]))

from envdoctor.base.record import ListedFile, Record

ABSENT = -1
MOST_DIFFERENCES = 2000


def is_of_tests(path: str) -> bool:
    """Slimmed images delete them, and many packages install a stray `tests` over another's."""
    if "test" not in path or path.partition("/")[2] == "tests/__init__.py":
        return False  # a few packages import their own, as astropy does
    return any(
        part in ("test", "tests", "conftest.py")
        or (part.endswith(".py") and (part.startswith("test_") or part.endswith("_test.py")))
        for part in path.split("/")
    )


def importable_rows(record: Record) -> "list[ListedFile]":
    """Only ASCII paths are compared, since those read the same in any code page."""
    return [
        row
        for row in (*record.ending_in(".py"), *record.binaries)
        if row.path.isascii()
        and "," not in row.path
        and not row.path.startswith((".", "/"))
        and (os.name == "nt" or not row.path.endswith(".dll"))
        and not is_of_tests(row.path)
    ]


def has_another_hash(path: str, recorded: str) -> bool:
    import base64
    import hashlib

    algorithm, _, expected = recorded.partition("=")
    if algorithm not in ("sha256", "sha384", "sha512"):
        return False
    digest = hashlib.new(algorithm)
    try:
        with open(path, "rb") as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
    except OSError:
        return False
    usual = base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")
    return expected.rstrip("=") not in (usual, digest.hexdigest())


def differences(rows: "list[ListedFile]", hashes: bool) -> "list[tuple[str, int | None, int]]":
    found = []
    for path, digest, expected in rows:
        try:
            status = os.stat(path)
            size = status.st_size if S_ISREG(status.st_mode) else ABSENT
        except PermissionError:
            continue
        except OSError:
            size = ABSENT
        differs = size <= 0 if expected is None else size != expected
        if differs or (hashes and expected and has_another_hash(path, digest)):
            found.append((path, expected, size))
    # The answer must fit what envdoctor keeps of a child's output. Shallow files matter most.
    return sorted(found, key=lambda row: row[0].count("/"))[:MOST_DIFFERENCES]


def main(mode: str, *folders: str) -> None:
    answers = []
    for index, folder in enumerate(folders):
        try:
            os.chdir(folder)  # short paths are quicker to look up
            names = os.listdir()
        except OSError:
            continue
        for name in names:
            if name.lower().endswith((".dist-info", ".egg-info")):
                rows = importable_rows(Record(Path(name)))
                answers.append((index, name, len(rows), differences(rows, mode == "hashes")))
    sys.stdout.buffer.write(("envdoctor-answer:" + ascii(answers) + "\n").encode("ascii"))


main(*sys.argv[1:])
