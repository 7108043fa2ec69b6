import pytest

from drivebench_pipeline.storage.s3 import S3Store
from drivebench_pipeline.storage.store import FolderStore
from drivebench_pipeline_tests.support.s3_server import S3Server


@pytest.fixture
def s3(monkeypatch):
    with S3Server() as server:
        server.point_boto3(monkeypatch)
        yield server


@pytest.fixture
def open_s3(s3, tmp_path):
    """Each call stands for another process. A lease is never renewed, nor runs out, unless a test says so."""
    return lambda url="s3://bucket/my lake é", lease_s=3600: S3Store(url, tmp_path / "cache", lease_s)


@pytest.fixture(params=["folder", "s3"])
def open_store(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("open_s3")
    return lambda: FolderStore(tmp_path / "my lake é")
