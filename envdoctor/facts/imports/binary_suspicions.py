"""Binaries that were built for another NumPy or another PyTorch."""

import contextlib
import os
import re
from collections.abc import Iterator

from envdoctor.base.files import names_in
from envdoctor.base.text import dotted, version_numbers
from envdoctor.base.units import MIB
from envdoctor.facts.frameworks.model import Build
from envdoctor.facts.imports.suspicion import Suspicion, knowledge
from envdoctor.facts.native.binaries import Binaries, Binary, Compiled
from envdoctor.facts.native.elf import Elf, NotElf, read_elf
from envdoctor.facts.native.sections import Sections
from envdoctor.facts.packages.installed import Packages
from envdoctor.model.distribution import Distribution

_C_API, _NUMPY_2 = b"_ARRAY_API", b"numpy._core"
_NUMPY_1 = (b"numpy.core._multiarray_umath\0", b"numpy.core.multiarray\0")
_NUMPY_SIGNS = ("numpy.dtype size changed", "_ARRAY_API", "multiarray failed", "NumPy 1.x")
_MOST_MODULES_SEARCHED = 12
# How much constant data is searched in one package, by whether it is known to use NumPy.
_BUDGETS = {True: 64 * MIB, False: MIB // 2}

_TORCH_LIBRARIES = ("libc10", "libtorch")
_OWN_PARTS = (
    *("libc10", "libc10_cuda", "libc10_hip", "libtorch", "libtorch_cpu", "libtorch_cuda"),
    *("libtorch_cuda_cu", "libtorch_cuda_cpp", "libtorch_hip", "libtorch_python"),
)
_TORCH_SYMBOL = rb"_Z[A-Z]*(?:3c10|2at|5torch|6caffe2)|aoti_torch_|torch_"
_TORCH_SIGNS = (
    *("undefined symbol", "does not exist", "libtorch", "libc10", "libcudart", "CUDA version"),
    *("Could not load this library", "DLL load failed", "WinError 12", "Symbol not found"),
    "image Python extension",
)


def built_for_numpy_1(packages: Packages, binaries: Binaries, deep: bool) -> Iterator[Suspicion]:
    numpy = packages.get("numpy")
    if numpy is None or numpy.release < (2,):
        return
    for compiled in binaries.packages:
        package = compiled.package
        first_fit = knowledge("numpy_2_since").get(package.name, "")
        # Searching the largest packages would take long, and their releases' dates settle it.
        is_settled = bool(first_fit) and package.release >= version_numbers(first_fit)
        if package.name == "numpy" or not compiled.modules:
            continue
        if is_settled and not deep and _is_large(package):
            continue
        uses_numpy = (
            deep or bool(first_fit) or any(r[:5].lower() == "numpy" for r in package.requires)
        )
        if old := _numpy_1_binary(compiled, _BUDGETS[uses_numpy]):
            yield Suspicion("numpy", package, old.relative, "", _NUMPY_SIGNS, old.module)


def _is_large(package: Distribution) -> bool:
    return package.name.startswith(tuple(knowledge("numpy")["large"]))


def _numpy_1_binary(compiled: Compiled, budget: int) -> Binary | None:
    """A package's modules are built together, so the first that uses NumPy speaks for all."""
    bridges = [binary for binary in compiled.binaries if "_python." in binary.relative]
    modules = compiled.modules
    spread = modules[:: max(1, len(modules) // _MOST_MODULES_SEARCHED)]
    for binary in dict.fromkeys((*bridges, *spread)):
        with contextlib.suppress(NotElf), Sections(binary.path) as sections:
            if sections.constants_size > budget:
                continue
            budget -= sections.constants_size
            if sections.constants_among([_C_API]):
                names = sections.constants_among([_NUMPY_2, *_NUMPY_1])
                if names:
                    return None if _NUMPY_2 in names else binary
    return None


def built_for_another_torch(torch: Build, binaries: Binaries) -> Iterator[Suspicion]:
    own = torch.folder / "lib"
    libraries = {n: f"{own}/{n}" for n in names_in(own) if n.startswith(_TORCH_LIBRARIES)}
    for compiled in binaries.packages:
        package = compiled.package
        if package.name == "torch" or not _is_add_on(package):
            continue
        linked = list(_linked_to_torch(compiled))
        found = [(b, lack) for b, elf in linked if (lack := _lack(elf, torch, libraries))]
        # Some ship a binary for each torch, and pick one at run time.
        variants = {re.sub(r"\d+", "", binary.relative) for binary, _ in linked}
        if found and (len(found) == len(linked) or len(variants) == len(linked)):
            binary, lack = found[0]
            yield Suspicion("torch", package, binary.relative, lack, _TORCH_SIGNS, binary.module)
        elif tagged := _mismatch_in_version(package, torch, by_number=not linked):
            yield Suspicion("torch", package, "", tagged, _TORCH_SIGNS)


def companion_release(name: str, torch: tuple[int, ...]) -> tuple[int, ...]:
    """The release of torchvision or torchaudio that was made with this torch, or ()."""
    row = knowledge("torch_companions").get(name, {})
    if not torch[1:] or str(torch[0]) not in row:
        return ()
    major, ahead = row[str(torch[0])]
    release = (major, torch[1] + ahead)
    return min(release, tuple(row.get("last", release)))


def _is_add_on(package: Distribution) -> bool:
    """Many do not declare torch, since they need it before pip could install it."""
    named = "torch" in package.name or package.name in knowledge("torch")["undeclared"]
    return (
        named
        or any("torch" in requirement for requirement in package.requires)
        or not package.requires
    )


def _linked_to_torch(compiled: Compiled) -> Iterator[tuple[Binary, Elf]]:
    if compiled.package.name.startswith(("nvidia-", "numpy")):
        return
    candidates = (b for b in compiled.binaries if not b.foreign and ".libs/" not in b.relative)
    for binary in list(candidates)[:_MOST_MODULES_SEARCHED]:
        with contextlib.suppress(NotElf):
            elf = read_elf(binary.path)
            if any(soname.startswith(_TORCH_LIBRARIES) for soname in elf.needed):
                yield binary, elf


def _lack(elf: Elf, torch: Build, libraries: dict[str, str]) -> str:
    """A library or a symbol that it needs and this torch does not bring."""
    for soname in elf.needed:
        if soname.split(".")[0] in _OWN_PARTS:
            if soname not in libraries:
                return soname
        elif soname.startswith("libcudart") and torch.cuda:
            major = version_numbers(soname.rpartition(".so.")[2])[:1]
            if major and major != torch.cuda[:1]:
                return soname
    with Sections(elf.path) as sections:
        wanted = {name for name in sections.undefined_symbols() if re.match(_TORCH_SYMBOL, name)}
    siblings = (f"{os.path.dirname(elf.path)}/{soname}" for soname in elf.needed)
    for path in (*sorted(libraries.values(), key=lambda p: "_cpu" not in p), *siblings):
        if wanted and ".so" in path:
            with contextlib.suppress(NotElf), Sections(path) as sections:
                wanted = sections.lacking(wanted)
    return os.fsdecode(min(wanted, default=b""))


def _mismatch_in_version(package: Distribution, torch: Build, by_number: bool) -> str:
    """What a tag such as `+pt21cu121` or `+cu12torch2.4` names, if that is not this torch."""
    tag = package.version.partition("+")[2]
    cuda = re.search(r"cu(1\d)", tag)
    if cuda and torch.accelerator in ("cuda", "cpu") and (int(cuda[1]),) != torch.cuda[:1]:
        return f"CUDA {cuda[1]}"
    built = re.search(r"(?:pt|torch)(\d)\.?(\d+)", tag)
    if built and (int(built[1]), int(built[2])) != torch.release[:2]:
        return f"PyTorch {built[1]}.{built[2]}"
    fitting = companion_release(package.name, torch.release)
    if by_number and fitting and package.release[:2] != fitting:
        return f"another PyTorch than {dotted(torch.release[:2])}"
    return ""
