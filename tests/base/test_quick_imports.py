import zipfile
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder

import pytest

from envdoctor.base.quick_imports import ListingFinder

EXTENSION = EXTENSION_SUFFIXES[0]


@pytest.mark.parametrize(
    ("files", "is_found"),
    [
        (["b/m.py"], True),
        (["a/m.py", "b/m/__init__.py"], True),
        (["a/m.py", "a/m/__init__.py"], True),
        (["a/m.py", f"a/m{EXTENSION}"], True),
        (["a/m/__init__.py", f"a/m/__init__{EXTENSION}"], True),
        (["a/m/inner.py", "b/m.py"], False),
        (["a/m.pyc", "b/m.py"], False),
        (["a/m.py/inner", "b/m.py"], False),
        (["a/m", "b/m.py"], False),
        (["a/other.py"], False),
    ],
)
def test_it_finds_what_python_does_or_leaves_it_to_python(tmp_path, files, is_found):
    for file in files:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch()
    path = [str(tmp_path / "a"), str(tmp_path / "b")]
    ours, pythons = ListingFinder().find_spec("m", path), PathFinder.find_spec("m", path)
    assert bool(ours) == is_found
    for field in ("origin", "cached", "submodule_search_locations") if ours else ():
        assert getattr(ours, field) == getattr(pythons, field)


def test_a_zip_file_keeps_its_place_on_the_path(tmp_path):
    with zipfile.ZipFile(tmp_path / "first.zip", "w") as archive:
        archive.writestr("m.py", "")
    (tmp_path / "m.py").touch()
    assert not ListingFinder().find_spec("m", [str(tmp_path / "first.zip"), str(tmp_path)])


def test_stale_bytecode_is_not_run(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    for value in (1, 22):
        (tmp_path / "m.py").write_text(f"x = {value}")
        spec = ListingFinder().find_spec("m", [str(tmp_path)])
        exec(spec.loader.get_code("m"), names := {})
        assert names["x"] == value and (tmp_path / spec.cached).exists()
