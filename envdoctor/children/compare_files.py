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

# It runs in envdoctor's own Python, without site-packages.
sys.path.append(str(Path(__file__).parents[2]))

from envdoctor.base.record import Record
from envdoctor.base.record_comparison import differences, importable_rows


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
                answers.append((index, name, len(rows), differences(rows, hashes=mode == "hashes")))
    sys.stdout.buffer.write(("envdoctor-answer:" + ascii(answers) + "\n").encode("ascii"))


main(*sys.argv[1:])
