"""Compare and merge what reviewers wrote into a graph besides its claims."""

from collections.abc import Sequence
from typing import TypeVar

from drivebench_pipeline.domain.graph_rules import EGO_WORDS
from drivebench_pipeline.domain.graphs import FrameBox, Graph
from drivebench_pipeline.domain.rows import Row
from drivebench_pipeline.domain.verification import GraphChange, changes_between, edge_name

R = TypeVar("R", bound=Row)

BY_REVIEW = "Decided in review."
"""Stands where a reviewer changed a claim and gave no reason."""
_CLAIMED = {
    *("id", "type", "category", "source", "target", "relation", "effect_type", "causal_status"),
    *("affected_state", "redundant_with", *EGO_WORDS),
}
"""The fields that `substance` compares."""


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


def changes_with_wording(before: Graph, after: Graph, changed_by: str) -> list[GraphChange]:
    """The claims that differ, then the texts, boxes and stop lines."""
    changes, old = {c.element: c for c in changes_between(before, after, changed_by)}, _parts(before)
    for (name, field), value in _rewritten(before, after).items():
        if isinstance(value, str) or field in ("box", "stop_line_m"):
            changes[f"{name}.{field}"] = GraphChange(
                scene_id=after.scene_id,
                sample_id=after.sample_id,
                changed_by=changed_by,
                element=f"{name}.{field}",
                before=_text(getattr(old.get(name), field, None)),
                after=_text(value),
            )
    return list(changes.values())


def _text(value: object) -> str | None:
    if isinstance(value, FrameBox):
        return f"{value.camera} ({value.left:g}, {value.top:g}) to ({value.right:g}, {value.bottom:g})"
    return f"{value:g}" if isinstance(value, float) else str(value) if value else None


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
