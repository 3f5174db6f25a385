"""Compiled code: what an ELF file asks for, where the loader will find it, and trial imports.

`Loader` and `Importer` are facts: name them as a probe's parameters.
"""

from envdoctor.facts.imports.importer import Importer
from envdoctor.facts.imports.trial import Trial
from envdoctor.facts.native.elf import Elf, NotElf, read_elf
from envdoctor.facts.native.loader import Copy, Loader
from envdoctor.facts.native.sections import Sections

__all__ = ["Copy", "Elf", "Importer", "Loader", "NotElf", "Sections", "Trial", "read_elf"]
