"""Says why a standard module does not load, and how much that matters."""

from collections.abc import Mapping

from envdoctor import Finding, Fix, Packages, error, listed, shell, warning
from envdoctor.facts.python.stdlib import Fault
from envdoctor.source import Source
from envdoctor_checks.python.stdlib.causes import stdlib_table
from envdoctor_checks.python.stdlib.fixes import Cures

_FRAMEWORKS = ("torch", "tensorflow", "jax")


def finding_for(
    fault: Fault, cures: Cures, source: Source, packages: Packages, variables: Mapping[str, str]
) -> Finding:
    names, victims = stdlib_table()["module"][fault.module]["imported_as"], fault.victims
    evidence = [fault.failure.splitlines()[0], *filter(None, [fault.need])]
    if victims:
        evidence.append(f"Installed, and cannot be imported without it: {listed(victims)}")
    effects = [f"import:{name}" for name in (fault.module, *names, *victims) if "." not in name]
    if fault.blamed:
        cause, fixes = _bad_entry(fault.module, *fault.blamed, variables)
    else:
        cause, fixes = _cause(fault, cures)
        effects += [f"library:{fault.library.name}"] if fault.library else []
    has_framework = any(name in _FRAMEWORKS and name in packages for name in victims)
    stops = fault.need or (has_framework and not source.has_script)
    return (error if stops else warning)(
        f"`import {names[0]}` fails: {cause}",
        subject=fault.module,
        evidence=evidence,
        fixes=fixes,
        explains=effects,
    )


def _bad_entry(
    module: str, name: str, entry: str, variables: Mapping[str, str]
) -> tuple[str, list[Fix]]:
    rest = ":".join(other for other in variables[name].split(":") if other != entry)
    command = shell.set_or_unset_variable(name, rest)
    cause = f"{entry} in {name} gives {module} a library that does not suit it"
    return cause, [Fix(f"Take it out of {name}", command)]


def _cause(fault: Fault, cures: Cures) -> tuple[str, list[Fix]]:
    module, failure = fault.module, fault.failure
    if library := fault.library:
        cause = f"{module} was built, but its library {library.name} is gone"
        if library.path:
            cause = f"{library.path}, which {module} needs, is damaged or the wrong version"
        return cause, cures.for_library(module, library)
    if "DLL load failed" in failure:
        return f"a DLL that {module} needs does not load", cures.for_dll(module)
    if fault.absent == module and cures.built_here:
        headers = stdlib_table()["module"][module]["headers"]
        cause = f"this Python was built without {module}, which takes {headers}"
    elif fault.absent:
        cause = f"this Python's {fault.absent} module is not installed"
    elif failure.startswith("Python "):
        cause = f"loading {module}, {failure}"
    else:
        cause = f"{module} is there but does not load"
    return cause, [cures.for_python(module)]
