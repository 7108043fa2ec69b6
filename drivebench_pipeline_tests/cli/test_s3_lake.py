"""The commands on a lake in a real S3-compatible server."""

import shutil

import pytest

from drivebench_pipeline_tests.support import services
from drivebench_pipeline_tests.support.commands import (
    all_rows,
    drivebench,
    model_or_judge,
    run_pipeline,
    synthetic_project,
)
from drivebench_pipeline_tests.support.openai_server import OpenAIServer

pytestmark = pytest.mark.servers

SCORES = (
    "SELECT model, source, count(*) AS n, sum(correct::int) AS right FROM scores GROUP BY ALL ORDER BY ALL"
)


def test_a_bucket_gives_what_a_folder_gives_and_holds_all_that_was_paid_for(tmp_path, monkeypatch):
    local, remote = tmp_path / "local", tmp_path / "remote"
    with services.s3() as s3, OpenAIServer(model_or_judge) as server:
        for name, value in s3.environment.items():
            monkeypatch.setenv(name, value)
        models = {"my model é": server.entry()}
        run_pipeline(synthetic_project(local, images=True, models=models))
        n_requests = len(server.calls)
        synthetic_project(remote, images=True, models=models, lake=s3.new_lake())
        assert drivebench(remote, "plan").status == 0
        assert drivebench(remote, "run").status == 0
        assert len(server.calls) == 2 * n_requests > 0

        shutil.rmtree(remote / ".drivebench")  # As on another machine.
        assert "up to date" in drivebench(remote, "run").out
        assert len(server.calls) == 2 * n_requests
        assert all_rows(remote) == all_rows(local)
        assert (
            drivebench(remote, "sql", SCORES, "--json").json
            == drivebench(local, "sql", SCORES, "--json").json
        )
        assert drivebench(remote, "report").status == 0
        assert drivebench(remote, "doctor").status == 0
    assert any("my model é" in page.read_text() for page in (remote / "report").rglob("*.[hj][ts]*"))
    assert not (remote / "lake").exists() and not (remote / "s3:").exists()
