import math

import pytest

from drivebench_pipeline.domain.questions import Waypoint
from drivebench_pipeline.domain.records import FUTURE_TIMES_S, MapArea, Point
from drivebench_pipeline.simulation.actions import EnterPath, Remove
from drivebench_pipeline.simulation.checks import check, check_waypoints
from drivebench_pipeline.simulation.simulator import EARLIER_S, Simulator
from drivebench_pipeline_tests.support.scripted import KEY, Drive, car, walker


def faults(results):
    return {result.name: result.detail for result in results if result.passed is False}


def on_a_road(sample, end_m):
    outline = [Point(x_m=x, y_m=y) for x, y in ((-40, -2), (end_m, -2), (end_m, 5), (-40, 5))]
    road = MapArea(**KEY, area_id="road", layer="drivable", outline=outline)
    record = sample.record.model_copy(update={"route": []})
    return sample.model_copy(update={"areas": [road], "record": record})


def written(x_m, y_m=lambda t: 0.0, times=FUTURE_TIMES_S):
    return [Waypoint(t_s=t, x_m=round(x_m(t), 1), y_m=round(y_m(t), 1)) for t in times]


@pytest.fixture(scope="module")
def following():
    """At 8 m/s, 18 m behind a car that brakes to a stop."""
    return Simulator(on_a_road(Drive((car("car_1", 22, speed=8, brake_at=2),)).sample(), end_m=80))


def test_someone_stepping_out_too_close_is_hit():
    simulator = Simulator(Drive((walker("pedestrian_1", 25, 2.0),), speed_mps=9).sample())
    assert list(faults(check(simulator, simulator.run(EnterPath("pedestrian_1"))))) == ["no_collision"]


def test_a_replayed_follower_cannot_hit_the_ego():
    simulator = Simulator(Drive((walker("pedestrian_1", 36, 3), car("car_1", -9, speed=8))).sample())
    run = simulator.run(EnterPath("pedestrian_1"))
    assert run.bodies["car_1"].along_m[-1] > run.along_m[-1, 0]
    assert not faults(check(simulator, run))


def test_the_road_is_checked_only_with_a_map_and_beyond_the_log():
    sample = Drive((car("car_1", 22, speed=8, brake_at=1),)).sample()
    unmapped, mapped = Simulator(sample), Simulator(on_a_road(sample, end_m=10))
    assert {r.name: r.passed for r in check(unmapped, unmapped.factual)}["on_road"] is None
    assert not faults(check(mapped, mapped.factual))
    assert list(faults(check(mapped, mapped.run(Remove("car_1"))))) == ["on_road"]


@pytest.mark.parametrize(
    ("waypoints", "failed", "detail"),
    [
        (written(lambda t: 8 * t - 0.7 * t**2), None, ""),
        (written(lambda t: 8 * t, lambda t: 1.75 * (1 - math.cos(math.pi * min(t / 3, 1)))), None, ""),
        (written(lambda t: 8 * t), "no_collision", "hits car_1"),
        (written(lambda t: 0.0), "limits", "braking"),
        (written(lambda t: 8 * t - 2 * t**2), "limits", "negative"),
        (written(lambda t: 8 * t + 2 * t**2), "limits", "acceleration"),
        (written(lambda t: 8 * t, lambda t: 3.5 * (t > 1)), "limits", "lateral"),
        (written(lambda t: 8 * t, lambda t: -0.5 * t**2), "on_road", "leaves"),
        (written(lambda t: 6 * t + 3, times=(0, 0.5, 1)), "identical_before_divergence", "before"),
        (written(lambda t: 6 * t, times=(1, 2, 3)), "limits", "0.5 s apart"),
        (written(lambda t: 6 * t, times=(0.5, 0.5, 1)), "limits", "0.5 s apart"),
        ([], "limits", "waypoints"),
    ],
)
def test_a_written_path_meets_the_same_checks(following, waypoints, failed, detail):
    found = faults(check_waypoints(following, waypoints, "T=0"))
    assert detail in found[failed] if failed else not found


def test_a_written_path_is_checked_in_the_changed_scene(following):
    assert not faults(check_waypoints(following, written(lambda t: 8 * t), "T=0", Remove("car_1")))


def test_a_simulated_path_from_the_past_passes_as_a_written_one(following):
    waypoints = following.run(Remove("car_1"), start_s=EARLIER_S).waypoints(5.5)
    assert not faults(check_waypoints(following, waypoints, "T=-1.5", Remove("car_1")))
    assert "no_collision" in faults(check_waypoints(following, waypoints, "T=-1.5"))
