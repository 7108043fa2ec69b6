"""A small invented graph, and links to put in it."""

from drivebench_pipeline.domain.graphs import (
    AFFECTS,
    CONFOUNDED_BY,
    EgoEdge,
    EgoState,
    Graph,
    Node,
    NodeEdge,
    SceneContext,
)

EDGE = EgoEdge(
    source="b",
    effect_type="CONSTRAINS_LATERAL",
    affected_state=["heading"],
    active=False,
    causal_status="dormant",
)


def affects(source, target):
    return NodeEdge(source=source, target=target, relation=AFFECTS, layer=3)


def confounded(source, target):
    return NodeEdge(source=source, target=target, relation=CONFOUNDED_BY, inferred_cause="a signal")


def graph_with(*links):
    """Agents a to d, of which b alone has an edge to the ego, and a dormant one at that."""
    types = {"ego": "EGO"} | dict.fromkeys("abcd", "OTHER_AGENT")
    return Graph(
        scene_id="scene",
        sample_id="SAMPLED_0",
        author="test",
        basis="test",
        scene_context=SceneContext(),
        ego_state=EgoState(),
        nodes=[Node(id=name, type=kind, category="vehicle.car", label=name) for name, kind in types.items()],
        ego_edges=[EDGE],
        inter_node_edges=list(links),
        distractors=[],
    )
