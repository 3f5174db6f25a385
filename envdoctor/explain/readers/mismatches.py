"""Names both sides of a version mismatch, says which is too new or too old, and gives the cures."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from envdoctor import knowledge
from envdoctor.base.specs import project_of
from envdoctor.base.text import canonical_name
from envdoctor.explain.commands import known_project, package_fix, search_wish
from envdoctor.explain.frames import Frame
from envdoctor.explain.message import Message
from envdoctor.explain.model import Blame
from envdoctor.explain.readers.interpretation import Interpretation
from envdoctor.knowledge.api_changes import ApiChange, change_of
from envdoctor.model.findings import Fix

_NAME, _DOTTED = r"\\?['\"]?(?P<name>\w{1,80})", r"['\"]?(?P<module>\w[\w.]{0,120})"
_FORMS = (
    rf"cannot import name {_NAME}['\"]? from (?!partially){_DOTTED}",
    rf"module {_DOTTED}['\"]? has no attribute {_NAME}",
    r"No module named ['\"]?(?P<module>\w[\w.]{0,120})\.(?P<name>\w{1,80})",
    r"`(?P<module>np)\.(?P<name>\w{1,80})` was removed",
    rf"(?<![\w.])(?P<call>[\w.]{{1,120}})\(\) got an unexpected keyword argument {_NAME}",
    rf"['\"](?P<type>[\w.]{{1,80}})['\"] (?:object )?has no attribute {_NAME}",
)
_USUAL_LIBRARY_CLASS = re.compile(
    r"(?:Trainer|Arguments|Accelerator|Loader|Tokenizer\w{0,4}|LR\w{0,12}|Encoder|Client"
    r"|(?:Lora|SFT|[A-Z]{1,3}O|Generation|Bytes)Config|Classifier|Regressor|Adam\w{0,3})"
    r"\.\w{1,40}\(\) got"
)


class _Lacking(NamedTuple):
    """The name that a message says is not there."""

    shown: str
    name: str
    module: str
    spellings: list[str]

    @property
    def is_argument(self) -> bool:
        return self.spellings[0].endswith("=)")


def read_mismatch(message: Message, _: Mapping[str, str]) -> Interpretation:
    lacking = _lacking_name(message.text)
    change = change_of(lacking.spellings) if lacking else None
    package = lacking.module.partition(".")[0] if lacking else ""
    provider = change.project if change else canonical_name(known_project(package) or package)
    caller = _caller(message, provider)
    user = _library_name(caller) if caller else ""
    if lacking and change:
        return _known_change(lacking, change, caller, user, _search(message, provider))
    if lacking and provider and (caller or known_project(package)):
        return _unknown_change(message, lacking, provider, user)
    if lacking and not user and re.search(r"forward\(\) got", message.text):
        return Interpretation(blame="code")  # Mostly the project's own model.
    if not lacking and user and re.search("no longer|removed|deprecated", message.text[:300]):
        return Interpretation(fixes=_search(message, user))  # It says itself that it is too new.
    fixes = (*_search(message, provider), *_upgrade(f"Upgrade {user}", user))
    if lacking and user:
        cause = f"{user} uses {lacking.shown}, which the installed versions do not offer"
        return Interpretation(cause=cause, fixes=fixes)
    if lacking and lacking.is_argument:
        edit = Fix(f"{_place(caller)}, drop the argument {lacking.name}, or use its new name")
        # The line can be edited, and nothing shows that a library has changed.
        blame: Blame | None = None if _USUAL_LIBRARY_CLASS.search(message.text) else "code"
        return Interpretation(blame=blame, fixes=(edit, *fixes))
    return Interpretation(fixes=fixes)


def read_outdated_call(message: Message, values: Mapping[str, str]) -> Interpretation:
    """The project's own line can be edited; an installed package needs another version."""
    reading, caller = read_mismatch(message, values), message.culprit
    return reading if caller is None or caller.in_library else replace(reading, blame="code")


def read_library_call(message: Message, values: Mapping[str, str]) -> Interpretation:
    """Without frames, nothing says that the caller is a library."""
    twice = re.search(r"([\w.]{1,120})\(\) got multiple values", message.text)
    if twice and not (message.culprit and message.culprit.in_library):
        return Interpretation("argument-count", {"name": twice[1]})
    reading, lacking = read_mismatch(message, values), _lacking_name(message.text)
    if message.frames or lacking is None:
        return reading
    return replace(reading, signature="argument-not-accepted", values={"name": lacking.name})


def read_changed_call(message: Message, _: Mapping[str, str]) -> Interpretation:
    edit = Fix(f"{_place(message.culprit)}, unpack what this version returns")
    return Interpretation(fixes=(edit, *search_by_running(message)), complete=True)


def read_weights_only(message: Message, _: Mapping[str, str]) -> Interpretation:
    """Finds who called `torch.load`: the user cannot pass an argument for a library."""
    caller = _caller(message, "torch")
    if caller is None or not caller.in_library:
        return Interpretation()
    user = _library_name(caller)
    detail = f"{user} calls torch.load in the old way, so torch is too new for this {user}."
    upgrade = _upgrade(f"Upgrade {user}", user)
    return Interpretation(blame="environment", details=(detail,), fixes=upgrade)


def _known_change(
    lacking: _Lacking, change: ApiChange, caller: Frame | None, user: str, search: tuple[Fix, ...]
) -> Interpretation:
    provider, whom = change.project, user or "this code"
    age, verb = ("new", "removed") if change.removed else ("old", "added")
    cause = (
        f"The installed {provider} is too {age} for {whom}: "
        f"{provider} {change.version} {verb} {lacking.shown}"
    )
    direction = "an older" if change.removed else "a newer"
    fixes = [package_fix(f"Install {direction} {provider}", "install", change.requirement)]
    if user and change.removed:
        fixes += _upgrade(f"Or upgrade {user}, if a newer release does without it", user)
    elif user:
        fixes.append(Fix(f"Or install an older {user}"))
    elif change.removed:
        edit = f"use {change.replacement} in place of" if change.replacement else "do without"
        older = package_fix(f"Or install an older {provider}", "install", change.requirement)
        fixes = [Fix(f"{_place(caller)}, {edit} {lacking.name}"), older]
    return Interpretation(cause=cause, fixes=(*fixes, *search), complete=True)


def _unknown_change(
    message: Message, lacking: _Lacking, provider: str, user: str
) -> Interpretation:
    search = _search(message, provider)
    if not user:
        cause = f"The installed {provider} has no {lacking.shown}: the code is for another version"
        return Interpretation(cause=cause, fixes=search)
    cause = f"{user} uses {lacking.shown}, which the installed {provider} does not have"
    for pair in knowledge.table("compatibility")["pairs"].values():
        if (pair["package"][0], pair["beside"][0]) == (user, provider) and any(
            sign in message.text for sign in pair["signs"]
        ):
            age = "old" if pair["beside"][1].startswith("<") else "new"
            fixes = (_install(requirements) for requirements in pair["fixes"])
            cause += f": {provider} is too {age} for it"
            return Interpretation(cause=cause, fixes=(*fixes, *search), complete=True)
    # Libraries drop private names without notice, and others seldom adopt a brand-new one.
    if "._" in f"{lacking.module}.{lacking.name}":
        cause += f": {provider} is probably too new for it"
        upgrade = _upgrade(f"Upgrade {user}", user)
    else:
        cause += f": {provider} is either too new or too old for it"
        upgrade = _upgrade("Upgrade both, since their newest releases usually fit", user, provider)
    return Interpretation(cause=cause, fixes=(*search, *upgrade), complete=bool(upgrade))


def _lacking_name(text: str) -> _Lacking | None:
    found = next(filter(None, (re.search(form, text[:600]) for form in _FORMS)), None)
    if found is None:
        return None
    parts, name = found.groupdict(), found["name"]
    if call := parts.get("call", "").removesuffix(".__init__"):
        where = "" if call == "__init__" else f" of {call}"
        return _Lacking(f"the argument {name}{where}", name, "", [f"{call}({name}=)", f"({name}=)"])
    if kind := parts.get("type"):
        return _Lacking(f"{kind}.{name}", name, "", [f"{kind}.{name}"])
    module = "numpy" if parts["module"] == "np" else parts["module"]
    spellings = [f"{module}.{name}", f"{module.partition('.')[0]}.{name}"]
    return _Lacking(spellings[0], name, module, spellings)


def _caller(message: Message, provider: str) -> Frame | None:
    """Returns the last frame that belongs neither to the provider nor to Python itself."""
    culprit = message.culprit
    frames = message.frames[: message.frames.index(culprit) + 1] if culprit else ()
    for frame in reversed(frames):
        if not frame.in_library or _library_name(frame) not in (provider, ""):
            return frame
    return None


def _search(message: Message, provider: str) -> tuple[Fix, ...]:
    """The plain search tries the project's imports, names and keywords, and calls nothing."""
    frames = [frame for frame in message.frames if frame.package or not frame.in_library]
    last_own = max((n for n, frame in enumerate(frames) if not frame.in_library), default=-1)
    entered = frames[last_own + 1].function if frames[last_own + 1 :] else ""
    if entered == "<module>":
        # With no frame of the project, a library may have made the import inside a call.
        return _searches(message, provider, by_running=last_own < 0)
    if re.search(r"import name|module |keyword|was removed", message.text):
        culprit = message.culprit
        in_call = entered not in ("", "__getattr__") and bool(culprit and culprit.in_library)
        return _searches(message, provider, by_running=in_call)
    return search_by_running(message, provider)


def search_by_running(message: Message, provider: str = "") -> tuple[Fix, ...]:
    return _searches(message, provider, by_running=True) if message.script else ()


def _searches(message: Message, provider: str, *, by_running: bool) -> tuple[Fix, ...]:
    if by_running and any("runpy" in frame.path for frame in message.frames[:1]):
        # It was started with -m, and the log does not say under which name.
        search = search_wish(provider, None, by_running=True)
        return (search._replace(wishes=()),)
    return (search_wish(provider, message.script, by_running=by_running),)


def _place(caller: Frame | None) -> str:
    return f"At {caller.place}" if caller else "In your own code"


def _library_name(frame: Frame) -> str:
    return canonical_name(known_project(frame.package) or frame.package)


def _upgrade(description: str, *names: str) -> tuple[Fix, ...]:
    """Returns no fix for an unknown name: a folder in a log may be a stranger's project on PyPI."""
    if not all(map(known_project, names)):
        return ()
    return (package_fix(description, "upgrade", " ".join(names)),)


def _install(requirements: list[str]) -> Fix:
    names = " and ".join(map(project_of, requirements))
    return package_fix(f"Install a release of {names} that fits", "install", " ".join(requirements))
