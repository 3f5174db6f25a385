"""The cached and forgiving wrappers give the answers that `packaging` gives."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.markers import Marker, default_environment
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from envdoctor.project import can_be_met, marker_holds, parse_spec, satisfies


def glued(*parts):
    return st.tuples(*(st.sampled_from(p) if isinstance(p, list) else p for p in parts)).map(
        "".join
    )


releases = st.lists(st.sampled_from(["0", "1", "2", "10", "01"]), min_size=1, max_size=4).map(
    ".".join
)
suffixes = ["", "", "", "a1", "rc2", ".post1", ".dev0", "dev", "b1.dev2", "+cpu", ".post0+cu121"]
versions = glued(["", "", "", "", "1!"], releases, suffixes)
signs = ["<", "<=", ">", ">=", "==", "!=", "~="]
clauses = glued(signs, ["", " "], releases, [*suffixes, ".*", ".*"])
specifiers = st.lists(clauses, min_size=1, max_size=2).map(",".join)
comparisons = st.one_of(
    glued(
        ["python_version ", "python_full_version"],
        signs[:6],
        ['"3.9"', "'3.10'", '"3.10.0"', '"3"'],
    ),
    glued(["sys_platform", "extra ", "os_name"], ["==", "!= ", " in "], ['"linux"', '"A_b"', "''"]),
)
markers = st.recursive(
    comparisons,
    lambda inner: st.one_of(glued(inner, [" and ", " or "], inner), glued(["("], inner, [")"])),
    max_leaves=5,
)


@settings(max_examples=600)
@given(versions, specifiers)
def test_versions_compare_as_in_packaging(version, specifier):
    try:
        expected = SpecifierSet(specifier).contains(version, prereleases=True)
    except InvalidSpecifier:
        expected = None
    assert satisfies(version, specifier) is expected
    if expected and version.replace(".", "").isdigit():
        assert can_be_met(specifier)


@settings(max_examples=200)
@given(markers, st.sampled_from(["3.9.1", "3.10.0", "3.10.0rc1"]), st.sampled_from(["", "a-b"]))
def test_markers_hold_as_in_packaging(marker, python, extra):
    short = python.rpartition(".")[0]
    values = {**default_environment(), "python_version": short, "python_full_version": python}
    assert marker_holds(marker, values, extra) is Marker(marker).evaluate(
        {**values, "extra": extra}
    )


@settings(max_examples=300)
@given(
    glued(
        ["a", "A_b.c", "a-", "é", "a b", "a "],
        ["", "", "[x]", "[ X_y , z ]", "[]", "[x,]"],
        st.one_of(
            st.just(""),
            specifiers,
            glued([" ("], specifiers, [")"]),
            st.text("<=>1. @,", max_size=4),
        ),
        st.one_of(
            st.just(""), glued([";", " ; "], st.one_of(markers, st.text("(1) ando", max_size=5)))
        ),
    )
)
def test_requirements_parse_as_in_packaging(text):
    spec = parse_spec(text)
    try:
        expected = Requirement(text)
    except InvalidRequirement:
        assert spec is None
        return
    assert spec.name == canonicalize_name(expected.name)
    assert SpecifierSet(spec.specifier) == expected.specifier
    assert set(spec.extras) == set(map(canonicalize_name, expected.extras))
    assert (Marker(spec.marker) if spec.marker else None) == expected.marker


@pytest.mark.parametrize(
    ("ranges", "possible"),
    [
        ((">=1", "<2"), True),
        ((">1.9", "<1.9.1"), True),
        (("==2.1.0+cpu", ">=2"), True),
        (("~=1.4", "!=1.4.*"), True),
        ((">=2", "<2"), False),
        (("==1.0", "!=1.0"), False),
        (("==1.*||==3.*", "==2.5"), False),
    ],
)
def test_ranges_that_exclude_each_other_are_told(ranges, possible):
    assert can_be_met(*ranges) is possible
