import json
import math

import pytest

from drivebench_pipeline.domain import forms
from drivebench_pipeline.domain.observations import Observation, ObservedAgent, Query, observe
from drivebench_pipeline.domain.records import FUTURE_TIMES_S, HISTORY_TIMES_S, State
from drivebench_pipeline.models.baselines.rule_based import answer
from drivebench_pipeline_tests.support.built import built_questions


def agent(label, x_m, y_m, yaw_rad=0.0, speed_mps=0.0):
    kind = label.split("_")[0]
    unknown = dict.fromkeys(["length_m", "width_m", "visibility"])
    pose = {"x_m": x_m, "y_m": y_m, "yaw_rad": yaw_rad, "speed_mps": speed_mps}
    return ObservedAgent(
        label=label, category=kind, agent_class=kind, visible_in=["cam_front"], history=[], **pose, **unknown
    )


def scene(*agents, speed_mps=8.0, command="GO STRAIGHT"):
    history = [State(t_s=t_s, x_m=t_s * speed_mps, y_m=0, speed_mps=speed_mps) for t_s in HISTORY_TIMES_S]
    return Observation(
        nav_command=command, ego_speed_mps=speed_mps, history=history, agents=list(agents), calibration=[]
    )


BLOCKED = scene(agent("bus_1", 22, 0), agent("pedestrian_1", 18, -4))
CLEAR = scene(agent("pedestrian_1", 22, -3))


def ask(observation, form, subject, inverted=False, **fields):
    text = form.text(subject, polarity=inverted)
    return answer(observation, Query(**{"task": "qa", "question": text} | fields))


@pytest.mark.parametrize(
    ("observation", "form", "subject", "has_effect"),
    [
        (BLOCKED, forms.INFLUENCE, "the bus up ahead", True),
        (BLOCKED, forms.HAD_GONE, "the bus directly ahead", True),
        (BLOCKED, forms.ALONE, "the bus up ahead", True),
        (BLOCKED, forms.GONE, "the pedestrian ahead on your right", False),
        (CLEAR, forms.ENTERS, "the pedestrian up ahead", True),
        (scene(agent("pedestrian_1", 8, -9)), forms.ENTERS, "the pedestrian to your right", False),
        (scene(agent("car_1", 30, 0, 0, 9)), forms.INFLUENCE, "the car up ahead", False),
        (scene(agent("car_1", 30, 0, 0, 9)), forms.STOPS, "the car up ahead", True),
        (scene(agent("car_1", 25, 3.5, math.pi, 8)), forms.STOPS, "the oncoming car up ahead", False),
    ],
)
def test_answers_follow_the_geometry_in_both_polarities(observation, form, subject, has_effect):
    for inverted in (False, True):
        reply = ask(observation, form, subject, inverted)
        assert reply.endswith(f"\nAnswer: {'Yes' if has_effect != inverted else 'No'}")
        assert "best guess" not in reply


def test_it_works_out_which_of_two_is_pointed_at():
    seen = ("the bus up ahead", "the pedestrian up ahead")
    for pointer, expected in {
        forms.FARTHER: "Yes",
        forms.CLOSER: "No",
        forms.LEFT: "Yes",
        forms.RIGHT: "No",
    }.items():
        question = forms.GONE.text(pointer, seen=seen, polarity=0)
        assert answer(BLOCKED, Query(task="qa", question=question)).endswith(f"Answer: {expected}")


def test_it_names_what_it_relies_on():
    reply = ask(BLOCKED, forms.INFLUENCE, "the pedestrian ahead on your right")
    assert "The pedestrian ahead on my right is not in my way." in reply
    assert "The bus up ahead holds me back" in reply


@pytest.mark.parametrize(
    ("observation", "question", "options", "expected"),
    [
        (BLOCKED, "Is that big bus why you are braking?", None, "Yes"),
        (BLOCKED, "Is the crosswalk why you are braking?", None, "No"),
        (BLOCKED, "Why are you braking?", ["A) A red light", "B) The stopped bus", "C) Nothing"], "B"),
        (CLEAR, "Why are you braking?", ["A) A red light", "B) The stopped bus", "C) Nothing"], "C"),
        (CLEAR, forms.INFLUENCE.text("the bus up ahead", polarity=0), None, "No"),
    ],
)
def test_it_guesses_at_what_it_does_not_understand_and_says_so(observation, question, options, expected):
    reply = answer(observation, Query(task="qa", question=question, options=options))
    assert "best guess" in reply and reply.endswith(f"Answer: {expected}")


def test_it_copes_with_a_sample_that_has_no_state():
    empty = Observation(nav_command=None, ego_speed_mps=None, history=[], agents=[], calibration=[])
    reply = json.loads(answer(empty, Query(task="cte", question="Why?", frame="T=-1.5", times_s=[0.5])))
    assert reply == {"answer": "No", "waypoints": [{"t": 0.5, "x": 0, "y": 0}]}


def test_the_observed_path_keeps_speed_on_a_clear_road_and_follows_the_command():
    query = Query(task="bte", frame="T=0", times_s=[1.0, 6.0])
    assert json.loads(answer(CLEAR, query)).keys() == {"waypoints"}
    assert [p["x"] for p in json.loads(answer(CLEAR, query))["waypoints"]] == pytest.approx([8, 48])
    assert json.loads(answer(scene(command="TURN RIGHT"), query))["waypoints"][-1]["y"] < -5


@pytest.mark.parametrize(("form", "frame"), [(forms.GONE, "T=0"), (forms.HAD_GONE, "T=-1.5")])
def test_the_counterfactual_path_drives_through_where_the_removed_bus_stood(form, frame):
    asked = {"task": "cte", "frame": frame, "times_s": list(FUTURE_TIMES_S)}
    freed = json.loads(ask(BLOCKED, form, "the bus up ahead", **asked))
    held = json.loads(ask(BLOCKED, form, "the pedestrian up ahead", **asked))
    assert (freed["answer"], held["answer"]) == ("Yes", "No")
    assert freed["waypoints"][0]["x"] == pytest.approx(4, abs=0.3)
    assert freed["waypoints"][-1]["x"] > held["waypoints"][-1]["x"] + 5


def test_it_understands_built_questions_and_clearly_beats_chance():
    right = []
    for item, q in built_questions():
        query = Query(task="qa", question=q.question, answer_format=q.answer_format, options=q.options)
        reply = answer(observe(item.sample.record, item.sample.agents), query)
        assert "best guess" not in reply
        right.append(reply.endswith(f"Answer: {q.correct_answer}"))
    assert sum(right) / len(right) > 0.8
