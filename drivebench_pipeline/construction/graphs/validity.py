"""CausalDriveBench's rules for a valid graph."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import TypeVar

from drivebench_pipeline.domain.geometry import wrap_angle
from drivebench_pipeline.domain.graphs import (
    AFFECTED_STATE,
    AFFECTS,
    CONFOUNDED_BY,
    EGO_ID,
    EgoEdge,
    Graph,
    Node,
    NodeEdge,
)
from drivebench_pipeline.domain.records import Sample

H = TypeVar("H", bound=Hashable)

CONTROL, OBSTACLE, AGENT, ENVIRONMENT = "TRAFFIC_CONTROL", "ROAD_OBSTACLE", "OTHER_AGENT", "ENVIRONMENT"
TYPES = ("EGO", CONTROL, OBSTACLE, AGENT, ENVIRONMENT)
SOURCE_TYPES = {
    "CONSTRAINS_LONGITUDINAL": (CONTROL, OBSTACLE, AGENT),
    "CONSTRAINS_LATERAL": (CONTROL, OBSTACLE, AGENT),
    "INHIBITS_PROCEED": (CONTROL, OBSTACLE, AGENT),
    "GRANTS_PROCEED": (CONTROL,),
    "DEGRADES": (ENVIRONMENT,),
}
SUSTAINING, TRIGGERING, DORMANT = STATUSES = ("active_sustaining", "active_triggering", "dormant")
DISTRACTOR, INDIRECT = "distractor", "indirect"
"""The standing of what is no node, and of a node without an edge to the ego."""
_FURTHEST_STOP_LINE_M = 100.0
_SPEED_BANDS_MPS = {"stopped": 0.5, "slow": 3.0, "moderate": 7.0, "fast": 12.0, "highway": math.inf}
TREND_MPS, TURN_RAD = 0.5, 0.15
"""The least changes that count as speeding up or slowing, and as turning."""
DIRECTIONS = ("approaching", "moving_away", "crossing", "same_direction", "opposing", "stationary", "N/A")
EGO_WORDS = {
    "speed": tuple(_SPEED_BANDS_MPS),
    "inferred_acceleration": ("decelerating", "constant", "accelerating"),
    "inferred_heading_change": ("straight", "turning_left", "turning_right"),
}
LAYERS = {
    **{(ENVIRONMENT, target): 1 for target in (CONTROL, OBSTACLE, AGENT)},
    (CONTROL, AGENT): 2,
    **dict.fromkeys([(AGENT, AGENT), (AGENT, OBSTACLE), (OBSTACLE, AGENT)], 3),
}
SIGNAL_EFFECTS = {
    "signal.red": "INHIBITS_PROCEED",
    "signal.amber": "INHIBITS_PROCEED",
    "signal.yellow": "INHIBITS_PROCEED",
    "signal.green": "GRANTS_PROCEED",
}


def violations(graph: Graph) -> list[str]:
    """Every rule that the graph breaks, in words. Empty for a valid graph."""
    nodes = {node.id: node for node in graph.nodes}
    found = [*_node_faults(graph), *_repeated_edges(graph), *_environment_faults(graph)]
    for edge in graph.ego_edges:
        found += [f"edge {edge.source} → {edge.target}: {fault}" for fault in _ego_edge_faults(edge, nodes)]
    connected = connected_to_ego(graph)
    for link in graph.inter_node_edges:
        found += [f"edge {link.source} → {link.target}: {f}" for f in _link_faults(link, nodes, connected)]
    has_cause = any(edge.active for edge in graph.ego_edges)
    if graph.explanation == ("unconstrained" if has_cause else "explained"):
        found.append(f"it is {graph.explanation}, yet has {'an' if has_cause else 'no'} active edge")
    return found


def sample_violations(graph: Graph, sample: Sample) -> list[str]:
    """Where the graph and the log disagree on which road users there are."""
    labels, found = {agent.label for agent in sample.agents}, []
    for name, kind in [(n.id, n.type) for n in graph.nodes] + [(d.id, d.type) for d in graph.distractors]:
        if kind == AGENT and name not in labels:
            found.append(f"{name} is no annotated road user's label")
        elif kind != AGENT and name in labels:
            found.append(f"{name} is an annotated road user, so its type is {AGENT}")
    return found


def citation_violations(graph: Graph, rule_ids: Collection[str]) -> list[str]:
    """Where the graph cites anything but these driving rules."""
    edges: list[EgoEdge | NodeEdge] = [*graph.ego_edges, *graph.inter_node_edges]
    return [
        f"edge {edge.source} → {edge.target}: {rule} is no driving rule of this place"
        for edge in edges
        for rule in edge.rules
        if rule not in rule_ids
    ]


def cited_rules(graph: Graph) -> set[str]:
    """The ids of the driving rules that a graph's edges cite."""
    return {rule for edges in (graph.ego_edges, graph.inter_node_edges) for e in edges for rule in e.rules}


def active_causes(graph: Graph) -> set[str]:
    """The ids of the nodes that have an active edge to the ego."""
    return {edge.source for edge in graph.ego_edges if edge.active}


def speed_band(speed_mps: float) -> str:
    """Return the schema's word for a speed."""
    return next(band for band, below_mps in _SPEED_BANDS_MPS.items() if speed_mps < below_mps)


def trend_of(gain_mps: float) -> str:
    """Return the schema's word for a change of speed."""
    return "constant" if abs(gain_mps) < TREND_MPS else "accelerating" if gain_mps > 0 else "decelerating"


def turn_of(turn_rad: float) -> str:
    """Return the schema's word for a change of heading."""
    turn_rad = float(wrap_angle(turn_rad))
    return "straight" if abs(turn_rad) < TURN_RAD else "turning_left" if turn_rad > 0 else "turning_right"


def connected_to_ego(graph: Graph) -> set[str]:
    """The ego and the nodes from which a path leads to it. Dormant edges count; confounding is two-way."""
    links = graph.inter_node_edges
    arrows = [(edge.source, edge.target) for edge in graph.ego_edges] + [(e.source, e.target) for e in links]
    arrows += [(link.target, link.source) for link in links if link.relation == CONFOUNDED_BY]
    known, reached = {node.id for node in graph.nodes}, {EGO_ID}
    while new := {source for source, target in arrows if target in reached and source in known} - reached:
        reached |= new
    return reached


def _node_faults(graph: Graph) -> Iterator[str]:
    if [node.id for node in graph.nodes if node.type == "EGO"] != [EGO_ID]:
        yield f"there must be exactly one EGO node, with the id {EGO_ID!r}"
    ids = [*(node.id for node in graph.nodes), *(thing.id for thing in graph.distractors), *graph.uncertain]
    yield from (f"{repeated} is listed more than once" for repeated in _repeated(ids))
    for node in graph.nodes:
        yield from _unknown(f"{node.id}'s type", node.type, TYPES)
        if node.motion:
            yield from _unknown(f"{node.id}'s direction", node.motion.direction, DIRECTIONS)
        if node.stop_line_m is not None and node.type not in (CONTROL, OBSTACLE):
            yield f"{node.id} has a stop_line_m, which only a control or an obstacle may"
        elif not 0 <= (node.stop_line_m or 0) <= _FURTHEST_STOP_LINE_M:
            yield f"{node.id}'s stop_line_m is not between 0 and {_FURTHEST_STOP_LINE_M:g}"
    for thing in graph.distractors:
        yield from _unknown(f"{thing.id}'s type", thing.type, TYPES[1:])
        if not thing.rejection_reason.strip():
            yield f"the distractor {thing.id} has no rejection_reason"
    for field, words in EGO_WORDS.items():
        if (value := getattr(graph.ego_state, field)) is not None:
            yield from _unknown(f"the ego's {field}", value, words)


def _repeated_edges(graph: Graph) -> Iterator[str]:
    keys = [(edge.source, edge.target, edge.effect_type) for edge in graph.ego_edges]
    for link in graph.inter_node_edges:
        ends = link.source, link.target
        first, second = sorted(ends) if link.relation == CONFOUNDED_BY else ends
        keys.append((first, second, link.relation))
    return (f"edge {source} → {target}: {kind} is given twice" for source, target, kind in _repeated(keys))


def _environment_faults(graph: Graph) -> Iterator[str]:
    environments = [node.id for node in graph.nodes if node.type == ENVIRONMENT]
    if len(environments) > 1:
        yield "there may be one ENVIRONMENT node at most"
    affected = {
        e.target for e in graph.inter_node_edges if e.source in environments and e.relation == AFFECTS
    }
    for node in graph.nodes:
        if environments and node.type == AGENT and node.id not in affected:
            yield f"the environment must affect {node.id}, as every agent"


def _ego_edge_faults(edge: EgoEdge, nodes: dict[str, Node]) -> Iterator[str]:
    source = nodes.get(edge.source)
    if source is None:
        yield "its source is no node"
    if edge.target != EGO_ID:
        yield "an ego edge must end at the ego"
    yield from _unknown("its status", edge.causal_status, STATUSES)
    if edge.active == (edge.causal_status == "dormant"):
        yield f"active is {str(edge.active).lower()}, but its status is {edge.causal_status}"
    for other in edge.redundant_with:
        if other not in nodes:
            yield f"it is redundant with {other}, which is no node"
    yield from _unknown("its effect", edge.effect_type, tuple(SOURCE_TYPES))
    if edge.effect_type not in SOURCE_TYPES:
        return
    if sorted(edge.affected_state) != sorted(AFFECTED_STATE[edge.effect_type]):
        yield f"{edge.effect_type} affects exactly {', '.join(AFFECTED_STATE[edge.effect_type])}"
    if source and source.type not in SOURCE_TYPES[edge.effect_type]:
        yield f"{edge.effect_type} cannot come from a node of type {source.type}"
    if source and SIGNAL_EFFECTS.get(source.category, edge.effect_type) != edge.effect_type:
        yield f"the effect of {source.category} is {SIGNAL_EFFECTS[source.category]}"


def _link_faults(link: NodeEdge, nodes: dict[str, Node], connected: set[str]) -> Iterator[str]:
    ends = {link.source, link.target}
    yield from _unknown("its relation", link.relation, (AFFECTS, CONFOUNDED_BY))
    if EGO_ID in ends or len(ends) == 1 or not ends <= nodes.keys():
        yield "it must join two different nodes, neither of them the ego"
    elif link.relation == AFFECTS:
        types = nodes[link.source].type, nodes[link.target].type
        if types not in LAYERS:
            yield f"{types[0]} cannot affect {types[1]}"
        elif link.layer != LAYERS[types]:
            yield f"its layer must be {LAYERS[types]}"
    elif link.relation == CONFOUNDED_BY:
        rules = {
            "the smaller id comes first": _is_in_order(link.source, link.target),
            "confounding has no layer": link.layer is None,
            "confounding needs an inferred_cause": bool(link.inferred_cause),
            "both ends must be connected to the ego": ends <= connected,
        }
        yield from (rule for rule, holds in rules.items() if not holds)


def _is_in_order(first: str, second: str) -> bool:
    """As text, or by number, as with `car_2` and `car_10`."""
    same_prefix = first.rstrip("0123456789") == second.rstrip("0123456789")
    return first < second or (same_prefix and len(first) < len(second))


def _unknown(what: str, value: str, known: tuple[str, ...]) -> Iterator[str]:
    if value not in known:
        yield f"{what} is {value!r}, not one of {', '.join(known)}"


def _repeated(items: Iterable[H]) -> list[H]:
    return [item for item, count in Counter(items).items() if count > 1]
