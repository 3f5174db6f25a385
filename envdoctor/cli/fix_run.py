"""Reads the `--run` and `--run-for` of `envdoctor fix`."""

import math
import os
from collections.abc import Sequence

from envdoctor.base.errors import UsageError
from envdoctor.engine.config import Options, current_folder
from envdoctor.facts.python.target import users_variables
from envdoctor.jobs.request import requested_settings, settings_of
from envdoctor.model.settings import Settings
from envdoctor.search.command_runs import UsersCommand


def users_command(line: str, run_for: str | None) -> UsersCommand:
    if not line.strip():
        raise UsageError("--run needs a command, such as --run 'python train.py --steps 1'")
    seconds = None if run_for is None else _seconds(run_for)
    return UsersCommand(line, current_folder(), users_variables(os.environ), seconds)


def settings_for(command: UsersCommand, words: Sequence[str], options: Options) -> Settings:
    """The command says which Python and which script are examined, unless the arguments do."""
    job = settings_of(["bash", "-c", command.line], options, is_command=True)
    syncs = job.command.installs_packages.endswith(" run`")
    if wrapper := job.command.installs_packages.strip("`") if syncs else job.env_wrapper:
        raise UsageError(
            f"`{wrapper}` chooses the packages itself, so --run cannot try others with it. "
            "Leave it out of the command, and name the environment with --python"
        )
    options = options._replace(python=options.python or job.python)
    script = job.script if job.script and job.script.suffix == ".py" else None
    if words:
        return requested_settings(words, options)
    settings = requested_settings([os.path.relpath(script)] if script else [], options)
    if job.working_folder != command.folder:
        return settings
    return settings._replace(variables=job.variables, module=job.module)


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise UsageError(f"--run-for must be a number of seconds above 0, not {text!r}")
    return seconds
