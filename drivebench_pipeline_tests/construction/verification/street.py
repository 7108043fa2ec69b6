"""A hand-made graph with one of everything that a model writes, and its synthetic sample."""

from functools import cache

from drivebench_pipeline.domain.graphs import (
    AFFECTED_STATE,
    Distractor,
    EgoEdge,
    EgoState,
    Graph,
    Node,
    NodeEdge,
    SceneContext,
)
from drivebench_pipeline_tests.support.scripted import KEY, Drive, car, walker

AGENT, CONTROL = "OTHER_AGENT", "TRAFFIC_CONTROL"


@cache
def sample():
    """The ego brakes for car_1. car_2 follows, car_3 has just been passed, and car_4 is parked far off."""
    actors = (
        car("car_1", 22, speed=8, brake_at=1.0),
        car("car_2", -14, speed=6, brake_at=1.5),
        car("car_3", 9, 3.4),
        car("car_4", 30, -12),
        walker("pedestrian_1", 40, 14),
    )
    return Drive(actors).sample()


def node(name, kind=AGENT, category="vehicle.car", **fields):
    return Node(**{"id": name, "type": kind, "category": category, "label": f"Label of {name}"} | fields)


def edge(source, effect="CONSTRAINS_LONGITUDINAL", status="active_sustaining", **fields):
    return EgoEdge(
        source=source,
        effect_type=effect,
        affected_state=list(AFFECTED_STATE[effect]),
        active=status != "dormant",
        causal_status=status,
        **{"mechanism": f"How {source} acts.", "justification": "Seen."} | fields,
    )


def link(source, target, layer):
    return NodeEdge(source=source, target=target, relation="AFFECTS", layer=layer)


def distractor(name, kind=AGENT):
    return Distractor(id=name, type=kind, category="thing", rejection_reason="Far off.")


def graph(nodes=(), edges=(), links=(), distractors=(), **fields):
    parts = {
        "scene_context": SceneContext(road_geometry="A straight road."),
        "ego_state": EgoState(speed="moderate", behavior_explanation="The ego brakes for the car ahead."),
        "nodes": [node("ego", "EGO"), *nodes],
        "ego_edges": list(edges),
        "inter_node_edges": list(links),
        "distractors": list(distractors),
    }
    return Graph(**KEY, author="some-model", basis="A model's opinion.", **parts | fields)


def following():
    return graph([node("car_1")], [edge("car_1")], distractors=[distractor("car_4")])
