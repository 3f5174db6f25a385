"""The installed frameworks and what each was built for, read from disk. See docs/gpus.md.

Ask for the fact `Frameworks`: `frameworks.get("torch")` is a `Build` with `.release` and `.cuda`.
"""

from envdoctor.facts.frameworks.installed import Frameworks
from envdoctor.facts.frameworks.model import Adapter, Build, Context, Loading, Refusal, Version
from envdoctor.facts.frameworks.reading import cudnn_in_headers, nvcc_version
from envdoctor.knowledge.frameworks import is_framework

__all__ = [
    "Adapter",
    "Build",
    "Context",
    "Frameworks",
    "Loading",
    "Refusal",
    "Version",
    "cudnn_in_headers",
    "is_framework",
    "nvcc_version",
]
