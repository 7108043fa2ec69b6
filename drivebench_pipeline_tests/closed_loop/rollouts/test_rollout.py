import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drivebench_pipeline.closed_loop.rollouts import interface
from drivebench_pipeline.closed_loop.rollouts.campaigns import telemetry_of
from drivebench_pipeline.closed_loop.rollouts.driver import BuiltInDriver
from drivebench_pipeline.closed_loop.rollouts.interface import ActorState, Control, Course, Ego, Light, Route
from drivebench_pipeline.closed_loop.rollouts.replay import Replay, _ReplayScene, _ReplayTrack, ego_at
from drivebench_pipeline.closed_loop.rollouts.rollout import RolloutSettings, roll_out
from drivebench_pipeline.closed_loop.routes.rules import efficiency
from drivebench_pipeline.domain.geometry import box_corners, boxes_overlap
from drivebench_pipeline.simulation.ego import DrivenPath

TIMES_S = np.arange(400) * 0.05
STRAIGHT = np.array([[0.0, 0.0], [100.0, 0.0]])


def track(kind, x_m, y_m, size_m=(4.0, 2.0)):
    return _ReplayTrack(kind, *size_m, np.column_stack([np.full_like(TIMES_S, v) for v in (x_m, y_m, 0.0)]))


def route(*tracks, light=None, points=STRAIGHT, speed_mps=10.0, **course):
    """100 m for the centre of an ego that starts at the speed limit."""
    course = replace(Course(DrivenPath.through(points, 0.0, None), 101.35, 10.0), **course)
    scene = _ReplayScene(course, ego_at(points[0], 0.0, speed_mps), tracks, lambda *_: [], lambda _: light)
    return Route("a test", "r", "Test", "town", None, lambda: Replay(scene))


def holding(steer=0.0, throttle=0.0, brake=0.0):
    return lambda _: {"steer": steer, "throttle": throttle, "brake": brake}


def drive(on, policy=None, protocol="standard"):
    return roll_out(on, policy or holding(), {}, RolloutSettings(protocol, policy_ticks=4))


def events(record):
    return {
        kind: len(texts) for kind, texts in record["infractions"].items() if texts and "speed" not in kind
    }


def test_a_free_run_is_complete_and_twice_as_fast_as_its_traffic():
    record = drive(route(track("car", 20 + 5 * TIMES_S, 3.5))).record()
    assert (record["status"], record["scores"]["score_composed"], events(record)) == ("Completed", 100, {})
    assert record["meta"]["duration_game"] == pytest.approx(10, abs=0.051)
    assert len(record["infractions"]["min_speed_infractions"]) == 20
    assert efficiency(record["infractions"]) == 200


def test_each_collision_counts_once_or_the_first_ends_the_route():
    crowd = route(
        track("pedestrian", 23.7, 0, (0.6, 0.6)),
        track("pedestrian", 25, 0, (0.6, 0.6)),
        track("bus", 55, 0, (12, 2.5)),
        track("obstacle", 80, 0),
    )
    assert drive(crowd).record()["scores"]["score_composed"] == pytest.approx(100 * 0.5 * 0.6 * 0.65)
    record = drive(crowd, protocol="first_collision").record()
    assert (record["status"], events(record)) == ("Failed", {"collisions_pedestrian": 1})
    assert record["scores"]["score_composed"] == pytest.approx(20.25 * 0.5, abs=0.26)


def test_being_hit_while_standing_is_no_collision_even_after_moving_off():
    walker = track("pedestrian", 1, np.minimum(TIMES_S - 3, 0), (0.6, 0.6))
    run = drive(route(walker, speed_mps=0), lambda seen: holding(throttle=seen["t_s"] > 4)(seen))
    assert events(run.record()) == {}


@pytest.mark.parametrize(
    "poses",
    [(-15 + 15 * TIMES_S, 0), (np.where(TIMES_S < 2, np.nan, 29), 0)],
    ids=["from behind", "out of nowhere"],
)
def test_a_replayed_car_that_no_driver_could_avoid_is_withdrawn(poses):
    record = drive(route(track("car", *poses))).record()
    assert (events(record), record["meta"]["actors_withdrawn"]) == ({}, 1)


def test_a_car_that_appears_in_good_time_still_counts():
    late = track("car", np.where(TIMES_S < 2, np.nan, 45), 0)
    assert events(drive(route(late)).record()) == {"collisions_vehicle": 1}


@pytest.mark.parametrize(("protocol", "duration_s"), [("standard", 60.05), ("first_collision", 10.05)])
def test_standing_is_blocked_after_the_protocols_time(protocol, duration_s):
    record = drive(route(speed_mps=0), protocol=protocol).record()
    assert (record["status"], record["meta"]["duration_game"]) == ("Failed - Agent got blocked", duration_s)


def test_crawling_times_out():
    record = drive(route(speed_mps=0.5)).record()
    assert (record["status"], events(record)) == ("Failed - Agent timed out", {"route_timeout": 1})
    assert record["scores"]["score_route"] == pytest.approx(50, abs=0.1)


def test_going_straight_on_at_a_corner_leaves_the_route():
    corner = np.array([[0.0, 0.0], [50.0, 0.0], [51.0, 60.0]])
    record = drive(route(points=corner)).record()
    assert record["status"] == "Failed - Agent deviated from the route"
    assert record["scores"]["score_route"] == pytest.approx(49, abs=2)


def test_the_share_driven_beside_the_lanes_is_the_penalty():
    assert events(drive(route(lanes_right=2), holding(steer=0.004)).record()) == {}
    record = drive(route(), holding(steer=0.004)).record()
    leaves_at_m = math.sqrt(2 * 2.25 * 2.7 / (0.004 * 0.7))
    assert record["scores"]["score_penalty"] == pytest.approx(leaves_at_m / 100, abs=0.02)


def test_a_red_light_is_run_by_a_blind_policy_and_obeyed_by_ours():
    red = route(light=Light(50, "red"))
    assert events(drive(red).record()) == {"red_light": 1}
    assert events(drive(red, BuiltInDriver(), "first_collision").record()) == {"vehicle_blocked": 1}


def test_a_route_that_crosses_itself_has_to_be_driven_in_full():
    angles = np.arange(0, 2 * np.pi, 0.15)
    loop = np.vstack([20 * np.column_stack([np.sin(angles), 1 - np.cos(angles)]), [[0, 0], [30, 0]]])
    run = drive(route(points=loop, finish_m=150), BuiltInDriver())
    assert events(run.record()) == {}
    assert sum(moment.ego.speed_mps for moment in run.moments) * 0.05 == pytest.approx(148, abs=3)
    assert drive(route(points=loop, finish_m=150)).referee.completion_percent < 30


@pytest.mark.parametrize(
    "reply",
    [None, (0, 0, 0), {"steer": 0}, *({"steer": 0, "throttle": v, "brake": 0} for v in (math.nan, "1", [1]))],
)
def test_nonsense_ends_the_route_and_keeps_what_was_driven(reply):
    record = drive(route(), lambda seen: holding()(seen) if seen["t_s"] < 3 else reply).record()
    assert record["status"] == "Failed - Agent crashed"
    assert record["scores"]["score_composed"] == pytest.approx(30)
    assert record["meta"]["error"].startswith("At 3 s the policy returned")


def test_observations_do_not_depend_on_the_future():
    def seen_until_2_s(then_mps):
        seen = []
        ahead = track("car", 30 + 5 * TIMES_S + then_mps * np.maximum(TIMES_S - 2, 0), 3.5)
        drive(route(ahead), lambda observation: seen.append(observation) or holding()(observation))
        return [observation for observation in seen if observation["t_s"] <= 2]

    assert seen_until_2_s(0) == seen_until_2_s(9)
    car = seen_until_2_s(0)[-1]["actors"][0]
    assert (car["x_m"], car["y_m"], car["vx_mps"]) == pytest.approx((18.65, 3.5, 5))


def test_telemetry_is_in_carlas_frame_and_agrees_with_itself():
    run = drive(route(track("car", 40 + 20 * TIMES_S, 0), lanes_right=1), holding(steer=0.02, throttle=0.25))
    ticks = telemetry_of(run.course, run.moments)
    assert ticks["0"]["distance_to_front_vehicle"] == pytest.approx(38.65)
    tick = ticks["80"]
    assert min(tick["location"][1], tick["angular_velocity"][2], tick["rotation"][2]) > 0
    before, after = (np.array(ticks[step]["location"]) for step in ("75", "85"))
    curved = (before + after - 2 * np.array(tick["location"])) / 0.25**2
    assert tick["acceleration"] == pytest.approx(curved, abs=0.05)
    assert np.dot(tick["acceleration"], tick["right_vector"]) == pytest.approx(14**2 * 0.014 / 2.7, abs=0.02)
    assert (tick["lane_change_count"], tick["distance_to_front_vehicle"], tick["speed_limit"]) == (1, -1, 36)


def test_a_steady_wheel_drives_the_rear_axle_round_the_right_circle():
    ego, radius_m = ego_at(np.zeros(2), 0.0, 5.0), 2.7 / math.tan(0.35)
    for _ in range(150):
        ego = interface.moved(ego, Control(-0.5, 0, 0))
        assert math.dist(ego[:2], (0, radius_m)) == pytest.approx(math.hypot(radius_m, 1.35), abs=0.01)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(*[st.floats(-7, 7)] * 4, st.floats(0.3, 12), st.floats(0.3, 3))
def test_the_shortcut_never_hides_a_contact(x_m, y_m, yaw_rad, own_yaw_rad, length_m, width_m):
    ego = Ego(0, 0, own_yaw_rad, 0, 4, 2, 3)
    boxes = box_corners(0, 0, own_yaw_rad, 4, 2), box_corners(x_m, y_m, yaw_rad, length_m, width_m)
    assert interface.touches(
        ego, ActorState(0, "car", x_m, y_m, yaw_rad, 0, 0, length_m, width_m)
    ) == boxes_overlap(*boxes)
