"""What the trial does for a script: its imports and settings in order, and then its uses."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envdoctor.facts.imports.trial import Step, Touch
from envdoctor.facts.source.model import Certainty, Import, Source, Use
from envdoctor.facts.source.uses import References, references_in

# The first has a side effect, and the attributes of the others depend on how Python was started.
_NOT_TRIED = ("antigravity", "__main__", "__future__")
_NOT_LOOKED_UP = ("sys", "site", "builtins")
_MOST_USES = 3000
_LONGEST_SCRIPT = 100_000


class ScriptStep(NamedTuple):
    step: Step
    place: str
    quote: str = ""
    """The place with its line of code."""
    essential: bool = False
    """The run cannot do without it."""
    follows_a_call: bool = True
    """Other code has run by then, which may have changed the modules."""


class ScriptSteps(NamedTuple):
    steps: list[ScriptStep]
    patched: frozenset[str] = frozenset()
    """The dotted names that the project assigns to. `numpy.*` is any of NumPy's."""
    unknown_variables: tuple[str, ...] = ()
    untaken: tuple[tuple[int, Touch], ...] = ()
    """The calls into packages, which the trial does not make, each with the step that follows."""


def tried_imports(source: Source) -> list[Import]:
    """Returns the imports of installed and standard modules that are certain to run, in order."""
    certain = (statement for statement in source.imports if statement.certain)
    return [s for s in certain if not s.own and s.top_level not in _NOT_TRIED]


def optional_imports(source: Source) -> list[Import]:
    """Returns those of installed packages under a `try` that lets most exceptions through."""
    guarded = (s for s in source.imports if s.caught and s.found and source.has_script)
    return [s for s in guarded if s.found and not s.own and "-packages" in s.found.path]


def steps_of(source: Source) -> ScriptSteps:
    references = {path: references_in(file) for path, file in source.files.items()}
    waiting = {path: _before_imports(found) for path, found in references.items()}
    in_order = [statement for statement in source.imports if statement.certain]
    for statement in reversed(optional_imports(source)):
        in_order.insert(statement.follows, statement)
    tried, last_lines = set(tried_imports(source)), {s.file: s.line for s in in_order}
    steps: list[ScriptStep] = []
    untaken = []

    def catch_up(file: Path | None, line: float) -> None:
        events = waiting.get(file, []) if file else []
        while events and events[0][0] <= line:
            event = events.pop(0)[1]
            if isinstance(event, Touch):
                untaken.append((len(steps), event))
            else:
                steps.append(ScriptStep(event, ""))

    for statement in in_order:
        catch_up(statement.file, statement.line)
        if statement.caught:
            step = Step("import", statement.module, statement.caught)
            quote = source.quote(statement.file, statement.line)
            steps.append(ScriptStep(step, statement.place, quote, essential=True))
        elif statement in tried:
            quote = source.quote(statement.file, statement.line)
            names = (Step("from", statement.module, name) for name in statement.names)
            for step in (Step("import", statement.module), *names):
                steps.append(ScriptStep(step, statement.place, quote, source.has_script))
        if statement.line == last_lines[statement.file] and not statement.own:
            catch_up(statement.file, float("inf"))
    for path in waiting:
        catch_up(path, float("inf"))
    patched = frozenset(u.name for found in references.values() for u in found.uses if u.assigned)
    steps += itertools.islice(_uses(source, references, patched), _MOST_USES)
    for path, file in source.files.items() if source.has_script else ():
        if file.is_script and references[path].calls and len(file.text) < _LONGEST_SCRIPT:
            steps.append(ScriptStep(Step("calls", file.shown, file.text), file.shown, "", True))
    settings = (setting for found in references.values() for setting in found.variables)
    unknown = {setting.name for setting in settings if setting.value is None or not setting.name}
    return ScriptSteps(steps, patched, tuple(sorted(unknown)), tuple(untaken))


def is_patched(name: str, patched: frozenset[str]) -> bool:
    parts = name.split(".")
    owners = (".".join(parts[:length]) for length in range(1, len(parts) + 1))
    return any(owner in patched or f"{owner}.*" in patched for owner in owners)


def _before_imports(found: References) -> list[tuple[int, Step | Touch]]:
    """Returns, by line, what a file does that may change how later imports go."""
    events: list[tuple[int, Step | Touch]] = [
        (line, Step("default" if only_if_unset else "variable", name, value))
        for name, value, line, only_if_unset in found.variables
        if name and value is not None and "\0" not in name + value and "=" not in name
    ]
    for use in found.uses:
        if use.assigned:
            events.append((use.line, Step("patch", use.name, use.value)))
            events.append((use.line + 1, Touch(f"does not set {use.name} first", use.name)))
    # A call on the import's own line, as in `import a; a.f()`, comes after it.
    events += (
        (c.line + 1, Touch(f"does not call {c.name} first", c.name)) for c in found.calls if c.name
    )
    return sorted(events, key=lambda event: event[0])


def _uses(
    source: Source, references: dict[Path, References], patched: frozenset[str]
) -> Iterator[ScriptStep]:
    """Yields each name once, at its most certain place."""
    tried = tried_imports(source)
    standard = {s.top_level for s in source.imports if s.found and "-packages" not in s.found.path}
    installed = {s.top_level for s in tried} - set(_NOT_LOOKED_UP)
    imported = {f"{s.module}.{name}" for s in tried for name in s.names}
    # A module that the trial did not import may be what adds an attribute to its package.
    untried = [s.module for s in source.imports if not s.certain and "." in s.module]
    # An import under a condition is meant for another release as often as not.
    optional = {f"{s.module}.{name}" for s in source.imports for name in s.names} - imported
    untried += optional
    found: list[tuple[Path, Use]] = [(p, use) for p in references for use in references[p].uses]
    found.sort(key=lambda pair: (-pair[1].certainty, len(pair[1].name)))
    only_file = len(references) == 1 and len(source.imports) == len(tried)
    seen = set()
    for path, use in found:
        top_level, is_certain = use.name.partition(".")[0], use.certainty == Certainty.CERTAIN
        may_run = use.certainty == Certainty.POSSIBLE and source.has_script
        if (
            top_level in installed
            and (is_certain or (may_run and top_level not in standard))
            and (use.keywords or use.name not in imported)
            and (use.name, use.keywords) not in seen
            and not is_patched(use.name, patched)
            and not any(map(use.is_of, untried))
        ):
            seen.add((use.name, use.keywords))
            yield ScriptStep(
                Step("use" if is_certain else "peek", use.name, use.keywords),
                use.place,
                source.quote(path, use.line),
                essential=is_certain and source.has_script,
                follows_a_call=not only_file
                or any(c.line < use.line for c in references[path].calls),
            )
