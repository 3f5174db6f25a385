"""What the project imports, read from its files without running them.

`Source` is the fact. For a severity, `source.needs("cv2")` is the import that makes the run fail
without cv2, and `source.mentions("cv2")` is any import of it at all.
"""

from envdoctor.facts.source.finder import Finder, Module
from envdoctor.facts.source.follow import read_source
from envdoctor.facts.source.model import Certainty, Import, Source, SourceFile, Use
from envdoctor.facts.source.parsing import parse_exactly
from envdoctor.facts.source.uses import names_bound_in, printed_text, uses_in
from envdoctor.knowledge.providers import modules_of, providers_of

__all__ = [
    "Certainty",
    "Finder",
    "Import",
    "Module",
    "Source",
    "SourceFile",
    "Use",
    "modules_of",
    "names_bound_in",
    "parse_exactly",
    "printed_text",
    "providers_of",
    "read_source",
    "uses_in",
]
