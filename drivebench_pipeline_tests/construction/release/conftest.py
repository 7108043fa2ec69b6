import pytest

from drivebench_pipeline_tests.construction.release.releasing import build
from drivebench_pipeline_tests.support.commands import drivebench, synthetic_project


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory):
    """A built project, exported. Tests leave it as it is."""
    root = build(synthetic_project(tmp_path_factory.mktemp("synthetic"), range(4)))
    assert drivebench(root, "export").status == 0
    return root
