"""What the user's project requires, from its own files. Ask for the `Project` fact."""

from envdoctor.base.specs import Spec, can_be_met, marker_holds, parse_spec, satisfies
from envdoctor.facts.project.discovery import read_project
from envdoctor.facts.project.model import (
    Lock,
    LockedPackage,
    PackageSource,
    Problem,
    Project,
    ProjectRequirement,
    Role,
)
from envdoctor.knowledge.project_names import conda_kind, meant_by, twins_of

__all__ = [
    "Lock",
    "LockedPackage",
    "PackageSource",
    "Problem",
    "Project",
    "ProjectRequirement",
    "Role",
    "Spec",
    "can_be_met",
    "conda_kind",
    "marker_holds",
    "meant_by",
    "parse_spec",
    "read_project",
    "satisfies",
    "twins_of",
]
