import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

from tests.released.finding_keys import lost_keys  # noqa: E402
from tests.support.shell import Report, Shell  # noqa: E402

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Fails the witness of a released finding key if none of its reports had that key."""
    Report.keys_seen.clear()
    result = yield
    if lost := lost_keys(item.name, Report.keys_seen):
        pytest.fail(f"released finding keys are gone: {lost}; it saw {sorted(Report.keys_seen)}")
    return result


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)
