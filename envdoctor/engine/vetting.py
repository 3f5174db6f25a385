"""Lets into a report only results that are well-formed, and masks their secrets."""

from typing import TypeVar

from envdoctor.base.secrets import MASK, redact
from envdoctor.model.findings import (
    SEVERITIES,
    Finding,
    Fix,
    Glance,
    NotTried,
    Recorded,
    Result,
    Summary,
    Tried,
)
from envdoctor.model.wishes import Wish

Value = TypeVar("Value")


def vetted(result: object) -> Result:
    """Returns the result with its secrets masked. Raises TypeError if it is malformed."""
    if isinstance(result, Finding) and result.severity in SEVERITIES:
        return result._replace(
            message=_text(result.message, "message"),
            subject=_text(result.subject, "subject"),
            aside=_text(result.aside, "aside"),
            evidence=tuple(redact(str(line)) for line in result.evidence),
            fixes=tuple(vetted_fix(_required(fix, Fix, "fix")) for fix in result.fixes),
            explains=tuple(_required(effect, str, "effect") for effect in result.explains),
            symptom_of=tuple(_required(effect, str, "effect") for effect in result.symptom_of),
        )
    if isinstance(result, Summary):
        return Summary(_text(result.text, "summary"))
    if isinstance(result, Tried | NotTried):
        return type(result)(_text(result.text, "text"))
    if isinstance(result, Glance):
        filled = None if result.filled is None else float(result.filled)
        return Glance(_text(result.label, "label"), _text(result.text, "text"), filled)
    if isinstance(result, Recorded):
        values = {str(name): redact(str(value)) for name, value in result.values.items()}
        return Recorded(str(result.group), values)
    raise TypeError(f"a check must yield findings, not {type(result).__name__}")


def vetted_fix(fix: Fix) -> Fix:
    description = _text(fix.description, "description")
    command = _text(fix.command, "command") if fix.command else None
    if fix.command and command != fix.command:
        # Pasted with its mask it would do something else: to a shell, *** matches every name.
        description, command = f"{description}: `{command}`, with your secret for {MASK}", None
    return Fix(
        description,
        command,
        steps=tuple(fix.steps),
        automatic=bool(fix.automatic),
        replaces_framework=bool(fix.replaces_framework),
        wishes=tuple(map(_wish, fix.wishes)),
        search=fix.search,
    )


def _wish(wish: object) -> Wish:
    if not isinstance(wish, Wish):
        raise TypeError(f"a fix cannot wish for a {type(wish).__name__}")
    return wish


def _text(value: object, role: str) -> str:
    return redact(_required(value, str, role))


def _required(value: object, kind: type[Value], role: str) -> Value:
    if not isinstance(value, kind):
        raise TypeError(f"the {role} must be a {kind.__name__}, not {type(value).__name__}")
    return value
