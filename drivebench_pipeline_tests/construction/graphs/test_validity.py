"""Each of the schema's rules, broken once in a valid graph."""

import pytest

from drivebench_pipeline.construction.graphs.validity import violations
from drivebench_pipeline.domain.graphs import Distractor
from drivebench_pipeline_tests.support.graphs import EDGE, affects, confounded, graph_with

VALID = graph_with(affects("a", "b"), confounded("b", "c"))
EGO, FIRST, *REST = VALID.nodes


def edge(**changes):
    return {"ego_edges": [EDGE.model_copy(update=changes)]}


def link(changed, **changes):
    return {"inter_node_edges": [changed.model_copy(update=changes)]}


def first_node(**changes):
    return {"nodes": [EGO, FIRST.model_copy(update=changes), *REST]}


def test_the_unbroken_graph_is_valid():
    assert violations(VALID) == []


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"nodes": [FIRST, *REST]}, "exactly one EGO"),
        (first_node(type="GHOST"), "a's type"),
        (first_node(type="ENVIRONMENT"), "must affect c"),
        ({"uncertain": ["a"]}, "more than once"),
        ({"distractors": [Distractor(id="e", type="OTHER_AGENT", category="car")]}, "rejection_reason"),
        ({"explanation": "explained"}, "no active edge"),
        ({"ego_edges": [EDGE, EDGE]}, "given twice"),
        (edge(source="e"), "no node"),
        (edge(target="a"), "end at the ego"),
        (edge(active=True), "its status is dormant"),
        (edge(affected_state=["speed"]), "affects exactly heading"),
        (edge(effect_type="GRANTS_PROCEED"), "cannot come from"),
        (edge(redundant_with=["e"]), "redundant with e"),
        (link(affects("a", "ego")), "neither of them the ego"),
        (link(affects("a", "b"), layer=2), "layer must be 3"),
        (link(confounded("c", "b")), "smaller id"),
        (link(confounded("b", "c"), inferred_cause=None), "inferred_cause"),
        (link(confounded("c", "d")), "connected to the ego"),
    ],
)
def test_a_broken_rule_is_named(changes, fault):
    assert fault in "; ".join(violations(VALID.model_copy(update=changes)))
