import pytest

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline.web.report.sections import audit_section
from drivebench_pipeline_tests.support.audits import command_project, run_audits
from drivebench_pipeline_tests.support.commands import sql
from drivebench_pipeline_tests.support.processes import wait_until_ended

VERDICTS = "select case_id, verdict from audit_verdicts"


def calls(root):
    """The routes driven since the last look."""
    (log := root / "calls.txt").touch()
    routes = log.read_text().split()
    log.unlink()
    return routes


def test_a_run_that_goes_wrong_is_never_a_catch_though_it_collided(tmp_path):
    broken = ["agent", "exits", "silent", "torn", "wrong"]
    run_audits(command_project(tmp_path, ["fine", "empty", "$(touch x); y", *broken]))
    expected = {"fine": "caught", "empty": "not_delivered", "$(touch x); y": "caught"}
    assert dict(sql(tmp_path, VERDICTS)) == expected | dict.fromkeys(broken, "undecided")
    assert not (tmp_path / "x").exists()
    assert sql(tmp_path, "select count(*) from problems where severity = 'error'") == [(5,)]
    catch = (
        "select checks, actor, n_changed_ticks from audit_runs where route_id = 'fine' and fault is not null"
    )
    assert sql(tmp_path, catch) == [(["collision_vehicle"], "vehicle.audi.tt 7", 4)]
    ((_, tracks),) = audit_section(Project(tmp_path))["audits"][0]["playbacks"]
    assert tracks["frames"][-1][2:] == [[10, -1, 0, 4.9, 2.1], [[10, -2, -1.57, 4, 2, "7", 0]]]

    calls(tmp_path)
    (tmp_path / "mended").touch()
    assert calls(run_audits(tmp_path)) == []
    assert calls(run_audits(tmp_path, retry_failed=True)) == broken
    assert dict(sql(tmp_path, VERDICTS))["agent"] == "caught"


@pytest.mark.slow
def test_a_hung_run_is_killed_with_what_it_started(tmp_path):
    run_audits(command_project(tmp_path, ["hangs"], timeout_s=8))
    assert sql(tmp_path, VERDICTS) == [("hangs", "undecided")]
    assert "killed after 8 s" in sql(tmp_path, "select error from audit_runs where error is not null")[0][0]
    wait_until_ended((tmp_path / "child.pid").read_text())


def test_only_new_pairs_are_driven_and_no_run_is_deleted(tmp_path):
    def audit(routes, catalogue):
        (tmp_path / "routes.xml").write_text(f"<routes>{routes}</routes>")
        return calls(run_audits(command_project(tmp_path, "routes.xml", catalogue)))

    one, two = (
        "{near: {kind: sight, strength: 5}}",
        "{renamed: {kind: sight, strength: 5.0}, b: {kind: occlusion}}",
    )
    assert audit('<route id="1"/>', one) == ["1"] * 2
    assert audit('<route id="1"/>', two) == ["1"]
    assert audit('<route id="1"/>\n<route id="2"/>', two) == ["2"] * 3
    assert audit('<route id="1"/>\n<route id="2" town="Town05"/>', one) == ["2"] * 2
    assert audit('<route id="1"/>', one) == []
    assert sql(tmp_path, VERDICTS) == [("1", "caught")]
    runs = tmp_path / "audits" / "carla" / "runs.jsonl"
    runs.write_bytes(runs.read_bytes()[:-20])
    assert audit('<route id="1"/>\n<route id="2" town="Town05"/>', one) == ["2"]
    assert audit('<route id="2"/>', two) == []
    assert len(runs.read_text().splitlines()) == 9
    assert sql(tmp_path, "select * from problems where severity = 'error'") == []


def test_a_command_that_never_works_stops_the_campaign_early(tmp_path):
    command_project(tmp_path, "bench2drive220", command=["false"])
    with pytest.raises(InputError, match=r"first 10 runs all failed.*status 1"):
        run_audits(tmp_path)
