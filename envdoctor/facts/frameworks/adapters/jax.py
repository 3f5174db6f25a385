"""JAX: its CUDA plug-in's metadata or, before there were plug-ins, the local version of jaxlib."""

import re

from envdoctor.base.specs import project_of
from envdoctor.base.text import version_numbers
from envdoctor.facts.frameworks import reading
from envdoctor.facts.frameworks.model import Accelerator, Build, Context, Loading, Refusal, Version
from envdoctor.model.distribution import Distribution

# Unless it can ask each for its version, it falls back to the CPU.
_OPENS = ("cudart", "cublas", "cufft", "cupti", "cusparse", "cudnn")
_PLUGIN = r"jax-cuda\d+-plugin"
_CHECKS_PLUGIN = (0, 6)  # jaxlib/plugin_support.py
# _check_cuda_versions in jax_plugins/cuda/__init__.py, each with a release that is sure to have it.
_REFUSALS = {
    Refusal("cudart", (12, 0), (12, 1)): (0, 4, 30),
    Refusal("cudnn", (9, 10, 0), (9, 10, 1)): (0, 7),
}
_OTHER_PLUGINS: dict[str, Accelerator] = {
    "jax-rocm": "rocm",
    "jax-metal": "apple",
    "intel-extension-for-openxla": "intel",
}


def read(installed: tuple[Distribution, ...], context: Context) -> Build:
    distribution = context.packages.get("jax") or installed[0]
    folder = reading.package_folder(distribution, "jax", context)
    build = Build("jax", "JAX", distribution, folder, "cpu", why_cpu="has no CUDA plug-in")
    platforms = context.variables.get("JAX_PLATFORMS") or context.variables.get("JAX_PLATFORM_NAME")
    build = build._replace(told_to_use_cpu=platforms == "cpu")
    plugins = (package for package in context.packages if re.fullmatch(_PLUGIN, package.name))
    jaxlib = context.packages.get("jaxlib")
    if plugin := max(plugins, key=lambda package: package.name, default=None):
        if jaxlib and jaxlib.release >= _CHECKS_PLUGIN and plugin.release != jaxlib.release:
            stale = f"{plugin.name} {plugin.version}, which is not for jaxlib {jaxlib.version}"
            return build._replace(why_cpu=f"will not load {stale}")
        backend = plugin.name.replace("-plugin", "-pjrt")
        if backend in map(project_of, plugin.requires) and backend not in context.packages:
            return build._replace(why_cpu=f"has {plugin.name} without {backend}")
        return _with_plugin(build, plugin, context)
    if jaxlib and "+cuda" in jaxlib.version:
        return _with_cuda_jaxlib(build, jaxlib, context)
    if jaxlib and reading.binaries(jaxlib.location / "jaxlib", "cuda/_solver.so"):
        return build._replace(accelerator="cuda")  # conda's, which records no version
    return build._replace(accelerator=_without_cuda(jaxlib, context))


def _without_cuda(jaxlib: Distribution | None, context: Context) -> Accelerator:
    for start, accelerator in _OTHER_PLUGINS.items():
        if any(package.name.startswith(start) for package in context.packages):
            return accelerator
    if jaxlib and "+rocm" in jaxlib.version:
        return "rocm"
    return "unknown" if "libtpu" in context.packages else "cpu"


def _with_plugin(build: Build, plugin: Distribution, context: Context) -> Build:
    cuda = reading.cuda_in_tag(plugin.name)
    requires = reading.nvidia_requirements(plugin, context.system)
    library = f"jax_plugins/xla_cuda{cuda[0]}/xla_cuda_plugin.so"
    binaries = reading.binaries(plugin.location, library)
    cudnn = reading.lowest_required(requires, "nvidia-cudnn")[:2]
    # conda's plug-in names no wheels, and may link its libraries where the wheel opens them.
    opens = _OPENS if binaries and requires else ("cudart", "cudnn") if requires else ()
    wheels = reading.wheel_folders(context, cuda)
    refusals = tuple(refusal for refusal, release in _REFUSALS.items() if plugin.release >= release)
    return build._replace(
        accelerator="cuda",
        cuda=cuda,
        cudnn=cudnn,
        loading=Loading(binaries, opens, ("cudart", "cudnn"), first=wheels),
        refusals=() if context.variables.get("JAX_SKIP_CUDA_CONSTRAINTS_CHECK") else refusals,
        requires=requires,
        extra=f"jax[cuda{cuda[0]}]=={build.version}",
    )


def _with_cuda_jaxlib(build: Build, jaxlib: Distribution, context: Context) -> Build:
    """Returns the build that a version such as `0.4.28+cuda12.cudnn89` describes."""
    cuda = reading.cuda_in_tag(jaxlib.version)
    tag = re.search(r"cudnn(\d)(\d)?", jaxlib.version)
    cudnn: Version = version_numbers(".".join(filter(None, tag.groups()))) if tag else ()
    binaries = reading.binaries(jaxlib.location / "jaxlib", "xla_extension.so")
    wheels = reading.wheel_folders(context, cuda)
    loading = Loading(binaries, ("cudart", "cudnn"), last=wheels)
    return build._replace(accelerator="cuda", cuda=cuda, cudnn=cudnn, loading=loading)
