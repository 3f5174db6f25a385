from collections.abc import Iterator, Sequence
from typing import NamedTuple

from envdoctor import (
    Installer,
    Interpreter,
    NotApplicable,
    Packages,
    Result,
    Settings,
    Stage,
    Summary,
    check,
    probe,
)
from envdoctor.source import Source
from envdoctor_checks.python.shadowing.hidden_modules import ShadowImpact, find_hidden


class HiddenModules(NamedTuple):
    impacts: Sequence[ShadowImpact] = ()


@probe
def find_hidden_modules(
    settings: Settings, interpreter: Interpreter, source: Source, packages: Packages
) -> HiddenModules:
    if settings.isolated:
        raise NotApplicable("with -I, Python imports none of the user's files")
    found = find_hidden(settings, interpreter, source.finder)
    if not found:
        return HiddenModules()

    from envdoctor_checks.python.shadowing.impact import ImpactFinder

    return HiddenModules(list(filter(None, map(ImpactFinder(source, packages).impact_of, found))))


@check("python.shadowing", stage=Stage.SEARCH_PATH, healthcheck=True)
def nothing_is_hidden(
    hidden: HiddenModules,
    settings: Settings,
    interpreter: Interpreter,
    source: Source,
    installer: Installer,
) -> Iterator[Result]:
    """Does a file such as `copy.py` hide a real module?

    It applies the target's own import rules to the script's folder, the working folder, PYTHONPATH
    and anything else that comes before the standard library, such as an old backport. Nothing is
    imported. Packages, `.py`, `.pyc` and extension files count.

    - Error: it hides a standard module that libraries commonly import, or a module that the script
      or one of the packages that it imports expects to be the real one. With no script named: a
      script in the folder is certain to use a name that only the real module has.
    - Warning: it hides another module that is likely to be imported.
    - Note: only the project uses the name, as with its own `datasets/`; it is a copy of the
      installed package; or it is in the working folder, and the script is elsewhere.

    Left alone: built-in and frozen modules, which cannot be hidden, files in subfolders, folders
    without `__init__.py`, `test.py`, editable installs, and the script's folder under
    PYTHONSAFEPATH. The fix renames the file and lists the imports that must follow it.
    """
    if hidden.impacts:
        from envdoctor_checks.python.shadowing.findings import FindingBuilder

        yield from FindingBuilder(settings, interpreter, source, installer).all(hidden.impacts)
    yield Summary("no module is hidden")
