"""Reads pyproject.toml: PEP 621's tables, dependency groups and Poetry's tables."""

from pathlib import Path
from typing import Any

from envdoctor.base.files import parse_toml
from envdoctor.base.specs import Spec, parse_spec, satisfies
from envdoctor.base.text import canonical_name
from envdoctor.facts.project.collector import Collector
from envdoctor.facts.project.model import ProjectRequirement, Role


def read_pyproject(collector: Collector, file: Path) -> None:
    text = collector.text_of(file)
    try:
        document = parse_toml(text)
    except ValueError as failure:
        collector.complain(file, f"does not parse as TOML: {failure}")
        return
    _Pyproject(collector, file, text, document).read()


class _Pyproject:
    def __init__(
        self, collector: Collector, file: Path, text: str, document: dict[str, Any]
    ) -> None:
        self._collector, self._file, self._text, self._document = collector, file, text, document
        self._own_name = canonical_name(self._value(str, "project", "name"))
        self._position, self._line = 0, 1
        self._searches_left = 100
        overrides = map(str, self._value(list, "tool", "uv", "override-dependencies"))
        self._overridden = {spec.name for spec in map(parse_spec, overrides) if spec}

    def read(self) -> None:
        if (python := self._value(str, "project", "requires-python")) and self._is_range(python):
            self._add(Spec("python", python.replace(" ", "")), "requires-python", "main")
        self._read_list("main", "project", "dependencies")
        self._read_dynamic()
        for table in (("project", "optional-dependencies"), ("dependency-groups",)):
            for group in self._value(dict, *table):
                self._read_list("optional", *table, group)
        self._read_list("optional", "tool", "uv", "dev-dependencies")
        self._read_indexes()
        # Beside PEP 621's list, Poetry's table only adds details to it.
        self._read_poetry("optional" if self._value(list, "project", "dependencies") else "main")
        self._read_poetry("optional", "dev-dependencies")
        for group in self._value(dict, "tool", "poetry", "group"):
            self._read_poetry(
                "main" if group == "main" else "optional", "group", group, "dependencies"
            )

    def _read_dynamic(self) -> None:
        named = self._value(dict, "tool", "setuptools", "dynamic", "dependencies").get("file", [])
        for name in named if isinstance(named, list) else [named]:
            from envdoctor.facts.project.pip_files import PipFiles

            if isinstance(name, str) and name.isprintable():
                PipFiles(self._collector, self._file.parent / name, "main").read_root()

    def _read_indexes(self) -> None:
        sources = self._value(dict, "tool", "uv", "sources").values()
        named = [source.get("index") for source in sources if isinstance(source, dict)]
        if sources:
            self._collector.with_options.add(self._file)
        for keys in (("tool", "uv", "index"), ("tool", "poetry", "source")):
            for index in self._value(list, *keys):
                url = index.get("url") if isinstance(index, dict) else None
                if isinstance(url, str) and (
                    not index.get("explicit") or index.get("name") in named
                ):
                    self._collector.add_index_option(self._file, "--extra-index-url", url)

    def _is_range(self, specifier: str) -> bool:
        valid = satisfies("0", specifier) is not None
        if not valid:
            self._collector.reject(self._file, self._line_of("requires-python"), specifier)
        return valid

    def _read_list(self, role: Role, *keys: str) -> None:
        for entry in self._value(list, *keys):
            # PDM writes `-e PATH` in dependency groups.
            if (isinstance(entry, dict) and "include-group" in entry) or str(entry)[:3] == "-e ":
                continue
            spec = parse_spec(entry) if isinstance(entry, str) else None
            if spec:
                self._add(self._with_uv_source(spec), entry, role)
            else:
                self._collector.reject(self._file, self._line_of(str(entry)), entry)

    def _with_uv_source(self, spec: Spec) -> Spec:
        """A project that uv takes from elsewhere may be a stranger's on the index."""
        sources = self._value(dict, "tool", "uv", "sources")
        source = next((v for name, v in sources.items() if canonical_name(name) == spec.name), None)
        choices = source if isinstance(source, list) else [source]
        elsewhere = any(isinstance(choice, dict) and "index" not in choice for choice in choices)
        return spec._replace(url="tool.uv.sources") if elsewhere else spec

    def _read_poetry(self, role: Role, *keys: str) -> None:
        for name, entry in self._value(dict, "tool", "poetry", *keys or ["dependencies"]).items():
            from envdoctor.facts.project.poetry import poetry_spec

            for choice in entry if isinstance(entry, list) else [entry]:
                spec = poetry_spec(name, choice)
                optional = isinstance(choice, dict) and choice.get("optional")
                if spec:
                    self._add(spec, f"\n{name} ", "optional" if optional else role)
                else:
                    self._collector.reject(
                        self._file, self._line_of(f"\n{name}"), f"{name} = {choice}"
                    )

    def _add(self, spec: Spec, written: str, role: Role) -> None:
        if spec.name != self._own_name:  # an extra may name the project's other extras
            line = self._line_of(written)
            spec = spec._replace(specifier="") if spec.name in self._overridden else spec
            self._collector.add(ProjectRequirement(spec, self._file, line, role, self._file))

    def _value(self, kind: type, *keys: str) -> Any:
        """An empty `kind` for what is absent or, with a problem noted, of another type."""
        value: Any = self._document
        for depth, key in enumerate(keys, 1):
            if key not in value:
                return kind()
            value, expected = value[key], kind if depth == len(keys) else dict
            if not isinstance(value, expected):
                word = {"dict": "table", "list": "list", "str": "string"}[expected.__name__]
                reason = f"does not parse: {'.'.join(keys[:depth])} must be a {word}"
                self._collector.complain(self._file, reason)
                return kind()
        return value

    def _line_of(self, written: str) -> int:
        """TOML parsers keep no positions, so this looks for the text, onwards from the last."""
        if not self._searches_left:
            return self._line
        bare = written.partition('"')[0].partition("'")[0]
        forms = (f'"{written}"', f"'{written}'", bare, bare.rstrip())
        starts = ((form, start) for form in forms for start in (self._position, 0))
        for form, start in starts:
            if (at := self._text.find(form, start)) >= 0:
                self._line = (self._line if start else 1) + self._text.count("\n", start, at + 1)
                self._position = at + 1
                break
            self._searches_left -= len(self._text) > 100_000 and self._searches_left > 0
        return self._line
