"""The CUDA toolkit and the host compiler that a build would use."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from envdoctor import Children, dotted, find_program, load_table, text_or_empty, version_numbers
from envdoctor.base.path_lists import entries_of
from envdoctor.facts.native.library_folders import likely_folders
from envdoctor.frameworks import Build, Version, nvcc_version

_ASK_SECONDS = 10
_OLDEST_GCC = 5


class Toolkit(NamedTuple):
    home: Path | None
    chosen_by: str
    """A variable's name, or nothing."""
    nvcc: Path | None
    version: Version = ()


class HostCompiler(NamedTuple):
    program: str
    major: int
    newest_allowed: int
    older: Path | None
    """An installed gcc that would do."""


class ToolkitSetup(NamedTuple):
    toolkit: Toolkit
    better: Toolkit | None
    """Another installed toolkit, of the framework's major."""
    compiler: HostCompiler | None
    archs: list[Version]


def examine_setup(
    prefix: Path, variables: Mapping[str, str], children: Children, build: Build | None
) -> ToolkitSetup:
    wanted = build.cuda[:2] if build else ()
    if build and build.nvcc:
        toolkit = Toolkit(build.nvcc.parent.parent, "", build.nvcc, build.cuda)
        imposed = variables.get("cc_path") or "g++"  # jittor_utils/__init__.py
        compiler = _host_compiler(toolkit, variables, children, imposed)
        return ToolkitSetup(toolkit, None, compiler, [])
    toolkit = _toolkit_for_extensions(variables, children)
    if toolkit.nvcc and toolkit.version and wanted[:1] in ((), toolkit.version[:1]):
        compiler = _host_compiler(toolkit, variables, children)
        return ToolkitSetup(toolkit, None, compiler, _known_archs(toolkit.nvcc, children))
    others = _other_toolkits(prefix, variables, children)
    suitable = [other for other in others if wanted[:1] in ((), other.version[:1])]
    better = max(suitable, key=lambda other: (other.version == wanted, other.version), default=None)
    return ToolkitSetup(toolkit, better, None, [])


def _toolkit_for_extensions(variables: Mapping[str, str], children: Children) -> Toolkit:
    """Returns the toolkit that torch.utils.cpp_extension would choose."""
    variable = next((name for name in ("CUDA_HOME", "CUDA_PATH") if variables.get(name)), "")
    if variable:
        return _toolkit_in(Path(variables[variable]), children)._replace(chosen_by=variable)
    on_path = find_program("nvcc", variables)
    return _toolkit_in(on_path.parent.parent if on_path else Path("/usr/local/cuda"), children)


def _toolkit_in(home: Path, children: Children) -> Toolkit:
    nvcc = find_program("nvcc", {"PATH": str(home / "bin")})
    return Toolkit(home, "", nvcc, nvcc_version(nvcc, children) if nvcc else ())


def _other_toolkits(
    prefix: Path, variables: Mapping[str, str], children: Children
) -> list[Toolkit]:
    on_path = map(Path, entries_of("PATH", variables))
    folders = likely_folders([prefix], variables) + [path for path in on_path if path.name == "bin"]
    homes = dict.fromkeys(folder.parent for folder in folders)
    found = (_toolkit_in(home, children) for home in homes)
    return [toolkit for toolkit in found if toolkit.version]


def _known_archs(nvcc: Path, children: Children) -> list[Version]:
    """Returns the GPUs that nvcc knows; none if it is too old to list them."""
    listing = children.run([nvcc, "--list-gpu-arch"], timeout=_ASK_SECONDS).stdout
    return [divmod(int(number), 10) for number in re.findall(r"compute_(\d{2,3})\b", listing)]


def _host_compiler(
    toolkit: Toolkit, variables: Mapping[str, str], children: Children, imposed: str = ""
) -> HostCompiler | None:
    """Returns the compiler if it is a gcc, and nvcc is known to have a limit for it."""
    flags = variables.get("NVCC_APPEND_FLAGS", "") + " " + variables.get("NVCC_PREPEND_FLAGS", "")
    if "allow-unsupported-compiler" in flags:
        return None
    named = re.search(r"-ccbin[= ](\S+)", flags)
    chosen = named[1] if named else variables.get("CC") or variables.get("NVCC_CCBIN") or "gcc"
    chosen = imposed or chosen
    program = find_program((chosen.split() or ["gcc"])[-1], variables)  # after `ccache`
    limit = _newest_gcc(toolkit)
    if not program or not limit or "clang" in os.path.realpath(program):
        return None
    version = version_numbers(children.run([program, "-dumpversion"], timeout=_ASK_SECONDS).stdout)
    if not version:
        return None
    older = (find_program(f"gcc-{major}", variables) for major in range(limit, _OLDEST_GCC, -1))
    whole = (gcc for gcc in older if gcc and gcc.with_name(f"g++{gcc.name[3:]}").exists())
    return HostCompiler(str(program), version[0], limit, next(whole, None))


def _newest_gcc(toolkit: Toolkit) -> int:
    homes = [toolkit.home, toolkit.nvcc and Path(os.path.realpath(toolkit.nvcc)).parent.parent]
    for home in filter(None, homes):
        for folder in (home / "include", *home.glob("targets/*/include")):
            header = text_or_empty(folder / "crt/host_config.h")
            if limit := re.search(r"#if __GNUC__ > (\d{1,3})", header):
                return int(limit[1])
    table = load_table(Path(__file__).with_name("newest_gcc.toml"))["newest_gcc"]
    return int(table.get(dotted(toolkit.version), 0))
