"""Find the texts that a change of structure left behind, and reword them by rule or by a model.

Only the author's own wording is touched: a text that a reviewer rewrote stands, and so does the weather.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from drivebench_pipeline.construction.graphs.descriptions import listed
from drivebench_pipeline.construction.graphs.validity import EGO_WORDS, TRIGGERING
from drivebench_pipeline.construction.model_author.context import graph_text
from drivebench_pipeline.construction.model_author.structured import (
    CheckedReply,
    Shape,
    StructuredRequest,
    parse,
    schema_of,
)
from drivebench_pipeline.construction.verification.editing import BY_REVIEW
from drivebench_pipeline.construction.verification.tables import (
    changes_between,
    claims,
    edge_claims,
    edge_name,
)
from drivebench_pipeline.domain.graphs import EGO_ID, SIMULATOR, EgoEdge, Graph, Node
from drivebench_pipeline.domain.tables import Json, Row
from drivebench_pipeline.models.requests import Request

R = TypeVar("R", bound=Row)

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_BEHAVIOUR = "ego_state.behavior_explanation"
_EFFECTS = {
    "CONSTRAINS_LONGITUDINAL": ("set", "the ego's pace"),
    "CONSTRAINS_LATERAL": ("limit", "the ego's room to the side"),
    "INHIBITS_PROCEED": ("bar", "the ego's way"),
    "GRANTS_PROCEED": ("clear", "the ego to proceed"),
    "DEGRADES": ("worsen", "the ego's sight or grip"),
}
_MOTIONS = {
    "slow": "moving slowly",
    "moderate": "at moderate speed",
    "fast": "moving fast",
    "highway": "at highway speed",
    "constant": "neither slowing nor speeding up",
    "straight": "heading straight",
}
PROMPT = "align"
_TOKENS_PER_TEXT = 70
_MAX_CHARACTERS = 1500


@dataclass(frozen=True)
class StaleText:
    """A text that no longer fits its graph, and the rules' new wording for it."""

    place: str
    """Such as `car_1.state` or `car_1 → ego (INHIBITS_PROCEED).mechanism`."""
    text: str
    by_rule: str
    quotes_log: bool = False
    """Whether it states the logged motion, which no model may reword."""


def stale_texts(authored: Graph, final: Graph) -> list[StaleText]:
    """Find the author's texts that no longer fit the final graph."""
    if claims(authored) == claims(final):
        return []
    original, now = texts_of(authored), texts_of(final)
    for edge in final.ego_edges:  # An edge that was given another effect takes its texts along.
        for old in (old for old in authored.ego_edges if old.source == edge.source):
            for field in ("mechanism", "justification"):
                if getattr(old, field) == getattr(edge, field):
                    original[f"{edge_name(edge)}.{field}"] = getattr(old, field)
    gone = _mention_of_removed(authored, final)
    rewritten = {place: _without(text, gone) for place, text in now.items() if gone and gone.search(text)}
    rewritten |= {f"{n.id}.label": _kind(n) for n in final.nodes if rewritten.get(f"{n.id}.label") == ""}
    rewritten |= dict(_rewritten(authored, final, rewritten))
    return [
        StaleText(place, now[place], text, quotes_log=place == _BEHAVIOUR and authored.author == SIMULATOR)
        for place, text in rewritten.items()
        if now[place] in (original.get(place), "") and text != now[place]
    ]


def reworded(graph: Graph, texts: Mapping[str, str]) -> Graph:
    """The graph with these texts, by place."""
    return _with_each_text(graph, lambda place, text: texts.get(place, text)) if texts else graph


def texts_of(graph: Graph) -> dict[str, str]:
    """Every text that alignment may reword, by place."""
    found: dict[str, str] = {}
    _with_each_text(graph, found.setdefault)
    return found


def rewording_request(
    system: str, authored: Graph, final: Graph, stale: list[StaleText]
) -> StructuredRequest[dict[str, str]]:
    """Ask a model to reword the stale texts. It is given no way to change anything else."""
    places, gone = [text.place for text in stale], _mention_of_removed(authored, final)

    def read(data: Json) -> CheckedReply[dict[str, str]]:
        reply, faults = parse(_Texts, data)
        if reply is None:
            return CheckedReply(None, faults)
        texts = {item.place: item.text for item in reply.texts if item.place in places}
        faults = [f"{place} is missing" for place in places if place not in texts]
        for place, text in texts.items():
            if gone and (named := gone.search(text)):
                faults.append(f"{place} names {named[0]}, which is no node any more")
            if len(text) > _MAX_CHARACTERS:
                faults.append(f"{place} is longer than {_MAX_CHARACTERS} characters")
        return CheckedReply(None if faults else texts, faults)

    asked = {
        "graph": json.loads(graph_text(final)),
        "changes": [
            c.model_dump(include={"element", "before", "after"}) for c in changes_between(authored, final, "")
        ],
        "stale_texts": [{"place": text.place, "text": text.text} for text in stale],
    }
    request = Request(
        system=system,
        shared=(),
        prompt=json.dumps(asked, ensure_ascii=False),
        group="/".join(final.sample_key),
        schema=schema_of(_Texts),
        expected_output_tokens=_TOKENS_PER_TEXT * len(stale),
    )
    return StructuredRequest(request, read)


def _mention_of_removed(authored: Graph, final: Graph) -> re.Pattern[str] | None:
    """A pattern for the id or label of a node that is gone, unless one that remains goes by it too."""
    kept, labels = {node.id for node in final.nodes}, [node.label.casefold() for node in final.nodes]
    gone = [node for node in authored.nodes if node.id not in kept]
    names = [node.id for node in gone]
    names += [n.label for n in gone if n.label.strip() and all(n.label.casefold() not in o for o in labels)]
    return re.compile(rf"(?<!\w)({'|'.join(map(re.escape, names))})(?!\w)", re.I) if names else None


def _without(text: str, mention: re.Pattern[str]) -> str:
    return " ".join(sentence for sentence in _SENTENCE_END.split(text) if not mention.search(sentence))


def _rewritten(authored: Graph, final: Graph, so_far: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """New wording for every text whose subject changed."""
    was = {node.id: node for node in authored.nodes}
    kinds = {node.id: (node.type, node.category) for node in authored.nodes}
    recast = {n.id for n in final.nodes if n.id in kinds and kinds[n.id] != (n.type, n.category)}
    names = {node.id: so_far.get(f"{node.id}.label", node.label) for node in final.nodes}
    for node in final.nodes:
        if node.id in recast:
            names[node.id] = _kind(node) if node.label == was[node.id].label else node.label
            yield from {f"{node.id}.label": names[node.id], f"{node.id}.state": ""}.items()
            if node.motion:
                yield f"{node.id}.trajectory_prediction", ""

    statuses = edge_claims(authored)
    for edge in final.ego_edges:
        if edge.source in recast or statuses.get(edge_name(edge)) != edge.causal_status:
            yield f"{edge_name(edge)}.mechanism", _mechanism(edge, names)
            yield f"{edge_name(edge)}.justification", BY_REVIEW
    for link in final.inter_node_edges:
        if {link.source, link.target} & recast or edge_name(link) not in statuses:
            yield f"{edge_name(link)}.justification", BY_REVIEW

    moves_otherwise = _motion(authored) != _motion(final)
    if moves_otherwise and EGO_ID in names:
        yield f"{EGO_ID}.state", _motion(final).capitalize()
    explanation, gone = final.ego_state.behavior_explanation, _mention_of_removed(authored, final)
    is_recast = any(edge.active and edge.source in recast for edge in final.ego_edges)
    names_removed = gone and gone.search(explanation)
    if moves_otherwise or is_recast or names_removed or _causes(authored) != _causes(final):
        causes = [_mechanism(edge, names) for edge in final.ego_edges if edge.active]
        causes = causes or ["Nothing in the graph holds it back."]
        yield _BEHAVIOUR, " ".join([*_opening(authored, final), *causes])


def _opening(authored: Graph, final: Graph) -> list[str]:
    """The sentence on how the ego moves. The simulator's comes from the log, so no edit changes it."""
    if authored.author == SIMULATOR:
        return _SENTENCE_END.split(authored.ego_state.behavior_explanation)[:1]
    return [f"The ego is {_motion(final)}."] if _motion(final) else []


def _kind(node: Node) -> str:
    """A node's category in words: `signal.green` is "Green signal"."""
    parts = node.category.removeprefix("vehicle.").removeprefix("human.").replace("_", " ").split(".")
    return " ".join(reversed(parts)).capitalize()


def _causes(graph: Graph) -> dict[str, str]:
    return {edge_name(edge): edge.causal_status for edge in graph.ego_edges if edge.active}


def _motion(graph: Graph) -> str:
    words = filter(None, (getattr(graph.ego_state, name) for name in EGO_WORDS))
    phrases = [_MOTIONS.get(word, word.replace("_", " ")) for word in words]
    return listed(phrases) if phrases else ""


def _mechanism(edge: EgoEdge, names: Mapping[str, str]) -> str:
    name = (names.get(edge.source) or edge.source).rstrip(".")
    verb, rest = _EFFECTS.get(edge.effect_type, ("influence", "the ego"))
    if edge.causal_status == TRIGGERING:
        return f"{name} did {verb} {rest} a moment ago, and no longer does."
    return f"{name} {verb}s {rest}." if edge.active else f"{name} could {verb} {rest}, but does not now."


def _with_each_text(graph: Graph, new: Callable[[str, str], str]) -> Graph:
    def part(row: R, name: str, *fields: str, **more: Any) -> R:
        return row.model_copy(update={f: new(f"{name}.{f}", getattr(row, f)) for f in fields} | more)

    def node(old: Node) -> Node:
        motion = old.motion and part(old.motion, old.id, "trajectory_prediction")
        return part(old, old.id, "label", "state", motion=motion)

    changes = {
        "scene_context": part(graph.scene_context, "scene_context", "road_geometry"),
        "ego_state": part(graph.ego_state, "ego_state", "behavior_explanation"),
        "nodes": list(map(node, graph.nodes)),
        "ego_edges": [part(e, edge_name(e), "mechanism", "justification") for e in graph.ego_edges],
        "inter_node_edges": [part(e, edge_name(e), "justification") for e in graph.inter_node_edges],
    }
    return graph.model_copy(update=changes)


class _Text(Shape):
    place: str
    text: str


class _Texts(Shape):
    texts: list[_Text]
