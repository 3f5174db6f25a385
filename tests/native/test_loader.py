"""Each answer is compared with what the real loader does."""

import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envdoctor.facts.native.ld_cache import LdCache
from envdoctor.native import Loader, read_elf
from tests.support.binaries import compile_library, rpath, runpath
from tests.support.tools import need

_PROGRAM = """
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **words) {
    void *library = dlopen(words[1], RTLD_NOW);
    puts(library ? ((char *(*)(void)) dlsym(library, "top"))() : "none");
}
"""


def build_program(path, *options, compiler="gcc"):
    command = [need(compiler), "-x", "c", "-", "-o", path, *options]
    subprocess.run(command, input=_PROGRAM.encode(), check=True)
    return path


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    root = tmp_path_factory.mktemp("copies")
    for place in ("program", "top", "middle", "variable", "preloaded"):
        source = f'char *leaf(void) {{ return "{place}"; }}'
        compile_library(root / place / "libleaf.so.1", source, "-nostdlib")
    return root


def compare(tmp_path, copies, program, top, middle, variables, compiler="gcc"):
    def options(tag, place):
        return [tag(f"$ORIGIN/{os.path.relpath(copies / place, tmp_path)}")] if tag else []

    relay = "char *{0}(void); char *{1}(void) {{ return {0}(); }}".format
    leaf = copies / "top" / "libleaf.so.1"
    inner = tmp_path / "libmiddle.so"
    compile_library(inner, relay("leaf", "middle"), "-nostdlib", leaf, *options(middle, "middle"))
    outer = tmp_path / "libtop.so"
    own = [(top or runpath)("$ORIGIN"), *options(top, "top")]
    compile_library(outer, relay("middle", "top"), "-nostdlib", inner, *own)
    main = build_program(tmp_path / "main", *options(program, "program"), compiler=compiler)
    real = subprocess.check_output([main, outer], env=variables, text=True).strip()
    loader = Loader(read_elf(main), variables, tmp_path)
    winner = loader.find("libleaf.so.1", [read_elf(inner), read_elf(outer)])
    assert (Path(winner.path).parent.name if winner else "none") == real
    return real


@pytest.mark.parametrize(
    ("program", "top", "middle", "has_variable", "expected"),
    [
        (rpath, rpath, rpath, True, "middle"),
        (rpath, rpath, None, True, "top"),
        (rpath, runpath, None, True, "program"),
        (runpath, runpath, None, False, "none"),
        (rpath, rpath, runpath, True, "variable"),
        (rpath, rpath, runpath, False, "middle"),
    ],
)
def test_the_order_is_glibcs(tmp_path, copies, program, top, middle, has_variable, expected):
    variables = {"LD_LIBRARY_PATH": f"/nowhere:{copies}/variable"} if has_variable else {}
    assert compare(tmp_path, copies, program, top, middle, variables) == expected


def test_a_preloaded_copy_beats_them_all(tmp_path, copies):
    variables = {"LD_PRELOAD": f"{copies}/preloaded/libleaf.so.1"}
    assert compare(tmp_path, copies, rpath, rpath, rpath, variables) == "preloaded"


@pytest.mark.large
@pytest.mark.parametrize(("has_variable", "expected"), [(True, "variable"), (False, "top")])
def test_the_order_is_musls(tmp_path, copies, has_variable, expected):
    variables = {"LD_LIBRARY_PATH": f"{copies}/variable"} if has_variable else {}
    assert compare(tmp_path, copies, None, runpath, None, variables, "musl-gcc") == expected


def test_another_machines_copy_is_passed_over(tmp_path, copies):
    content = bytearray((copies / "top" / "libleaf.so.1").read_bytes())
    content[18] = 22
    (tmp_path / "libleaf.so.1").write_bytes(content)
    variables = {"LD_LIBRARY_PATH": f"{tmp_path}:{copies}/variable:{copies}/top"}
    found = Loader(read_elf("/bin/sh"), variables, tmp_path).copies("libleaf.so.1")
    assert [Path(each.path).parent.name for each in found] == ["variable", "top"]
    assert found[0].why == "through LD_LIBRARY_PATH"


def test_the_cache_reads_as_ldconfig_prints_it():
    lines = subprocess.check_output([need("ldconfig"), "-p"], text=True).splitlines()
    entries = [(line.split()[0], line.split()[-1]) for line in lines if "=>" in line]
    cache = LdCache()
    assert entries and all(path in cache.paths(soname) for soname, path in entries[::10])
    assert cache.paths("c.so.6") == []


@given(st.binary(max_size=200))
def test_a_damaged_cache_gives_only_strings(tmp_path_factory, junk):
    file = tmp_path_factory.getbasetemp() / "ld.so.cache"
    file.write_bytes(b"glibc-ld.so.cache1.1" + junk)
    assert all(isinstance(path, str) for path in LdCache(str(file)).paths(""))
