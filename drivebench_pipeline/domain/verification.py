"""What clean-up, checks and alignment record, and the claims by which two graphs are compared."""

from collections.abc import Mapping, Sequence
from typing import Literal

from pydantic import Field

from drivebench_pipeline.domain.graph_rules import DISTRACTOR, EGO_WORDS
from drivebench_pipeline.domain.graphs import EgoEdge, Graph, NodeEdge
from drivebench_pipeline.domain.rows import SampleRow

Said = tuple[str, float, str]
"""A finding's stance, weight and reason."""


class GraphChange(SampleRow):
    changed_by: str = Field(description="The clean-up rule; for alignment, `rules` or the model.")
    element: str = Field(description="The node, edge or text that changed.")
    before: str | None = Field(description="Null if it was added.")
    after: str | None = Field(description="Null if it was removed.")


class Finding(SampleRow):
    checker: Literal["simulator", "auditor"] = Field(description="The simulator speaks of a driver model.")
    element: str = Field(
        description="A node's id, an edge such as `car_1 → ego (INHIBITS_PROCEED)`, or `graph`."
    )
    claim: str | None = Field(description="What the graph says of it; null if the graph lacks it.")
    stance: Literal["agree", "disagree", "uncertain"] = Field(
        description="What the checker makes of that claim."
    )
    weight: float = Field(description="What it adds to the sample's `disagreement`.")
    reason: str = Field(description="Why, in words.")
    request_keys: list[str] = Field(default=[], description="The journalled requests behind it.")


def edge_name(edge: EgoEdge | NodeEdge) -> str:
    kind = edge.effect_type if isinstance(edge, EgoEdge) else edge.relation
    return f"{edge.source} → {edge.target} ({kind})"


def edge_claims(graph: Graph) -> dict[str, str]:
    return {
        **{edge_name(edge): edge.causal_status for edge in graph.ego_edges},
        **{edge_name(link): "present" for link in graph.inter_node_edges},
    }


def claims(graph: Graph) -> dict[str, str]:
    """What a graph asserts about each element, without its wording."""
    words = {f"ego_state.{name}": getattr(graph.ego_state, name) for name in EGO_WORDS}
    return {
        **dict.fromkeys(graph.uncertain, "uncertain"),
        **{thing.id: DISTRACTOR for thing in graph.distractors},
        **{node.id: f"{node.type} {node.category}" for node in graph.nodes},
        **edge_claims(graph),
        **{name: word for name, word in words.items() if word is not None},
    }


def substance(graph: Graph) -> dict[str, str | None]:
    """All that two reviewers must agree on."""
    return {**claims(graph), **_particulars(graph)}


def _particulars(graph: Graph) -> dict[str, str | None]:
    """What decides keys and paths besides the claims."""
    lines = {
        f"{n.id}.stop_line_m": None if n.stop_line_m is None else f"{n.stop_line_m:g}" for n in graph.nodes
    }
    partners = {f"{edge_name(e)}.redundant_with": sorted(set(e.redundant_with)) for e in graph.ego_edges}
    return lines | {place: ", ".join(names) or None for place, names in partners.items()}


def findings(graph: Graph, checker: str, said: Mapping[str, Said], keys: Sequence[str] = ()) -> list[Finding]:
    common = {
        "scene_id": graph.scene_id,
        "sample_id": graph.sample_id,
        "checker": checker,
        "request_keys": keys,
    }
    claimed = claims(graph)
    return [
        Finding.model_validate(
            dict(
                common,
                element=element,
                claim=claimed.get(element),
                stance=stance,
                weight=weight,
                reason=reason,
            )
        )
        for element, (stance, weight, reason) in said.items()
    ]


def changes_between(before: Graph, after: Graph, changed_by: str) -> list[GraphChange]:
    """The claims that differ, the particulars of what stays, and the weather, which clean-up moves."""
    staying = _particulars(before).keys() & _particulars(after).keys()

    def compared(graph: Graph) -> dict[str, str | None]:
        weather = graph.scene_context.environment_conditions
        particulars = {place: value for place, value in _particulars(graph).items() if place in staying}
        return {**claims(graph), **particulars, "scene_context.environment_conditions": weather}

    old, new = compared(before), compared(after)
    return [
        GraphChange(
            scene_id=after.scene_id,
            sample_id=after.sample_id,
            changed_by=changed_by,
            element=element,
            before=old.get(element),
            after=new.get(element),
        )
        for element in old | new
        if old.get(element) != new.get(element)
    ]
