"""A released graph, kept as published even where it breaks the schema's rules."""

from typing import Any

from drivebench_pipeline.domain.graphs import (
    RELEASE,
    Distractor,
    EgoEdge,
    EgoState,
    Graph,
    Node,
    NodeEdge,
    SceneContext,
)
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.sources.causaldrivebench.values import loose_row, mapping, objects, text

_BASIS = "The release's annotation, drafted by a language model from the pictures: not a measurement."
_NOT_STATED = "not stated"


def read_graph(key: Json, data: Any, source_suffix: str | None) -> Graph:
    """Our own releases state a graph's author and who verified it. CausalDriveBench's do not, and mark
    unreviewed ones `_verified` too, so their `verified_by` stays null.
    """
    if not isinstance(data, dict) or "nodes" not in data:
        raise ValueError("it has no `nodes`")
    mark = (
        f" The release marks it `{source_suffix}`, which does not show who checked it."
        if source_suffix
        else ""
    )

    def listed(name: str) -> list[Json]:
        return objects(data.get(name), name)

    is_ours = text(data.get("author")) and text(data.get("basis"))
    return loose_row(
        Graph,
        data if is_ours else {"author": RELEASE, "basis": _BASIS + mark},
        **key,
        request_keys=[],
        scene_context=loose_row(SceneContext, mapping(data.get("scene_context"))),
        ego_state=loose_row(EgoState, _with_speed_sorted(mapping(data.get("ego_state")))),
        nodes=[loose_row(Node, _filled(node, "type", "category", "label")) for node in listed("nodes")],
        ego_edges=[_ego_edge(edge) for edge in listed("ego_edges")],
        inter_node_edges=[loose_row(NodeEdge, _filled(e, "relation")) for e in listed("inter_node_edges")],
        distractors=[loose_row(Distractor, _filled(d, "type", "category")) for d in listed("distractors")],
    )


def _filled(data: Json, *names: str) -> Json:
    """One missing description should not cost the whole graph."""
    return data | {name: _NOT_STATED for name in names if not text(data.get(name))}


def _ego_edge(edge: Json) -> EgoEdge:
    if edge.get("active") is None and (status := text(edge.get("causal_status"))):
        edge = edge | {"active": status.lower().startswith("active")}
    return loose_row(EgoEdge, _filled(edge, "effect_type", "causal_status"))


def _with_speed_sorted(state: Json) -> Json:
    """Either key may hold a word or a number."""
    speeds: Json = {"speed": None, "speed_mps": None}
    for speed in filter(None, (text(state.get(name)) for name in tuple(speeds))):
        speeds["speed_mps" if speed.replace(".", "", 1).isdigit() else "speed"] = speed
    return state | speeds
