import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drivebench_pipeline.construction.graphs.authoring import author_graph
from drivebench_pipeline.construction.graphs.validity import violations
from drivebench_pipeline.construction.questions.authoring import author_questions
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import MapArea, MapLine, Point, Signal
from drivebench_pipeline.pictures.birds_eye import BirdsEyeView, birds_eye_views
from drivebench_pipeline.simulation.simulator import Simulator
from drivebench_pipeline_tests.support.scripted import CONTROLLERS, KEY, Drive, car, walker

STATES = {"r": "red", "a": "amber", "g": "green", "?": "unknown"}


def signal(number, x_m, states, y_m=0.0, **more):
    """`states` has a letter for each keyframe, and the last holds on."""
    named = [STATES[letter] for letter in states.ljust(12, states[-1])]
    about = {"label": f"lane_signal_{number}", "signal_id": str(number), "x_m": x_m, "y_m": y_m}
    return Signal(**about, state=named[3], history=named[:3], future=named[4:], **more)


def signalled(sample, *signals):
    return sample.model_copy(update={"record": sample.record.model_copy(update={"signals": list(signals)})})


def active(sample):
    graph = author_graph(sample)
    assert violations(graph) == []
    return {edge.source: edge.effect_type for edge in graph.ego_edges if edge.active}


def asked(sample, words):
    questions = author_questions(sample, author_graph(sample)).questions
    return {q.marks[0].element: q.correct_answer for q in questions if words in q.question}


def stopping(now_s=3.0, *actors, controller=CONTROLLERS[0]):
    """An ego that stops at a line, and how far ahead that is."""
    drive = Drive(actors, stop_line_m=36, controller=controller)
    return drive.sample(now_s), 36 - drive.ego_x_m()[round(now_s * 20)]


@pytest.mark.parametrize("controller", CONTROLLERS)
def test_red_inhibits_and_the_next_lane_s_does_not(controller):
    sample, at_m = stopping(controller=controller)
    sample = signalled(sample, signal(1, at_m, "r"), signal(2, at_m, "r", y_m=3.5))
    assert active(sample) == {"lane_signal_1": "INHIBITS_PROCEED"}
    assert asked(sample, "turned green") == {"lane_signal_1": "Yes", "lane_signal_2": "No"}


def test_green_grants_unless_it_is_too_far_off_to_matter():
    sample = signalled(Drive().sample(), signal(1, 22, "g"), signal(2, 22, "g", y_m=-3.5), signal(3, 99, "g"))
    assert active(sample) == {"lane_signal_1": "GRANTS_PROCEED"}
    assert asked(sample, "turned red") == {"lane_signal_1": "Yes", "lane_signal_2": "No"}


def test_a_signal_that_changes_later_or_is_run_is_neither_claimed_nor_asked_about():
    sample, at_m = stopping(now_s=2.0)
    later = signalled(sample, signal(1, at_m, "ggggr"), signal(2, at_m, "g", y_m=3.5))
    run = signalled(Drive().sample(), signal(1, 15, "r"), signal(2, 15, "r", y_m=3.5))
    for sample in (later, run):
        assert (active(sample), asked(sample, "signal")) == ({}, {})
        assert author_graph(sample).uncertain == ["lane_signal_1"]


def test_the_ego_obeys_the_signal_of_its_own_way():
    turn = signal(1, 20, "r", yaw_rad=0.0, leads_to=Point(x_m=30, y_m=12))
    straight = signal(2, 20, "g", yaw_rad=0.0, leads_to=Point(x_m=40, y_m=0))
    crosswise, sample = signal(3, 28, "r", yaw_rad=1.6), Drive().sample()
    assert list(Simulator(signalled(sample, turn, straight, crosswise)).signals) == ["lane_signal_2"]
    assert Simulator(signalled(sample, turn)).signals == {}
    assert Simulator(signalled(sample, signal(1, 20, "r"), signal(2, 20, "g"))).signals == {}


def test_a_line_that_an_author_placed_stands_for_the_logged_signal():
    sample, at_m = stopping()
    assert list(Simulator(signalled(sample, signal(1, at_m, "r")), {"light": at_m + 3}).conflicts) == [
        "light"
    ]


def test_views_from_above_show_each_slot_s_state_and_nothing_later():
    one, other = (birds_eye_views(signalled(Drive().sample(), signal(1, 20, s))) for s in ("?ggr", "?ggrg"))
    assert fingerprint(one) == fingerprint(other)
    assert [[s.state for s in view.signals] for view in list(one.values())[1:]] == [["green"]] * 2 + [["red"]]
    assert type(one["Tm1p5"]) is BirdsEyeView


@pytest.mark.parametrize("now_s", [3.0, 9.0])
@pytest.mark.parametrize("layer", ["stop_line", "intersection", "centreline"])
def test_a_halt_without_a_state_is_put_down_to_the_place_and_not_to_whoever_crosses(layer, now_s):
    sample, at_m = stopping(now_s, walker("pedestrian_1", 38, 3, now_s - 1.5), car("car_1", 36, 3.4))
    corners = [Point(x_m=at_m + x, y_m=y) for x, y in [(9, -20), (9, 20), (0, 20), (0, -20)]]
    if layer == "centreline":
        mapped = {"lines": [MapLine(**KEY, line_id="l", layer=layer, points=corners[:2])]}
    else:
        mapped = {"areas": [MapArea(**KEY, area_id="a", layer=layer, outline=corners)]}
    place = "stop_line_ahead" if layer == "stop_line" else "junction_ahead"
    assert active(sample.model_copy(update=mapped)) == {place: "INHIBITS_PROCEED"}


@pytest.mark.parametrize("is_alone", [True, False])
def test_a_standing_ego_is_asked_who_is_in_its_way(is_alone):
    others = walker("pedestrian_2", 45, -9), walker("pedestrian_3", 38, -3, 99 if is_alone else 7.5)
    sample, _ = stopping(9.0, walker("pedestrian_1", 37, 3, 7.5), *others)
    assert sorted(asked(sample, "wanted to move off").values()) == ["No", "Yes"]
    cleared = asked(sample, "clear to move off")
    assert [label for label, key in cleared.items() if key == "Yes"] == (["pedestrian_1"] if is_alone else [])


@settings(max_examples=40, deadline=None)
@given(
    states=st.text("rag?", min_size=12, max_size=12),
    off_m=st.floats(-12, 12),
    now_s=st.sampled_from([2.0, 4.0, 9.0]),
    actors=st.sampled_from(
        [(), (walker("pedestrian_1", 38, 3, 3.0),), (car("car_1", 22, speed=7, brake_at=1),)]
    ),
)
def test_any_states_give_a_valid_graph_and_twins(states, off_m, now_s, actors):
    sample, at_m = stopping(now_s, *actors)
    sample = signalled(sample, signal(1, at_m + off_m, states), signal(2, at_m + off_m, states, y_m=3.5))
    graph = author_graph(sample)
    assert violations(graph) == []
    keys = [question.correct_answer for question in author_questions(sample, graph).questions]
    assert keys.count("Yes") == keys.count("No")
