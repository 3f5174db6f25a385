"""What NVIDIA calls its libraries and the wheels that hold them."""

from envdoctor.base.text import dotted, version_numbers
from envdoctor.facts.cuda.compatibility import cuda_table, is_past_the_tables
from envdoctor.facts.frameworks.model import Version

_SAME_NAME = ("cublas", "cudnn", "cufft", "cufile", "curand", "cusolver", "cusparse", "nccl")
WHEELS = {
    "cudart": "cuda-runtime",
    "nvrtc": "cuda-nvrtc",
    "cupti": "cuda-cupti",
    "cublasLt": "cublas",
    "cusparseLt": "cusparselt",
    "nvJitLink": "nvjitlink",
    "nvToolsExt": "nvtx",
    "nvshmem_host": "nvshmem",
    **{stem: stem for stem in _SAME_NAME},
}
# CUDA 13 dropped the suffix from the toolkit's own wheels, but not from these.
ALWAYS_SUFFIXED = ("cudnn", "nccl", "cusparselt", "nvshmem")
_CUDNN_MAJORS = (9, 8, 7)


def stem_of(soname: str) -> str:
    """Returns `cudart` for `libcudart-e409450e.so.11.0`, and nothing if it is not NVIDIA's."""
    stem = soname.removeprefix("lib").partition(".")[0].partition("-")[0]
    return stem if stem in WHEELS else ""


def wheel_name(stem: str, cuda: Version) -> str:
    """Returns the wheel's name. For a stem outside WHEELS it is a guess, never to be installed."""
    base, major = WHEELS.get(stem, stem), cuda[0] if cuda else 0
    return f"nvidia-{base}-cu{major}" if major < 13 or base in ALWAYS_SUFFIXED else f"nvidia-{base}"


def file_names(stem: str, cuda: Version, cudnn: Version, system: str) -> list[str]:
    """Returns the names that the library may have in this CUDA; none if the tables do not say."""
    if stem == "cudnn":
        endings = [str(major) for major in cudnn[:1] or _CUDNN_MAJORS]
    else:
        endings = [_ending(stem, cuda)] if cuda and not is_past_the_tables(cuda) else []
    return [file_name(stem, ending, system) for ending in endings if ending]


def file_name(stem: str, ending: str, system: str) -> str:
    if system != "windows":
        return f"lib{stem}.so.{ending}"
    digits = ending.replace(".", "")
    return f"nvrtc64_{digits.ljust(3, '0')}_0.dll" if stem == "nvrtc" else f"{stem}64_{digits}.dll"


def _ending(stem: str, cuda: Version) -> str:
    if stem == "nvJitLink" and cuda < (12,):
        return ""
    newest_minor = (*cuda, 8)[:2]  # `cupy-cuda11x` is for 11.2 to 11.8
    rows = cuda_table()["sonames"]
    earlier = (release for release in rows if version_numbers(release) <= newest_minor)
    since = max(earlier, key=version_numbers, default="")
    ending = rows[since].get(stem, rows[since]["other"]) if since else ""
    return dotted(newest_minor) if ending == "same" else str(ending)
