"""Reads from a failed run of the user's command which packages may need another version."""

import re
from collections.abc import Iterable
from pathlib import Path

from envdoctor.base.files import text_or_empty
from envdoctor.base.units import MIB
from envdoctor.engine.facts import Facts
from envdoctor.explain import diagnose_text
from envdoctor.explain.frames import Frame
from envdoctor.facts.imports import trial
from envdoctor.facts.imports.causes.missing_name import missing_name_in
from envdoctor.facts.imports.causes.numpy_abi import numpy_1_build_in
from envdoctor.facts.imports.package_modules import PackageModules
from envdoctor.facts.packages.file_lists import FileLists
from envdoctor.facts.packages.graph import DependencyGraph
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.source.model import Source
from envdoctor.knowledge.frameworks import is_framework
from envdoctor.search.command_runs import CommandRun
from envdoctor.search.suspects import ImportFailure, failure_of
from envdoctor.search.tracebacks import Raised

_NOT_FOUND = r"(?i)no such file|not (?:be )?found|not exist|n't exist|\bmissing\b|(?:not|n't) find"
_BY_EXCEPTION = {
    r"FileNotFound|IsADirectory|NotADirectory": "a file or folder is missing",
    r"FileExists": "a file or folder is already there",
    r"Permission": "permission was denied",
    r"^(Connect\w*|URL|\w*HTTP|SSL|gai)(Error|error)$": "a connection failed",
    r"MemoryError": "it ran out of memory",
    r"^EOFError": "it read past the end of its input",
}
_TOPICS_OF_THE_MACHINE = {
    *("driver", "gpu-memory", "gpu-visibility", "gpu-hardware", "cpu-build", "shadowing"),
    *("shm", "host-memory", "disk", "limits", "permissions", "certificates"),
}
_IMPORT = r"(?m)^[ \t]*(?:from +([\w.]+) +import +(\([^)]*\)|.+)|import +(.+))"
_NAMED_IN_MESSAGE = r"'(?:[\w.]+\.)?(\w+)' object|object '(\w+)'|(\w+)(?:\.\w+)?\(\)"
_LOG_READ = 200_000


def why_not_versions(run: CommandRun, folder: Path) -> str:
    """Returns why no other version of a package would cure it; empty if one may."""
    raised = run.raised
    if raised is None and not (run.result.crash and run.result.crash != "SIGKILL"):
        return "it printed no traceback"
    if raised and (reason := _evident_cause(raised, folder)):
        return reason
    first = next(iter(diagnose_text(run.result.stderr[-_LOG_READ:]).diagnoses), None)
    is_the_failure = first and raised and raised.line[:60] in first.quote
    if first and is_the_failure and first.topic in _TOPICS_OF_THE_MACHINE:
        return first.cause.rstrip(".")
    return ""


def _evident_cause(raised: Raised, folder: Path) -> str:
    last = raised.frames[-1]
    is_own = last in raised.own_frames
    code = _code_at(last, folder) if is_own else ""
    if "-packages" not in raised.line:  # a file that a package once had
        for kinds, reason in _BY_EXCEPTION.items():
            if re.search(kinds, raised.kind):
                return reason
    is_refusal = code.startswith(("raise ", "assert ")) or raised.kind == "OSError"
    if is_refusal and re.search(rf"{_NOT_FOUND}|\b(exists|is_?file|is_?dir)\(", raised.line + code):
        return "" if "Import" in raised.kind or "Module" in raised.kind else "a file is missing"
    if raised.kind == "KeyError" and re.search(r"<frozen os>|[/\\]os\.py$", last.path):
        return "an environment variable is not set"
    has_stars = is_own and "import *" in text_or_empty(folder / last.path, MIB)
    if is_own and raised.kind in ("NameError", "UnboundLocalError") and not has_stars:
        return "the project's own code uses a name that it has not defined"
    if is_own and raised.kind in ("SyntaxError", "IndentationError", "TabError"):
        return "this Python cannot read the project's own code"
    return ""


def failure_in(run: CommandRun, facts: Facts, folder: Path, *, guesses: bool) -> ImportFailure:
    """Returns the failure with its suspects, by the facts of the environment that it ran in.

    With `guesses`, packages that the traceback does not show are suspected too.
    """
    failure, modules = ImportFailure(("", run.identity), run.line), facts.get(PackageModules)
    if why_not_versions(run, folder):
        return failure
    if run.raised:
        tried = _as_trial(run.raised)
        cause = numpy_1_build_in(tried, facts.get(Packages)) or missing_name_in(tried, modules)
        found = failure_of(tried, trial.Step("use", ""), cause, facts)
        failure = found._replace(identity=failure.identity, line=run.line, step=None)
        if failure.is_pointed or (tried.lacking and tried.lacking.kind == "module"):
            return failure
    if not guesses and failure.concerns_versions:
        return failure
    suspects = _ranked(run, failure, facts, folder)
    required = facts.get(DependencyGraph).with_dependencies(suspects)
    return failure._replace(
        suspects=suspects if guesses else suspects[:1], required=frozenset(required)
    )


def _ranked(run: CommandRun, failure: ImportFailure, facts: Facts, folder: Path) -> tuple[str, ...]:
    """Returns the packages that may have a part in it, the likeliest first and frameworks last."""
    modules, graph = facts.get(PackageModules), facts.get(DependencyGraph)
    frames = run.raised.frames[::-1] if run.raised else ()
    read = [*frames[:1], *(run.raised.own_frames[::-1] if run.raised else ())]
    bound = [pair for f in read for pair in _imports_in(text_or_empty(folder / f.path, MIB))]
    code = _code_at(frames[0], folder) if frames else ""
    on_the_line = _owners((m for m, name in bound if name in re.findall(r"\w+", code)), modules)
    required = [spec.name for name in failure.callers for spec in graph.requirements_of(name)]
    others = (statement.module for statement in facts.get(Source).imports if not statement.own)
    near = [
        *_owners((module for module, _ in bound), modules),
        *required,
        *_owners(others, modules),
    ]
    seen = [*failure.suspects, *failure.callers, *on_the_line]
    # A function that has returned leaves no frame, but its name tells whose it is.
    in_message = ["".join(groups) for groups in re.findall(_NAMED_IN_MESSAGE, run.line)]
    named = _defining(in_message, [*seen, *near], facts)
    called = _defining(re.findall(r"\.(\w+)\(", code), near, facts)
    installed = (n for n in (*named, *seen, *called, *near) if n in facts.get(Packages))
    return tuple(sorted(dict.fromkeys(installed), key=is_framework))


def _as_trial(raised: Raised) -> trial.Trial:
    """Its frames are those that the project's last line called, since the outer ones only call."""
    frames: list[trial.Frame] = []
    for frame in (frame for one in raised.chain for frame in one.frames):
        inside = re.search(r".*-packages/(.+?)(?:/__init__)?\.pyx?$", frame.posix_path)
        if inside:
            module = inside[1].replace("/", ".")
            frames.append(
                trial.Frame(frame.path, int(frame.line or 0), module, frame.function, False)
            )
        elif frame in raised.own_frames:
            frames.clear()
    return trial.Trial(
        "",
        "exception",
        raised.line,
        causes=tuple(one.line for one in raised.chain[1:]),
        lacking=next(filter(None, (_lacking(one.line) for one in raised.chain)), None),
        frames=tuple(frames),
    )


def _lacking(line: str) -> trial.Lacking | None:
    if found := re.search(r"No module named '([\w.]+)'", line):
        return trial.Lacking("module", found[1])
    if found := re.search(r"module '([\w.]+)' has no attribute '(\w+)'", line):
        return trial.Lacking("name", f"{found[1]}.{found[2]}")
    if found := re.search(r"cannot import name '(\w+)' from '([\w.]+)'", line):
        return trial.Lacking("name", f"{found[2]}.{found[1]}")
    return None


def _code_at(frame: Frame, folder: Path) -> str:
    number = int(frame.line or 0)
    return "".join(text_or_empty(folder / frame.path, MIB).split("\n")[number - 1 : number]).strip()


def _imports_in(text: str) -> Iterable[tuple[str, str]]:
    """Yields each imported module with a name that it is known by."""
    for parent, names, plain in re.findall(_IMPORT, text):
        for item in re.sub("#.*", "", names or plain).split(","):
            if words := re.findall(r"[\w.*]+", item):
                yield parent or words[0], words[-1].partition(".")[0]


def _owners(names: Iterable[str], modules: PackageModules) -> list[str]:
    return list(dict.fromkeys(p.name for p in map(modules.owner_of_module, names) if p))


def _defining(names: list[str], candidates: list[str], facts: Facts) -> list[str]:
    """Returns those packages that have a class or a function of one of these names."""
    wanted = [name for name in names if not name.startswith("__")]
    definition = re.compile(rf"(?:class|def) (?:{'|'.join(wanted)})[(:]")
    packages = filter(
        None, map(facts.get(Packages).get, dict.fromkeys(candidates) if wanted else ())
    )
    return [
        package.name
        for package in packages
        if any(
            definition.search(text_or_empty(package.location / row.path, MIB))
            for row in facts.get(FileLists).of(package).ending_in(".py")
        )
    ]
