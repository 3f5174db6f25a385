"""The order in which faults are cured."""

from enum import IntEnum, auto


class Stage(IntEnum):
    """What a check's fixes mend. Each may need those before it.

    pip, for one, needs a Python that starts, no copy.py in its way, disk space, certificates, ssl,
    sound metadata and build tools. The numbers are not stable, so use the names.
    """

    INTERPRETER = auto()
    SEARCH_PATH = auto()
    ENCODING = auto()
    MACHINE = auto()
    STANDARD_LIBRARY = auto()
    METADATA = auto()
    BUILD_TOOLS = auto()
    DRIVER = auto()
    GPU_HARDWARE = auto()
    GPU_SELECTION = auto()
    FRAMEWORK_BUILD = auto()
    CUDA = auto()
    KERNELS = auto()
    CUDNN = auto()
    GPU_WORK = auto()
    INSTALLED_FILES = auto()
    REQUIREMENTS = auto()
    VERSIONS = auto()
    SHARED_LIBRARIES = auto()
    IMPORTS = auto()
    LAST = auto()
