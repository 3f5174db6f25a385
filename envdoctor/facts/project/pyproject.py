"""Reads pyproject.toml: PEP 621's tables, dependency groups, and uv's and Poetry's tables."""

from pathlib import Path

from envdoctor.base.specs import Spec, parse_spec, satisfies
from envdoctor.base.text import canonical_name
from envdoctor.facts.project.collector import Collector
from envdoctor.facts.project.indexes import PYPI, tie_to_index
from envdoctor.facts.project.model import ProjectRequirement, Role
from envdoctor.facts.project.toml_file import TomlFile


def read_pyproject(collector: Collector, file: Path) -> None:
    _Pyproject(collector, TomlFile(collector, file, collector.text_of(file))).read()


def read_script_metadata(collector: Collector, toml: TomlFile) -> None:
    """Reads the content of a PEP 723 block, which takes its keys from pyproject.toml."""
    _Pyproject(collector, toml).read_main()


class _Pyproject:
    def __init__(self, collector: Collector, toml: TomlFile) -> None:
        self._collector, self._file = collector, toml.file
        self._value, self._line_of = toml.value, toml.line_of
        self._own_name = canonical_name(self._value(str, "project", "name"))
        overrides = map(str, self._value(list, "tool", "uv", "override-dependencies"))
        self._overridden = {spec.name for spec in map(parse_spec, overrides) if spec}

    def read_main(self, *table: str) -> None:
        if (python := self._value(str, *table, "requires-python")) and self._is_range(python):
            self._add(Spec("python", python.replace(" ", "")), "requires-python", "main")
        self._read_list("main", *table, "dependencies")
        self._read_indexes()

    def read(self) -> None:
        self.read_main("project")
        self._read_dynamic()
        for table in (("project", "optional-dependencies"), ("dependency-groups",)):
            for group in self._value(dict, *table):
                self._read_list("optional", *table, group)
        self._read_list("optional", "tool", "uv", "dev-dependencies")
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
        for choice in choices:
            self._tie_to_index(spec.name, choice, "index", "tool", "uv", "index")
        elsewhere = any(isinstance(choice, dict) and "index" not in choice for choice in choices)
        return spec._replace(url="tool.uv.sources") if elsewhere else spec

    def _tie_to_index(self, name: str, entry: object, key: str, *indexes: str) -> None:
        """`entry[key]` may name one of the indexes that are listed under these keys."""
        if isinstance(entry, dict) and key in entry:
            for index in self._value(list, *indexes):
                if isinstance(index, dict) and index.get("name") == entry[key]:
                    url = str(index.get("url", PYPI))
                    tie_to_index(self._collector, self._file, name, url)

    def _read_poetry(self, role: Role, *keys: str) -> None:
        for name, entry in self._value(dict, "tool", "poetry", *keys or ["dependencies"]).items():
            from envdoctor.facts.project.poetry import poetry_spec

            for choice in entry if isinstance(entry, list) else [entry]:
                spec = poetry_spec(name, choice)
                optional = isinstance(choice, dict) and choice.get("optional")
                if spec:
                    self._tie_to_index(spec.name, choice, "source", "tool", "poetry", "source")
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
