"""What each adapter reads from the files of old and new releases, as their wheels have them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envdoctor import Packages
from envdoctor.facts.cuda.library_versions import decoded_cudnn
from envdoctor.facts.frameworks import reading
from envdoctor.facts.frameworks.adapters import cupy, jax, onnxruntime, paddle, tensorflow, torch
from envdoctor.facts.packages.installed import read_distribution
from envdoctor.frameworks import Context

TORCH, TF = "torch/version.py", "tensorflow/python/platform/build_info.py"
TF_1 = "is_cuda_build = True\n\ncuda_version_number = '10'\ncudnn_version_number = '7'\n"
TF_WINDOWS = (
    "b = D([('cuda_version', '64_112'), ('cudnn_version', '64_8'), ('is_cuda_build', True)])"
)
TF_SILENT = {
    TF: "build_info = collections.OrderedDict([('is_cuda_build', True)])",
    "tensorflow/include/third_party/gpus/cuda/cuda_config.h": '#define TF_CUDA_VERSION "13.1.1"\n',
    "tensorflow/include/third_party/gpus/cudnn/include/cudnn_version.h": (
        "#define CUDNN_MAJOR 9\n#define CUDNN_MINOR 30\n#define CUDNN_PATCHLEVEL 0\n"
    ),
}


def read(adapter, site, projects, files, system="linux", encoding="utf-8"):
    """`projects` is `name==version`, separated by spaces. The first is the framework."""
    for path, text in files.items():
        (site / path).parent.mkdir(parents=True, exist_ok=True)
        (site / path).write_text(text, encoding)
    records = []
    for name, version in (project.split("==") for project in projects.split()):
        record = site / f"{name.replace('-', '_')}-{version}.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
        records.append(read_distribution(record))
    return adapter.read((records[0],), Context(Packages(tuple(records)), {}, system, (site,), None))


@pytest.mark.parametrize(
    ("adapter", "projects", "files", "flavour", "cudnn"),
    [
        (torch, "torch==1.4.0", {TORCH: "cuda = '10.1'\n"}, "CUDA 10.1", ()),
        (torch, "torch==2.1.0+cu118", {}, "CUDA 11.8", (8,)),
        (torch, "torch==2.5.1", {TORCH: "cuda: Optional[str] = None\n"}, "CPU only", ()),
        (torch, "torch==2.5.1", {}, "build not recorded", ()),
        (tensorflow, "tensorflow-gpu==1.15.5", {TF: TF_1}, "CUDA 10.0", (7, 4)),
        (tensorflow, "tensorflow==1.15.5", {}, "CPU only", ()),
        (tensorflow, "tensorflow==2.10.1", {TF: TF_WINDOWS}, "CUDA 11.2", (8, 1)),
        (tensorflow, "tensorflow==2.30.0", TF_SILENT, "CUDA 13.1", (9, 30, 0)),
        (tensorflow, "tensorflow-rocm==2.14.0", {}, "ROCm", ()),
        (jax, "jax==0.4.28 jaxlib==0.4.28+cuda12.cudnn89", {}, "CUDA 12", (8, 9)),
        (jax, "jax==0.10.2 jax-cuda12-plugin==0.10.2 jax-cuda13-plugin==0.10.2", {}, "CUDA 13", ()),
        (jax, "jax==0.10.2 jaxlib==0.10.2 jax-cuda12-plugin==0.6.2", {}, "CPU only", ()),
        (jax, "jax==0.4.34 jax-metal==0.1.1", {}, "Apple GPU", ()),
        (paddle, "paddlepaddle-gpu==1.5.2.post97", {}, "CUDA 9.0", (7,)),
        (paddle, "paddlepaddle-gpu==1.8.5.post107", {}, "CUDA 10.0", (7,)),
        (paddle, "paddlepaddle-gpu==2.1.3", {}, "CUDA 10.2", (7, 6)),
        (paddle, "paddlepaddle-gpu==2.1.3.post112", {}, "CUDA 11.2", (8,)),
        (cupy, "cupy-cuda102==9.6.0", {}, "CUDA 10.2", ()),
        (cupy, "cupy-cuda12x==14.3.0", {}, "CUDA 12", ()),
        (onnxruntime, "onnxruntime-gpu==1.18.1", {}, "CUDA 11", (8,)),
        (onnxruntime, "onnxruntime-gpu==3.0.0", {}, "CUDA", ()),
    ],
)
def test_the_build_is_read(tmp_path, adapter, projects, files, flavour, cudnn):
    build = read(adapter, tmp_path, projects, files)
    assert (build.flavour, build.cudnn) == (flavour, cudnn)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_however_the_file_was_saved(tmp_path, encoding):
    files = {TORCH: "cuda = '11.7'\r\nhip = None\r\n"}
    assert read(torch, tmp_path, "torch==2.0.1", files, encoding=encoding).cuda == (11, 7)


def test_torch_on_a_mac_is_apples(tmp_path):
    build = read(torch, tmp_path, "torch==2.5.1", {TORCH: "cuda = None"}, system="macos")
    assert build.accelerator == "apple"


@given(
    st.dictionaries(
        st.sampled_from(["cuda", "cuda_version", "hip", "debug"]),
        st.from_regex(r"[0-9]{1,2}\.[0-9]", fullmatch=True) | st.none() | st.booleans(),
        min_size=1,
    ),
    st.sampled_from(["{} = {!r}", "{}: Optional[str] = {!r}", "D([({!r}, {!r})])", "{!r}: {!r},"]),
)
def test_each_form_of_assignment_gives_its_value(values, form):
    lines = [f"__all__ = {[*values, 'other']}", *(form.format(*item) for item in values.items())]
    for name, value in values.items():
        assert reading.assigned("\n".join(lines), name) == str(value)


@given(st.integers(6, 12), st.integers(0, 9), st.integers(0, 99))
def test_both_encodings_of_cudnns_version(major, minor, patch):
    number = major * (10000 if major >= 9 else 1000) + minor * 100 + patch
    assert decoded_cudnn(number) == (major, minor, patch)


def test_a_list_that_is_never_closed_does_not_swallow_the_next():
    """Reading on to the end from each such bracket took a minute for a file of 400 kB."""
    text = "a = [\nb = ['sm_80']\n"
    assert (reading.assigned(text, "a"), reading.assigned(text, "b")) == (None, "['sm_80']")
