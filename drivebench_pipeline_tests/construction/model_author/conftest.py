import pytest

from drivebench_pipeline.models.batches import pending
from drivebench_pipeline.simulation.synthetic.drives import generate
from drivebench_pipeline.simulation.synthetic.nuscenes import write_nuscenes
from drivebench_pipeline_tests.support.projects import write_project


@pytest.fixture(scope="session")
def drives(tmp_path_factory):
    """One synthetic drive of two samples, with cameras."""
    folder = tmp_path_factory.mktemp("drives")
    write_nuscenes([generate(0, "braking_lead")], folder, images=True)
    return folder


@pytest.fixture
def project(tmp_path, drives, monkeypatch):
    """Writes the project's configuration. One picture a request keeps drawing cheap."""
    monkeypatch.setattr(pending, "LISTING_DELAY_S", 0)

    def write(server, entry=None, **config):
        author = server.entry(
            **{"limits": {"images": 1}, "price": {"input": 5, "output": 25}} | (entry or {})
        )
        usual = {"sources": {"toy": {"kind": "nuscenes", "path": str(drives)}}, "require_review": False}
        return write_project(tmp_path, **usual | {"author": author} | config)

    return write
