import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.update(
    AWS_ACCESS_KEY_ID="dummy",
    AWS_SECRET_ACCESS_KEY="dummy",
    AWS_EC2_METADATA_DISABLED="true",
    DAGSTER_DISABLE_TELEMETRY="1",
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


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has everything that any test needs, so a skip there would hide a fault."""
    report = yield
    if report.skipped and os.environ.get("DRIVEBENCH_FORBID_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Skipping is forbidden here: {report.longrepr}"
    return report
