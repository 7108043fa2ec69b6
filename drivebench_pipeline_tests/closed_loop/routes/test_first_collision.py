from pytest import approx

from drivebench_pipeline.closed_loop.routes.tables import ROUTE_LOSSES, ROUTE_RUNS
from drivebench_pipeline_tests.support.commands import run_pipeline
from drivebench_pipeline_tests.support.routes import (
    HIT,
    problems,
    record,
    route_project,
    rows,
    standing,
    ticks,
    write_json,
)

STOPPED = [
    record(1),
    record(2, 40, collisions_vehicle=[HIT], red_light=["Agent ran a red light"]),
    record(3, stop_infraction=["Agent ran a stop"]),
    record(4, 20, failure="Agent got blocked", vehicle_blocked=["Agent got blocked"]),
]


def test_runs_that_end_at_their_collision_give_both_readings_exactly(tmp_path):
    run_pipeline(route_project(tmp_path, STOPPED))
    row = standing(tmp_path)
    assert (row.protocol, row.first_collision_is_upper_bound) == ("first_collision", False)
    assert row.first_collision_score == row.driving_score == approx((100 + 16.8 + 80 + 20) / 4)
    assert (row.zero_on_violation_score, row.zero_on_violation_is_upper_bound) == (30, False)
    assert "unfinished: first collision" in {loss.cause for loss in rows(tmp_path, ROUTE_LOSSES)}


def test_runs_that_went_on_give_only_an_upper_bound(tmp_path):
    went_on = record(2, collisions_pedestrian=[HIT], collisions_layout=[HIT], red_light=["Red"])
    for protocol, warned in ((None, []), ("first_collision", ["2"])):
        run_pipeline(route_project(tmp_path, [STOPPED[0], went_on, *STOPPED[2:]], protocol=protocol))
        run = rows(tmp_path, ROUTE_RUNS)[1]
        assert (run.driving_score, run.first_collision_score) == (22.75, 65)
        assert standing(tmp_path).first_collision_is_upper_bound
        assert [item for _, item, _ in problems(tmp_path)] == warned


def test_logged_safety_weights_scale_the_score_and_their_absence_makes_it_a_bound(tmp_path):
    logged = ticks(20, safety_weight=lambda i: 1 if i < 10 else 0.5)
    write_json(tmp_path / "results" / STOPPED[0]["save_name"] / "metric_info.json", logged)
    run_pipeline(route_project(tmp_path, STOPPED, safety_weights="logged"))
    found = [
        (run.zero_on_violation_score, run.zero_on_violation_is_upper_bound)
        for run in rows(tmp_path, ROUTE_RUNS)
    ]
    assert found == [(75, False), (0, False), (0, False), (20, True)]
    assert standing(tmp_path).zero_on_violation_is_upper_bound


def test_time_to_collision_weighs_a_closing_gap_and_never_the_absence_of_a_leader(tmp_path):
    closing = ticks(5, every=5, distance_to_front_vehicle=lambda i: [-1, 12.75, 11.5, -1, -1][i])
    for tick in closing.values():
        tick["bounding_box_extent"] = [2, 1, 1]
    write_json(tmp_path / "results" / STOPPED[0]["save_name"] / "metric_info.json", closing)
    run_pipeline(route_project(tmp_path, STOPPED, safety_weights="time_to_collision"))
    assert rows(tmp_path, ROUTE_RUNS)[0].safety_weight == approx((4 + 7.5 / 5 / 3) / 5)
