"""Change a graph so that it stays consistent, and merge what two reviewers wrote."""

from collections.abc import Collection, Sequence
from typing import TypeVar

from drivebench_pipeline.construction.graphs.stages import prune
from drivebench_pipeline.construction.graphs.validity import AGENT, EGO_WORDS, active_causes, violations
from drivebench_pipeline.construction.verification.tables import (
    GraphChange,
    GraphEdit,
    changes_between,
    claims,
    edge_name,
)
from drivebench_pipeline.domain.graphs import Distractor, EgoEdge, FrameBox, Graph, Node
from drivebench_pipeline.domain.tables import Row

R = TypeVar("R", bound=Row)

BY_REVIEW = "Decided in review."
"""Stands where a reviewer changed a claim and gave no reason."""
_CLAIMED = {
    *("id", "type", "category", "source", "target", "relation", "effect_type", "causal_status"),
    *("affected_state", "redundant_with", *EGO_WORDS),
}
"""The fields that `substance` compares."""


def edited(graph: Graph, edit: GraphEdit | None) -> Graph:
    """Apply an edit. A node that it leaves without a path to the ego becomes a distractor."""
    return graph if edit is None else followed_through(graph, prune(edit.laid_over(graph)))


def edit_faults(graph: Graph, edit: GraphEdit, labels: Collection[str]) -> list[str]:
    """The rules that an edit breaks. Those that a released graph broke already are not the reviewer's."""
    draft = followed_through(graph, edit.laid_over(graph))
    known = set(violations(graph))
    faults = [fault for fault in violations(draft) or violations(edited(graph, edit)) if fault not in known]
    unknown = [id_ for id_ in _ids_of_agents(draft) if id_ not in {*labels, *_ids_of_agents(graph)}]
    faults += [f"{id_} is no annotated road user of this sample" for id_ in unknown]
    retyped = [n.id for n in draft.nodes if n.id in labels and n.type != AGENT and n not in graph.nodes]
    faults += [f"{id_} is an annotated road user, so its type is {AGENT}" for id_ in retyped]
    if any(not id_.strip() for id_ in claims(draft)):
        faults.append("every node needs an id")
    return list(dict.fromkeys(faults))


def demoted(graph: Graph, ids: Collection[str], reason: str) -> Graph:
    """Turn these nodes into distractors, for this reason, and drop their edges."""
    links = [link for link in graph.inter_node_edges if link.source not in ids and link.target not in ids]
    edges = [edge for edge in graph.ego_edges if edge.source not in ids]
    cut = prune(graph.model_copy(update={"ego_edges": edges, "inter_node_edges": links}))
    things = [
        d.model_copy(update={"rejection_reason": reason}) if d.id in ids else d for d in cut.distractors
    ]
    return cut.model_copy(update={"distractors": things})


def followed_through(before: Graph, after: Graph) -> Graph:
    """Clear from `after` what the change made untrue: a measured effect, a partner, a verification."""
    was = {edge_name(edge): edge.causal_status for edge in before.ego_edges}
    causes = active_causes(after)
    lost = (active_causes(before) - causes) | ({n.id for n in before.nodes} - {n.id for n in after.nodes})

    def edge_now(edge: EgoEdge) -> EgoEdge:
        partners = [other for other in edge.redundant_with if other not in lost and edge.source not in lost]
        effect_m = edge.effect_m if was.get(edge_name(edge)) == edge.causal_status else None
        return edge.model_copy(update={"redundant_with": partners, "effect_m": effect_m})

    explanation = after.explanation
    if explanation is not None and causes - active_causes(before):
        explanation = "explained"
    elif explanation == "explained" and not causes:
        explanation = "uncertain"
    edges = [edge_now(edge) for edge in after.ego_edges]
    return after.model_copy(update={"ego_edges": edges, "explanation": explanation, "verified_by": None})


def changes_with_wording(before: Graph, after: Graph, changed_by: str) -> list[GraphChange]:
    """List the claims that differ, then the texts, boxes and stop lines."""
    changes, old = {c.element: c for c in changes_between(before, after, changed_by)}, _parts(before)
    for (name, field), value in _rewritten(before, after).items():
        if isinstance(value, str) or field in ("box", "stop_line_m"):
            element, was = f"{name}.{field}", getattr(old.get(name), field, None)
            changes[element] = GraphChange.of(after, changed_by, element, _text(was), _text(value))
    return list(changes.values())


def merged(cleaned: Graph, graphs: Sequence[Graph]) -> Graph | None:
    """Join edits that make the same claims. None if two of them rewrote one text in different ways."""
    written: dict[tuple[str, str], object] = {}
    for graph in graphs:
        for place, value in _rewritten(cleaned, graph).items():
            if written.setdefault(place, value) != value:
                return None

    def filled(name: str, part: R) -> R:
        return part.model_copy(update={f: written[name, f] for f, _ in part if (name, f) in written})

    first = graphs[0]
    parts = {
        "scene_context": filled("scene_context", first.scene_context),
        "ego_state": filled("ego_state", first.ego_state),
        "nodes": [filled(node.id, node) for node in first.nodes],
        "distractors": [filled(thing.id, thing) for thing in first.distractors],
        "ego_edges": [filled(edge_name(edge), edge) for edge in first.ego_edges],
        "inter_node_edges": [filled(edge_name(link), link) for link in first.inter_node_edges],
    }
    return first.model_copy(update=parts)


def _ids_of_agents(graph: Graph) -> list[str]:
    things: list[Node | Distractor] = [*graph.nodes, *graph.distractors]
    return [thing.id for thing in things if thing.type == AGENT]


def _parts(graph: Graph) -> dict[str, Row]:
    return {
        "scene_context": graph.scene_context,
        "ego_state": graph.ego_state,
        **{thing.id: thing for thing in graph.distractors},
        **{node.id: node for node in graph.nodes},
        **{edge_name(edge): edge for edge in graph.ego_edges},
        **{edge_name(link): link for link in graph.inter_node_edges},
    }


def _rewritten(before: Graph, after: Graph) -> dict[tuple[str, str], object]:
    """The values in `after` that a reviewer wrote, by part and field."""
    old = _parts(before)
    return {
        (name, field): value
        for name, part in _parts(after).items()
        for field, value in part
        if field not in _CLAIMED
        and value not in (BY_REVIEW, getattr(old.get(name), field, type(part).model_fields[field].default))
    }


def _text(value: object) -> str | None:
    if isinstance(value, FrameBox):
        return f"{value.camera} ({value.left:g}, {value.top:g}) to ({value.right:g}, {value.bottom:g})"
    return f"{value:g}" if isinstance(value, float) else str(value) if value else None
