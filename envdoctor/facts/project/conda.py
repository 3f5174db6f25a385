"""Reads conda's environment files, with their pip section."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import yaml

from envdoctor.base.conda_files import LARGEST_YAML
from envdoctor.base.specs import LONGEST_REQUIREMENT, Spec, satisfies
from envdoctor.facts.project.collector import Collector
from envdoctor.facts.project.model import CondaFile, ProjectRequirement, Role
from envdoctor.facts.project.pip_files import PipFiles
from envdoctor.knowledge.project_names import name_on_pypi

_PLATFORMS = {"linux": ("linux", "unix"), "darwin": ("osx", "unix"), "win32": ("win",)}


def read_environment(collector: Collector, file: Path, role: Role) -> None:
    text = collector.text_of(file, limit=LARGEST_YAML)
    try:
        # Nodes keep their lines, leave `3.10` a string and do not expand aliases.
        document = yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as failure:
        mark = getattr(failure, "problem_mark", None)
        where = f" (line {mark.line + 1})" if mark else ""
        why = getattr(failure, "problem", None) or getattr(failure, "reason", "it is too deep")
        collector.give_up(file, f"does not parse as YAML: {why}{where}")
        return
    fields = dict(_fields(document))
    entries = fields.get("dependencies")
    if not isinstance(entries, yaml.SequenceNode):
        # Other tools have files of such names too.
        is_condas = file.stem.lower() == "environment"
        if is_condas and ((entries and entries.value) or (document and not fields)):
            collector.give_up(file, "does not parse: it must have a list of dependencies")
        return
    name, channels = "".join(_strings(fields.get("name"))), _strings(fields.get("channels"))
    collector.conda_files.append(CondaFile(file, name, channels))
    _read_entries(collector, file, role, entries, text.split("\n"))


def _read_entries(
    collector: Collector, file: Path, role: Role, entries: yaml.SequenceNode, lines: list[str]
) -> None:
    pip = PipFiles(collector, file, role)
    for entry in dict.fromkeys(entries.value):
        line = min(entry.start_mark.line + 1, len(lines))
        for key, section in _fields(entry):
            for item in (
                section.value if key == "pip" and isinstance(section, yaml.SequenceNode) else ()
            ):
                if isinstance(item, yaml.ScalarNode):
                    pip.read_line(item.value.strip(), file, item.start_mark.line + 1)
                else:
                    collector.reject(file, item.start_mark.line + 1, "not a string")
        if isinstance(entry, yaml.MappingNode) or not _is_selected(lines[line - 1]):
            continue
        parsed = conda_spec(entry.value) if isinstance(entry, yaml.ScalarNode) else None
        if parsed:
            collector.add(ProjectRequirement(parsed[1], file, line, role, file, False, parsed[0]))
        else:
            collector.reject(file, line, lines[line - 1].strip())


def conda_spec(text: str) -> tuple[str, Spec] | None:
    """The conda name and its PyPI form, from `channel::name=version=build` and the like."""
    text = " ".join(text[:LONGEST_REQUIREMENT].rpartition("::")[2].partition("[")[0].split())
    found = re.fullmatch(r"([\w.-]+)((?:[ <>=!~].*)?)", text)
    if not found:
        return None
    name, rest = found[1].lower(), re.sub(r"(?<=[<>=,|]) | (?=[,|<>!])", "", found[2].strip())
    version, *build = re.split(r"(?<=[\w*])[ =]", rest)
    if build and version.startswith("=") and not version.startswith("=="):
        version = "=" + version  # with a build string, `=1.2` is exact
    choices = [",".join(filter(None, map(_clause, c.split(",")))) for c in version.split("|")]
    specifier = "||".join(choices) if all(choices) else ""
    # Versions such as openssl's 1.1.1w have no PEP 440 form: any version will do.
    specifier = "" if satisfies("0", specifier) is None else specifier
    return name, Spec(name_on_pypi(name), specifier)


def _clause(clause: str) -> str:
    version = clause.lstrip("<>=!~")
    sign, number = clause[: len(clause) - len(version)], version.rstrip(".*")
    if not number:
        return ""
    is_prefix = sign == "=" or (version.endswith("*") and sign in ("", "==", "!="))
    wildcard = ".*" if is_prefix and number.replace(".", "").isdigit() else ""
    return ("==" if sign in ("", "=") else sign) + number + wildcard


def _fields(node: yaml.Node | None) -> Iterator[tuple[str, yaml.Node]]:
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        if isinstance(key, yaml.ScalarNode):
            yield key.value, value


def _strings(node: yaml.Node | None) -> tuple[str, ...]:
    nodes = node.value if isinstance(node, yaml.SequenceNode) else [node]
    return tuple(item.value for item in nodes if isinstance(item, yaml.ScalarNode))


def _is_selected(line: str) -> bool:
    """conda-lock's `# [linux]`. One that is not understood leaves the entry out."""
    selector = re.search(r"# ?\[([\w ]+)\]$", line.rstrip())
    return not selector or selector[1] in _PLATFORMS.get(sys.platform, ())
