from collections.abc import Iterator
from typing import NamedTuple

from envdoctor import (
    Finding,
    Fix,
    Interpreter,
    Recorded,
    Result,
    Settings,
    Summary,
    System,
    check,
    dotted,
    error,
    listed,
    note,
    shell,
    warning,
)
from envdoctor_checks.build.tools.build_tools import Obstacle, Obstacles, Toolbox, absence
from envdoctor_checks.build.tools.system_packages import SYSTEM_PACKAGES

_NEEDED_FOR = {
    "mysql_config": "building mysqlclient",
    "pg_config": "building psycopg2",
    "compiler": "source builds and torch.compile",
    "Python.h": "source builds and torch.compile",
}


@check("build.tools")
def tools_are_there(
    settings: Settings,
    toolbox: Toolbox,
    system: System,
    interpreter: Interpreter | None,
    obstacles: Obstacles | None,
) -> Iterator[Result]:
    """Is what a source build needs there (`mysql_config`, `pg_config`, compiler, headers)?

    A missing tool is an error when a main requirement of the project is not installed yet and pip
    would need the tool to build it, and a warning when only an installed package lacks that
    requirement. The fix installs the tool and then the requirement. Otherwise a missing tool is a
    note, and the tools that are there are named in the summary.

    The tool is the one that the release pip would pick really calls. mysqlclient asks pkg-config
    from 2.2 on (unless MYSQLCLIENT_CFLAGS and MYSQLCLIENT_LDFLAGS are set), mysql_config or
    mariadb_config from 1.4.3, and mysql_config before that. psycopg2, psycopg-c, mariadb, PyAudio,
    pycairo, python-ldap and uWSGI are known too, and a `git+` requirement needs git.

    No index is asked, so another project that lacks a wheel for this Python is not noticed, and
    neither is a wheel on a private index. Windows is skipped.
    """
    present = {tool: path for tool, path in toolbox.found.items() if path}
    states = [f"{path.name} found" for path in present.values()]
    mysql = present.get("mysql_config")
    yield Summary(", ".join([f"mysql_config is {mysql or 'missing'}", *states[bool(mysql) :]]))
    yield Recorded("build tools", {t: str(p or "missing") for t, p in toolbox.found.items()})
    provider = _Provider(toolbox, system, interpreter)
    blocking: dict[str, list[Obstacle]] = {}
    for obstacle in obstacles.found if obstacles else ():
        blocking.setdefault(obstacle.tool, []).append(obstacle)
    fixes = {tool: provider.fix(tool, list(blocking)) for tool in blocking}
    cure = _whole_cure(list(fixes.values()), obstacles.installs) if obstacles else None
    for tool, found in blocking.items():
        finding, fix = _blocked(found, settings, toolbox), fixes[tool]
        if cure:
            names = [each.demand.spec.name for each in found]
            effects = [f"{kind}:{name}" for name in names for kind in ("missing", "version")]
            finding, fix = finding._replace(explains=tuple(effects)), cure
        yield finding._replace(fixes=(fix, *finding.fixes))
    for tool in toolbox.found:
        if tool not in present and tool not in blocking:
            yield note(
                f"{absence(tool, toolbox)}: that only matters for {_NEEDED_FOR[tool]}",
                subject=tool,
                fixes=[provider.fix(tool, [tool])],
            )


def _blocked(found: list[Obstacle], settings: Settings, toolbox: Toolbox) -> Finding:
    first = found[0]
    evidence = [each.demand.wish(settings.working_folder) for each in found[:5]]
    if first.tool == "mysql_config" and "pkg-config" in first.lack:
        state = toolbox.found["mysql_config"] or "not on PATH either"
        evidence.append(f"mysql_config, which releases before 2.2 call instead, is {state}")
    fixes = [Fix(f"Or require {first.instead}, which comes built")] if first.instead else []
    names = listed([each.demand.spec.name for each in found])
    is_main = any(each.demand.weight == "error" for each in found)
    who = "the project" if any(each.demand.line for each in found) else "an installed package"
    message = f"pip cannot build {names}, which {who} requires: {first.lack}"
    report = error if is_main else warning
    return report(message, subject=first.tool, evidence=evidence, fixes=fixes)


def _whole_cure(tools: list[Fix], installs: tuple[Fix, ...]) -> Fix | None:
    """The tools and then the builds, so a missing requirement needs no finding of its own."""
    steps = list(dict.fromkeys([*tools, *installs]))
    if not installs or any(not each.command or each.replaces_framework for each in steps):
        return None
    first, *rest = (each.description for each in steps)
    description = ", then ".join([first, *(each[0].lower() + each[1:] for each in rest)])
    return Fix(description, shell.chain(*(each.command or "" for each in steps)))


class _Provider(NamedTuple):
    toolbox: Toolbox
    system: System
    interpreter: Interpreter | None

    def fix(self, tool: str, tools: list[str]) -> Fix:
        """One command installs the system's packages for all `tools`: a build needs them all."""
        if own := self._without_packages(tool):
            return own
        family = self.system.family or ""
        packaged = (each for each in tools if not self._without_packages(each))
        names = " ".join(SYSTEM_PACKAGES[each].get(family, "") for each in packaged)
        version = dotted(self.interpreter.version[:2]) if self.interpreter else "3"
        packages = " ".join(dict.fromkeys(names.format(version=version).split()))
        if command := SYSTEM_PACKAGES[tool].get(family) and self.system.install({family: packages}):
            return Fix(f"Install {packages}", command)
        return Fix(f"Install {tool} with its development files")

    def _without_packages(self, tool: str) -> Fix | None:
        if tool == "compiler" and self.toolbox.named_compiler:
            return Fix("Let builds use the usual compiler", shell.unset_variable("CC"))
        if tool == "compiler" and self.system.kind == "macos":
            return Fix("Install Apple's command line tools", "xcode-select --install")
        systems_python = self.interpreter and str(self.interpreter.base_prefix) == "/usr"
        if tool == "Python.h" and not systems_python:
            return Fix("Install this Python again: its include folder is part of it")
        return None
