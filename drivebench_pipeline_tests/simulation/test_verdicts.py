import pytest

from drivebench_pipeline.simulation.actions import Brake, EnterPath
from drivebench_pipeline.simulation.simulator import Simulator
from drivebench_pipeline.simulation.verdicts import judge
from drivebench_pipeline_tests.support.scripted import CONTROLLERS, Drive, car, walker

BYSTANDERS = car("car_8", 60, 3.6, speed=-8), car("car_9", -14, speed=3), walker("pedestrian_9", 30, -12)


def verdicts_of(*actors, now_s=2.0, **drive):
    return judge(Simulator(Drive((*actors, *BYSTANDERS), **drive).sample(now_s)))


@pytest.mark.parametrize("controller", CONTROLLERS)
@pytest.mark.parametrize(
    "cause",
    [
        car("car_1", 22, speed=7, brake_at=1.5),
        car("car_1", 20, 3.5, speed=4.5, merge_at=1.0),
        walker("pedestrian_1", 36, 4, start_s=1.0, speed=1.0),
    ],
    ids=["braking", "cutting in", "crossing"],
)
def test_the_cause_is_found_whoever_drives_and_despite_noise(cause, controller):
    verdicts = verdicts_of(cause, controller=controller, noise_m=0.08)
    assert verdicts.explanation == "explained"
    assert [verdict.label for verdict in verdicts.having("sustaining", "triggering")] == [cause.label]
    assert {verdict.label for verdict in verdicts.having("distractor")} == {b.label for b in BYSTANDERS}


def test_someone_who_has_just_crossed_is_triggering():
    verdicts = verdicts_of(walker("pedestrian_1", 30, 3, start_s=0.5), now_s=5.5)
    assert verdicts.by_label["pedestrian_1"].status == "triggering"


def test_redundant_causes_are_found_together():
    pair = walker("pedestrian_1", 36, 4, 1.0, 1.0), walker("pedestrian_2", 36.1, -4, 1.0, 1.0)
    found = {v.label: v.redundant_with for v in verdicts_of(*pair).having("sustaining")}
    assert found == {"pedestrian_1": ("pedestrian_2",), "pedestrian_2": ("pedestrian_1",)}


@pytest.mark.parametrize(
    ("idle", "activation"),
    [(walker("pedestrian_1", 38, -3), EnterPath), (car("car_1", 32, speed=9), Brake)],
)
def test_one_small_change_wakes_a_dormant_agent(idle, activation):
    verdicts = verdicts_of(idle)
    assert verdicts.explanation == "unconstrained"
    assert [verdict.activation.change for verdict in verdicts.having("dormant")] == [activation(idle.label)]


def test_a_parked_car_is_dormant_only_if_pulling_out_would_matter():
    places = {"car_1": (36, -3), "car_2": (30, -14), "car_3": (120, -3)}
    verdicts = verdicts_of(
        *(car(name, *at, attribute="vehicle.parked") for name, at in places.items())
    ).by_label
    assert [verdicts[name].status for name in places] == ["dormant", "distractor", "distractor"]
    assert {tried.start_s for tried in verdicts["car_2"].harmless} == {0, -1.5}


@pytest.mark.parametrize("controller", CONTROLLERS)
def test_an_unexplained_stop_blames_nobody(controller):
    beside = walker("pedestrian_1", 37, -2.6), car("car_1", 36, 3.4), walker("obstacle_1", 35, -1.6)
    verdicts = verdicts_of(*beside, now_s=3, stop_line_m=36, controller=controller)
    assert verdicts.explanation == "unexplained"
    assert not verdicts.having("sustaining", "triggering", "indirect")


@pytest.mark.parametrize(("crosses_at", "blocks"), [(2.0, False), (7.5, True), (13.0, False), (99.0, False)])
def test_an_ego_that_waits_is_blocked_only_by_whoever_is_in_its_way_now(crosses_at, blocks):
    verdicts = verdicts_of(walker("pedestrian_1", 37, 3, crosses_at, speed=1.6), now_s=9, stop_line_m=36)
    causes = [(v.label, v.may_be_redundant) for v in verdicts.having("sustaining", "triggering")]
    assert (causes, verdicts.explanation) == (
        ([("pedestrian_1", True)], "explained") if blocks else ([], "unexplained")
    )


def test_nobody_follows_a_car_that_is_five_seconds_ahead():
    assert verdicts_of(car("car_1", 75, speed=10), speed_mps=12).explanation == "unconstrained"


def test_a_hidden_cause_is_not_passed_off_as_an_open_road():
    verdicts = verdicts_of(car("car_1", 22, speed=7, brake_at=1.5, hidden=True))
    assert verdicts.explanation == "uncertain"
    assert not verdicts.having("sustaining", "triggering")


def test_a_reversing_ego_gets_no_verdicts():
    sample = Drive((car("car_1", 40),), speed_mps=3).sample()
    states = {
        name: [state.model_copy(update={"x_m": -state.x_m}) for state in getattr(sample.record, name)]
        for name in ("history", "future", "route")
    }
    verdicts = judge(Simulator(sample.model_copy(update={"record": sample.record.model_copy(update=states)})))
    assert verdicts.explanation == verdicts.by_label["car_1"].status == "uncertain"
