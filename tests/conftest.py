import os
import shutil
import tempfile
from pathlib import Path

import pytest

import infer_node  # noqa: F401  (turns OpenVINO's telemetry off before anything imports it)

pytest.register_assert_rewrite("tests.support", "tests.rig")
pytest_plugins = [
    "tests.support.media",
    "tests.support.processes",
    "tests.support.cameras",
    "tests.support.cluster",
    "tests.support.servers",
    "tests.support.docker",
    "tests.support.nvidia",
    "tests.support.exports",
    "tests.support.browser",
    "tests.rig.fixtures",
]

from hypothesis import HealthCheck, settings  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail any test that would skip for a missing part.")


def pytest_collection_modifyitems(items):
    """The long tests go first, so that short ones keep every worker busy to the end."""
    items.sort(key=lambda item: {"system", "deployment"}.isdisjoint(item.path.parts[-2:-1]))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skipped, with --no-skips: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory):
    """Neither the user's settings nor their cache take part."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("FRAMEBUS_")]:
            patch.delenv(name)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PYTHONWARNINGS", "error::DeprecationWarning")
        yield


@pytest.fixture
def bus():
    """A short path: a Unix socket's address holds 107 bytes."""
    path = Path(tempfile.mkdtemp(prefix="fb", dir="/tmp"))
    yield path
    shutil.rmtree(path)
