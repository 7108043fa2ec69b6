"""Style metrics, and the faults of Drive My Way's logger that they do not inherit."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drivebench_pipeline.closed_loop.styles.metrics import style_metrics
from drivebench_pipeline.closed_loop.telemetry import read_telemetry
from drivebench_pipeline_tests.support.routes import ticks, write_json

MOMENTS = st.lists(
    st.fixed_dictionaries(
        {
            "speed": st.floats(0, 40),
            "acceleration": st.tuples(st.floats(-9, 5), st.just(0), st.just(0)),
            "distance_to_front_vehicle": st.just(-1) | st.floats(0, 300),
            "lane_info": st.fixed_dictionaries({"is_junction": st.booleans()}),
            "lane_change_count": st.integers(0, 3),
        }
    ),
    min_size=1,
    max_size=24,
)


@pytest.fixture(scope="module")
def measure(tmp_path_factory):
    path = tmp_path_factory.mktemp("telemetry") / "metric_info.json"
    return lambda logged, **more: style_metrics(read_telemetry(write_json(path, logged)), **more)


def logged(moments, every=1):
    return {
        step: tick | moment
        for (step, tick), moment in zip(ticks(len(moments), every).items(), moments, strict=True)
    }


def each(values):
    return values.__getitem__


def test_the_metrics_of_a_worked_example(measure):
    found = measure(
        ticks(
            5,
            5,
            speed=each([0, 4, 8, 8, 10]),
            speed_limit=lambda i: 36,
            acceleration=each([[0, 2, 0], [7, 2, 9], [0, 0, 0], [0, -4, 0], [0, 0, 0]]),
            forward_vector=lambda i: [0, 1, 0],
            distance_to_front_vehicle=each([6, 12, -1, 24, 158]),
            lane_change_count=each([0, 0, 1, 1, 2]),
        )
    )
    assert found.model_dump() == pytest.approx(
        {
            "speed_mps": 6,
            "cruising_speed_mps": 10,
            "speed_over_limit": 0.6,  # The limit is in km/h, although the card says m/s.
            "acceleration_mps2": 1.6,
            "signed_acceleration_mps2": 0,
            "speeding_up_mps2": math.sqrt(8 / 5),
            "braking_mps2": math.sqrt(16 / 5),
            "headway_m": 14,
            "headway_upstream_m": 50,
            "time_headway_s": 3,
            "lane_changes": 2,
            "lane_changes_outside_junctions": 2,
            "travel_time_s": 1,
            "distance_m": 6,
        }
    )


@settings(max_examples=40)
@given(MOMENTS)
def test_logging_at_4_hz_gives_exactly_what_20_hz_does(measure, moments):
    assert measure(logged(moments[::5], every=5)) == measure(logged(moments))


@settings(max_examples=40)
@given(MOMENTS, st.integers(0, 24), st.integers(1, 9))
def test_time_without_a_leader_changes_no_headway(measure, moments, at, n):
    alone = [moments[0] | {"distance_to_front_vehicle": -1}] * n
    before, after = (measure(logged(m, every=5)) for m in (moments, moments[:at] + alone + moments[at:]))
    for name in ("headway_m", "headway_upstream_m", "time_headway_s"):
        assert getattr(after, name) == pytest.approx(getattr(before, name))


def test_what_was_never_logged_is_null_and_not_zero(measure):
    found = measure(ticks(21, distance_to_front_vehicle=lambda i: -1), duration_s=7.5)
    assert (found.headway_m, found.lane_changes, found.speed_over_limit) == (None, None, None)
    assert (found.speed_mps, found.travel_time_s) == (pytest.approx(5), 7.5)


def test_a_mean_goes_by_time_even_across_a_huge_gap(measure):
    tick = ticks(1)["0"]
    assert measure({"0": tick | {"speed": 2}, "15": tick | {"speed": 10}}).speed_mps == 4
    assert measure({"0": tick | {"speed": 2}, "99999999995": tick | {"speed": 9}}).speed_mps == pytest.approx(
        2
    )


def test_a_lane_renumbered_by_a_junction_is_told_apart(measure):
    junction = each([{"is_junction": inside} for inside in (False, False, True, False, False)])
    found = measure(ticks(5, 5, lane_change_count=each([0, 1, 1, 2, 2]), lane_info=junction))
    assert (found.lane_changes, found.lane_changes_outside_junctions) == (2, 1)


@pytest.mark.parametrize(("yaw_deg", "headway_m"), [(10, 20), (90, None), (180, None)])
def test_a_vehicle_on_a_crossing_road_is_no_leader(measure, yaw_deg, headway_m):
    def vehicle(x, y, yaw):
        return {"transform": {"location": {"x": x, "y": y, "z": 0}, "rotation": {"yaw": yaw}}}

    others = [vehicle(-8, 0, 0), vehicle(16, 12, yaw_deg)]
    found = measure(ticks(1, distance_to_front_vehicle=lambda i: 20, other_vehicles=lambda i: others))
    assert (found.headway_m, found.headway_upstream_m) == (headway_m, 20)


def test_the_cards_order_of_angles_and_unit_of_other_speeds_cannot_matter(measure):
    def drive(rotation, speed_kmh):
        others = [{"speed_kmh": speed_kmh}]
        fields = {"rotation": rotation, "other_vehicles": others, "acceleration": [1, 2, 3], "speed": 5}
        return measure(logged([fields | {"distance_to_front_vehicle": 10}] * 6))

    assert drive([20, 0, 90], 5) == drive([0, 20, 90], 18)
    assert drive([20, 0, 90], 5).time_headway_s == 2
