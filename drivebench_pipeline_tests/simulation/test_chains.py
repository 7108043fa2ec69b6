from drivebench_pipeline.simulation.actions import Remove
from drivebench_pipeline.simulation.checks import check
from drivebench_pipeline.simulation.runs import compare
from drivebench_pipeline.simulation.simulator import EARLIER_S, Simulator
from drivebench_pipeline.simulation.verdicts import holding_up, knock_on
from drivebench_pipeline_tests.support.recovery import cases
from drivebench_pipeline_tests.support.scripted import Drive, car, walker

CROSSING = walker("pedestrian_1", 46, 4, start_s=1.5, speed=0.9)
YIELDING = car("car_1", 20, speed=7, brake_at=1.8)


def effects(simulator, label, start_s=0.0):
    """The total, direct and indirect effect of removing it."""
    freed = knock_on(simulator, label, start_s=start_s)
    runs = simulator.run_many([[Remove(label), *freed], [Remove(label)], freed], start_s=start_s)
    assert all(result.passed is not False for result in check(simulator, runs[0]))
    return [compare(run, simulator.factual).change for run in runs]


def test_a_chain_acts_through_its_mediator_alone():
    simulator = Simulator(Drive((CROSSING, YIELDING), speed_mps=7).sample())
    assert holding_up(simulator, "car_1") == ["pedestrian_1"]
    for start_s in (0.0, EARLIER_S):
        assert effects(simulator, "pedestrian_1", start_s) == ["faster", "same", "faster"]
    assert knock_on(simulator, "car_1") == []


def test_a_change_passes_down_a_queue_in_order():
    second = car("car_2", 11, speed=7, brake_at=2.0)
    simulator = Simulator(Drive((CROSSING, YIELDING, second), speed_mps=6).sample(now_s=3))
    assert [action.label for action in knock_on(simulator, "pedestrian_1")] == ["car_1", "car_2"]
    assert effects(simulator, "pedestrian_1")[0] == "faster"


def test_a_lead_stays_for_whoever_else_is_crossing():
    other = walker("pedestrian_2", 46, -4, start_s=1.5, speed=0.9)
    simulator = Simulator(Drive((CROSSING, other, YIELDING), speed_mps=7).sample())
    assert effects(simulator, "pedestrian_1") == ["same"] * 3


def test_a_lead_that_never_moves_may_be_waiting_for_something_else():
    actors = walker("pedestrian_1", 41, 3, start_s=8, speed=0.9), car("car_1", 36)
    assert knock_on(Simulator(Drive(actors).sample(now_s=9)), "pedestrian_1") is None


def test_the_generated_chains_have_the_effects_that_they_were_built_with():
    found = {
        (case.drive.scenario, *effects(Simulator(case.sample), link.source)[:2])
        for case in cases("yielding_lead", "blocked_lane")
        for link in case.graph.inter_node_edges
    }
    assert {("yielding_lead", "faster", "same"), ("blocked_lane", "faster", "faster")} <= found
    assert ("yielding_lead", "faster", "faster") not in found
