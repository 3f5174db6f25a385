"""`check` on ten times as many packages."""

import _bisect
import shutil
import sysconfig
import tempfile
import venv
from pathlib import Path

from scripts.benchmarks.timing import ENVDOCTOR, Command, median_timings

FEW, MANY, LIMIT = 200, 2000, 12
_MODULES = 30


def run() -> bool:
    with tempfile.TemporaryDirectory() as folder:
        commands = {
            str(size): Command([ENVDOCTOR, "check", "--strict", "--python", _build(folder, size)])
            for size in (FEW, MANY)
        }
        few, many = (
            timing.seconds for timing in median_timings(commands, folder, rounds=5).values()
        )
    print(f"check on {MANY} packages: {many / few:.1f}x the time on {FEW} (limit {LIMIT}x)")
    return many <= LIMIT * few


def _build(folder: str, size: int) -> str:
    """Each package requires the one before it and, where Python has one to copy, is compiled."""
    prefix = Path(folder, f".env{size}")
    venv.create(prefix, symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": prefix}))
    compiled = getattr(_bisect, "__file__", None)
    for number in range(size):
        package, record = site / f"p{number}", site / f"p{number}-1.0.dist-info"
        package.mkdir()
        record.mkdir()
        for name in ("__init__", *(f"m{index}" for index in range(_MODULES))):
            (package / f"{name}.py").write_text("pass\n")
        if compiled:
            shutil.copy(compiled, package)
        requires = f"Requires-Dist: p{number - 1}>=1\n" if number else ""
        (record / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: p{number}\nVersion: 1.0\n{requires}"
        )
        files = [*package.iterdir(), record / "METADATA"]
        rows = (f"{file.relative_to(site)},,{file.stat().st_size}\n" for file in files)
        (record / "RECORD").write_text("".join(rows))
    return str(prefix)
