"""The screening may doubt what is sound, but must never clear what packaging rejects."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.version import Version

from envdoctor_checks.packages.metadata.screening import is_plain_requirement, is_plain_version


def joined(*choices):
    return st.tuples(*map(st.sampled_from, choices)).map("".join)


VERSIONS = joined(
    ["1", "1.0", "2.0.1", "", "v1", "1."],
    ["", "", "", "a1", "rc", "a.0", ".post1", ".dev", "ubuntu1", "-x"],
    ["", "", "", ".*", "+cu121", "+", "*"],
)
SPECIFIERS = st.tuples(st.sampled_from([">=", "==", "~=", "<", "!= ", "=", ""]), VERSIONS).map(
    "".join
)
MARKER_WORDS = ['extra == "a"', "python_version<'3.8'", " and ", " or ", "(", ")", "x", "@", " "]


@settings(max_examples=400)
@given(
    joined(["a", "a-b.c", "a-", "-a"], ["", "", "[x]", "[x, y]", "[x y]", " "]),
    st.lists(SPECIFIERS, max_size=2),
    st.sampled_from(["{}", " ({})", "({}", "{},"]),
    st.none() | st.lists(st.sampled_from(MARKER_WORDS), max_size=5).map("".join),
)
def test_a_cleared_requirement_is_valid(name, specifiers, frame, marker):
    text = name + frame.format(",".join(specifiers)) + ("" if marker is None else f"; {marker}")
    if is_plain_requirement(text):
        assert Requirement(text).name


@given(VERSIONS)
def test_a_cleared_version_is_valid(text):
    if is_plain_version(text):
        assert Version(text).release


@pytest.mark.parametrize(
    "text",
    [
        "numpy",
        'botocore (<2.0a.0) ; python_version in "2.6 2.7"',
        "numpy (<2,>=1.21)",
        "cuda-toolkit[cublas,cudart]==13.0.2; platform_system == 'Linux'",
        'a!=1.2.*,~=1.1; (python_version < "3.9" or os_name == "nt") and extra == "test"',
    ],
)
def test_usual_requirements_need_no_parser(text):
    assert is_plain_requirement(text)
