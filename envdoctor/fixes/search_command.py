"""The fix that tells the user to run `envdoctor fix`, where only a search can find the cure."""

from envdoctor.base import shell
from envdoctor.fixes.installer import OwnCommand
from envdoctor.model.findings import Fix
from envdoctor.model.settings import Settings

_DESCRIPTION = "Search for versions that work, and try them before anything is changed"


def search_fix(own: OwnCommand, settings: Settings, framework: str = "", check: str = "") -> Fix:
    """With a `framework` that may have to change, the command names the `check` to allow that."""
    place = settings.script or settings.folder
    path = (
        []
        if place == settings.working_folder
        else [shell.short_path(place, settings.working_folder)]
    )
    if not framework:
        return Fix(_DESCRIPTION, own("fix", *path))
    description = f"{_DESCRIPTION} (this may replace {framework})"
    return Fix(description, own("fix", *path, "--only", check), replaces_framework=True)


def is_search_fix(fix: Fix) -> bool:
    return fix.description.startswith(_DESCRIPTION)
