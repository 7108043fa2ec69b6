"""The road users that a question may name."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from drivebench_pipeline.domain import forms
from drivebench_pipeline.domain.graph_rules import DISTRACTOR, DORMANT, INDIRECT, SUSTAINING, TRIGGERING
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.naming import unambiguous_names
from drivebench_pipeline.domain.records import Agent, Sample
from drivebench_pipeline.domain.sight import AHEAD_DEG, SMALL_TRAILER_M, thing_of

_MOST_DISTRACTORS = 8
_PLAINLY_FARTHER, _PLAINLY_FARTHER_M, _PLAINLY_ASIDE_DEG = 1.2, 2.0, 5.0
_SIDE = re.compile("your (?:left|right)")


@dataclass(frozen=True, eq=False)
class Subject:
    agent: Agent
    name: str
    status: str
    """`indirect` for a node that has no edge to the ego."""
    hidden_by: tuple[str, ...] = ()
    """The causes that make an active subject redundant, or that shield the ego from a dormant one."""

    @property
    def label(self) -> str:
        return self.agent.label

    @property
    def identity(self) -> str:
        """Unlike a label, it stays the same when other agents come or go."""
        return self.agent.track_id or self.label

    @property
    def is_active(self) -> bool:
        return self.status in (SUSTAINING, TRIGGERING)

    @property
    def is_idle(self) -> bool:
        return self.status in (DORMANT, DISTRACTOR)

    @property
    def on_foot(self) -> bool:
        return self.agent.agent_class == "pedestrian"

    @property
    def is_behind(self) -> bool:
        return "behind" in self.name

    @property
    def distance_m(self) -> float:
        return thing_of(self.agent).distance_m

    def _is_plainly_closer_than(self, other: "Subject") -> bool:
        """Even than the other's near end, so that nobody has to measure; and more so across two cameras."""
        near_end_m = other.distance_m - (other.agent.length_m or 0) / 2
        ratio = _PLAINLY_FARTHER if self.is_behind == other.is_behind else _PLAINLY_FARTHER**2
        return near_end_m >= max(ratio * self.distance_m, self.distance_m + _PLAINLY_FARTHER_M)

    def can_be_told_from(self, other: "Subject") -> bool:
        return self._is_plainly_closer_than(other) or other._is_plainly_closer_than(self)

    def pointers(self, other: "Subject") -> Iterator[tuple[str, str]]:
        """The ways to point at it and at the other that their names do not give away."""
        if self.can_be_told_from(other):
            yield (
                (forms.CLOSER, forms.FARTHER)
                if self.distance_m < other.distance_m
                else (forms.FARTHER, forms.CLOSER)
            )
        own_deg, its_deg = (forms.leftward_deg(thing_of(subject.agent)) for subject in (self, other))
        is_plain = (
            max(abs(own_deg), abs(its_deg)) <= AHEAD_DEG and abs(own_deg - its_deg) >= _PLAINLY_ASIDE_DEG
        )
        if is_plain and not _SIDE.search(f"{self.name} {other.name}"):
            yield (forms.LEFT, forms.RIGHT) if own_deg > its_deg else (forms.RIGHT, forms.LEFT)


def subjects_of(sample: Sample, graph: Graph) -> list[Subject]:
    """Those with a firm status and an unambiguous name; first those that look as if they could matter."""
    edges = {edge.source: edge for edge in sorted(graph.ego_edges, key=lambda edge: edge.active)}
    statuses = {thing.id: DISTRACTOR for thing in graph.distractors}
    statuses |= {node.id: INDIRECT for node in graph.nodes}
    statuses |= {source: edge.causal_status for source, edge in edges.items()}
    hidden_by = {source: tuple(edge.redundant_with) for source, edge in edges.items()}
    names = unambiguous_names(sample.agents, sample.background)
    subjects = [
        Subject(agent, names[agent.label], statuses[agent.label], hidden_by.get(agent.label, ()))
        for agent in sample.agents
        if agent.label in names and agent.label in statuses and agent.label not in graph.uncertain
        if agent.agent_class != "trailer" or (agent.length_m or math.inf) >= SMALL_TRAILER_M
    ]
    subjects.sort(key=lambda s: (s.is_behind, math.hypot(s.agent.x_m, 3 * s.agent.y_m), s.identity))
    surplus = [subject for subject in subjects if subject.status == DISTRACTOR][_MOST_DISTRACTORS:]
    return [subject for subject in subjects if subject not in surplus]
