"""Scenes, and what a model might say of them."""

from functools import cache

from drivebench_pipeline.construction.categories import BY_NAME
from drivebench_pipeline.construction.model_author.graph_queries import GraphQueries
from drivebench_pipeline.construction.model_author.graphs import GraphReader
from drivebench_pipeline.construction.model_author.question_checks import QuestionsReader
from drivebench_pipeline.construction.model_author.questions import QuestionWriter
from drivebench_pipeline_tests.support.author import edge, node
from drivebench_pipeline_tests.support.scripted import Drive, car, walker


@cache
def following():
    """`car_1` holds the ego back, `pedestrian_1` waits at the kerb, and the others are far off."""
    others = car("car_2", 30, 9), car("car_3", 20, -12), walker("pedestrian_2", 40, 14), car("car_4", 50, 12)
    return Drive((car("car_1", 22, speed=6, brake_at=2), walker("pedestrian_1", 27, -3), *others)).sample()


@cache
def at_a_light(*, red):
    return Drive((car("car_2", 30, 9),), stop_line_m=38 if red else None).sample(now_s=7 if red else 2)


def signal(colour, stop_line_m=22.0):
    return node("n1", "TRAFFIC_CONTROL", f"signal.{colour}", stop_line_m=stop_line_m)


def graph_reply(edges=(), links=(), nodes=(), distractors=("car_2",)):
    """Road users that have an edge become nodes by themselves."""
    named = {item[end] for item in (*edges, *links) for end in ("source", "target") if end in item}
    return {
        "road_geometry": "Straight.",
        "navigation_intent": "Straight on.",
        "nodes": [*nodes, *map(node, sorted(named - {given["id"] for given in nodes}))],
        "ego_edges": list(edges),
        "inter_node_edges": list(links),
        "distractors": [
            {"id": d, "type": "OTHER_AGENT", "rejection_reason": "Far off."} for d in distractors
        ],
        "behavior_matches_nav": True,
        "behavior_explanation": "It follows.",
    }


def link(source, target, relation="AFFECTS", **more):
    return {"source": source, "target": target, "relation": relation, **more}


def read_graph(reply, sample=None, has_cameras=True):
    return GraphReader(sample or following(), "model", {"GEN-FOLLOW"}, has_cameras)(reply)


def graph_of(*parts, sample=None, **more):
    reading = read_graph(graph_reply(*parts, **more), sample)
    assert not reading.faults
    return reading.value


def plain_graph():
    return graph_of([edge("car_1"), edge("pedestrian_1", "dormant")])


def read_questions(graph, *questions):
    return QuestionsReader(GraphQueries(graph), BY_NAME[questions[0]["category"]].qa_type)(
        {"questions": [*questions]}
    )


def written(graph, *questions, sample=None):
    """The rows that valid questions become, and the notes on them."""
    reading = read_questions(graph, *questions)
    assert not reading.faults
    writer = QuestionWriter(sample or following(), GraphQueries(graph), "model")
    writer.add_set(reading.value, ["key"])
    return list(writer.questions.values()), writer.notes
