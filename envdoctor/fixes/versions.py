"""Fixes for packages whose releases do not fit together."""

from envdoctor import knowledge
from envdoctor.base.text import dotted, listed, version_numbers
from envdoctor.model.distribution import Distribution
from envdoctor.model.findings import Fix, wish
from envdoctor.model.wishes import Install


def for_numpy_1_builds(failing: list[Distribution], python: tuple[int, ...]) -> list[Fix]:
    table = knowledge.table("compatibility")
    back = wish("Go back to NumPy 1, which runs modules built for either", Install("numpy<2"))
    forward = upgrade(failing, " to a build for NumPy 2", table["numpy_2_since"])
    if python >= version_numbers(table["numpy"]["no_wheels_from_python"]):
        return [forward, Fix(f"{back.description}, with an older Python, for which it has wheels")]
    return [back, forward]


def upgrade(
    failing: list[Distribution], goal: str = "", since: dict[str, str] | None = None
) -> Fix:
    """Returns the fix. It asks for the first good release in `since`, or else any newer one."""
    installed = [package for package in failing if package.installer != "hand"]
    wishes = []
    for package in installed:
        first = (since or {}).get(package.name, "0")
        is_behind = package.release < version_numbers(first)
        bound = f">={first}" if is_behind else f">{dotted(package.release) or 0}"
        wishes.append(Install(package.name + bound))
    titles = listed([package.title for package in installed])
    return wish(f"Upgrade {titles}{goal}", *wishes) if wishes else Fix("Build it again")
