"""What keeps nvcc from building for a framework."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from envdoctor import Children, Finding, Fix, Installer, System, dotted, error, note, shell
from envdoctor.fixes.cuda_libraries import joined
from envdoctor.frameworks import Build, Version
from envdoctor_checks.gpu.toolkit import compilers
from envdoctor_checks.gpu.toolkit.compilers import HostCompiler, Toolkit


class Setup(NamedTuple):
    toolkit: Toolkit
    better: Toolkit | None
    """Another installed toolkit, of the framework's major."""
    compiler: HostCompiler | None
    archs: list[Version]


def examine_setup(
    build: Build | None, installer: Installer, variables: Mapping[str, str], children: Children
) -> Setup:
    wanted = build.cuda[:2] if build else ()
    if build and build.nvcc:
        toolkit = Toolkit(build.nvcc.parent.parent, "", build.nvcc, build.cuda)
        imposed = variables.get("cc_path") or "g++"  # jittor_utils/__init__.py
        compiler = compilers.host_compiler(toolkit, variables, children, imposed)
        return Setup(toolkit, None, compiler, [])
    toolkit = compilers.toolkit_for_extensions(variables, children)
    if toolkit.nvcc and toolkit.version and wanted[:1] in ((), toolkit.version[:1]):
        compiler = compilers.host_compiler(toolkit, variables, children)
        return Setup(toolkit, None, compiler, compilers.known_archs(toolkit.nvcc, children))
    others = compilers.other_toolkits(installer.prefix, variables, children)
    suitable = [other for other in others if wanted[:1] in ((), other.version[:1])]
    better = max(suitable, key=lambda other: (other.version == wanted, other.version), default=None)
    return Setup(toolkit, better, None, [])


def toolkit_faults(
    who: str,
    build: Build | None,
    setup: Setup,
    gpus: list[Version],
    installer: Installer,
    system: System,
) -> Iterator[Finding]:
    """`who` is what compiles, as the subject of a sentence."""
    toolkit, wanted = setup.toolkit, build.cuda[:2] if build else ()
    nvcc = f"nvcc {dotted(toolkit.version)}"
    chosen = [f"{toolkit.chosen_by} is {toolkit.home}"] if toolkit.chosen_by else []
    is_jittor = bool(build and build.module == "jittor")
    fixes = _another_toolkit(setup.better, wanted, installer)
    if is_jittor:
        fixes = [Fix("Let Jittor look for another nvcc", shell.unset_variable("nvcc_path"))]
    if not toolkit.version:
        lack = f"{toolkit.chosen_by} holds none" if toolkit.chosen_by else "there is none"
        lack = f"{toolkit.nvcc} does not run" if toolkit.nvcc else lack
        yield error(f"{who} needs nvcc, but {lack}", subject="nvcc", evidence=chosen, fixes=fixes)
    elif build and wanted[:1] != toolkit.version[:1] and wanted:
        yield error(
            f"{who} will not compile: {build.name} is built for {build.flavour}, but finds {nvcc}",
            subject="version",
            evidence=[str(toolkit.nvcc), *chosen],
            fixes=fixes,
        )
    elif setup.archs and (too_new := [gpu for gpu in gpus if gpu not in setup.archs]):
        message = f"{who} will not compile: {nvcc} does not know sm_{too_new[0][0]}{too_new[0][1]}"
        fix = Fix(f"Install a CUDA {toolkit.version[0]} toolkit that does, and set CUDA_HOME to it")
        yield error(message, subject="arch", evidence=[str(toolkit.nvcc)], fixes=[fix])
    elif build and wanted[1:] and wanted != toolkit.version:
        message = f"{nvcc} is not quite {build.title}'s {build.flavour}, which apex alone refuses"
        strict = "apex" in who
        yield (error if strict else note)(message, subject="minor", fixes=fixes if strict else ())
    if setup.compiler and setup.compiler.major > setup.compiler.newest_allowed:
        yield _compiler_too_new(who, nvcc, setup.compiler, installer, system, is_jittor=is_jittor)


def _another_toolkit(better: Toolkit | None, wanted: Version, installer: Installer) -> list[Fix]:
    if better and better.home:
        return [_use(f"Use the CUDA {dotted(better.version)} toolkit", better.home)]
    what = f"the CUDA {dotted(wanted)} toolkit" if wanted else "a CUDA toolkit"
    by_hand = Fix(f"Install {what} from NVIDIA, or use a `devel` image, and set CUDA_HOME to it")
    if not installer.conda or () < wanted < (12,):
        return [by_hand]
    pin = [f"cuda-version={dotted(wanted)}"] if wanted else []
    installing = installer.conda_install("", "-c", "conda-forge", "cuda-toolkit", *pin)
    return [joined(f"Install {what} with conda", installing, _use("", installer.prefix)), by_hand]


def _use(description: str, home: Path) -> Fix:
    return Fix(description, shell.set_variable("CUDA_HOME", home))


def _compiler_too_new(
    who: str,
    nvcc: str,
    compiler: HostCompiler,
    installer: Installer,
    system: System,
    *,
    is_jittor: bool,
) -> Finding:
    limit = compiler.newest_allowed
    gcc = compiler.older.name if compiler.older else f"gcc-{limit}"
    names = {"CC": gcc, "CXX": f"g++{gcc[3:]}", "NVCC_CCBIN": f"g++{gcc[3:]}"}
    names = {"cc_path": names["CXX"]} if is_jittor else names
    selecting = shell.chain(*(shell.set_variable(name, value) for name, value in names.items()))
    if compiler.older:
        fixes = [Fix(f"Compile with {gcc}", selecting)]
    elif installer.conda:
        specs = ("-c", "conda-forge", f"gcc={limit}", f"gxx={limit}")
        fixes = [installer.conda_install(f"Install gcc {limit} with conda", *specs)]
    else:
        installing = system.install({"apt": f"g++-{limit}"})
        command = shell.chain(installing, selecting) if installing else None
        fixes = [Fix(f"Install gcc {limit}, if this system has it, and compile with that", command)]
    overriding = shell.set_variable("NVCC_APPEND_FLAGS", "-allow-unsupported-compiler")
    return error(
        f"{who} will not compile: {nvcc} accepts gcc up to {limit}, but finds gcc {compiler.major}",
        subject="compiler",
        evidence=[compiler.program],
        fixes=[*fixes, Fix("Make nvcc try anyway, which may fail later", overriding)],
    )
