"""Prints a new row for score_drift.py: an old release, with the dependencies that it gets today.

    python scripts/record_drift.py seaborn 2021-09-01 3.9 'import seaborn' >> FILE.jsonl

The environment is built and kept. The script is not run, so its outcome cannot sway the choice.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from scripts.score_drift import Row, Unscored, base_python, build, pins, torch_stack, uv

FROM_STACK = ("torch==", "torchvision==")


def resolve(python: str, wanted: list[str], installed: list[str], *flags: str) -> list[str]:
    """As pip does, this keeps an installed release unless something needs another."""
    with tempfile.TemporaryDirectory() as scratch:
        source, lock = Path(scratch, "wanted.in"), Path(scratch, "lock.txt")
        source.write_text("\n".join(wanted))
        lock.write_text("\n".join(installed))
        plain = ("--no-header", "--no-annotate")
        uv("pip", "compile", "--python", base_python(python), *plain, *flags, source, "-o", lock)
        return pins(lock.read_text())


def version_of(package: str, release: str, python: str) -> str:
    if release != "today" and not re.fullmatch(r"\d{4}-\d\d-\d\d", release):
        return release
    before = () if release == "today" else ("--exclude-newer", release)
    return resolve(python, [package], [], "--no-deps", *before)[0].partition("==")[2]


def seeds(python: str) -> list[str]:
    """What `python -m venv` installs: pip, and before 3.12 setuptools."""
    wheels = base_python(python).parents[1].glob("lib/python*/ensurepip/_bundled/*.whl")
    return ["==".join(wheel.name.split("-")[:2]) for wheel in wheels]


def record(options: argparse.Namespace) -> dict[str, object]:
    package, python, script = options.package, options.python, options.script
    requirement = f"{package}=={version_of(package, options.release, python)}"
    seeded = seeds(python)
    installed = torch_stack()[1] if options.torch else seeded
    wanted = [requirement, *options.also, *(pin.partition("==")[0] for pin in seeded)]
    wanted += [pin for pin in installed if pin.startswith(FROM_STACK)]
    lock = resolve(python, wanted, installed)
    lock = [pin for pin in lock if not (options.torch and pin.startswith(FROM_STACK))]
    build(Row(requirement, python, tuple(lock), options.torch, script))
    return {
        **({"name": options.name} if options.name else {}),
        "requirement": requirement,
        "python": python,
        "torch": options.torch,
        "script": script,
        "lock": lock,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("package", help="with its extras, if any")
    add("release", help="a version; a date, for the newest release by then; or `today`")
    add("python", help="a minor version that pyenv has")
    add("script", help="the text of train.py")
    add("--torch", action="store_true", help="on top of the tests' torch-cuda stack")
    add("--also", action="append", default=[], metavar="REQUIREMENT", help="install this too")
    add("--name", help="default: REQUIREMENT@PYTHON")
    try:
        print(json.dumps(record(parser.parse_args())))
    except (Unscored, OSError, subprocess.TimeoutExpired) as reason:
        sys.exit(f"not recorded: {reason}")
