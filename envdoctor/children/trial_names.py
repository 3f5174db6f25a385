"""Looks up the names that a script uses on the real objects, and calls nothing."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ModuleType = type(sys)
UNKNOWN = object()


class Lacking(Exception):
    """Its arguments are the kind of thing that is not there, and its dotted name."""


def look_up(dotted: str, may_import: bool) -> "Any":
    """Returns the object, or UNKNOWN where only a run would tell. Raises Lacking."""
    parts = dotted.split(".")
    found = sys.modules.get(parts[0], UNKNOWN)
    for length in range(2, len(parts) + 1):
        # An instance may get its attributes later, as wandb.config and absl's FLAGS do.
        if not issubclass(type(found), (ModuleType, type)):
            return UNKNOWN
        name = ".".join(parts[:length])
        found = member_of(found, name, may_import)
        # A function or class may have taken its module's name, and the source can mean either.
        twin = sys.modules.get(name)
        if twin is not None and twin is not found and parts[length:]:
            found = twin if parts[length] in getattr(twin, "__dict__", ()) else found
    return found


def member_of(owner: "Any", dotted: str, may_import: bool) -> "Any":
    name = dotted.rpartition(".")[2]
    is_class = issubclass(type(owner), type)
    if not (may_import or is_class) and name not in vars(owner):
        is_lazy = name in dir(owner) or name in getattr(owner, "__all__", ())
        if is_lazy or has_submodule(owner, name):
            return UNKNOWN
    try:
        return getattr(owner, name)
    except AttributeError as failure:
        if raised_by_an_import(failure):
            raise
    if dotted in sys.modules:
        return sys.modules[dotted]
    # A module that was never imported is a registry, as those under torch.ops are.
    if is_class or sys.modules.get(owner.__name__) is not owner:
        raise Lacking("member", dotted)
    if is_set_later(owner, name):
        return UNKNOWN
    raise Lacking("submodule" if has_submodule(owner, name) else "name", dotted)


def raised_by_an_import(failure: BaseException) -> bool:
    step = failure.__traceback__
    while step and step.tb_frame.f_code.co_name != "<module>":
        step = step.tb_next
    return step is not None


def has_submodule(module: "Any", name: str) -> bool:
    finder = sys.modules["_frozen_importlib_external"].PathFinder
    folders = vars(module).get("__path__")
    return bool(folders and finder.find_spec(module.__name__ + "." + name, folders))


def is_set_later(module: "Any", name: str) -> bool:
    """Whether one of the module's own functions may bind the name, as an `init()` does."""
    import re

    try:
        with open(module.__file__, encoding="latin-1") as file:
            text = file.read() if module.__file__.endswith(".py") else ""
    except (OSError, AttributeError, TypeError):
        return False
    binds = r"""\bglobal\b.*\b{0}\b|(globals\(\)\[|setattr\(.*)['"]{0}['"]"""
    return bool(re.search(binds.format(re.escape(name)), text))
