import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drivebench_pipeline.simulation.actions import AddStopLine, Remove
from drivebench_pipeline.simulation.checks import check
from drivebench_pipeline.simulation.ego import EGO_FRONT_M, NOW, step_of
from drivebench_pipeline.simulation.runs import compare
from drivebench_pipeline.simulation.simulator import EARLIER_S, NOW_S, Simulator
from drivebench_pipeline.simulation.stop_lines import can_stop
from drivebench_pipeline.simulation.verdicts import judge, knock_on
from drivebench_pipeline_tests.support.scripted import CONTROLLERS, TIMES_S, Drive, car, intelligent

RED = Drive(stop_line_m=36)


@pytest.fixture(scope="module")
def cruising():
    return {speed: Simulator(Drive(speed_mps=speed).sample()) for speed in (3, 8, 15)}


@pytest.mark.parametrize("controller", CONTROLLERS)
def test_the_log_offers_a_line_that_explains_its_stop(controller):
    drive = RED.by(controller)
    sample, true_m = drive.sample(now_s=4), drive.stop_line_m - drive.ego_x_m()[80]
    offered_m = Simulator(sample).logged_stop_line_m
    assert true_m - 5 < offered_m < true_m + 1
    verdicts = judge(Simulator(sample, {"light": offered_m}))
    assert (verdicts.explanation, verdicts.by_label["light"].status) == ("explained", "sustaining")


def test_no_line_is_offered_without_a_stop_or_for_one_that_is_explained(cruising):
    assert cruising[8].logged_stop_line_m is None
    assert Simulator(Drive((car("car_1", 36),)).sample()).logged_stop_line_m is None


def test_no_line_is_offered_for_a_halt_in_a_queue():
    leaving = replace(car("car_1", 36), x_m=36 + 1.5 * np.maximum(TIMES_S - 8.5, 0) ** 2)
    simulator = Simulator(Drive((leaving,), stop_line_m=34).sample(now_s=10))
    assert simulator.unexplained
    assert simulator.logged_stop_line_m is None


@pytest.mark.parametrize("now_s", [2.5, 9])
@pytest.mark.parametrize("misjudged_m", [-6, 0, 5])
def test_red_turns_green_and_the_ego_moves_off(now_s, misjudged_m):
    at_m = RED.stop_line_m - RED.ego_x_m()[round(now_s * 20)] + misjudged_m
    simulator = Simulator(RED.sample(now_s), {"light": at_m})
    now, earlier = (simulator.run(Remove("light"), start_s=start_s) for start_s in (NOW_S, EARLIER_S))
    assert compare(now, simulator.factual).change == compare(earlier, now).change == "faster"
    assert now.speed_mps[-1].min() > 2
    assert all(result.passed is not False for result in check(simulator, now))


def test_a_line_that_the_ego_drives_through_holds_nothing():
    verdicts = judge(Simulator(Drive().sample(), {"light": 15.0}))
    assert (verdicts.explanation, verdicts.by_label["light"].status) == ("unconstrained", "distractor")


def test_a_light_that_has_just_turned_green_is_triggering():
    drive = Drive(stop_line_m=36, green_from_s=10, controller=intelligent)
    simulator = Simulator(drive.sample(now_s=10), {"light": 36 - drive.ego_x_m()[200]})
    assert judge(simulator).by_label["light"].status == "triggering"


def test_green_frees_a_queue_only_when_passed_down_it():
    simulator = Simulator(Drive((car("car_1", 36),)).sample(now_s=9), {"light": 13.0})
    assert judge(simulator).by_label["light"].holds_up == ("car_1",)
    assert compare(simulator.run(Remove("light")), simulator.factual).change == "same"
    freed = simulator.run(Remove("light"), *knock_on(simulator, "light"))
    assert compare(freed, simulator.factual).change == "faster"


@settings(max_examples=60)
@given(speed=st.sampled_from([3, 8, 15]), at_m=st.floats(-5, 50), start_s=st.sampled_from([NOW_S, EARLIER_S]))
def test_green_turns_red_and_the_ego_stops_short_if_it_can(cruising, speed, at_m, start_s):
    simulator = cruising[speed]
    run = simulator.run(AddStopLine("light", at_m), start_s=start_s)
    if can_stop(simulator.ego, at_m, step_of(start_s)):
        assert (run.along_m[-1] - simulator.ego.along_m[NOW] + EGO_FRONT_M).max() <= at_m
    else:
        assert compare(run, simulator.factual).change == "same"
    assert all(result.passed is not False for result in check(simulator, run))


def test_a_red_light_in_comfortable_reach_stops_the_ego(cruising):
    assert compare(cruising[8].run(AddStopLine("light", 18)), cruising[8].factual).change == "slower"
    assert cruising[8].run(AddStopLine("light", 13)).stops


@pytest.mark.parametrize(("lines", "fault"), [({"car_1": 9.0}, "already"), ({"n1": math.nan}, "finite")])
def test_a_line_needs_a_name_of_its_own_and_a_position(lines, fault):
    with pytest.raises(ValueError, match=fault):
        Simulator(Drive((car("car_1", 36),)).sample(), lines)
