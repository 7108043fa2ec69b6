import numpy as np
import pytest

from drivebench_pipeline.construction.interventions import Trials, simulated_path
from drivebench_pipeline.construction.model_author.trajectories import PathReader, measurements
from drivebench_pipeline.domain.records import FUTURE_TIMES_S, MapArea, Point
from drivebench_pipeline_tests.construction.model_author.scenes import (
    at_a_light,
    following,
    graph_of,
    link,
    plain_graph,
    signal,
    written,
)
from drivebench_pipeline_tests.support.author import edge
from drivebench_pipeline_tests.support.author_questions import binary
from drivebench_pipeline_tests.support.scripted import KEY, Drive, car

TEXTS = {
    "now": "If it changed now, would you mind?",
    "earlier": "Had it changed a moment ago, would you mind?",
}
TIMES_S = np.array(FUTURE_TIMES_S)


def asked(graph, sample, subject, action, when="now", category="CR", subgraph_id="D0"):
    change = {"action": action, "when": when}
    draft = binary(category, subject, TEXTS[when], True, change=change, subgraph_id=subgraph_id)
    (question,), notes = written(graph, draft | {"spatial_context": "It is near."}, sample=sample)
    assert notes == []
    return question


def simulated(graph, sample, *what, **more):
    question = asked(graph, sample, *what, **more)
    assert question.intervention.trajectory_changes and question.intervention.evaluation_mode == "planner"
    path = simulated_path(Trials(sample, graph), question)
    assert path.checks_passed
    return path


def test_a_red_light_that_the_model_saw_becomes_a_stop_line():
    sample = at_a_light(red=True)
    graph = graph_of([edge("n1", effect="INHIBITS_PROCEED")], nodes=[signal("red", 6)], sample=sample)
    path = simulated(graph, sample, "n1", "turn_green")
    assert path.waypoints[-1].x_m > sample.record.future[-1].x_m + 5
    assert path.intervention.target_entity_type == "infrastructure"


def test_a_green_light_can_turn_red():
    sample = at_a_light(red=False)
    graph = graph_of([edge("n1", effect="GRANTS_PROCEED")], nodes=[signal("green")], sample=sample)
    assert (
        simulated(graph, sample, "n1", "turn_red").waypoints[-1].x_m < 22 - 3.4 < sample.record.future[-1].x_m
    )


@pytest.mark.parametrize(
    ("when", "frame", "anchor"), [("now", "T=0", "t0"), ("earlier", "T=-1.5", "observation_window")]
)
def test_a_path_is_in_the_frame_of_its_intervention(when, frame, anchor):
    sample = Drive((car("car_1", 24, speed=5), car("car_2", 30, 9))).sample()
    path = simulated(graph_of([edge("car_1")], sample=sample), sample, "car_1", "brake", when)
    assert (path.frame, path.intervention.temporal_anchor) == (frame, anchor)
    assert 2.5 < path.waypoints[0].x_m < 5


def test_what_the_simulator_cannot_stand_for_is_left_to_the_model():
    sideways = graph_of([edge("car_3", effect="CONSTRAINS_LATERAL")])
    unseen_link = graph_of([edge("car_1"), edge("car_3")], [link("car_3", "car_1")])
    for question in (
        asked(sideways, following(), "car_3", "remove"),
        asked(unseen_link, following(), "car_3", "remove", subgraph_id="CO0"),
        asked(plain_graph(), following(), "car_1", "other"),
    ):
        change = question.intervention
        assert (change.simulated, change.evaluation_mode, change.trajectory_changes) == (None, "llm", True)


def test_the_egos_own_change_is_tried_but_has_no_path():
    sample = Drive((car("car_1", 45, 2.8), car("car_2", 30, 9))).sample()
    graph = graph_of([edge("car_1", "dormant")], sample=sample)
    veered = asked(graph, sample, "car_1", "veer", category="AB-Ego").intervention
    assert (veered.simulated.offset_m, veered.trajectory_changes) == (1.75, None)
    denied = binary("AB-Ego", "car_1", TEXTS["now"], False, change="veer", spatial_context="It is near.")
    assert written(graph, denied, sample=sample)[0] == []


def test_the_measurements_of_a_past_change_have_one_origin_and_one_clock():
    sample = following()
    now, past = measurements(sample, "T=0"), measurements(sample, "T=-1.5")
    moved_m = -sample.record.history[0].x_m
    assert now.ego[0] == past.ego[0] == (0, 0, 0)
    assert past.ego[3] == (1.5, round(moved_m, 1), 0)
    lead = next(agent for agent in sample.agents if agent.label == "car_1")
    assert f"(0.0, {lead.x_m:.1f}, 0.0)" in now.others[0]
    assert f"(1.5, {lead.x_m + moved_m:.1f}, 0.0)" in past.others[0]
    assert [line.split()[0] for line in now.others] == sorted(agent.label for agent in sample.agents)
    assert "4.5 by 1.9 m" in now.others[0]


def read_path(sample, graph, subject, x_m, y_m=0 * TIMES_S, times_s=TIMES_S):
    question = asked(graph, sample, subject, "other", category="WC")
    reader = PathReader(Trials(sample).simulator, question, "T=0", measurements(sample, "T=0").ego, "model")
    return reader(
        {"waypoints": [{"t_s": t, "x_m": x, "y_m": y} for t, x, y in zip(times_s, x_m, y_m, strict=False)]}
    )


def on_a_narrow_road():
    corners = [Point(x_m=x, y_m=y) for x, y in ((-30, -2), (90, -2), (90, 2), (-30, 2))]
    road = MapArea(**KEY, area_id="a", layer="drivable", outline=corners)
    return at_a_light(red=False).model_copy(update={"areas": [road]})


@pytest.mark.parametrize(
    ("path", "fault"),
    [
        ({"x_m": 0 * TIMES_S}, "limits: braking reaches"),
        ({"x_m": 8 * TIMES_S + 2 * TIMES_S**2}, "limits: acceleration reaches"),
        ({"x_m": 8 * TIMES_S, "y_m": [0, 2, 0, 2, 0, 2, 0, 2]}, "lateral acceleration"),
        ({"x_m": 8 * TIMES_S, "y_m": -0.3 * TIMES_S**2}, "on_road: leaves the drivable area"),
        ({"x_m": 8 * TIMES_S}, "differs_from_log"),
        ({"x_m": 8 * TIMES_S, "times_s": TIMES_S - 2}, "eight waypoints"),
        ({"x_m": 1e300 * TIMES_S}, "out of reach"),
    ],
)
def test_an_impossible_path_is_never_kept(path, fault):
    sample = on_a_narrow_road()
    reading = read_path(sample, graph_of(sample=sample), "car_2", **path)
    assert reading.value is None
    assert fault in "; ".join(reading.faults)


def test_a_written_path_may_not_hit_anyone_that_the_change_leaves_alone():
    reading = read_path(following(), plain_graph(), "car_2", following().record.ego_speed_mps * TIMES_S)
    assert "no_collision: hits car_1" in reading.faults[0]


def test_a_sound_path_records_its_checks_and_the_one_that_could_not_be_made():
    sample = on_a_narrow_road()
    path = read_path(sample, graph_of(sample=sample), "car_2", 8 * TIMES_S - TIMES_S**2).value
    passed = {check.name: check.passed for check in path.checks}
    assert passed.pop("no_collision_with_changed") is None
    assert set(passed.values()) == {True} and {"limits", "no_collision", "on_road"} <= passed.keys()
    assert (path.author, path.waypoints[0].speed_mps, path.waypoints[-1].x_m) == ("model", 7.5, 16)
