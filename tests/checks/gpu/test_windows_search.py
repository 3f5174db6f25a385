"""Windows has no loader to ask: DLLs are looked for by name, so this runs anywhere."""

from types import SimpleNamespace

from envdoctor import Packages, Site
from envdoctor.facts.cuda.compatibility import Machine
from envdoctor.facts.cuda.search import LibrarySearch
from envdoctor.frameworks import Loading
from tests.checks.gpu.test_offers import build_of


def search(root, build, files, **variables):
    for file in files:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).touch()
    job = SimpleNamespace(machine=Machine("560.76", (12, 6), (), "windows"), packages=Packages(()))
    python = SimpleNamespace(prefix=root / "env", variables=variables)
    stack = LibrarySearch(build, job, None, python, Site(root / "env", (), {}), None).run()
    return {library.name: library for library in stack.cuda}


def test_tensorflow_searches_path_but_not_cuda_path(tmp_path):
    build = build_of(
        "tensorflow", "2.10.1", cuda=(11, 2), loading=Loading(opens=("cudart", "cufft"))
    )
    files = ["on path/cudart64_110.dll", "toolkit/bin/cufft64_10.dll"]
    variables = {"PATH": f';"{tmp_path}/on path"', "CUDA_PATH": f"{tmp_path}/toolkit"}
    found = search(tmp_path, build, files, **variables)
    assert found["cudart64_110.dll"].copies[0].why == "through PATH"
    assert not found["cufft64_10.dll"].copies
    assert found["cufft64_10.dll"].elsewhere.folder == f"{tmp_path}/toolkit/bin"


def test_torchs_own_folder_comes_before_path(tmp_path):
    loading = Loading(opens=("cudart",), first=(tmp_path / "torch/lib",))
    build = build_of("torch", "2.5.1", cuda=(12, 4), loading=loading)
    files = ["torch/lib/cudart64_12.dll", "other/cudart64_12.dll"]
    found = search(tmp_path, build, files, PATH=f"{tmp_path}/other")
    assert found["cudart64_12.dll"].copies[0].folder == f"{tmp_path}/torch/lib"
