"""The pixi project to which an environment belongs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from envdoctor.base.files import text_or_empty
from envdoctor.facts.python.target import find_program


class PixiEnvironment(NamedTuple):
    manifest: Path
    """pixi.toml, or pyproject.toml."""
    name: str


def find_pixi(variables: Mapping[str, str]) -> str:
    """How the user's shell reaches pixi."""
    return "pixi" if find_program("pixi", variables) else variables.get("PIXI_EXE", "pixi")


def pixi_environment(prefix: Path) -> PixiEnvironment | None:
    if prefix.parent.parts[-2:] == (".pixi", "envs"):
        manifests = (prefix.parents[2] / name for name in ("pixi.toml", "pyproject.toml"))
        manifest = next(filter(os.path.isfile, manifests), None)
        return PixiEnvironment(manifest, prefix.name) if manifest else None
    marker = prefix / "conda-meta" / "pixi"  # all that tells of a detached environment
    if not os.path.exists(marker):
        return None
    import json

    try:
        fields = json.loads(text_or_empty(marker))
        found = PixiEnvironment(Path(fields["manifest_path"]), str(fields["environment_name"]))
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    is_projects = found.manifest.name in ("pixi.toml", "pyproject.toml")  # not `pixi global`
    return found if is_projects and os.path.isfile(found.manifest) else None
