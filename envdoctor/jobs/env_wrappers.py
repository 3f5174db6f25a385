"""Sees behind `uv run`, `conda run` and the like, by letting them start a script of ours first.

Only they know which environment they will choose, and what its activation sets. Asking has no
deadline, because `uv run` first installs the project, as it would have done for the job.
"""

import os
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

from envdoctor.base.files import text_or_empty
from envdoctor.base.process import ChildResult, child_script


def split(words: list[str], env_wrapper: dict[str, Any]) -> tuple[list[str], list[str]] | None:
    """The switcher's own words, and the command. None if an option could change what they mean."""
    if "options" not in env_wrapper:
        return None
    end = 2
    while end < len(words) and words[end].startswith("-") and words[end] != "-m":
        option, equals, _ = words[end].partition("=")
        if option not in ("--", *env_wrapper["options"], *env_wrapper["switches"]):
            return None
        end += 2 if option in env_wrapper["options"] and not equals else 1
        if option == "--":
            break
    own, command = words[:end], words[end:]
    if command and env_wrapper.get("runs-scripts") and command[0].endswith((".py", "-m")):
        brings_its_own_environment = "# /// script" in text_or_empty(command[0])
        return None if brings_its_own_environment else (own, ["python", *command])
    return (own, command) if command else None


def variables_behind(
    env_wrapper: list[str | os.PathLike[str]], variables: Mapping[str, str]
) -> dict[str, str] | None:
    """Returns the variables that it sets up, or None if it fails, as the job's start will show."""
    command = [*env_wrapper, sys.executable, "-I", "-S", "-B", child_script("tell_variables")]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=variables, check=False
        )
    except OSError:
        return None
    told = ChildResult(done.returncode, done.stdout.decode(errors="replace"), "", 0.0).answers
    return told[-1] if told else None
