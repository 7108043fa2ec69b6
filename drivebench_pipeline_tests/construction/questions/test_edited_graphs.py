"""A reviewer's graph decides what is asked. Where the simulator disagrees with it, nothing is."""

import pytest

from drivebench_pipeline.construction.questions.authoring import author_questions
from drivebench_pipeline.domain.graphs import Distractor, EgoEdge, FrameBox, Node, NodeEdge
from drivebench_pipeline_tests.support.built import built, built_questions

ABOUT_CAUSES = ("DQ", "CaI", "CI", "NI", "CR", "SC")
BOX = FrameBox(camera="cam_front", left=0.6, top=0.2, right=0.63, bottom=0.3)


def one_cause(scenario=""):
    """A sample with a single cause, that cause, and its twin."""
    for item, q in built_questions():
        is_alone = sum(edge.active for edge in item.graph.ego_edges) == 1
        if (q.category, q.correct_answer) == ("NI", "No") and is_alone and scenario in q.scene_id:
            [cause] = (edge.source for edge in item.graph.ego_edges if edge.active)
            return item, cause, q.marks[0].element
    raise AssertionError("no such sample")


def edited(item, **changes):
    """The new questions, whose keys agree with the old wherever the same is asked."""
    authored = author_questions(item.sample, item.graph.model_copy(update=changes))
    keys = {q.question_id: q.correct_answer for q in item.questions}
    assert all(keys.get(q.question_id, q.correct_answer) == q.correct_answer for q in authored.questions)
    assert authored.questions != item.questions
    return authored


def marked(questions, categories=None):
    return {m.element for q in questions for m in q.marks if categories is None or q.category in categories}


def edge(source, status, effect_type="INHIBITS_PROCEED"):
    return EgoEdge(source=source, effect_type=effect_type, active=status != "dormant", causal_status=status)


def with_node(item, category="signal.red", effect_type="INHIBITS_PROCEED", **fields):
    kind = "TRAFFIC_CONTROL" if category.startswith("sign") else "ROAD_OBSTACLE"
    node = Node(id="n1", type=kind, category=category, label="Added", **fields)
    edges = [*item.graph.ego_edges, edge("n1", "active_sustaining", effect_type)]
    graph = item.graph.model_copy(update={"nodes": [*item.graph.nodes, node], "ego_edges": edges})
    return author_questions(item.sample, graph)


def at_a_red_light():
    stopping = (
        item for item in built() if item.truth.held_by_signal and item.graph.explanation == "unexplained"
    )
    return max(stopping, key=lambda item: len(item.questions))


@pytest.mark.parametrize("edit", ["deleted", "demoted", "dormant", "uncertain"])
def test_a_cause_that_the_graph_denies_is_neither_blamed_nor_cleared(edit):
    item, cause, _ = one_cause()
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
    assert cause not in marked(edited(item, **changes).questions, ABOUT_CAUSES)


def test_a_bystander_promoted_to_a_cause_is_no_longer_cleared():
    item, _, bystander = one_cause()
    edges = [
        *(e for e in item.graph.ego_edges if e.source != bystander),
        edge(bystander, "active_sustaining"),
    ]
    assert bystander not in marked(edited(item, ego_edges=edges).questions, ABOUT_CAUSES)


@pytest.mark.parametrize(
    ("fields", "is_a_line"),
    [
        ({}, True),
        ({"box": BOX}, False),
        ({"category": "signal.green", "effect_type": "GRANTS_PROCEED", "stop_line_m": 15}, True),
        ({"category": "cones", "effect_type": "CONSTRAINS_LATERAL", "box": BOX}, False),
        (
            {
                "category": "cones",
                "effect_type": "CONSTRAINS_LATERAL",
                "position_relative_to_ego": "12 m ahead",
            },
            True,
        ),
    ],
)
def test_an_added_signal_or_obstacle_gets_twins(fields, is_a_line):
    authored = with_node(at_a_red_light(), **fields)
    about_it = [q for q in authored.questions if q.marks[0].element == "n1" and not q.options]
    assert about_it and not authored.warnings
    for q in about_it:
        [twin] = (other for other in authored.questions if other.pair_id == q.pair_id and other is not q)
        assert (q.correct_answer, twin.correct_answer, q.question) == ("Yes", "No", twin.question)
        assert bool(q.marks[0].line) == is_a_line and "road user" not in q.question
        assert not {"red", "green"} & set(q.question_in_words.split())


def test_a_light_without_a_stop_line_keeps_the_questions_about_the_lead_and_says_what_it_lacks():
    item, lead, _ = one_cause("lead")
    authored = with_node(item)
    assert lead in marked(authored.questions, ["NI"])
    assert any("n1 gets no question" in warning and "stop line" in warning for warning in authored.warnings)


def test_a_light_without_a_stop_line_may_hold_the_ego_where_a_pedestrian_does():
    item, pedestrian, _ = one_cause("crossing-pedestrian")
    authored = with_node(item, box=BOX)
    assert pedestrian not in marked(authored.questions, ABOUT_CAUSES) and "n1" in marked(authored.questions)
    assert any("does not say where n1 makes the ego stop" in warning for warning in authored.warnings)


def test_a_link_is_asked_about_only_if_both_the_graph_and_the_runs_have_it():
    item = next(item for item, q in built_questions() if q.graph_structure == "Chain")
    [link] = item.graph.inter_node_edges
    invented = [
        [NodeEdge(source=d.id, target=link.target, relation="AFFECTS")] for d in item.graph.distractors
    ]
    for links in ([], *invented):
        questions = edited(item, inter_node_edges=links).questions
        assert not {q.category for q in questions} & {"AR", "CA", "NIE"}
