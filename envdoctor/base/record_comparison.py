"""Compares a package's importable files with what its list says of them."""

import os
from stat import S_ISREG

from envdoctor.base.record import ListedFile, Record

Differences = list[tuple[str, int | None, int]]
"""Paths, each with its recorded size, and its size on disk or -1."""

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


def importable_rows(record: Record) -> list[ListedFile]:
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


def differences(rows: list[ListedFile], prefix: str = "", hashes: bool = False) -> Differences:
    """Returns the files that are not as recorded. `prefix` is their folder with its slash."""
    found = []
    for path, digest, expected in rows:
        try:
            status = os.stat(prefix + path)
            size = status.st_size if S_ISREG(status.st_mode) else ABSENT
        except PermissionError:
            continue
        except OSError:
            size = ABSENT
        differs = size <= 0 if expected is None else size != expected
        if differs or (hashes and expected and has_another_hash(prefix + path, digest)):
            found.append((path, expected, size))
    # The answer must fit what envdoctor keeps of a child's output. Shallow files matter most.
    return sorted(found, key=lambda row: row[0].count("/"))[:MOST_DIFFERENCES]
