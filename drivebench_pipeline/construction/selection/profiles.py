"""What samples are compared by: counts of the parts of their graphs, and their scenes' context."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from drivebench_pipeline.construction.graphs.validity import speed_band
from drivebench_pipeline.construction.selection.tables import richness
from drivebench_pipeline.domain.graphs import Distractor, EgoState, Graph, Node, SceneContext, subgraphs_of
from drivebench_pipeline.sources.classes import agent_class

RECORD_COLUMNS = ("scene_id", "sample_id", "nav_command", "location", "ego_speed_mps")
GRAPH_WEIGHTS = {"active": 0.5, "subgraphs": 0.2, "dormant": 0.2, "distractors": 0.1}
SCENE_WEIGHTS = {
    "command": 0.25, "location": 0.15, "speed": 0.15, "acceleration": 0.15, "heading": 0.1, "words": 0.2,
}  # fmt: skip
_NONE, _UNKNOWN = "none", "unknown"
_CONTROLS = ("crosswalk", "signal", "sign", "marking")
_WORD = re.compile(r"[^\W\d_]{4,}")
_MOST_SHARED = 4096
_Facets = frozenset[tuple[str, str]]


@dataclass(frozen=True, slots=True)
class Profile:
    """What one sample is compared by. Equal parts are shared, as a source may have a hundred thousand."""

    key: tuple[str, str]
    terms: Mapping[str, Counter[str]]
    """For each name in the weights, and `scene`. None is empty: having nothing is a likeness too."""
    facets: _Facets
    """The dimensions and values that coverage is measured in."""
    label: str
    richness: int


def profile_of(record: Mapping[str, Any], graph: Graph | None) -> Profile:
    """Make a sample's profile from its `RECORD_COLUMNS` and its graph, which an imported one may lack."""
    graph_terms, graph_facets = _of_graph(graph) if graph else ({}, {})
    state, context = (graph.ego_state, graph.scene_context) if graph else (EgoState(), SceneContext())
    speed_mps = record["ego_speed_mps"]
    plain = {
        "command": [record["nav_command"] or _UNKNOWN],
        "location": [record["location"] or _UNKNOWN],
        "speed": [state.speed or _UNKNOWN if speed_mps is None else speed_band(speed_mps)],
    }
    text = f"{context.road_geometry} {context.environment_conditions or ''} {state.behavior_explanation}"
    terms = {
        **{name: graph_terms.get(name, [_UNKNOWN]) for name in GRAPH_WEIGHTS},
        **plain,
        "acceleration": [state.inferred_acceleration or _UNKNOWN],
        "heading": [state.inferred_heading_change or _UNKNOWN],
        "words": sorted(set(_WORD.findall(text.lower()))),
        "scene": [record["scene_id"]],
    }
    facets = {(name, value) for name, values in (plain | graph_facets).items() for value in values or [_NONE]}
    return Profile(
        key=(record["scene_id"], record["sample_id"]),
        terms={name: _counts(*found or [_NONE]) for name, found in terms.items()},
        facets=_shared(frozenset(facets)),
        label=_label(graph_terms["causes"]) if graph else "no graph",
        richness=richness(graph) if graph else 0,
    )


def as_json(profile: Profile) -> list[Any]:
    """A profile as JSON values, for the cache."""
    terms = {name: list(counts.elements()) for name, counts in profile.terms.items()}
    return [profile.key, terms, sorted(profile.facets), profile.label, profile.richness]


def from_json(values: list[Any]) -> Profile:
    """The profile that `as_json` wrote."""
    key, terms, facets, label, rich = values
    counts = {sys.intern(name): _counts(*found) for name, found in terms.items()}
    return Profile(tuple(key), counts, _shared(frozenset(map(tuple, facets))), label, rich)


@lru_cache(maxsize=_MOST_SHARED)
def _counts(*terms: str) -> Counter[str]:
    return Counter(terms)


@lru_cache(maxsize=_MOST_SHARED)
def _shared(facets: _Facets) -> _Facets:
    return facets


def _of_graph(graph: Graph) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """A graph's terms and facets. A released graph may name nodes that it lacks."""
    classes = {node.id: _class_of(node) for node in graph.nodes}

    def named(ids: Iterable[str]) -> str:
        return " ".join(classes.get(node_id, _UNKNOWN) for node_id in ids)

    active = [edge for edge in graph.ego_edges if edge.active]
    causes = [f"{named([edge.source])} {edge.effect_type}" for edge in active]
    links = [f"{link.relation} {named([link.source, link.target])}" for link in graph.inter_node_edges]
    subgraphs = subgraphs_of(graph)
    terms = {
        "causes": causes,
        "active": [*causes, *(f"{named([e.source])} {e.causal_status}" for e in active), *links],
        "subgraphs": [f"{found.kind} {named(found.members)}" for found in subgraphs],
        "dormant": [f"{named([e.source])} {e.effect_type}" for e in graph.ego_edges if not e.active],
        "distractors": [_class_of(thing) for thing in graph.distractors],
    }
    facets: dict[str, list[str]] = {
        "effect": [edge.effect_type for edge in active],
        "cause": [named([edge.source]) for edge in active],
        "structure": [found.structure for found in subgraphs],
    }
    return terms, facets


def _class_of(thing: Node | Distractor) -> str:
    """A thing's class, in terms that the datasets and every author share."""
    if thing.type == "TRAFFIC_CONTROL":
        return next((name for name in _CONTROLS if name in thing.category.lower()), "control")
    return "weather" if thing.type == "ENVIRONMENT" else agent_class(thing.category)


def _label(causes: Iterable[str]) -> str:
    return ", ".join(sorted(set(causes))).lower().replace("_", " ") or "no active cause"
