"""Finds the imports that nothing provides. What the disk leaves in doubt, the target settles."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from envdoctor import (
    OLDEST_SUPPORTED,
    Children,
    Interpreter,
    Site,
    child_script,
    names_in,
    text_or_empty,
)
from envdoctor.native import Importer
from envdoctor.source import Certainty, Finder, Import, Module, Source, providers_of

# Signs that a package has submodules that are not files of its own.
_MAKES_MODULES = ("sys.modules", "__path__", "meta_path", "declare_namespace")
_CODE = (".py", ".pyc", ".so", ".pyd", ".dll")
_LONGEST_TRIAL = 20.0


class Absent(NamedTuple):
    name: str
    """The first part that is not there: `a.b` for `import a.b.c`."""
    imports: list[Import]
    parent: Module | None


class AbsentModuleSearch(NamedTuple):
    source: Source
    interpreter: Interpreter
    site: Site
    importer: Importer
    children: Children

    def find(self, known: list[str]) -> tuple[list[Absent], list[str]]:
        """Those certain to be imported, less the `known` ones, and the names of optional ones."""
        suspects: dict[str, Absent] = {}
        for statement in self.source.imports:
            if statement.certainty > Certainty.GUARDED and not any(map(statement.is_of, known)):
                for name, parent in self._gaps(statement):
                    suspects.setdefault(name, Absent(name, [], parent)).imports.append(statement)
        found = [
            suspect for suspect in suspects.values() if not self._an_editable_names(suspect.name)
        ]
        certain = [absent for absent in found if absent.imports[0].certain]
        hooked = self._provided_by_hooks([absent.name for absent in certain if not absent.parent])
        optional = [
            absent.name for absent in found if not absent.parent and not absent.imports[0].certain
        ]
        return [e for e in certain if e.name not in hooked and self._is_confirmed(e)], optional

    def _gaps(self, statement: Import) -> Iterator[tuple[str, Module | None]]:
        top = statement.found
        if statement.top_level == "__main__":
            return
        if top is None or (top.kind == "namespace" and _is_only_data(top, statement)):
            yield statement.top_level, None
            return
        chain = self.source.finder.descend(top, statement.module)
        parent, parts = chain[-1], statement.module.split(".")
        if parent.name == statement.module:
            # A package can have any attribute, but a namespace has only its submodules.
            members = [n for n in statement.names if parent.kind == "namespace" and n != "*"]
            members += (n for n in statement.names if self._is_only_a_build(statement, parent, n))
            wanted = [f"{parent.name}.{name}" for name in members]
            gaps = [name for name in wanted if not self.source.finder.search(name, parent.folders)]
        else:
            gaps = [".".join(parts[: len(chain) + 1])]
        yield from ((name, parent) for name in gaps if not _may_be_made(name, chain, statement.own))

    def _is_only_a_build(self, statement: Import, package: Module, name: str) -> bool:
        """Returns whether nothing but an extension module could be the project's `name`."""
        if not statement.own or package.kind != "package":
            return False
        if not builds_of(name, package.folders, self.source.finder):
            return False
        binds = rf"(?m)^\s*{name}\s*[:=]|\b(as|def|class) +{name}\b|__getattr__|import \*"
        return not re.search(binds, text_or_empty(package.code))

    def _an_editable_names(self, name: str) -> bool:
        """Asking such a hook could start a build, so one that quotes the name is believed."""
        top = self.source.finder.find(name.partition(".")[0])
        quoted = rf"""['"]{re.escape(name.partition(".")[0])}['".]"""
        for text in map(text_or_empty, self.source.finder.hook_files()):
            # The finder has read setuptools' table, and knows better unless it is a namespace.
            understood = "\nMAPPING" in text and not (top and top.kind == "namespace")
            dotted = f"'{name}." in text or ("." in name and f"'{name}'" in text)
            if (not understood or dotted) and re.search(quoted, text):
                return True
        return False

    def _provided_by_hooks(self, names: list[str]) -> list[str]:
        listings = (self.site.listings[folder] for folder in self.site.folders)
        can_hook = any(
            n.endswith((".pth", "customize.py")) for listing in listings for n in listing
        )
        if not names or not can_hook or self.interpreter.version < OLDEST_SUPPORTED:
            return []
        answers = self.interpreter.run(self.children, child_script("find_modules"), *names).answers
        return list(answers[-1]) if answers else []

    def _is_confirmed(self, absent: Absent) -> bool:
        first = absent.imports[0]
        if absent.parent is None:
            return True
        if first.own:
            return not self.source.unknown_path_edit
        timeout = min(_LONGEST_TRIAL, self.children.seconds_left / 2)
        return self.importer.try_import(absent.name, timeout=timeout).missing == absent.name


def builds_of(name: str, folders: Iterable[str], finder: Finder) -> list[str]:
    """Returns the paths of the extension modules of this name, whichever Python they are for."""
    return [
        os.path.join(folder, entry)
        for folder in folders
        if name in finder.stems(folder)
        for entry in finder.listing(folder)
        if entry.startswith(f"{name}.") and entry.endswith((".so", ".pyd"))
    ]


def _may_be_made(name: str, chain: list[Module], own: bool) -> bool:
    """As `six.moves` and `tensorflow.keras` are, while their package is imported."""
    if chain[-1].kind != "namespace" and not chain[-1].code.endswith(".py"):
        return True
    texts = [text_or_empty(module.code) for module in chain if module.code.endswith(".py")]
    word = rf"\b{re.escape(name.rpartition('.')[2])}\b"
    makers = (text for text in texts if any(sign in text for sign in _MAKES_MODULES))
    return any(own or re.search(word, text) for text in makers)


def _is_only_data(namespace: Module, statement: Import) -> bool:
    """A folder of logs called `wandb` imports without complaint, and then has nothing in it."""
    entries = [name for folder in namespace.folders for name in names_in(folder)]
    asked = statement.module.split(".")[1:2] or statement.names
    has_code = any(name.endswith(_CODE) or name in asked for name in entries) or any(
        os.path.exists(os.path.join(namespace.path, name, "__init__.py")) for name in entries
    )
    # In site-packages, it must be what an uninstalled package left.
    is_bare = statement.own or not set(entries) - {"__pycache__"}
    return not has_code and is_bare and bool(providers_of(namespace.name))
