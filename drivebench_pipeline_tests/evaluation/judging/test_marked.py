"""The grounding judge on marked questions. The responses are model-written and model-labelled."""

import json
from collections import defaultdict
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drivebench_pipeline.domain.questions import box_option, place_in_words
from drivebench_pipeline.domain.records import Agent
from drivebench_pipeline.domain.tasks import Query, observe
from drivebench_pipeline.evaluation.judging.grounding import ratings_for
from drivebench_pipeline.evaluation.judging.rubric import JudgedResponse, request_for
from drivebench_pipeline.models.baselines.rule_based import answer
from drivebench_pipeline_tests.construction.balancing.made import question
from drivebench_pipeline_tests.support.built import built_questions
from drivebench_pipeline_tests.support.twins import mark

NOW = "Is {} holding you back now?"
GONE = "If {} disappeared now, would you drive faster over the next 4 seconds?"
ENTERS = "If {} started moving into your lane now, would you drive more slowly over the next 4 seconds?"
STOPS = "If you started braking gently now, would you stop before drawing level with {}?"


def agent(label, x_m, y_m, speed_mps):
    kind = label.partition("_")[0]
    place = {"x_m": x_m, "y_m": y_m, "yaw_rad": 0, "speed_mps": speed_mps}
    key = {"scene_id": "scene", "sample_id": "SAMPLED_0", "track_id": None}
    return Agent(**key, **place, label=label, category=f"vehicle.{kind}", agent_class=kind)


AGENTS = LEAD, PARKED, BUS = [agent("car_1", 12, 0, 3), agent("car_2", 20, -4, 0), agent("bus_1", 30, 4, 8)]


def mark_on(agent, tag="red"):
    words = f"the {agent.agent_class} {place_in_words(agent.x_m, agent.y_m)}"
    return mark(agent.label, distance_m=agent.x_m, tag=tag).model_copy(update={"in_words": words})


def twins_for(wording):
    return [
        question(
            key,
            key,
            question=wording.format("the marked road user"),
            question_in_words=wording.format(mark_on(subject).in_words),
            marks=[mark_on(subject)],
        )
        for key, subject in (("Yes", LEAD), ("No", PARKED))
    ]


def choice(key):
    return question(
        0,
        key,
        options=[*map(box_option, "ABC"), "None of them"],
        question="Which of the marked road users is holding you back now?",
        question_in_words="Which of these is holding you back now?",
        marks=[mark_on(agent, tag) for agent, tag in zip(AGENTS, "ABC", strict=True)],
    )


def scores(response, asked, twin=None, **more):
    return {
        r.dimension: r.score for r in ratings_for(JudgedResponse(asked, None, AGENTS, response, twin, **more))
    }


def on_both(response, wording, dimension):
    yes, no = twins_for(wording)
    return scores(response, yes, no).get(dimension), scores(response, no, yes).get(dimension)


MATTERS = [
    (NOW, "The marked car is directly ahead in my lane and slower than me, so it is holding me back."),
    (NOW, "The road user in the red box is a white SUV. The SUV limits my speed."),
    (NOW, "It is in my lane."),
    (NOW, "I am following the marked vehicle, not the bus."),
    (NOW, "The **marked car** holds me back because I cannot pass. The parked truck does not matter."),
    (NOW, "I have to slow for the marked road user, while the pedestrian is clear of my path."),
    (GONE, "Without the marked car I would not have to slow down."),
    (GONE, "If it disappeared, the lane would be free, so I could accelerate."),
    (GONE, "The red box marks a van just ahead. With it gone I'd drive faster."),
    (ENTERS, "The marked car is parked and does not affect me now. If it pulled out, I would have to brake."),
    (ENTERS, "The boxed pedestrian stands at the kerb, out of my path, but would be in my way within 2 s."),
]
DOES_NOT = [
    (NOW, "The marked car is parked on the right, so it isn't holding me back."),
    (NOW, "The marked vehicle is in the adjacent lane. The car ahead is what holds me back."),
    (NOW, "I am held back by the bus, not the marked car."),
    (NOW, "It is in my lane but too far ahead to limit my speed."),
    (NOW, "The marked road user does not affect me. If it pulled out, I would have to slow."),
    (NOW, "The object in the red box is a parked truck, and it has no effect on my speed."),
    (GONE, "Removing it would make no difference."),
    (GONE, "If the marked car disappeared, I would not drive faster, as the bus limits my speed."),
    (GONE, "Without it I would still be held back by the truck."),
    (GONE, "The marked car is behind me, so its removal would not affect my speed."),
    (ENTERS, "If it moved into my lane it would be well behind me, so I would not need to slow."),
    (ENTERS, "The marked pedestrian is too far away to reach my lane in time."),
]


@pytest.mark.parametrize(
    ("wording", "response", "expected"),
    [*((*case, (2, 0)) for case in MATTERS), *((*case, (0, 2)) for case in DOES_NOT)],
)
def test_what_is_said_of_the_subjects_effect_suits_one_twin(wording, response, expected):
    assert on_both(f"{response}\nAnswer: Yes", wording, "subject_effect") == expected


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("The marked car is parked on my right.", (0, 2)),
        ("The marked road user is a car about 12 metres ahead, driving slowly.", (2, 0)),
        ("The marked car is ahead.", (1, 1)),
        ("The marked road user is a pedestrian behind me.", (0, 0)),
        ("The marked road user holds me back. The car on the right is parked.", (0, 0)),
    ],
)
def test_a_description_has_to_tell_the_subject_from_its_twins(response, expected):
    assert on_both(response, NOW, "subject_description") == expected


def test_the_wording_in_words_points_at_the_subject_but_earns_nothing_for_a_model_that_was_told_it():
    response = "The car 12 m ahead holds me back. The car 20 m ahead and 4 m to my right is not in my way."
    yes, no = twins_for(NOW)
    assert (
        scores(response, yes, no)
        == scores(response, no, yes)
        == {"subject_effect": 2, "subject_description": 2}
    )
    assert scores(response, no, yes, was_told=True) == {"subject_effect": 2}


@pytest.mark.parametrize(
    ("response", "key"),
    [
        ("Box A is in my lane and slows me down. Boxes B and C do not matter.", "A"),
        ("A bus is passing. The car in box B holds me back, while A and C are clear of my path.", "B"),
        ("The bus 30 m ahead and 4 m to my left is limiting my speed.", "C"),
        ("None of the marked vehicles is in my way.", "D"),
        ("Box A, box B and box C all hold me back.", None),
        ("Answer: A", None),
    ],
)
def test_among_lettered_boxes_only_the_key_may_be_credited(response, key):
    assert [k for k in "ABCD" if scores(response, choice(k)) == {"subject_effect": 2}] == [key] * bool(key)


@pytest.mark.parametrize("asked", [*twins_for(NOW), *twins_for(GONE), *twins_for(ENTERS), *map(choice, "AD")])
def test_an_echo_of_the_question_earns_nothing(asked):
    twin = None if asked.options else next(q for q in twins_for(NOW) if q.marks != asked.marks)
    for form in (asked, asked.in_words()):
        assert set(scores("\n".join([form.question, *(form.options or [])]), asked, twin).values()) == {0}


def test_a_question_about_a_gap_does_not_ask_whether_the_subject_matters():
    assert on_both("The marked car is parked. I would stop in time.", STOPS, "subject_effect") == (None, None)


PIECES = sorted({word for _, text in MATTERS + DOES_NOT for word in text.split()} | {"@red", "12 m", "\n"})


@settings(derandomize=True)
@given(
    st.lists(st.sampled_from([text for _, text in MATTERS + DOES_NOT] + PIECES)),
    st.sampled_from([NOW, GONE, ENTERS]),
)
def test_no_constant_text_earns_more_than_half_of_two_twins_scores(pieces, wording):
    for dimension in ("subject_effect", "subject_description"):
        assert sum(on_both(" ".join(pieces), wording, dimension)) <= 2


def mean_scores(respond):
    """Over the questions built from synthetic drives."""
    found = defaultdict(list)
    for item, asked in built_questions():
        twins = (q for q in item.questions if asked.pair_id and q.pair_id == asked.pair_id and q != asked)
        case = JudgedResponse(asked, item.graph, item.sample.agents, respond(item, asked), next(twins, None))
        for rating in ratings_for(case):
            found[rating.dimension].append(rating.score)
    assert found.keys() == {"subject_effect", "subject_description"}
    return [fmean(scores) for scores in found.values()]


def test_the_reference_and_the_rule_based_reasoner_earn_clearly_more_than_a_constant_text():
    def reasoned(item, asked):
        in_words = asked.in_words()
        query = Query(task="qa", question=in_words.question, options=in_words.options)
        return answer(observe(item.sample.record, item.sample.agents), query)

    assert min(mean_scores(lambda item, asked: asked.reasoning)) > 1.7
    assert min(mean_scores(reasoned)) > 1.5
    assert max(mean_scores(lambda item, asked: "The car ahead is slowing, so I brake")) <= 1


def test_a_model_judge_is_told_who_is_marked_and_an_unmarked_request_is_as_it_was():
    def told(asked):
        return json.loads(request_for("", JudgedResponse(asked, None, [], "Box B.")).prompt)

    assert told(twins_for(NOW)[0])["question"] == "Is the car 12 m ahead holding you back now?"
    assert told(choice("A"))["options"][0] == "A) The car 12 m ahead"
    boxes = told(choice("A"))["boxes_that_the_response_may_refer_to"]
    assert boxes[0] == {"box": "A", "marks": "the car 12 m ahead", "id_in_the_graph": "car_1"}
    assert list(told(question(0, "No"))) == [
        "question",
        "options",
        "correct_answer",
        "reference_reasoning",
        "response",
    ]
