"""Generated protobuf code that is too old or too new for the installed protobuf."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from envdoctor.base.files import text_or_empty
from envdoctor.base.text import version_numbers
from envdoctor.facts.imports.suspicion import Suspicion, by_signs, only
from envdoctor.facts.native.binaries import module_name
from envdoctor.facts.packages.file_lists import FileLists
from envdoctor.facts.packages.installed import Packages

_OLD_CODE_SIGNS = ("Descriptors cannot",)
_NEW_CODE_SIGNS = ("'runtime_version'", "'builder'", "Gencode/Runtime", "gencode")


class ProtobufMismatch(NamedTuple):
    file: str
    needed: str
    """The specifier that the installed protobuf fails."""


def suspicions(packages: Packages, lists: FileLists) -> Iterator[Suspicion]:
    protobuf = packages.get("protobuf")
    if protobuf is None:
        return
    for package in packages:
        stated = [text for text in package.requires if text.startswith("protobuf")]
        is_optional = bool(stated) and all("extra" in text for text in stated)
        files = [] if package is protobuf or is_optional else lists.of(package).ending_in("_pb2.py")
        # The first and the last, since some ship one set of files for each protobuf.
        codes = (text_or_empty(package.location / file.path) for file in files[:1] + files[-1:])
        needs = [_protobuf_needed(code, protobuf.release) for code in codes]
        if files and all(needs) and "/tests/" not in (path := files[0].path):
            signs = _OLD_CODE_SIGNS if needs[0].startswith("<") else _NEW_CODE_SIGNS
            # Packages that work carry generated files that nothing imports.
            parts = only(module_name(path) if stated else "")
            yield Suspicion(package, by_signs(ProtobufMismatch(path, needs[0]), signs), path, parts)


def _protobuf_needed(code: str, installed: tuple[int, ...]) -> str:
    if "_descriptor.FileDescriptor(" in code:
        return "<3.21" if installed >= (4,) else ""
    if "import runtime_version" in code:
        stated = re.search(r"Protobuf Python Version: ([\d.]+)", code)
        generator = stated[1] if stated else "5.26"
        return f">={generator}" if installed < version_numbers(generator) else ""
    return ">=3.20.2" if installed < (3, 20) and "import builder" in code else ""
