"""Finds the calls that need a package which their own package does not require."""

from pathlib import Path
from typing import NamedTuple

from envdoctor import (
    Distribution,
    Finding,
    Install,
    Packages,
    error,
    load_table,
    version_numbers,
    warning,
    wish,
)
from envdoctor.facts.source.uses import references_in
from envdoctor.source import Certainty, Source, Use


class UnmetCall(NamedTuple):
    call: Use
    quote: str
    package: Distribution
    needs: str


def unmet_calls(source: Source, packages: Packages) -> list[UnmetCall]:
    """Returns the most certain call for each package that is needed and missing."""
    found = []
    for row in load_table(Path(__file__).with_name("call_needs.toml"))["call"]:
        package, names = packages.get(row["project"]), row["names"].split()
        if not package or row["beside"] not in packages or source.finder.find(row["needs"]):
            continue
        if version_numbers(package.version) < version_numbers(row["since"]):
            continue
        calls = [
            UnmetCall(call, source.quote(file.path, call.line), package, row["needs"])
            for file in source.files.values()
            if any(name in file.text for name in names)
            for call in references_in(file).calls
            if call.is_of(row["project"]) and call.name.rpartition(".")[2] in names
            if call.certainty > Certainty.GUARDED
        ]
        found += sorted(calls, key=lambda unmet: -unmet.call.certainty)[:1]
    return found


def unmet_call_finding(unmet: UnmetCall, has_script: bool) -> Finding:
    call, quote, package, needs = unmet
    return (error if has_script and call.certainty == Certainty.CERTAIN else warning)(
        f"{call.place} calls {call.name}, for which {package.title} {package.version} needs "
        f"`{needs}`, which is not installed",
        subject=needs,
        evidence=[quote],
        fixes=[wish(f"Install {needs}", Install(needs))],
        symptom_of=[f"missing:{needs}"],
    )
