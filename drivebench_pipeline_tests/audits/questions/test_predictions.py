import re

import pytest
import yaml

from drivebench_pipeline.construction.records import RecordsStage
from drivebench_pipeline_tests.support.colours import colour_project, reply, scene_id
from drivebench_pipeline_tests.support.colt import colt_project
from drivebench_pipeline_tests.support.commands import drivebench, run_pipeline, sql
from drivebench_pipeline_tests.support.loopback import Fault
from drivebench_pipeline_tests.support.projects import run_stages

AUDIT = {"models": ["pixels"]}
CLEAN = 4
FAULTED = 4 + 4 + 3 + 2 + 2
"""Two masks; no images, where the two colour questions become one; the hints with each other's picture, since
the colour questions then are each other's clean ones; and the shuffles."""


def faulted(root, table="predictions"):
    return sql(root, f"SELECT count(*) FROM {table} WHERE variant <> 'base' AND status = 'ok'")[0][0]


@pytest.mark.slow
def test_nothing_is_paid_unasked_or_twice_and_plan_counts_it_first(tmp_path, server):
    run_pipeline(colour_project(tmp_path, server))
    assert len(server.calls) == CLEAN
    planned = drivebench(tmp_path, "audit", "questions", "--plan")
    assert planned.status == 0
    assert re.search(rf"faulted_predictions .* {FAULTED} ", planned.out)
    assert "question_audit" not in (tmp_path / "drivebench.yaml").read_text()

    run_pipeline(colour_project(tmp_path, server, question_audit=AUDIT))
    assert len(server.calls) == CLEAN + FAULTED
    assert sql(tmp_path, "SELECT count(*) FROM spending WHERE stage = 'faulted_predictions'") == [(FAULTED,)]
    reasons = dict(sql(tmp_path, "SELECT DISTINCT variant, reason FROM fault_deliveries WHERE NOT delivered"))
    assert reasons.keys() == {"frozen_history", "cameras_dropped", "options_shuffled"}
    assert faulted(tmp_path) == sql(tmp_path, "SELECT count(*) FROM fault_deliveries WHERE delivered")[0][0]

    run_pipeline(colour_project(tmp_path, server))
    assert (
        sql(tmp_path, "SELECT count(*) FROM fault_costs")
        == [(faulted(tmp_path, "variant_scores"),)]
        == [(0,)]
    )
    run_pipeline(colour_project(tmp_path, server, question_audit=AUDIT))
    assert len(server.calls) == CLEAN + FAULTED


def test_the_command_writes_the_audit_down_and_runs_it_through_dagster(tmp_path, server):
    colour_project(tmp_path, server, ["pixels", "text"])
    ran = drivebench(tmp_path, "audit", "questions", "--model", "pixels")
    assert ran.status == 0
    assert "What each fault costs: bench" in ran.out
    saved = yaml.safe_load((tmp_path / "drivebench.yaml").read_text())["question_audit"]
    assert saved == {"models": ["rule_based", "pixels"]}
    assert [call.body["model"] for call in server.calls] == ["pixels"] * (CLEAN + FAULTED)
    assert sql(tmp_path, "SELECT DISTINCT subject FROM audit_verdicts ORDER BY 1") == [
        ("pixels",),
        ("rule_based",),
    ]
    assert "'text' is not audited" in drivebench(tmp_path, "audit", "questions", "--model", "text").err


def test_an_audit_pays_for_no_model_that_it_leaves_out(tmp_path, server):
    colour_project(tmp_path, server, ["pixels", "text"], question_audit=AUDIT)
    assert drivebench(tmp_path, "audit").status == 0
    assert [call.body["model"] for call in server.calls] == ["pixels"] * (CLEAN + FAULTED)
    assert sql(tmp_path, "SELECT model, partial FROM audited_models") == [("pixels", False)]


def test_an_audit_that_is_cut_short_is_partial_and_the_leaderboard_is_not(tmp_path, server):
    run_pipeline(colour_project(tmp_path, server))
    run_pipeline(colour_project(tmp_path, server, question_audit=AUDIT), max_cost_usd=0)
    assert len(server.calls) == CLEAN
    assert sql(tmp_path, "SELECT partial, rank FROM leaderboard WHERE model = 'pixels'") == [(False, 1)]
    masked = "SELECT partial, n, n_unscored FROM fault_costs WHERE fault = 'cause_masked' AND value IS NULL"
    assert sql(tmp_path, masked) == [(True, 0, 4)]


def test_a_failed_request_is_unscored_and_never_a_catch(tmp_path, server):
    server.reply = lambda call: reply(call) if call.images else Fault(400, "an image is required")
    run_pipeline(colour_project(tmp_path, server, question_audit=AUDIT | {"faults": ["no_images"]}))
    assert sql(tmp_path, "SELECT DISTINCT verdict FROM audit_verdicts") == [("undecided",)]
    assert sql(tmp_path, "SELECT n, n_unscored, cost FROM fault_costs WHERE value IS NULL") == [(0, 4, None)]


def test_faulted_requests_go_into_batches_and_follow_repeats(tmp_path, server):
    audit = AUDIT | {"faults": ["cause_masked"]}
    colour_project(tmp_path, server, settings={"batch": True}, question_audit=audit, scoring={"repeats": 2})
    run_pipeline(tmp_path)
    assert sql(tmp_path, "SELECT DISTINCT status FROM variant_scores WHERE model = 'pixels'") == [
        ("pending",)
    ]
    server.finish()
    run_pipeline(tmp_path)
    assert [bool(call.batch) for call in server.calls] == [True] * 16
    assert sql(tmp_path, "SELECT n, cost, partial FROM fault_costs WHERE value IS NULL") == [(4, 0.5, False)]
    assert sql(tmp_path, "SELECT DISTINCT n_trials FROM audit_verdicts") == [(2,)]


def test_a_narrowed_run_still_borrows_from_a_scene_that_it_leaves_out(tmp_path, server):
    run_stages(colour_project(tmp_path, server), [RecordsStage()])
    colour_project(tmp_path, server, question_audit=AUDIT | {"faults": ["other_scene"]})
    run_pipeline(tmp_path, scenes=[scene_id(0)])
    donors = sql(tmp_path, "SELECT DISTINCT scene_id, delivered, donor FROM fault_deliveries")
    assert donors == [(scene_id(0), True, f"{scene_id(1)}/SAMPLED_0")]


@pytest.mark.slow
def test_stored_answers_outlast_their_frames(tmp_path, server):
    run_pipeline(colour_project(tmp_path, server, question_audit=AUDIT))
    answers = "SELECT * FROM predictions WHERE model = 'pixels' ORDER BY ALL"
    before, n_calls = sql(tmp_path, answers), len(server.calls)
    (tmp_path / "raw_data" / "nuscenes" / "0.png").rename(tmp_path / "away.png")
    run_pipeline(tmp_path)
    assert sql(tmp_path, answers) == before
    assert sql(tmp_path, "SELECT partial FROM leaderboard WHERE model = 'pixels'") == [(True,)]
    kept = (
        "SELECT DISTINCT stage FROM problems WHERE severity = 'error' AND message LIKE '%answers are kept%'"
    )
    assert sorted(sql(tmp_path, kept)) == [("faulted_predictions",), ("predictions",)]
    (tmp_path / "away.png").rename(tmp_path / "raw_data" / "nuscenes" / "0.png")
    run_pipeline(tmp_path)
    assert (sql(tmp_path, answers), sql(tmp_path, kept), len(server.calls)) == (before, [], n_calls)


def test_on_colt_drive_the_picture_is_taken_or_swapped_and_the_rest_is_not_delivered(tmp_path, server):
    server.reply = lambda call: f"Lateral: keep lane\nLongitudinal: {'stop' if call.images else 'keep speed'}"
    run_pipeline(colt_project(tmp_path, models={"m": server.entry()}, question_audit={}))
    rows = sql(
        tmp_path, "SELECT fault, answers_changed, why_not_delivered FROM fault_costs WHERE value IS NULL"
    )
    found = {fault: why or changed for fault, changed, why in rows}
    assert (found["no_images"], found["other_scene"]) == (1, 0)
    assert found["cause_masked"] == "The source has no tracks."
    assert sql(
        tmp_path, "SELECT DISTINCT status, predicted FROM variant_scores WHERE variant = 'no_images'"
    ) == [("ok", "keep_speed+keep_lane")]


@pytest.mark.parametrize(
    ("audit", "told"),
    [
        ({"models": ["pixel"]}, "unknown model 'pixel'"),
        ({"models": ["constant_velocity"]}, "answers no questions"),
        ({"faults": ["blindfold"]}, "no_images"),
        ({"sources": ["bnch"]}, "unknown source 'bnch'"),
        ({"held_out": "random"}, "'random' is not audited"),
    ],
)
def test_a_mistake_in_the_section_is_refused_with_its_place(tmp_path, server, audit, told):
    ran = drivebench(colour_project(tmp_path, server, question_audit=audit), "run")
    assert (ran.status, server.calls) == (2, [])
    assert told in ran.err
    assert "question_audit" in ran.err
