import io
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image

from drivebench_pipeline.closed_loop.rollouts.driver import STYLES, BuiltInDriver
from drivebench_pipeline.closed_loop.rollouts.interface import Control
from drivebench_pipeline.closed_loop.rollouts.replay import logged_routes, synthetic_routes
from drivebench_pipeline.closed_loop.rollouts.rollout import RolloutSettings, roll_out
from drivebench_pipeline.closed_loop.rollouts.routes import highway_routes
from drivebench_pipeline.project import Project
from drivebench_pipeline.simulation.synthetic.cameras import frames
from drivebench_pipeline.simulation.synthetic.drives import generate
from drivebench_pipeline_tests.support.projects import write_project

RULES = RolloutSettings(policy_ticks=4)


def assert_styles_are_in_order(routes):
    means = []
    for style in STYLES:
        runs = [roll_out(route, BuiltInDriver(), {"style": style}, RULES) for route in routes]
        assert {run.record()["scores"]["score_composed"] for run in runs} == {100}
        speeds = [np.mean([moment.ego.speed_mps for moment in run.moments]) for run in runs]
        headways = [np.mean([m.headway_m for m in run.moments if m.headway_m]) for run in runs]
        means.append((np.mean(speeds), np.mean(headways)))
    for (faster, closer), (slower, further) in pairwise(means):
        assert faster > 1.03 * slower
        assert closer < 0.95 * further


def test_styles_order_in_speed_and_headway_in_the_replay():
    assert_styles_are_in_order(synthetic_routes(None, 1, ["braking_lead", "cut_in", "yielding_lead"]))


@pytest.mark.extras
def test_styles_order_in_speed_and_headway_in_highway_env():
    assert_styles_are_in_order(highway_routes(None, 0, ["highway", "merge"])[:2])


@pytest.mark.extras
def test_a_highway_route_is_the_same_after_an_intersection():
    merge, junction = highway_routes(2, 0, ["merge", "intersection"])

    def traffic():
        world = merge.start()
        for _ in range(60):
            world.advance(Control(0.01, 0, 0.1))
        assert world.ego.yaw_rad < 0
        return world.actors

    first = traffic()
    assert roll_out(junction, BuiltInDriver(), {}, RULES).record()["scores"]["score_route"] == 100
    assert traffic() == first


def test_the_driver_is_only_as_good_as_what_it_is_shown():
    (route,), driver = synthetic_routes(1, 0, ["shielded_car"]), BuiltInDriver()
    assert roll_out(route, driver, {}, RULES).record()["scores"]["score_penalty"] == 1
    blind = roll_out(route, lambda seen: driver(seen | {"actors": []}), {}, RULES)
    assert blind.record()["infractions"]["collisions_pedestrian"]


def test_synthetic_cameras_see_from_where_the_policy_drove():
    def pixels(jpeg):
        return np.asarray(Image.open(io.BytesIO(jpeg)), dtype=float)

    def front_after(ticks, steer):
        world = synthetic_routes(1, 0, ["cut_in"])[0].start()
        for _ in range(ticks):
            world.advance(Control(steer, 0, 0))
        return pixels(world.frames()[0].data)

    drive = generate(0, "cut_in")
    assert np.abs(front_after(drive.keyframe_ticks[0], 0) - pixels(next(frames(drive))[2])).mean() < 0.5
    assert np.abs(front_after(20, 0) - front_after(20, 0.3)).mean() > 5


def test_real_logs_are_driven_to_their_end(tmp_path, shared_data):
    source = {"kind": "argoverse2", "path": str(shared_data / "raw" / "argoverse2")}
    (route,), problems = logged_routes(Project(write_project(tmp_path, sources={"av2": source})), "av2", 1)
    run = roll_out(route, BuiltInDriver(), {}, RULES)
    assert (problems, run.record()["scores"]["score_composed"]) == ([], 100)
    assert any(actor.kind == "pedestrian" for moment in run.moments for actor in moment.actors)
    assert max(abs(moment.left_m) for moment in run.moments) < 0.6
