"""Doubts raised by versions, and by the first few lines of a package's source."""

import re
from collections.abc import Iterator

from envdoctor.base.files import Unreadable, read_bytes
from envdoctor.base.specs import satisfies
from envdoctor.base.text import version_numbers
from envdoctor.facts.imports.suspicion import Suspicion, knowledge
from envdoctor.facts.native.binaries import TEST_FOLDERS, module_name
from envdoctor.facts.packages.file_lists import FileLists
from envdoctor.facts.packages.installed import Packages
from envdoctor.facts.python.interpreter import Interpreter
from envdoctor.facts.python.site import Site
from envdoctor.model.distribution import Distribution

_OLD_CODE_SIGNS = ("Descriptors cannot",)
_NEW_CODE_SIGNS = ("'runtime_version'", "'builder'", "Gencode/Runtime", "gencode")
_MOST_FILES_FOLLOWED = 16
_SHORT_RECORD = 4096
_LARGEST_SOURCE = 1 << 20


def known_pairs(packages: Packages) -> Iterator[Suspicion]:
    for name, row in knowledge("pairs").items():
        package, other = packages.get(row["package"][0]), packages.get(row["beside"][0])
        if not package or not other or row.get("unless", "-") in packages:
            continue
        if satisfies(package.version, row["package"][1]) and satisfies(
            other.version, row["beside"][1]
        ):
            yield Suspicion("pair", package, "", name, tuple(row["signs"]), row.get("module", ""))


def generated_protobuf_code(packages: Packages, lists: FileLists) -> Iterator[Suspicion]:
    protobuf = packages.get("protobuf")
    if protobuf is None:
        return
    for package in packages:
        text = lists.of(package).text
        wishes = [
            requirement for requirement in package.requires if requirement.startswith("protobuf")
        ]
        is_optional = bool(wishes) and all("extra" in wish for wish in wishes)
        if package is protobuf or is_optional or "_pb2.py," not in text:
            continue
        # The first and the last, since some ship one set of files for each protobuf.
        ends = (text.find("_pb2.py,"), text.rfind("_pb2.py,"))
        files = [text[text.rfind("\n", 0, end) + 1 : end + len("_pb2.py")] for end in ends]
        needs = [_protobuf_needed(_source(package, file), protobuf.release) for file in files]
        if all(needs) and "/tests/" not in files[0]:
            signs = _OLD_CODE_SIGNS if needs[0].startswith("<") else _NEW_CODE_SIGNS
            yield Suspicion("protobuf", package, files[0], needs[0], signs, module_name(files[0]))


def _protobuf_needed(code: bytes, installed: tuple[int, ...]) -> str:
    """The specifier that the installed protobuf fails, or nothing."""
    if b"_descriptor.FileDescriptor(" in code:
        return "<3.21" if installed >= (4,) else ""
    if b"import runtime_version" in code:
        stated = re.search(rb"Protobuf Python Version: ([\d.]+)", code)
        generator = stated[1].decode() if stated else "5.26"
        return f">={generator}" if installed < version_numbers(generator) else ""
    return ">=3.20.2" if installed < (3, 20) and b"import builder" in code else ""


def imports_of_removed_modules(
    packages: Packages, lists: FileLists, site: Site, interpreter: Interpreter
) -> Iterator[Suspicion]:
    present = {name for names in site.listings.values() for name in names}
    gone = [
        name
        for name, row in knowledge("removed").items()
        if interpreter.version >= version_numbers(row.get("python", "0"))
        and present.isdisjoint((name, f"{name}.py", row.get("shim")))
    ]
    known = knowledge("imports_removed")
    for package in packages if gone else ():
        row = known.get(package.name)
        if row and row["imports"] in gone and satisfies(package.version, row["versions"]):
            yield _of_removed(package, "", row["imports"], row.get("module", ""))
        else:
            yield from _importing_at_the_top(package, lists, gone)


def _importing_at_the_top(
    package: Distribution, lists: FileLists, gone: list[str]
) -> Iterator[Suspicion]:
    # This metadata version came in late 2024, so a large package with it has met current
    # Pythons. A small one may be an old source release that pip built today.
    head = package.metadata[:21] if isinstance(package.metadata, bytes) else b""
    listing = lists.of(package).text
    is_recent = head >= b"Metadata-Version: 2.4" and len(listing) > _SHORT_RECORD
    most = 1 if is_recent else _MOST_FILES_FOLLOWED
    statement = rb"\n(?:import|from) (%s)\b" % "|".join(gone).encode()
    for top_level in sorted(lists.of(package).top_levels - TEST_FOLDERS)[:3]:
        for file, code in _first_sources(package, top_level, listing, most):
            if found := re.search(statement, b"\n" + code):
                yield _of_removed(package, file, found[1].decode(), "")
                return


def _first_sources(
    package: Distribution, top_level: str, listing: str, most: int
) -> Iterator[tuple[str, bytes]]:
    """What `import top_level` runs first, then the package's own modules that these import."""
    modules = [top_level]
    for path in modules:
        file = f"{path}/__init__.py"
        if f"{file}," not in listing and (listing or not _source(package, file)):
            file = f"{path}.py"
        code = _source(package, file)
        yield file, code
        if len(modules) < most:
            fresh = (each for each in _own_imports(code, file) if each not in modules)
            modules += list(dict.fromkeys(fresh))[: most - len(modules)]


def _own_imports(code: bytes, file: str) -> Iterator[str]:
    """As paths without an ending. Only unindented ones, which nothing guards."""
    folder, top_level = file.rpartition("/")[0], file.partition("/")[0]
    statement = r"\n(?:from \. import (\w+)|(?:from|import) (\w*)\.(\w[\w.]*))"
    for sibling, first, rest in re.findall(statement, "\n" + code.decode("latin-1")):
        if first in ("", top_level):
            yield f"{first or folder}/{sibling or rest.replace('.', '/')}"


def _of_removed(package: Distribution, file: str, name: str, module: str) -> Suspicion:
    return Suspicion("removed", package, file, name, (f"No module named '{name}'",), module)


def _source(package: Distribution, relative: str) -> bytes:
    try:
        return read_bytes(f"{package.location}/{relative}", _LARGEST_SOURCE)
    except Unreadable:
        return b""
