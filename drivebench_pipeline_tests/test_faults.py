import ast
import json
import math
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drivebench_pipeline import faults
from drivebench_pipeline.faults import Injector

ORIGIN = {"x_m": 0.0, "y_m": 0.0, "yaw_rad": 0.0}
CONTROL = {"steer": -0.3, "throttle": 0.95, "brake": 0.1}


def actor(number, x_m, y_m=0.0, kind="car", yaw_rad=0.0):
    return {
        "id": number,
        "kind": kind,
        "x_m": x_m,
        "y_m": y_m,
        "yaw_rad": yaw_rad,
        "vx_mps": 0.0,
        "vy_mps": 0.0,
    }


SCENE = [actor(1, 30.0), actor(2, 2.0, kind="obstacle"), actor(3, -3.0, 4.0, "pedestrian")]


@pytest.mark.parametrize(
    ("kind", "strength", "seen"),
    [("sight", 5, [2, 3]), ("sight", 30, [1, 2, 3]), ("occlusion", 1, [1, 2]), ("occlusion", 8, [2])],
)
def test_what_is_hidden_and_that_only_changes_count(kind, strength, seen):
    injector = Injector(kind, strength)
    for t_s in (0, 0, 0.05):
        assert [one["id"] for one in injector.see(t_s, ORIGIN, SCENE)] == seen
    assert injector.see(0.1, ORIGIN, []) == []
    assert injector.n_changed_ticks == (2 if len(seen) < 3 else 0)


def test_a_blackout_lasts_its_strength_from_a_seeded_onset():
    def dark(seed, **options):
        injector = Injector("blackout", 5, seed, options)
        return [tick for tick in range(200) if not injector.see(tick / 20, ORIGIN, SCENE)]

    assert dark(1) == dark(1) != dark(2)
    assert len(dark(1)) == 100
    assert dark(1, start_s=1) == list(range(20, 120))


def test_stale_poses_lag_by_the_strength_but_obstacles_do_not():
    injector = Injector("stale", 0.3)
    for tick in range(20):
        ego = ORIGIN | {"x_m": tick * 0.5}
        car, cone = injector.see(tick / 20, ego, [actor(1, 20.0), actor(2, 9.0, kind="obstacle")])
        assert (car["x_m"], cone["x_m"]) == pytest.approx((20 - 0.5 * min(tick, 6), 9))
    assert injector.n_changed_ticks == 19


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.floats(-5e3, 5e3), st.floats(-5e3, 5e3), st.floats(-3, 3)), min_size=2, max_size=4)
)
def test_a_parked_car_is_never_stale_however_the_ego_moves(poses):
    injector = Injector("stale", 1)
    for tick, (x_m, y_m, yaw) in enumerate(poses):
        seen = complex(10 - x_m, 5 - y_m) * complex(math.cos(yaw), -math.sin(yaw))
        parked = actor(1, seen.real, seen.imag, yaw_rad=-yaw)
        injector.see(tick / 20, {"x_m": x_m, "y_m": y_m, "yaw_rad": yaw}, [parked])
    assert injector.n_changed_ticks == 0


def test_controls_are_rounded_or_shaken_within_their_ranges():
    assert Injector("quantise", 0.25).act(0, CONTROL) == {"steer": -0.25, "throttle": 1, "brake": 0}
    exact = Injector("quantise", 0.5)
    exact.act(0, {"steer": -0.5, "throttle": 7, "brake": 0})
    assert exact.n_changed_ticks == 0

    def shaken(seed):
        injector = Injector("noise", 0.3, seed)
        return [injector.act(tick / 20, CONTROL) for tick in range(50)]

    assert shaken(1) == shaken(1) != shaken(2)
    assert all(
        -0.6 <= c["steer"] <= 0 and 0.65 <= c["throttle"] <= 1 and c["brake"] == 0.1 for c in shaken(1)
    )


def test_a_users_fault_may_change_its_input_in_place(tmp_path):
    (tmp_path / "mine.py").write_text(
        "class Green:\n"
        "    def __init__(self, strength, rng, state): self.state = state\n"
        "    def observe(self, seen): seen['light']['state'] = self.state; return seen\n"
    )
    injector = Injector(f"{tmp_path}/mine.py:Green", options={"state": "green"})
    observation = {"t_s": 0, "ego": ORIGIN, "actors": [], "light": {"state": "red"}}
    assert injector.wrap(lambda seen: seen["light"])(observation) == {"state": "green"}
    assert (injector.n_changed_ticks, observation["light"]["state"]) == (1, "red")


def carla_actor(number, type_id, x, y=0.0, yaw=90.0):
    return SimpleNamespace(
        id=number,
        type_id=type_id,
        get_transform=lambda: SimpleNamespace(
            location=SimpleNamespace(x=x, y=y), rotation=SimpleNamespace(yaw=yaw)
        ),
        get_velocity=lambda: SimpleNamespace(x=x, y=1.0),
    )


def test_objects_shaped_like_carlas_are_hidden_moved_and_shaken():
    ego, light = carla_actor(0, "vehicle.lincoln", 100.0), carla_actor(9, "traffic.traffic_light", 0.0)
    near, far = carla_actor(1, "walker.pedestrian", 103.0, 2.0, 30.0), carla_actor(2, "vehicle.audi", 150.0)
    assert Injector("sight", 5).see_carla(0, ego, [ego, light, near, far]) == [ego, light, near]
    stale = Injector("stale", 0.6)
    stale.see_carla(0, ego, [near])
    (seen,) = stale.see_carla(0.05, ego, [carla_actor(1, "walker.pedestrian", 104.0)])
    place, velocity = seen.get_location(), seen.get_velocity()
    assert (place.x, place.y, seen.get_transform().rotation.yaw) == pytest.approx((103, 2, 30))
    assert (velocity.x, velocity.y, seen.id) == pytest.approx((103, 1, 1))
    assert Injector("quantise", 0.5).act_carla(0, SimpleNamespace(**CONTROL)).steer == -0.5


def test_it_imports_with_the_standard_library_alone(tmp_path):
    ast.parse(Path(faults.__file__).read_text(encoding="utf-8"), feature_version=(3, 7))
    code = (
        f"import sys; sys.path.insert(0, {str(Path(faults.__file__).parents[1])!r})\n"
        "from drivebench_pipeline.faults import Injector\n"
        f"print(Injector.from_environment().act(0, {CONTROL})['steer'])"
    )
    order = json.dumps({"kind": "quantise", "strength": 0.5, "count_file": str(tmp_path / "count")})
    printed = [
        subprocess.check_output([sys.executable, "-I", "-S", "-c", code], env=environment, text=True)
        for environment in ({}, {faults.ORDER_VARIABLE: order})
    ]
    assert (printed, (tmp_path / "count").read_text()) == (["-0.3\n", "-0.5\n"], "1")
