import pytest

from envdoctor import knowledge
from envdoctor.project import can_be_met, parse_spec
from tests.support.binaries import SUFFIX, compile_library, compile_module, rpath, tattling
from tests.support.stacks import stack
from tests.support.tools import need
from tests.support.wheels import build_wheel, install_wheel

CHECK = "packages.compatibility"
PACKAGES = "packages,native,python.imports"
TORCH_VERSION = "__version__ = '2.4.1'\ncuda = '12.1'\n"
OLD_SYMBOL, NEW_SYMBOL = "_ZN3c103oldEv", "_ZN3c103newEv"


def install_torch(shell, venv):
    """Stands in for a PyTorch that has NEW_SYMBOL, and loads its library as the real one does."""
    library = compile_library(shell.root / "libc10.so", f"int {NEW_SYMBOL}(void) {{ return 1; }}")
    files = {
        "torch/__init__.py": "import ctypes; ctypes.CDLL(__path__[0] + '/lib/libc10.so')",
        "torch/version.py": TORCH_VERSION,
        "torch/lib/libc10.so": library.read_bytes(),
    }
    install_wheel(shell, venv, "torch", "2.4.1", files=files)
    return library


def add_on(shell, name, *libraries, symbol=NEW_SYMBOL, init=""):
    module = compile_module(shell.root, "_C", *libraries, "-Wl,-z,now", calls=[symbol])
    init += "import torch\nfrom . import _C\n"
    return {f"{name}/__init__.py": init, f"{name}/_C{SUFFIX}": module}


def test_torchvision_for_another_torch_is_one_finding_and_torch_stays(shell):
    venv = shell.venv(pip=True)
    c10 = install_torch(shell, venv)
    old = add_on(shell, "torchvision", c10, symbol=OLD_SYMBOL)
    install_wheel(shell, venv, "torchvision", "0.18.0", files=old, requires=["torch==2.3.0"])
    build_wheel(shell.wheelhouse, "torchvision", "0.19.1", files=add_on(shell, "torchvision", c10))
    assert "undefined symbol" in shell.python("import torchvision").stderr
    finding = shell.check(only=PACKAGES).only_fault(CHECK)
    assert finding.severity == "error" and "PyTorch 2.4.1" in finding.message
    shell.cure(finding)
    assert shell.python("import torchvision").succeeded
    assert shell.check(only=PACKAGES).healthy_but_skipped()


def test_an_add_on_for_another_cuda_is_not_just_a_missing_library(shell):
    venv = shell.venv()
    libraries = install_torch(shell, venv), compile_library(shell.root / "libcudart.so.10.2")
    files = add_on(shell, "torch_scatter", *libraries)
    install_wheel(shell, venv, "torch-scatter", "2.1.2", files=files)
    finding = shell.check(only=PACKAGES).only_fault(CHECK)
    assert "built for CUDA 10.2" in finding.message
    assert "https://data.pyg.org/whl/torch-2.4.0+cu121.html" in finding.command


def test_a_top_level_module_without_a_pin_is_told_by_its_symbols(shell):
    venv = shell.venv()
    c10 = install_torch(shell, venv)
    files = {
        "flash_attn/__init__.py": "import torch, flash_attn_2_cuda",
        f"flash_attn_2_cuda{SUFFIX}": compile_module(
            shell.root, "flash_attn_2_cuda", c10, "-Wl,-z,now", calls=[OLD_SYMBOL]
        ),
    }
    install_wheel(shell, venv, "flash-attn", "2.6.3", files=files, requires=["torch"])
    assert "--no-build-isolation" in shell.check(only=PACKAGES).only_fault(CHECK).command


@pytest.mark.parametrize(
    ("torch", "pinned"), [("2.0.1", "2.0.2"), ("1.13.1", "0.13.1"), ("2.13.0+cpu", "2.11.*")]
)
def test_without_symbols_to_read_the_releases_decide(shell, torch, pinned):
    venv = shell.venv()
    install_wheel(shell, venv, "torch", torch)
    failing = {"torchaudio.py": "raise OSError('WinError 127')", "_torchaudio.pyd": b"MZ"}
    install_wheel(shell, venv, "torchaudio", "2.5.0", files=failing)
    command = shell.check(only=CHECK).only_fault(CHECK).command
    assert f"torchaudio=={pinned}" in command and ("/whl/cpu" in command) == ("cpu" in torch)


def test_an_add_on_that_fits_is_not_imported(shell):
    venv = shell.venv()
    c10, init = install_torch(shell, venv), tattling(shell.root / "imported")
    files = add_on(shell, "torchvision", c10, rpath("/nowhere"), init=init)
    install_wheel(shell, venv, "torchvision", "0.18.0", files=files, requires=["torch>=2.3"])
    assert shell.check(only=PACKAGES).healthy_but_skipped()
    assert not (shell.root / "imported").exists()


@pytest.mark.parametrize(("numpy", "name"), [("2.0.2", "numpy._core"), ("1.26.4", "numpy.core")])
def test_modules_that_fit_numpy_are_not_imported(shell, numpy, name):
    venv = shell.venv()
    install_wheel(shell, venv, "numpy", numpy)
    names = (
        f'char *names[] = {{"_ARRAY_API", "{name}._multiarray_umath", "numpy.core.multiarray"}};'
    )
    files = {
        "fast/__init__.py": tattling(shell.root / "imported"),
        f"fast/_c{SUFFIX}": compile_module(shell.root, "_c", extra=names),
    }
    install_wheel(shell, venv, "fast", files=files, requires=["numpy"])
    assert shell.check(only=CHECK).healthy and not (shell.root / "imported").exists()


def test_a_framework_that_survives_numpy_2_with_a_complaint_is_a_warning(shell):
    venv = shell.venv()
    install_wheel(shell, venv, "numpy", "2.0.2")
    install_wheel(shell, venv, "newer", requires=["numpy>=2"])
    names = 'char *names[] = {"_ARRAY_API", "numpy.core._multiarray_umath"};'
    files = {
        "torch/__init__.py": "import warnings; warnings.warn('_ARRAY_API not found')",
        f"torch/_C{SUFFIX}": compile_module(shell.root, "_C", extra=names),
    }
    install_wheel(shell, venv, "torch", "2.2.2", files=files)
    finding = shell.check(only=CHECK).only_fault(CHECK)
    assert finding.severity == "warning"
    assert finding.command.endswith("'numpy<2' 'newer!=1.0' torch==2.2.2")


@pytest.mark.parametrize("module", ["pkg_resources", "distutils"])
def test_packages_that_import_what_is_gone_are_one_finding(shell, module):
    venv = shell.venv("3.12")
    install_wheel(shell, venv, "first", files={"first.py": f"import {module}\n"})
    deeper = {"second/__init__.py": "from .util import x", "second/util.py": f"import {module}"}
    install_wheel(shell, venv, "second", files=deeper, requires=["setuptools"])
    guarded = f"try:\n    import {module}\nexcept ImportError:\n    pass\n"
    install_wheel(shell, venv, "careful", files={"careful.py": guarded})
    finding = shell.check(only=PACKAGES).only_fault(CHECK)
    assert finding.key == f"{CHECK}:{module}" and "first 1.0 and second 1.0" in finding.message
    assert "careful" not in finding.text and "setuptools" in finding.command


def test_a_fix_that_another_package_forbids_comes_last(shell):
    venv = shell.venv()
    install_wheel(shell, venv, "huggingface-hub", "0.30.0")
    failing = {"diffusers.py": "from huggingface_hub import cached_download"}
    install_wheel(shell, venv, "diffusers", "0.27.0", files=failing)
    assert "huggingface-hub<0.26" in shell.check(only=CHECK).only_fault(CHECK).command
    install_wheel(shell, venv, "transformers", "4.50.0", requires=["huggingface-hub>=0.26"])
    assert "diffusers>=0.29" in shell.check(only=CHECK).only_fault(CHECK).command


def test_the_projects_own_pin_is_respected(shell):
    venv = shell.venv()
    install_wheel(shell, venv, "huggingface-hub", "0.30.0")
    failing = {"diffusers.py": "from huggingface_hub import cached_download"}
    install_wheel(shell, venv, "diffusers", "0.27.0", files=failing)
    shell.write("requirements.txt", "huggingface_hub==0.30.0\n")
    assert "diffusers>=0.29" in shell.check(only=CHECK).only_fault(CHECK).command


def test_a_pair_that_was_patched_by_hand_is_left_alone(shell):
    venv = shell.venv()
    install_wheel(shell, venv, "huggingface-hub", "0.30.0")
    install_wheel(shell, venv, "diffusers", "0.27.0")
    assert shell.check(only=CHECK).healthy


def test_each_fix_in_the_table_leaves_its_pair():
    for row in knowledge.table("compatibility")["pairs"].values():
        ranges = dict([row["package"], row["beside"]])
        for requirement, *_ in row["fixes"]:
            spec = parse_spec(requirement)
            assert can_be_met(spec.specifier)
            assert spec.name == row.get("unless") or not can_be_met(
                spec.specifier, ranges[spec.name]
            )


REAL_PAIRS = [
    ("3.11", "pandas, cftime", "numpy==2.0.2 pandas==2.0.3 cftime==1.6.2"),
    ("3.11", "cv2", "numpy==2.0.2 opencv-python-headless==4.8.1.78"),
    ("3.11", "scipy.linalg", "numpy==2.0.2 --no-deps scipy==1.11.4"),
    ("3.11", "tensorboardX", "tensorboardX==2.4 protobuf==4.25.3 six"),
    (
        "3.11",
        "grpc_health.v1.health_pb2",
        "--no-deps grpcio-health-checking==1.68.0 protobuf==4.25.3",
    ),
    ("3.11", "diffusers", "diffusers==0.28.2 huggingface-hub==0.26.0"),
    ("3.12", "tensorboard.default", "tensorboard==2.20.0 setuptools==82.0.0"),
    ("3.12", "GPUtil", "gputil==1.4.0"),
    ("3.12", "flatbuffers", "flatbuffers==1.12"),
    ("3.13", "feedparser", "feedparser==6.0.10"),
    ("3.13", "pydub", "pydub==0.25.1"),
    ("3.11", "flask", "flask==2.2.2 werkzeug==3.0.0"),
    ("3.11", "flask", "flask==1.1.2 jinja2==3.1.0"),
    ("3.11", "jinja2", "jinja2==2.11.3 markupsafe==2.1.5"),
    ("3.11", "requests_toolbelt", "requests-toolbelt==0.10.1 urllib3==2.0.7"),
]


def install_real(shell, requirements):
    shell.use_index()
    shell.link(need("uv"))
    installed = shell.run(f"uv pip install {requirements}")
    assert installed.succeeded, installed


def assert_named_and_cured(shell, modules, only=PACKAGES):
    shell.write("train.py", f"import {modules}\n")
    finding = shell.check("train.py", "--timeout", "300", only=only).only_fault(CHECK)
    assert finding.severity == "error"
    shell.cure(finding)
    cured = shell.python(f"import {modules}")
    assert cured.succeeded, (finding, cured)
    assert shell.check(only=CHECK).healthy


@pytest.mark.large
@pytest.mark.parametrize(("python", "modules", "requirements"), REAL_PAIRS)
def test_real_pairs_are_named_and_cured(shell, python, modules, requirements):
    shell.venv(python)
    install_real(shell, requirements)
    assert shell.python(f"import {modules}").failed
    assert_named_and_cured(shell, modules, only=CHECK if "grpc" in requirements else PACKAGES)


@pytest.mark.large
def test_keras_3_under_transformers_is_cured_without_touching_tensorflow(shell):
    venv = shell.venv()
    install_real(shell, "transformers==4.46.3")
    (venv.site / "stack.pth").write_text(str(stack("tensorflow") / "lib/python3.11/site-packages"))
    assert_named_and_cured(shell, "transformers.activations_tf", only=CHECK)
    assert not (venv.site / "tensorflow").exists()


@pytest.mark.large
def test_a_real_torchvision_for_an_older_torch_is_replaced(shell):
    venv = shell.venv()
    install_real(shell, "--no-deps torchvision==0.24.1")
    (venv.site / "stack.pth").write_text(str(stack("torch-cuda") / "lib/python3.11/site-packages"))
    assert_named_and_cured(shell, "torchvision")
    assert not (venv.site / "torch").exists()


def test_a_suspect_that_fails_for_no_known_cause_is_still_reported(shell):
    venv = shell.venv()
    install_wheel(shell, venv, "huggingface-hub", "0.30.0")
    install_wheel(shell, venv, "diffusers", "0.27.0", files={"diffusers.py": "1 / 0"})
    finding = shell.check(only=PACKAGES).only_fault("python.imports")
    assert "`import diffusers` fails with ZeroDivisionError" in finding.message
