import pytest

from drivebench_pipeline.construction.graphs.stages import PRUNED_REASON, prune
from drivebench_pipeline.construction.graphs.validity import violations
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


@pytest.mark.parametrize(
    ("links", "kept"),
    [
        ([], "b"),
        ([affects("a", "b"), affects("d", "a")], "abd"),
        ([affects("b", "c")], "b"),
        ([confounded("a", "b")], "ab"),
        ([confounded("b", "c"), affects("d", "c")], "bcd"),
        ([affects("c", "d"), affects("d", "c")], "b"),
        ([confounded("c", "d")], "b"),
    ],
)
def test_only_what_leads_to_the_ego_is_kept(links, kept):
    pruned = prune(graph_with(*links))
    assert [node.id for node in pruned.nodes] == ["ego", *kept]
    reasons = {thing.id: thing.rejection_reason for thing in pruned.distractors}
    assert reasons == dict.fromkeys(set("abcd") - set(kept), PRUNED_REASON)
    assert violations(pruned) == []
    assert prune(pruned) == pruned
