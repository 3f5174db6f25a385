"""Which Pythons the releases of the large compiled projects have wheels for."""

from envdoctor.base.specs import can_be_met
from envdoctor.knowledge import table


def known_pythons() -> list[str]:
    """Returns the minor versions in the table, the newest first."""
    return list(reversed(table("wheels")["numpy"]))


def pythons_with_wheels(name: str, *specifiers: str) -> list[str]:
    """Returns those of `known_pythons` with a wheel in this range; none for an unknown project."""
    ranges = table("wheels").get(name, {})
    return [python for python in reversed(ranges) if can_be_met(ranges[python], *specifiers)]
