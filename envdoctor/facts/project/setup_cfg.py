"""Reads setup.cfg: https://setuptools.pypa.io/en/latest/userguide/declarative_config.html"""

import configparser
import re
from pathlib import Path

from envdoctor.base.specs import Spec, parse_spec, satisfies
from envdoctor.base.text import canonical_name
from envdoctor.facts.project.collector import Collector
from envdoctor.facts.project.model import ProjectRequirement, Role
from envdoctor.facts.project.pip_files import PipFiles, logical_lines


def read_setup_cfg(collector: Collector, file: Path) -> None:
    text = collector.text_of(file)
    if not re.search(r"(?m)^[ \t]*\[options", text):  # it only holds other tools' settings
        return
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text)
    except (configparser.Error, AttributeError) as failure:  # the latter after a line with no key
        errors = getattr(failure, "errors", None)
        line = errors[0][0] if errors else getattr(failure, "lineno", None)
        where = f": line {line} is no section or setting" if line else ""
        collector.give_up(file, f"does not parse{where}")
        return
    _SetupCfg(collector, file, text, parser).read()


class _SetupCfg:
    def __init__(
        self, collector: Collector, file: Path, text: str, parser: configparser.ConfigParser
    ) -> None:
        self._collector, self._file, self._parser = collector, file, parser
        self._own_name = canonical_name(parser.get("metadata", "name", fallback=""))
        self._lines: dict[str, int] = {}
        start = re.search(r"(?m)^[ \t]*\[options", text)
        skipped = text.count("\n", 0, start.start() if start else 0)
        for number, line in logical_lines(text):
            value = line.partition("=")[2]
            for written in (line, value, *value.split(";")) if number > skipped else ():
                self._lines.setdefault(written.strip(), number)

    def read(self) -> None:
        options = {key.replace("-", "_"): value for key, value in self._section("options").items()}
        for _, python in logical_lines(options.get("python_requires", "").replace("\n", "")):
            valid = satisfies("0", python) is not None
            self._add(Spec("python", python.replace(" ", "")) if valid else None, python, "main")
        if not self._collector.has_main("setup.py"):  # setup()'s own argument wins
            self._read_list(options.get("install_requires", ""), "main")
        for entries in self._section("options.extras_require").values():
            self._read_list(entries, "optional")

    def _section(self, name: str) -> dict[str, str]:
        return dict(self._parser[name]) if self._parser.has_section(name) else {}

    def _read_list(self, value: str, role: Role) -> None:
        if value.strip().startswith("file:"):
            for name in value.strip().removeprefix("file:").split(","):
                if name.strip() and name.strip().isprintable():
                    PipFiles(self._collector, self._file.parent / name.strip(), role).read_root()
            return
        entries = [entry for _, entry in logical_lines(value)]
        if "\n" not in value and entries and not parse_spec(entries[0]):
            entries = [entry.strip() for entry in entries[0].split(";") if entry.strip()]
        for entry in entries:
            if "%(" not in entry:
                self._add(parse_spec(entry), entry, role)
            elif role == "main":  # an extra that names another one adds nothing new
                self._collector.skip(
                    f"what {self._file.name}'s install_requires takes from %(...)s"
                )

    def _add(self, spec: Spec | None, written: str, role: Role) -> None:
        line = self._lines.get(written, 1)
        if not spec:
            self._collector.reject(self._file, line, written)
        elif spec.name != self._own_name:
            self._collector.add(ProjectRequirement(spec, self._file, line, role, self._file))
