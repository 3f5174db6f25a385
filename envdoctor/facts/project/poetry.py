"""Turns Poetry's dependencies into PEP 508: https://python-poetry.org/docs/dependency-specification/"""

import re

from envdoctor.base.specs import LONGEST_REQUIREMENT, Spec, parse_spec, satisfies
from envdoctor.base.text import dotted, version_numbers


def poetry_spec(name: str, entry: object) -> Spec | None:
    table = entry if isinstance(entry, dict) else {"version": entry}
    specifier = poetry_range(str(table.get("version", "*")))
    python = poetry_range(str(table.get("python", "*")))
    extras = table.get("extras", [])
    if specifier is None or python is None or not isinstance(extras, list):
        return None
    conditions = [
        table.get("markers"),
        table.get("platform") and f'sys_platform == "{table["platform"]}"',
        python and " or ".join(map(_python_marker, python.split("||"))),
    ]
    marker = " and ".join(f"({condition})" for condition in conditions if condition)
    spec = parse_spec(f"{name}[{','.join(map(str, extras))}]" + (f";{marker}" if marker else ""))
    elsewhere = any(key in table for key in ("git", "url", "path", "file"))
    return spec and spec._replace(specifier=specifier, url="tool.poetry" if elsewhere else "")


def poetry_range(text: str) -> str | None:
    if len(text) > LONGEST_REQUIREMENT:
        return None
    choices = [
        ",".join(
            _clause(sign, version)
            for sign, version in re.findall(r"([<>=!~^]*) ?([^\s,<>=~^]+)", " ".join(part.split()))
            if version != "*"
        )
        for part in re.split(r"\|\|?", text)
    ]
    specifier = "||".join(choices) if all(choices) else ""
    return None if satisfies("0", specifier) is None else specifier


def _clause(sign: str, version: str) -> str:
    numbers = version_numbers(version)
    if sign not in ("^", "~") or not numbers:
        return ("==" if sign in ("", "=") else sign) + version
    first_nonzero = next((at for at, number in enumerate(numbers) if number), len(numbers) - 1)
    kept = first_nonzero if sign == "^" else min(1, len(numbers) - 1)
    return f">={version.removesuffix('.*')},<{dotted((*numbers[:kept], numbers[kept] + 1))}"


def _python_marker(specifier: str) -> str:
    clauses = re.findall(r"([<>=!~]+)([^,]+)", specifier)
    return " and ".join(
        f'python{"_full" if version.count(".") > 1 else ""}_version {sign} "{version}"'
        for sign, version in clauses
    )
