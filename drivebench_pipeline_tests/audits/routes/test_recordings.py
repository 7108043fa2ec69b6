import shutil

import pytest

from drivebench_pipeline.audits.routes.display import route_audits
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support.audits import CAUGHT, run_audits, write_published
from drivebench_pipeline_tests.support.commands import drivebench, sql
from drivebench_pipeline_tests.support.projects import write_project

GONE_MODEL = {"old": {"kind": "outputs", "path": "gone", "sources": ["logs"]}}


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    return write_published(tmp_path_factory.mktemp("published"))


@pytest.fixture
def copied(published, tmp_path):
    shutil.copytree(published, tmp_path / "copy")
    return write_project(tmp_path, sources={}, audits={"post": {"recording": "copy"}})


def test_a_recording_with_the_published_totals_yields_them_and_one_route(published, tmp_path):
    write_project(tmp_path, sources={"logs": {"kind": "nuscenes", "path": "gone"}}, models=GONE_MODEL)
    ran = drivebench(tmp_path, "audit", "--replay", published / "runs.jsonl")
    assert ran.status == 0, ran.err
    (results,) = route_audits(Project(tmp_path))
    assert results.totals == {
        **{"routes_scored": 27, "set_aside": 1, "catches": 72, "faults_caught": 3, "catching_all": 20},
        **{"duplicates": 26, "minimal_suite": 1},
    }
    assert results.campaign.n_unscored == 9
    assert [fault.n_missed for fault in results.faults if fault.fault not in CAUGHT] == [26] * 7
    for line in ("Minimal suite: route00\n", "72 by collision_vehicle", "never fire: collision_pedestrian,"):
        assert line in ran.out
    again = drivebench(tmp_path, "audit", "--replay", published)
    assert again.out.startswith("Everything is up to date.")
    assert len(Project(tmp_path).config.audits) == 1


@pytest.mark.slow
def test_runs_saved_by_an_editor_read_alike_and_lost_ones_are_unscored(copied):
    verdicts = "select * from audit_verdicts order by all"
    before, runs = sql(run_audits(copied), verdicts), copied / "copy" / "runs.jsonl"
    lines = runs.read_text().splitlines()
    runs.write_text("\r\n".join(reversed(lines)), encoding="utf-16")
    assert sql(run_audits(copied), verdicts) == before
    runs.write_text("\n".join([*lines[:3], "[]", lines[3][:40], *lines[8:]]))
    ask = "select verdict, n_unscored from audit_verdicts where case_id = 'route00' and fault = 'sight-5m'"
    assert sql(run_audits(copied), ask) == [("undecided", 5)]
    assert sql(copied, "select severity from problems order by all") == [("error",), ("warning",)]


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "holds no campaign.json"), ("{", "not valid JSON"), ('{"format": 2}', "Upgrade"), ("[]", "Copy")],
)
def test_an_unusable_recording_is_refused_and_not_added(tmp_path, text, message):
    (folder := tmp_path / "recording").mkdir()
    if text:
        (folder / "campaign.json").write_text(text)
    ran = drivebench(tmp_path, "audit", "--replay", folder)
    assert (ran.status, message in ran.err, (tmp_path / "drivebench.yaml").exists()) == (2, True, False)
