import json

import pytest

from drivebench_pipeline.construction.questions.question_types import QUESTION_TYPES
from drivebench_pipeline.domain.records import FUTURE_TIMES_S, HISTORY_TIMES_S, State
from drivebench_pipeline.domain.tasks import Observation, ObservedAgent, Query, observe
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


BUS, WALKER = "the bus 22 m ahead", "the pedestrian 18 m ahead and 4 m to your right"
FAR_CAR = scene(agent("car_1", 30, 0, 0, 9))


def ask(observation, category, subject, containing="", **fields):
    kind = next(kind for kind in QUESTION_TYPES if kind.category == category and containing in kind.wording)
    return answer(observation, Query(**{"task": "qa", "question": kind.wording.format(red=subject)} | fields))


@pytest.mark.parametrize(
    ("observation", "category", "containing", "subject", "expected"),
    [
        (BLOCKED, "DQ-Binary", "", BUS, "Yes"),
        (BLOCKED, "CR", "", BUS, "Yes"),
        (BLOCKED, "SC", "", BUS, "Yes"),
        (BLOCKED, "NI", "", WALKER, "No"),
        (BLOCKED, "AB-Ego", "braking gently", BUS, "Yes"),
        (BLOCKED, "AB-Ego", "braking gently", WALKER, "No"),
        (BLOCKED, "AB-Ego", "braking hard", WALKER, "Yes"),
        (BLOCKED, "EL-Decouple", "next second", WALKER, "No"),
        (BLOCKED, "EL-Decouple", "next 3 seconds", WALKER, "Yes"),
        (CLEAR, "WC", "", "the pedestrian 22 m ahead and 3 m to your right", "Yes"),
        (
            scene(agent("pedestrian_1", 8, -9)),
            "WC",
            "",
            "the pedestrian 8 m ahead and 9 m to your right",
            "No",
        ),
        (FAR_CAR, "DQ-Binary", "", "the car 30 m ahead", "No"),
        (FAR_CAR, "AB-Element", "braked", "the car 30 m ahead", "Yes"),
    ],
)
def test_answers_follow_the_geometry(observation, category, containing, subject, expected):
    reply = ask(observation, category, subject, containing)
    assert reply.endswith(f"\nAnswer: {expected}") and "best guess" not in reply


def test_it_names_what_it_relies_on():
    reply = ask(BLOCKED, "DQ-Binary", WALKER)
    assert "The pedestrian 18 m ahead and 4 m to my right is not in my way." in reply
    assert "The bus 22 m ahead holds me back" in reply


@pytest.mark.parametrize(
    ("observation", "question", "options", "expected"),
    [
        (BLOCKED, "Is that big bus why you are braking?", None, "Yes"),
        (BLOCKED, "Is the crosswalk why you are braking?", None, "No"),
        (BLOCKED, "Why are you braking?", ["A) A red light", "B) The stopped bus", "C) Nothing"], "B"),
        (CLEAR, "Why are you braking?", ["A) A red light", "B) The stopped bus", "C) Nothing"], "C"),
        (CLEAR, f"Is {BUS} holding you back now?", None, "No"),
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


@pytest.mark.parametrize(("category", "frame"), [("NI", "T=0"), ("CR", "T=-1.5")])
def test_the_counterfactual_path_drives_through_where_the_removed_bus_stood(category, frame):
    asked = {"task": "cte", "frame": frame, "times_s": list(FUTURE_TIMES_S)}
    freed = json.loads(ask(BLOCKED, category, BUS, **asked))
    held = json.loads(ask(BLOCKED, category, WALKER, **asked))
    assert (freed["answer"], held["answer"]) == ("Yes", "No")
    assert freed["waypoints"][0]["x"] == pytest.approx(4, abs=0.3)
    assert freed["waypoints"][-1]["x"] > held["waypoints"][-1]["x"] + 5


def test_it_understands_built_questions_and_clearly_beats_chance():
    right = []
    for item, question in built_questions():
        q = question.in_words()
        query = Query(task="qa", question=q.question, answer_format=q.answer_format, options=q.options)
        reply = answer(observe(item.sample.record, item.sample.agents), query)
        assert "best guess" not in reply
        right.append(reply.endswith(f"Answer: {q.correct_answer}"))
    assert sum(right) / len(right) > 0.8
