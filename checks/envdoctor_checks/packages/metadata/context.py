"""The facts that the examination works from."""

from collections.abc import Mapping
from typing import NamedTuple

from envdoctor import Children, FileLists, Packages, Site, Startup


class MetadataContext(NamedTuple):
    site: Site
    startup: Startup
    packages: Packages
    file_lists: FileLists
    children: Children
    variables: Mapping[str, str]

    @property
    def version(self) -> tuple[int, ...]:
        """Empty if the target does not start."""
        return self.startup.interpreter.version if self.startup.interpreter else ()

    @property
    def locale(self) -> tuple[str, ...]:
        """The legacy codecs that the user's locale suggests."""
        from envdoctor_checks.packages.metadata.legacy_text import locale_codecs

        interpreter = self.startup.interpreter
        return locale_codecs(interpreter.encodings.locale if interpreter else "", self.variables)
