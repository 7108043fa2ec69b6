import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drivebench_pipeline.simulation.actions import (
    Brake,
    EnterPath,
    Freeze,
    KeepOnly,
    KeepSpeed,
    Move,
    Remove,
    SpeedUp,
)
from drivebench_pipeline.simulation.checks import check
from drivebench_pipeline.simulation.ego import NOW
from drivebench_pipeline.simulation.runs import compare
from drivebench_pipeline.simulation.simulator import EARLIER_S, NOW_S, Simulator
from drivebench_pipeline_tests.support.scripted import CONTROLLERS, Drive, car, walker

BUSY = Drive((car("car_1", 22, speed=7, brake_at=2.5), walker("pedestrian_1", 36, 3.5), car("car_2", 30, 12)))


@pytest.fixture(scope="module")
def busy():
    return Simulator(BUSY.sample())


@settings(max_examples=15)
@given(
    speed=st.floats(0.5, 16),
    gap_m=st.floats(12, 45),
    brake_at=st.floats(0, 7),
    crosses_at=st.floats(0, 7),
    red_m=st.none() | st.floats(25, 60),
    controller=st.sampled_from(CONTROLLERS),
    noise_m=st.sampled_from([0, 0.15]),
)
def test_intervening_on_nothing_reproduces_the_log(
    speed, gap_m, brake_at, crosses_at, red_m, controller, noise_m
):
    actors = car("car_1", gap_m, speed=speed, brake_at=brake_at), walker("pedestrian_1", 40, 4, crosses_at)
    sample = Drive(actors, speed, stop_line_m=red_m).by(controller, noise_m).sample()
    simulator = Simulator(sample, {"light": 20.0} if red_m else None)
    for start_s in (NOW_S, EARLIER_S):
        run = simulator.run(start_s=start_s)
        assert np.abs(run.along_m - simulator.ego.along_m[:, None]).max() < 1e-9
    driven = [(point.x_m, point.y_m) for point in simulator.factual.waypoints()]
    assert np.allclose(driven, [(state.x_m, state.y_m) for state in sample.record.future], atol=1e-5)


@pytest.mark.parametrize("start_s", [NOW_S, EARLIER_S])
def test_every_action_keeps_within_the_limits_and_leaves_the_past_alone(busy, start_s):
    changes = [Brake, EnterPath, Freeze, KeepSpeed, SpeedUp, Remove, KeepOnly]
    plans = [[change(label)] for change in changes for label in busy.bodies]
    plans += [[Move("car_1", ahead_m=-8)]]
    for run in busy.run_many(plans, start_s=start_s):
        passed = {result.name: result.passed for result in check(busy, run)}
        assert passed["limits"] and passed["identical_before_divergence"], run.actions


@pytest.mark.parametrize(
    ("action", "change"),
    [
        (Remove("car_1"), "faster"),
        (KeepSpeed("car_1"), "faster"),
        (Move("car_1", ahead_m=8), "faster"),
        (Move("car_1", left_m=4), "faster"),
        (Freeze("car_1"), "slower"),
        (Brake("car_1"), "slower"),
        (Remove("pedestrian_1", "car_2"), "same"),
        (KeepOnly("car_1"), "same"),
    ],
)
def test_an_action_moves_the_ego_the_way_it_should(busy, action, change):
    assert compare(busy.run(action), busy.factual).change == change


def test_no_stop_is_shorter_than_the_hardest_braking_allows():
    simulator = Simulator(Drive((walker("pedestrian_1", 26, 2.0),), speed_mps=9).sample())
    run = simulator.run(EnterPath("pedestrian_1"))
    assert run.stops
    assert run.along_m[-1, 0] - run.along_m[NOW, 0] > 0.95 * 9**2 / (2 * 7)


def test_runs_do_not_depend_on_row_order_or_on_their_company(busy):
    sample = busy.sample
    again = Simulator(sample.model_copy(update={"agents": sample.agents[::-1]}))
    among_others = again.run_many([[EnterPath("pedestrian_1")], [Remove("car_1")]])[1]
    assert among_others.waypoints() == busy.run(Remove("car_1")).waypoints()


def test_a_short_future_is_simulated_and_none_is_refused(busy):
    def cut(points):
        record = busy.sample.record.model_copy(
            update={"future": busy.sample.record.future[:points], "route": []}
        )
        return Simulator(busy.sample.model_copy(update={"record": record}))

    assert len(cut(6).run(Remove("car_1")).waypoints()) == 8
    with pytest.raises(ValueError, match="after T=0"):
        cut(0)


def test_an_unknown_agent_or_start_is_refused(busy):
    with pytest.raises(ValueError, match="no agent car_9"):
        busy.run(Remove("car_9"))
    with pytest.raises(ValueError, match="starts at"):
        busy.run(start_s=-1.0)
