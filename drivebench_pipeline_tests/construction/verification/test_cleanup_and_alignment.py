import pytest

from drivebench_pipeline.construction.graphs.validity import violations
from drivebench_pipeline.construction.verification.alignment import reworded, stale_texts, texts_of
from drivebench_pipeline.construction.verification.cleanup import RULES, clean
from drivebench_pipeline.construction.verification.editing import edited
from drivebench_pipeline.construction.verification.tables import GraphEdit
from drivebench_pipeline.domain.graphs import SIMULATOR, EgoState, SceneContext
from drivebench_pipeline_tests.construction.verification.street import (
    CONTROL,
    distractor,
    edge,
    following,
    graph,
    link,
    node,
    sample,
)


def ids(things):
    return [thing.id for thing in things]


def aligned(authored, final):
    return reworded(final, {stale.place: stale.by_rule for stale in stale_texts(authored, final)})


def crowded():
    agents = ["car_1", "car_2", "pedestrian_1"]
    return graph(
        [
            *map(node, agents),
            node("n1", CONTROL, "signal.red"),
            node("n2", CONTROL, "marking.crosswalk"),
            node("n3", "ENVIRONMENT", "weather.rain", label="Heavy rain", state="Wet road"),
        ],
        [
            edge("car_1"),
            edge("car_2", status="dormant"),
            *(edge(name, "INHIBITS_PROCEED") for name in ("pedestrian_1", "n1", "n2")),
            edge("n3", "DEGRADES"),
        ],
        [link("n1", "pedestrian_1", 2), link("n1", "car_1", 2), *(link("n3", name, 1) for name in agents)],
        [distractor("car_4"), distractor("n4", CONTROL)],
    )


def test_every_rule_does_its_part_and_records_it():
    assert violations(crowded()) == []
    cleaned, changes = clean(crowded(), sample(), RULES)
    assert violations(cleaned) == []
    assert ids(cleaned.nodes) == ["ego", "car_1", "pedestrian_1", "n1"]
    assert ids(cleaned.distractors) == ["car_4", "car_2"]
    assert [(e.source, e.target) for e in cleaned.inter_node_edges] == [("n1", "car_1")]
    assert cleaned.scene_context.environment_conditions == "Heavy rain: Wet road."
    recorded = {(c.changed_by, c.element): c.after for c in changes}
    assert {rule for rule, _ in recorded} == set(RULES)
    assert recorded["followers", "car_2"] == recorded["occupied_crosswalk", "n2"] == "distractor"
    assert clean(cleaned, sample(), RULES) == (cleaned, [])


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_can_run_alone(rule):
    cleaned, changes = clean(crowded(), sample(), [rule])
    assert {change.changed_by for change in changes} == {rule}
    assert violations(cleaned) == []


@pytest.mark.parametrize(
    ("label", "status"),
    [
        ("car_3", "active_triggering"),
        ("car_3", "dormant"),
        ("car_2", "active_triggering"),
        ("car_1", "dormant"),
    ],
)
def test_only_true_followers_go_whatever_the_text_says(label, status):
    """Upstream demotes whatever is described as "behind", just-passed agents included."""
    assert {agent.label for agent in sample().agents if agent.x_m < -3.5} == {"car_2", "car_3"}
    kept = graph([node(label, position_relative_to_ego="behind the bus")], [edge(label, status=status)])
    assert clean(kept, sample(), RULES) == (kept, [])


def test_alignment_drops_what_was_removed_and_keeps_the_weather():
    """Upstream's alignment erases `environment_conditions`."""
    road = SceneContext(road_geometry="Two lanes. Then car_2 closes up. Unlike car_22, it is near.")
    authored = crowded().model_copy(update={"scene_context": road})
    final = aligned(authored, clean(authored, sample(), RULES)[0])
    assert final.scene_context.road_geometry == "Two lanes. Unlike car_22, it is near."
    assert final.scene_context.environment_conditions == "Heavy rain: Wet road."
    assert "Label of n1 bars the ego's way." in final.ego_state.behavior_explanation
    assert "n2" not in final.ego_state.behavior_explanation


def test_an_edit_leaves_no_text_stale():
    """Upstream keeps a node's text when a reviewer changes what the node is."""
    red = node("n1", CONTROL, "signal.red", label="Red light", state="Shows red")
    why = {"mechanism": "The red light stops the ego.", "justification": "It is red."}
    authored = graph(
        [red], [edge("n1", "INHIBITS_PROCEED", **why)], ego_state=EgoState(behavior_explanation="Red.")
    )
    edit = GraphEdit(
        nodes=[authored.nodes[0], red.model_copy(update={"category": "signal.green"})],
        ego_edges=[edge("n1", "GRANTS_PROCEED", **why)],
    )
    final = aligned(authored, edited(authored, edit))
    assert [text for text in texts_of(final).values() if "red" in text.lower()] == []
    assert final.ego_state.behavior_explanation == "Green signal clears the ego to proceed."


def test_the_logged_motion_outlasts_an_added_cause():
    logged = "The ego speeds up from 3.8 to 6.3 m/s."
    state = EgoState(inferred_acceleration="decelerating", behavior_explanation=f"{logged} It is free.")
    authored = graph(ego_state=state).model_copy(update={"author": SIMULATOR})
    light = node("n1", CONTROL, "signal.green", label="The light")
    edit = GraphEdit(nodes=[*authored.nodes, light], ego_edges=[edge("n1", "GRANTS_PROCEED")])
    [stale] = stale_texts(authored, edited(authored, edit))
    assert (stale.by_rule, stale.quotes_log) == (f"{logged} The light clears the ego to proceed.", True)


def test_a_label_that_names_a_removed_node_is_replaced():
    nodes = [node("car_1", label="The car beside car_3"), node("car_3")]
    authored = graph(nodes, [edge("car_1"), edge("car_3")])
    final = aligned(authored, edited(authored, GraphEdit(ego_edges=[edge("car_1")])))
    assert final.nodes[1].label == "Car"
    assert "car_3" not in " ".join(texts_of(final).values())


def test_what_a_reviewer_wrote_stands():
    own = EgoState(speed="moderate", behavior_explanation="In my own words.")
    edit = GraphEdit(ego_edges=[edge("car_1", status="dormant", mechanism="Mine too.")], ego_state=own)
    assert [stale.place for stale in stale_texts(following(), edited(following(), edit))] == [
        "car_1 → ego (CONSTRAINS_LONGITUDINAL).justification"
    ]


def test_an_unchanged_graph_keeps_its_words():
    assert stale_texts(crowded(), crowded()) == []


def test_an_edit_takes_back_measurements_that_no_longer_apply():
    pair = [edge("car_1", effect_m=4.0, redundant_with=["car_3"]), edge("car_3", redundant_with=["car_1"])]
    measured = graph([node("car_1"), node("car_3")], pair, explanation="explained")
    after = edited(
        measured,
        GraphEdit(ego_edges=[edge("car_1", status="dormant", effect_m=4.0, redundant_with=["car_3"])]),
    )
    assert (after.ego_edges[0].effect_m, after.ego_edges[0].redundant_with) == (None, [])
    assert (after.explanation, ids(after.distractors), violations(after)) == ("uncertain", ["car_3"], [])
