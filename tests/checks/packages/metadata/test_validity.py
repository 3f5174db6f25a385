"""A version or a requirement is reported exactly when packaging, and so pip, rejects it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.version import Version

from envdoctor import FileList, FileLists, Startup
from envdoctor.testing import make_distribution
from envdoctor_checks.packages.metadata.faults import MetadataContext
from envdoctor_checks.packages.metadata.records import examine_record


def faults_of(version="1.0", requires=()):
    package = make_distribution("demo", version, requires)
    file_lists = FileLists({package.record: FileList(package)})
    context = MetadataContext(None, Startup(None), None, file_lists, None, {})
    return [fault.subject for fault in examine_record(package, context)]


def is_accepted(parse, text):
    try:
        parse(text)
    except ValueError:
        return False
    return True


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
def test_only_an_invalid_requirement_is_reported(name, specifiers, frame, marker):
    text = name + frame.format(",".join(specifiers)) + ("" if marker is None else f"; {marker}")
    assert faults_of(requires=[text]) == (
        [] if is_accepted(Requirement, text) else ["demo:requirement"]
    )


@given(VERSIONS)
def test_only_an_invalid_version_is_reported(text):
    expected = "demo:version" if text else "demo:unreadable"
    assert faults_of(text) == ([] if is_accepted(Version, text) else [expected])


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
def test_usual_requirements_are_accepted(text):
    assert not faults_of(requires=[text])
