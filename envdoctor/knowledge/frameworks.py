"""Which projects are frameworks, and what goes with PyTorch. Not TOML, since every run reads it."""

import functools
import re

# By import name. `*` stands for any ending.
FRAMEWORK_PROJECTS = {
    "torch": "torch",
    "tensorflow": "tensorflow tensorflow-gpu tensorflow-cpu tensorflow-intel tensorflow-rocm "
    "tensorflow-macos tensorflow-cpu-aws tensorflow-aarch64 tf-nightly tf-nightly-gpu "
    "tf-nightly-cpu tf-nightly-intel",
    "jax": "jax jaxlib",
    "paddle": "paddlepaddle paddlepaddle-gpu paddlepaddle-rocm paddlepaddle-dcu paddlepaddle-xpu",
    "jittor": "jittor",
    "cupy": "cupy cupy-cuda* cupy-rocm* amd-cupy",
    "onnxruntime": "onnxruntime onnxruntime-gpu onnxruntime-training onnxruntime-rocm "
    "onnxruntime-migraphx onnxruntime-openvino onnxruntime-directml onnxruntime-silicon",
}
TRAINING_FRAMEWORKS = ("torch", "tensorflow", "jax", "paddle")
_JAX_PLUGINS = ("jax-cuda*", "jax-rocm*")
RELEASED_TOGETHER = {"jax": "jaxlib"}
"""The second may be no newer than the first, which older releases of it do not declare."""

TORCH_INDEX = "https://download.pytorch.org/whl/"
# By torch's major release: the companion's major, and what it adds to torch's minor. From the table
# in torchvision's README and the pins in torchaudio's wheels, confirmed 2026-12-25.
TORCH_COMPANIONS = {"torchvision": {1: (0, 1), 2: (0, 15)}, "torchaudio": {1: (0, 0), 2: (2, 0)}}
LAST_COMPANION_RELEASES = {"torchaudio": (2, 11)}  # which pins no torch
# From the Requires-Dist of each one's newest wheel, confirmed 2026-12-25.
REQUIRE_TORCHVISION = ("timm", "ultralytics", "open-clip-torch", "lpips")


@functools.cache
def framework_of(project: str) -> str | None:
    """Returns the import name of the framework that this canonical name installs or is part of."""
    if is_among(project, _JAX_PLUGINS):
        return "jax"
    families = FRAMEWORK_PROJECTS.items()
    return next((name for name, projects in families if is_among(project, projects.split())), None)


def is_framework(project: str) -> bool:
    """Whether a canonical name is a built-in framework's: a fix must not replace it unasked."""
    return framework_of(project) is not None


def framework_changed_with(project: str) -> str:
    """Returns the framework's project that another release of this one replaces, if any."""
    if project == "keras":  # each TensorFlow requires the Keras of its own time
        return "tensorflow"
    return "torch" if project in TORCH_COMPANIONS else project if is_framework(project) else ""


def is_among(project: str, projects: tuple[str, ...] | list[str]) -> bool:
    return project in projects or any(
        pattern[-1] == "*" and project.startswith(pattern[:-1]) for pattern in projects
    )


def torch_index(version: str) -> str:
    """Returns the only index that has a build such as `2.4.0+cu121`; empty for one of PyPI's."""
    tag = version.partition("+")[2]
    return TORCH_INDEX + tag if re.fullmatch(r"cpu|xpu|cu\d+|rocm[\d.]+", tag) else ""


def companion_release(name: str, torch: tuple[int, ...]) -> tuple[int, ...]:
    """Returns the release of torchvision or torchaudio that goes with this torch, or ().

    The patch number is there only if torch's decides it.
    """
    if not torch[1:] or torch[0] not in TORCH_COMPANIONS.get(name, {}):
        return ()
    major, ahead = TORCH_COMPANIONS[name][torch[0]]
    release, last = (major, torch[1] + ahead), LAST_COMPANION_RELEASES.get(name)
    if last and release >= last:
        return last
    patch = torch[2] if torch[2:] else 0
    return (*release, patch + (torch[:2] == (2, 0)))  # torch 2.0.0 went with 0.15.1 and 2.0.1
