"""A reviewer's graph decides what is asked. Where the simulator disagrees with it, nothing is."""

import pytest

from drivebench_pipeline.construction.questions.authoring import author_questions
from drivebench_pipeline.domain.graphs import Distractor, EgoEdge, Node, NodeEdge
from drivebench_pipeline_tests.support.built import built_questions, claims_an_effect, named_in


def asked_as(category):
    """A sample with a contrast of this category, the one of the two that has an effect, and the other."""
    for item, q in built_questions():
        if q.category == category and q.question.startswith("You can see") and claims_an_effect(q):
            [other] = (a.label for a in named_in(item, q).values() if a.label != q.referenced_elements[0])
            if len(item.graph.ego_edges) == 1:
                return item, q.referenced_elements[0], other
    raise AssertionError(f"no sample with one edge has a {category} contrast")


def edited(item, **changes):
    """The new questions, whose keys agree with the old wherever the same is asked."""
    questions = author_questions(item.sample, item.graph.model_copy(update=changes))
    keys = {q.question: q.correct_answer for q in item.questions}
    assert all(keys.get(q.question, q.correct_answer) == q.correct_answer for q in questions)
    assert questions != item.questions
    return questions


def names(item, questions):
    return {agent.label for q in questions for agent in named_in(item, q).values()}


def edge(source, status):
    return EgoEdge(
        source=source, effect_type="INHIBITS_PROCEED", active=status != "dormant", causal_status=status
    )


@pytest.mark.parametrize("edit", ["deleted", "demoted", "dormant", "active_triggering", "uncertain"])
def test_a_cause_that_the_graph_denies_is_no_longer_asked_about(edit):
    item, cause, _ = asked_as("CR")
    changes = {
        "deleted": {"ego_edges": []},
        "demoted": {
            "ego_edges": [],
            "nodes": [node for node in item.graph.nodes if node.id != cause],
            "distractors": [
                *item.graph.distractors,
                Distractor(id=cause, type="OTHER_AGENT", category="car"),
            ],
        },
        "uncertain": {"uncertain": [cause]},
    }.get(edit, {"ego_edges": [edge(cause, edit)]})
    questions = edited(item, **changes)
    assert questions and cause not in names(item, questions)
    assert not any(q.subtype in ("DQ-Empty", "DR-Empty") and "held back" in q.reasoning for q in questions)


def test_a_bystander_promoted_to_a_cause_is_no_longer_cleared():
    item, _, bystander = asked_as("CR")
    questions = edited(item, ego_edges=[*item.graph.ego_edges, edge(bystander, "active_sustaining")])
    assert questions and bystander not in names(item, questions)


def test_a_bystander_promoted_to_dormant_is_asked_about_as_one():
    item, _, bystander = asked_as("CR")
    questions = edited(item, ego_edges=[*item.graph.ego_edges, edge(bystander, "dormant")])
    assert {q.causal_status for q in questions if q.referenced_elements[0] == bystander} == {"dormant"}


def test_an_added_red_light_ends_every_claim_that_the_ego_would_have_gone_on():
    item, *_ = asked_as("CR")
    light = Node(id="n1", type="TRAFFIC_CONTROL", category="signal.red", label="The red light")
    edges = [*item.graph.ego_edges, edge("n1", "active_sustaining")]
    questions = edited(item, nodes=[*item.graph.nodes, light], ego_edges=edges)
    assert questions and not any(
        q.qa_type == "ladder" or (not q.options and claims_an_effect(q)) for q in questions
    )


def test_a_link_is_asked_about_only_if_both_the_graph_and_the_runs_have_it():
    item = next(item for item, q in built_questions() if q.graph_structure == "Chain")
    [link] = item.graph.inter_node_edges
    assert not {q.graph_structure for q in edited(item, inter_node_edges=[])} & {"Chain", "Confounding"}
    for other in item.graph.distractors:
        invented = NodeEdge(source=other.id, target=link.target, relation="AFFECTS")
        assert "Chain" not in {q.graph_structure for q in edited(item, inter_node_edges=[invented])}
