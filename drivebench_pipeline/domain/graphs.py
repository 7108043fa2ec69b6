"""Causal graphs in CausalDriveBench's schema, and the small structures in them that questions ask about.

Vocabularies are plain strings here, so that a released graph is stored as published even where it breaks
them. `construction.graphs.validity` says whether a graph is valid.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, Literal

from pydantic import Field

from drivebench_pipeline.domain.tables import SAMPLE_KEY, Row, SampleRow, Table

EGO_ID = "ego"
SIMULATOR = "simulator"
RELEASE = "release"
SIMULATOR_BASIS = "Causal facts about a driver model fitted to the log, not about the person who drove."
AFFECTS, CONFOUNDED_BY = "AFFECTS", "CONFOUNDED_BY"
AFFECTED_STATE = {
    "CONSTRAINS_LONGITUDINAL": ("speed", "acceleration"),
    "CONSTRAINS_LATERAL": ("heading",),
    **dict.fromkeys(["INHIBITS_PROCEED", "GRANTS_PROCEED", "DEGRADES"], ("speed", "heading", "acceleration")),
}
"""What each effect type bears on."""

SubgraphKind = Literal["direct", "chain", "confounding_observed", "confounding_unobserved", "collider"]
Structure = Literal["Direct", "Chain", "Confounding", "Collider"]
_Role = Literal["independent", "mediator", "confounder"]

KINDS: dict[SubgraphKind, tuple[str, Structure]] = {
    "confounding_observed": ("CO", "Confounding"),
    "confounding_unobserved": ("CU", "Confounding"),
    "chain": ("CH", "Chain"),
    "collider": ("CL", "Collider"),
    "direct": ("D", "Direct"),
}
"""Each kind's id prefix and structure, the rarest first."""


class SceneContext(Row):
    """The road, the intent and the weather, in words."""

    road_geometry: str = ""
    navigation_intent: str = ""
    environment_conditions: str | None = None


class EgoState(Row):
    """What the ego is doing, and why."""

    speed: str | None = None
    speed_mps: float | None = None
    inferred_acceleration: str | None = None
    inferred_heading_change: str | None = None
    behavior_matches_nav: bool | None = None
    behavior_explanation: str = ""


class Motion(Row):
    """How a node moves, in words."""

    is_static: bool | None = None
    direction: str = "N/A"
    relative_speed: str = "N/A"
    trajectory_prediction: str = ""


class FrameBox(Row):
    """A box in one camera's T=0 frame."""

    camera: str = Field(description="The camera whose T=0 frame holds it, such as `cam_front`.")
    left: float = Field(ge=0, le=1, description="As a share of the frame's width.")
    top: float = Field(ge=0, le=1, description="As a share of the frame's height.")
    right: float = Field(ge=0, le=1)
    bottom: float = Field(ge=0, le=1)


class Node(Row):
    """The ego, or something that bears on it."""

    id: str
    type: str
    category: str
    label: str
    state: str = ""
    position_relative_to_ego: str = ""
    visible_in: str = ""
    motion: Motion | None = None
    stop_line_m: float | None = Field(
        default=None,
        description="For a control or obstacle: how far along the ego's path it would hold the ego.",
    )
    box: FrameBox | None = Field(default=None, description="For a control or obstacle: where it can be seen.")


class EgoEdge(Row):
    """A node's active or dormant influence on the ego."""

    source: str
    target: str = EGO_ID
    effect_type: str
    mechanism: str = ""
    affected_state: list[str] = []
    active: bool
    causal_status: str
    justification: str = ""
    effect_m: float | None = Field(default=None, description="How far the intervention moved the ego.")
    redundant_with: list[str] = Field(default=[], description="Causes that hide this one's removal.")
    rules: list[str] = Field(default=[], description="The ids of the driving rules behind it.")


class NodeEdge(Row):
    """An influence, or a shared cause, between two nodes other than the ego."""

    source: str
    target: str
    relation: str
    layer: int | None = Field(default=None, description="Null for `CONFOUNDED_BY`.")
    inferred_cause: str | None = None
    justification: str = ""
    rules: list[str] = Field(default=[], description="The ids of the driving rules behind it.")


class Distractor(Row):
    """Something in view that does not matter."""

    id: str
    type: str
    category: str
    position_relative_to_ego: str = ""
    rejection_reason: str = ""


class Graph(SampleRow):
    """One sample's causal graph."""

    author: str = Field(description="`simulator`, a model's name, or `release` for an imported graph.")
    basis: str = Field(description="What the labels are facts about.")
    verified_by: str | None = Field(default=None, description="Who or what verified it, if anyone.")
    edited_by: str | None = Field(default=None, description="The reviewer whose edit it holds, if any.")
    explanation: Literal["explained", "unconstrained", "unexplained", "uncertain"] | None = Field(
        default=None,
        description="Whether active edges account for the ego's motion, nothing holds it back, it slows for "
        "no agent (a signal, say), or the simulator cannot tell. Null for other authors.",
    )
    scene_context: SceneContext = Field(description="The road and the intent, in words.")
    ego_state: EgoState = Field(description="What the ego is doing, and why.")
    nodes: list[Node] = Field(description="The ego and whatever bears on it.")
    ego_edges: list[EgoEdge] = Field(description="Active and dormant influences on the ego.")
    inter_node_edges: list[NodeEdge] = Field(description="Influences among the other nodes.")
    distractors: list[Distractor] = Field(description="Things in view that do not matter.")
    uncertain: list[str] = Field(default=[], description="Agents without a firm verdict; never asked about.")
    request_keys: list[str] = Field(default=[], description="The journalled requests that wrote it.")
    fit_error_m: float | None = Field(
        default=None, description="The fitted driver's mean distance from the log, before residuals."
    )


class FlatEgoEdge(SampleRow):
    """An edge to the ego as a row of its own."""

    node_id: str = Field(description="The node that bears on the ego; an agent's `label`.")
    category: str | None = Field(description="That node's category.")
    effect_type: str = Field(description="How it bears on the ego, such as `CONSTRAINS_LONGITUDINAL`.")
    causal_status: str = Field(description="`active_sustaining`, `active_triggering` or `dormant`.")
    active: bool = Field(description="Whether it shapes the ego's present manoeuvre.")
    effect_m: float | None = Field(description="How far the intervention moved the simulated ego.")
    author: str = Field(description="The graph's author. `simulator` edges are facts about a driver model.")


class Subgraph(SampleRow):
    """One small causal structure around the ego, which a question can ask about."""

    subgraph_id: str = Field(description="`D`, `CH`, `CO`, `CU` or `CL`, and a count from 0 in its sample.")
    kind: SubgraphKind = Field(description="The shape of the edges that lead to the ego.")
    structure: Structure = Field(description="The kind, as a question's `graph_structure` names it.")
    members: list[str] = Field(description="Its nodes besides the ego; one that affects the other is first.")
    effect_types: list[str] = Field(description="Of its members' edges to the ego.")
    causal_statuses: list[str] = Field(description="Of the same edges.")
    role: _Role | None = Field(
        default=None, description="A direct cause's part in an observed confounding; else `independent`."
    )
    inferred_cause: str | None = Field(default=None, description="The hidden cause, where it is unobserved.")


def subgraphs_of(graph: Graph, *, with_dormant: bool = False) -> list[Subgraph]:
    """Find the structures among the ego's active parents, or all of them, whatever the graph's order."""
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


SUBGRAPHS = Table(
    "subgraphs",
    Subgraph,
    "Direct causes, chains, confoundings and colliders among the active edges of the graphs in use.",
    key=(*SAMPLE_KEY, "subgraph_id"),
)


def _shapes(graph: Graph, ego_edges: list[EgoEdge]) -> Iterator[tuple[SubgraphKind, dict[str, Any]]]:
    """Yield each structure that leads to the ego.

    In a chain, A affects the ego only through B. Two causes are confounded if one affects the other
    (observed), or if they share a hidden cause (unobserved). Two unconfounded causes form a collider.
    """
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
