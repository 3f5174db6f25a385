"""Gathers `Source`: starts at the script, or at the folder's scripts, and follows the imports."""

import os
import re
from pathlib import Path

from envdoctor.base.files import each_name_in, text_or_empty
from envdoctor.base.units import MIB
from envdoctor.facts.python.interpreter import Interpreter
from envdoctor.facts.python.site import Site
from envdoctor.facts.source.finder import Finder
from envdoctor.facts.source.model import Source
from envdoctor.model.declarations import probe
from envdoctor.model.settings import Settings

_MOST_SCRIPTS = 40
# Tools run these, in environments of their own.
_NOT_SCRIPTS = r"(setup|conftest|noxfile|fabfile|conf|hubconf|tasks|test_.*|.*_test|[._].*[^_])\.py"
_LIKELY_FIRST = ("train", "main", "run", "finetune", "app")


@probe
def read_source(settings: Settings, interpreter: Interpreter, site: Site) -> Source:
    if settings.script and not _is_python(settings.script):  # a shell script stands for its folder
        settings = settings._replace(script=None)
    has_script = bool(settings.script or settings.module)
    scripts = [settings.script] if settings.script else []
    if not has_script:
        scripts = _scripts_in(settings.folder) or _scripts_in(settings.folder / "src")
    folder = scripts[0].parent if scripts and not has_script else settings.folder
    first = [] if _has_safe_path(settings, interpreter) else [str(folder)]
    finder = Finder(interpreter, site, first)
    if not scripts and not has_script:
        return Source(False, {}, (), finder)

    from envdoctor.facts.source.follower import Follower

    follower = Follower(settings, interpreter, finder)
    if settings.module:
        follower.run_module(settings.module)
    for script in scripts[:_MOST_SCRIPTS]:
        follower.run_script(script)
    source = follower.result()
    if len(scripts) > _MOST_SCRIPTS:
        return source._replace(unread=(*source.unread, f"scripts past the first {_MOST_SCRIPTS}"))
    return source


def _is_python(script: Path) -> bool:
    if script.suffix.lower() in (".py", ".pyw", ".ipynb"):
        return True
    first_line = text_or_empty(script, MIB).partition("\n")[0]
    return "python" in first_line if first_line.startswith("#!") else not script.suffix


def _has_safe_path(settings: Settings, interpreter: Interpreter) -> bool:
    return interpreter.version >= (3, 11) and bool(settings.variables.get("PYTHONSAFEPATH"))


def _scripts_in(folder: Path) -> list[Path]:
    names = [name for name in each_name_in(folder) if name.lower().endswith(".py")]
    names = [name for name in names if not re.fullmatch(_NOT_SCRIPTS, name, re.I)]
    names.sort(key=lambda name: (not name.lower().startswith(_LIKELY_FIRST), name))
    return [folder / name for name in names[: 2 * _MOST_SCRIPTS] if os.path.isfile(folder / name)]
