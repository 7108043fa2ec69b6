import pytest

from drivebench_pipeline.domain.graphs import Distractor, EgoEdge, EgoState, Graph, Node, SceneContext
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.evaluation.judging.grounding import ratings_for
from drivebench_pipeline.evaluation.judging.rubric import JudgedResponse

KEY = {"scene_id": "s", "sample_id": "SAMPLED_0"}


def element(kind, id, category, position, **more):
    return kind(id=id, type="OTHER_AGENT", category=category, position_relative_to_ego=position, **more)


GRAPH = Graph(
    **KEY,
    author="release",
    basis="",
    scene_context=SceneContext(),
    ego_state=EgoState(),
    nodes=[element(Node, "car_1", "vehicle.car", "Ahead, 12 m", label="")],
    ego_edges=[
        EgoEdge(
            source="car_1",
            effect_type="CONSTRAINS_LONGITUDINAL",
            active=True,
            causal_status="active_sustaining",
        )
    ],
    inter_node_edges=[],
    distractors=[
        element(Distractor, "car_2", "vehicle.car", "Behind-left, 20 m"),
        element(Distractor, "pedestrian_1", "human.pedestrian.adult", "Ahead-right, 9 m"),
    ],
)


def scores(response, graph=GRAPH, about=()):
    question = Question(
        **KEY,
        question_id="q",
        qa_type="ladder",
        rung=0,
        category="CaI",
        answer_format="binary",
        question="?",
        correct_answer="No",
        accepted_answers=["No"],
        reasoning="",
        author="release",
        referenced_elements=list(about),
    )
    return tuple(mark.score for mark in ratings_for(JudgedResponse(question, graph, [], response)))


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("I am braking because the car ahead is slowing.", (2, 1)),
        ("The car ahead is slowing, so I brake.", (1, 0)),
        ("The lead vehicle holds me back; the pedestrian on the right does not matter.", (2, 2)),
        ("I slow down for the car in front, not the person on the pavement.", (2, 2)),
        ("Without the car ahead I would go faster.", (2, 1)),
        ("Without the car ahead I would not go faster.", (1, 0)),
        ("If the pedestrian stepped out, I would brake for the pedestrian.", (0, 0)),
        ("I see a car ahead, a car behind and a pedestrian.", (1, 0)),
        ("I am slowing for the car ahead and for the pedestrian.", (2, 0)),
        ("I am yielding to the pedestrian on my right.", (0, 0)),
        ("The car behind me on the left forces me to keep this speed.", (0, 0)),
        ("The ego vehicle stops because of the red light.", (0, 0)),
        ("Answer: Yes", (0, 0)),
        ("Is the car ahead holding you back, and not the pedestrian?", (0, 0)),
    ],
)
def test_credit_goes_to_causes_and_blame_on_distractors_costs(response, expected):
    assert scores(response) == expected


def test_a_bare_noun_means_the_thing_asked_about():
    assert scores("The car is the reason.", about=["car_1"]) == (2, 1)
    assert scores("The car is the reason.", about=["car_2"]) == (0, 0)


def test_nothing_is_scored_that_the_graph_cannot_tell():
    assert scores("The car does not matter.", GRAPH.model_copy(update={"ego_edges": []})) == (2,)
    assert scores("The car holds me back.", GRAPH.model_copy(update={"distractors": []})) == (2,)
    assert scores("The road is clear.", None) == ()
