"""The released finding keys, by the test that is their witness. tests/conftest.py asks here."""

from fnmatch import fnmatchcase
from pathlib import Path

import tomli

TABLE = Path(__file__).with_suffix(".toml")
WITNESSED = {}
for check, subjects in tomli.loads(TABLE.read_text()).items():
    for subject, witness in subjects.items():
        WITNESSED.setdefault(witness, []).append(f"{check}:{subject}")


def lost_keys(test, seen):
    """Those that this test is the witness of, and that are not among the keys it has seen."""
    return [key for key in WITNESSED.get(test, ()) if not any(fnmatchcase(s, key) for s in seen)]
