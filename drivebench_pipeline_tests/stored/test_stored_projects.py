"""The guard for migrations: a project of each format, as `make.py` left it, opens whole and costs nothing."""

import json
import re
import shutil
import tarfile
from pathlib import Path

import pytest

from drivebench_pipeline.storage.versions import LAKE_FORMAT
from drivebench_pipeline_tests.stored.make import ADAPTER, BACKBONE, backbone, facts
from drivebench_pipeline_tests.support.commands import all_rows, drivebench, run_pipeline, sql
from drivebench_pipeline_tests.support.openai_server import OpenAIServer


@pytest.fixture(params=range(1, LAKE_FORMAT.version + 1))
def project(request, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"format-{request.param}.tar.xz")) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    config = tmp_path / "project" / "drivebench.yaml"
    with OpenAIServer() as server:
        config.write_text(re.sub(r"http://127\.0\.0\.1:\d+", server.origin, config.read_text()))
        yield config.parent
    assert not server.requests


def expected(project):
    return json.loads((project / "expected.json").read_text())


def test_it_opens_whole_and_a_run_changes_no_result(project):
    stored = expected(project)
    assert all(stored["facts"].values()) and facts(project) == stored["facts"]
    assert {table: len(rows) for table, rows in all_rows(project).items()}.items() >= stored["n_rows"].items()
    assert drivebench(project, "doctor").status == 0
    run_pipeline(project)
    assert facts(project) == stored["facts"]


def test_its_results_can_be_traced_reported_and_exported_before_any_run(project):
    [(id,)] = sql(
        project, "SELECT min(concat_ws('/', model, scene_id, question_id)) FROM results WHERE model = 'm'"
    )
    assert drivebench(project, "why", id, "--json").json["request"]["task"] is None
    assert drivebench(project, "report", "--no-images").status == 0
    assert drivebench(project, "export", "--format", "results").status == 0
    assert "| m (partial) |" in (project / "exports" / "markdown" / "bench" / "leaderboard.md").read_text()


def test_its_journal_and_reviews_give_the_same_results_again(project):
    for table in (
        "predictions",
        "scores",
        "judged_scores",
        "leaderboard",
        "reviews",
        "selection",
        "spending",
    ):
        shutil.rmtree(project / "lake" / table)
    assert run_pipeline(project)["predictions", "m"]
    assert facts(project) == expected(project)["facts"]


@pytest.mark.extras
def test_its_adapter_loads(project):
    from drivebench_pipeline.adaptation.adapters import load_adapter

    parameters = load_adapter(backbone(), [project / ADAPTER], lambda: BACKBONE).parameters
    assert parameters and all(p.flatten().tolist() == list(range(p.numel())) for p in parameters.values())
