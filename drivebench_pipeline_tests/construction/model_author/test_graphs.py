import json
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drivebench_pipeline.construction.categories import BY_NAME
from drivebench_pipeline.construction.graphs.validity import SOURCE_TYPES, STATUSES, TYPES, violations
from drivebench_pipeline.construction.model_author.context import graph_text
from drivebench_pipeline.construction.model_author.graphs import GraphReply
from drivebench_pipeline.construction.model_author.question_checks import ChangeAction, QuestionsReply
from drivebench_pipeline.construction.model_author.structured import last_object, schema_of
from drivebench_pipeline.construction.model_author.trajectories import PathReply
from drivebench_pipeline.project import PACKAGED_PROMPTS
from drivebench_pipeline_tests.construction.model_author.scenes import (
    graph_of,
    graph_reply,
    link,
    plain_graph,
    read_graph,
    read_questions,
    signal,
)
from drivebench_pipeline_tests.support.author import edge, node
from drivebench_pipeline_tests.support.author_questions import binary, choice

JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text(max_size=6) | st.sampled_from(["car_1", "ego", "n1"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "text"]), inner),
    max_leaves=3,
)


def test_code_fills_in_what_follows_from_the_reply_and_the_log():
    graph = graph_of(
        [edge("pedestrian_1", effect="INHIBITS_PROCEED"), edge("car_1"), edge("n1", effect="DEGRADES")],
        [link("pedestrian_1", "car_1", "CONFOUNDED_BY", inferred_cause="A light"), link("car_3", "car_1")],
        [node("n1", "ENVIRONMENT", "environment.rain"), node("car_1", category="a made-up one")],
    )
    assert violations(graph) == []
    assert [(e.source, e.target, e.layer) for e in graph.inter_node_edges] == [
        ("car_1", "pedestrian_1", None),
        ("car_3", "car_1", 3),
        *(("n1", agent, 1) for agent in ("car_1", "car_3", "pedestrian_1")),
    ]
    assert (graph.nodes[2].category, graph.nodes[2].motion.relative_speed) == ("vehicle.car", "moderate")
    assert graph.uncertain == ["car_4", "pedestrian_2"]
    assert (graph.author, graph.verified_by, graph.ego_edges[0].rules) == ("model", None, ["GEN-FOLLOW"])


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        (graph_reply([edge("car_9")]), "car_9 is no annotated road user"),
        (graph_reply([edge("car_1")], nodes=[node("car_1", "ROAD_OBSTACLE")]), "its type is OTHER_AGENT"),
        (graph_reply([edge("car_1", rules=["SG-RED"])]), "SG-RED is no driving rule"),
        (graph_reply([edge("car_1", effect="GRANTS_PROCEED")]), "cannot come from"),
        (graph_reply([edge("car_1", "maybe")]), "its status is 'maybe'"),
        (graph_reply([edge("car_1"), edge("car_1")]), "given twice"),
        (graph_reply([edge("car_2")]), "car_2 is listed more than once"),
        (graph_reply([edge("car_1", justification=" ")]), "no justification"),
        (graph_reply([edge("car_1")], nodes=[node("car_1", visible_in="")]), "which pictures show it"),
        (graph_reply([edge("car_1")], nodes=[node("car_1", stop_line_m=5)]), "only a control"),
        (graph_reply([edge("car_1")], [link("car_1", "ego")]), "neither of them the ego"),
        (graph_reply([edge("car_1")], [link("car_1", "car_3", "CONFOUNDED_BY")]), "needs an inferred_cause"),
        (graph_reply([edge("n1")], nodes=[signal("red")]), "the effect of signal.red is INHIBITS_PROCEED"),
        (graph_reply([edge("n1")], nodes=[signal("purple")]), "category is none of"),
        (
            graph_reply([edge("n1", effect="INHIBITS_PROCEED")], nodes=[signal("red", None)]),
            "needs a stop_line_m",
        ),
        (
            graph_reply([edge("n1", effect="INHIBITS_PROCEED")], nodes=[signal("red", -3)]),
            "between 0 and 100",
        ),
        (graph_reply([edge("car_1", redundant_with=["car_3"]), edge("car_3", "dormant")]), "no other active"),
        (graph_reply() | {"nodes": "none"}, "nodes does not follow the schema"),
        ({"nodes": []}, "ego_edges is missing"),
    ],
)
def test_an_invalid_graph_is_never_kept(reply, fault):
    reading = read_graph(reply)
    assert reading.value is None
    assert fault in "; ".join(reading.faults)


def test_the_prompts_define_the_vocabulary_that_code_enforces():
    prompts = {path.stem: path.read_text("utf-8") for path in PACKAGED_PROMPTS.glob("author_*.md")}
    words = [*SOURCE_TYPES, *STATUSES, *TYPES[1:]]
    assert [word for word in words if f"`{word}`" not in prompts["author_definitions"]] == []
    assert [
        word for word in (*BY_NAME, *get_args(ChangeAction)) if word not in prompts["author_questions"]
    ] == []
    assert not any("<<<<<<<" in text for text in prompts.values())


def test_without_cameras_no_signal_can_have_been_seen():
    reply = graph_reply([edge("n1", effect="INHIBITS_PROCEED")], nodes=[signal("red")])
    assert read_graph(reply).faults == []
    assert read_graph(reply, has_cameras=False).faults == ["n1 cannot be seen without cameras"]


def test_bookkeeping_and_order_are_not_shown_but_content_is():
    graph = plain_graph()
    same = {"verified_by": "ana", "edited_by": "ana", "request_keys": ["k"], "nodes": graph.nodes[::-1]}
    assert graph_text(graph.model_copy(update=same)) == graph_text(graph)
    assert graph_text(graph.model_copy(update={"ego_edges": graph.ego_edges[:1]})) != graph_text(graph)


@pytest.mark.parametrize("shape", [GraphReply, QuestionsReply, PathReply])
def test_schemas_keep_to_what_every_provider_accepts(shape):
    def parts(schema, depth):
        yield schema, depth
        inside = [*schema.get("properties", {}).values(), *schema.get("anyOf", [])]
        for part in [*inside, *filter(None, [schema.get("items")])]:
            yield from parts(part, depth + ("properties" in schema))

    found = list(parts(schema_of(shape), 1))
    objects = [part for part, _ in found if part.get("type") == "object"]
    keywords = {keyword for part, _ in found for keyword in part}
    assert keywords <= {"type", "enum", "anyOf", "items", "properties", "required", "additionalProperties"}
    assert all(o["required"] == [*o["properties"]] and o["additionalProperties"] is False for o in objects)
    assert all("type" in part or "anyOf" in part for part, _ in found)
    assert sum("anyOf" in part for part, _ in found) <= 16 and max(depth for _, depth in found) <= 5


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ('Here: ```json\n{"nodes": [1]}\n``` and {"other": 1}', {"nodes": [1]}),
        ('<think>{"nodes": [0]} or {"nod</think>{"nodes": [{"nodes": 2}]}', {"nodes": [{"nodes": 2}]}),
        ('{"nodes": "half \\ud83d"}', {"nodes": "half ?"}),
        ('{"nodes": [{"id": "car_1"}, {"id": ', None),
        ('{"nodes":' * 20_000, None),
    ],
    ids=["fenced", "after thinking", "surrogate", "cut short", "endless"],
)
def test_the_last_whole_object_is_the_reply(text, found):
    assert last_object(text, ["nodes"]) == found


@settings(max_examples=150)
@given(st.data())
def test_any_one_spoilt_value_is_a_fault_or_harmless(data):
    def spoilt(value):
        if not isinstance(value, dict | list) or not value or data.draw(st.integers(0, 5)) == 0:
            return data.draw(JSON)
        key = data.draw(st.sampled_from(sorted(value) if isinstance(value, dict) else range(len(value))))
        value[key] = spoilt(value[key])
        return value

    reply = json.loads(json.dumps(graph_reply([edge("car_1")], [link("car_3", "car_1")], [signal("red")])))
    graph = read_graph(spoilt(reply))
    assert graph.faults if graph.value is None else violations(graph.value) == []

    sound = choice("CaI", "car_1", "car_1", subgraph_id="D0")
    other = binary(
        "CR", "car_1", "If it vanished now, would you mind?", True, change="remove", subgraph_id="D0"
    )
    questions = read_questions(plain_graph(), sound, spoilt(other))
    assert len(questions.value) + len(questions.faults) == 2 and questions.value[0].category == "CaI"
