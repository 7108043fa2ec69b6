import os
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.update(
    AWS_ACCESS_KEY_ID="dummy",
    AWS_SECRET_ACCESS_KEY="dummy",
    AWS_EC2_METADATA_DISABLED="true",
    DAGSTER_DISABLE_TELEMETRY="1",
    DRIVEBENCH_NO_PROGRESS="1",
    HF_HUB_DISABLE_TELEMETRY="1",
)
for variable in ("DAGSTER_HOME", "DRIVEBENCH_PROJECT", "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "AWS_PROFILE"):
    os.environ.pop(variable, None)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The reference data beside the checkout. Its licences keep it out of the repository."""
    folder = Path(os.environ.get("DRIVEBENCH_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip(f"no reference data at {folder}; its licences keep it out of the repository")
    return folder


def pytest_ignore_collect(collection_path, config):
    """A module that imports an extra cannot be collected without it, not even to be deselected."""
    if re.match(r"not \(?extras", config.option.markexpr) and collection_path.suffix == ".py":
        return "\npytestmark = pytest.mark.extras\n" in collection_path.read_text(encoding="utf-8") or None
    return None


def pytest_collection_modifyitems(items):
    """The kills and the tests on servers take longest, so they start first and no worker ends idle."""
    longest = {i.path for i in items if i.get_closest_marker("servers") or i.path.name == "test_kills.py"}
    items.sort(key=lambda item: item.path not in longest)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _unskipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _unskipped((yield))


def _unskipped(report):
    """CI has everything that any test needs, so a skip there would hide a fault."""
    if report.skipped and os.environ.get("DRIVEBENCH_FORBID_SKIPS") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"Skipping is forbidden here: {report.longrepr}"
    return report
