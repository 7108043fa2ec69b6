"""The small causal structures around the ego that questions are asked about."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, Literal

from pydantic import Field

from drivebench_pipeline.domain.graphs import AFFECTS, CONFOUNDED_BY, EGO_ID, EgoEdge, Graph
from drivebench_pipeline.domain.rows import SampleRow

Kind = Literal["direct", "chain", "confounding_observed", "confounding_unobserved", "collider"]
Structure = Literal["Direct", "Chain", "Confounding", "Collider"]
Role = Literal["independent", "mediator", "confounder"]

KINDS: dict[Kind, tuple[str, Structure]] = {
    "confounding_observed": ("CO", "Confounding"),
    "confounding_unobserved": ("CU", "Confounding"),
    "chain": ("CH", "Chain"),
    "collider": ("CL", "Collider"),
    "direct": ("D", "Direct"),
}
"""Each kind's id prefix and structure, the rarest first."""


class Subgraph(SampleRow):
    subgraph_id: str = Field(description="`D`, `CH`, `CO`, `CU` or `CL`, and a count from 0 in its sample.")
    kind: Kind = Field(description="The shape of the edges that lead to the ego.")
    structure: Structure = Field(description="The kind, as a question's `graph_structure` names it.")
    members: list[str] = Field(description="Its nodes besides the ego; one that affects the other is first.")
    effect_types: list[str] = Field(description="Of its members' edges to the ego.")
    causal_statuses: list[str] = Field(description="Of the same edges.")
    role: Role | None = Field(
        default=None, description="A direct cause's part in an observed confounding; else `independent`."
    )
    inferred_cause: str | None = Field(default=None, description="The hidden cause, where it is unobserved.")


def subgraphs_of(graph: Graph, *, with_dormant: bool = False) -> list[Subgraph]:
    """Over the ego's active parents, or all of them. The order of the graph's lists does not matter."""
    edges = {
        (edge.source, edge.effect_type): edge
        for edge in reversed(graph.ego_edges)
        if edge.target == EGO_ID != edge.source and (edge.active or with_dormant)
    }
    ego_edges = [edges[key] for key in sorted(edges)]
    found = list(_shapes(graph, ego_edges))
    return [
        Subgraph(
            scene_id=graph.scene_id,
            sample_id=graph.sample_id,
            subgraph_id=f"{prefix}{number}",
            kind=kind,
            structure=structure,
            **fields,
        )
        for kind, (prefix, structure) in KINDS.items()
        for number, fields in enumerate(fields for its_kind, fields in found if its_kind == kind)
    ]


def _shapes(graph: Graph, ego_edges: list[EgoEdge]) -> Iterator[tuple[Kind, dict[str, Any]]]:
    parents = sorted({edge.source for edge in ego_edges})
    links = [e for e in graph.inter_node_edges if e.source != e.target and EGO_ID not in (e.source, e.target)]
    affects = sorted({(e.source, e.target) for e in links if e.relation == AFFECTS and e.target in parents})
    observed = [pair for pair in affects if pair[0] in parents]
    hidden = {
        (min(e.source, e.target), max(e.source, e.target)): e.inferred_cause
        for e in reversed(links)
        if e.relation == CONFOUNDED_BY and e.source in parents and e.target in parents
    }

    def among(members: tuple[str, ...]) -> dict[str, Any]:
        return _fields(members, [edge for member in members for edge in ego_edges if edge.source == member])

    for pair in affects:
        yield "confounding_observed" if pair in observed else "chain", among(pair)
    for pair in sorted(hidden):
        yield "confounding_unobserved", among(pair) | {"inferred_cause": hidden[pair]}
    confounded = {member for pair in (*observed, *hidden) for member in pair}
    for pair in combinations([parent for parent in parents if parent not in confounded], 2):
        yield "collider", among(pair)
    roles = {second: "mediator" for _, second in observed} | {first: "confounder" for first, _ in observed}
    for edge in ego_edges:
        yield "direct", _fields((edge.source,), [edge]) | {"role": roles.get(edge.source, "independent")}


def _fields(members: tuple[str, ...], edges: list[EgoEdge]) -> dict[str, Any]:
    return {
        "members": list(members),
        "effect_types": [edge.effect_type for edge in edges],
        "causal_statuses": [edge.causal_status for edge in edges],
    }
