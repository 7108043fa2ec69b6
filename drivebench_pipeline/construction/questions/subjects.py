"""The road users that a question may name."""

import math
from dataclasses import dataclass

from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.naming import unambiguous_names
from drivebench_pipeline.domain.questions import QaType
from drivebench_pipeline.domain.records import Agent, Sample

SUSTAINING, TRIGGERING, DORMANT, DISTRACTOR = (
    "active_sustaining",
    "active_triggering",
    "dormant",
    "distractor",
)
_QA_TYPES: dict[str, QaType] = {
    SUSTAINING: "ladder",
    TRIGGERING: "ladder",
    DORMANT: "dormant",
    DISTRACTOR: "distractor",
}


@dataclass(frozen=True)
class Subject:
    agent: Agent
    name: str
    status: str
    redundant_with: tuple[str, ...]

    @property
    def label(self) -> str:
        return self.agent.label

    @property
    def identity(self) -> str:
        """Unlike a label, it stays the same when other agents come or go."""
        return self.agent.track_id or self.label

    @property
    def qa_type(self) -> QaType:
        return _QA_TYPES[self.status]

    @property
    def is_active(self) -> bool:
        return self.qa_type == "ladder"

    @property
    def on_foot(self) -> bool:
        return self.agent.agent_class == "pedestrian"

    @property
    def is_behind(self) -> bool:
        return "behind" in self.name

    @property
    def remoteness_m(self) -> float:
        """Small for what looks as if it could matter: near, and above all near the line ahead."""
        return math.hypot(self.agent.x_m, 3 * self.agent.y_m)


def subjects_of(sample: Sample, graph: Graph) -> list[Subject]:
    """Those with a firm status and an unambiguous name; first those that look most as if they could matter.

    An agent that only holds up another has no status here. Agents do not react to each other in the
    simulator, so it could not say what removing that one would do.
    """
    statuses = {thing.id: DISTRACTOR for thing in graph.distractors}
    statuses |= {edge.source: edge.causal_status for edge in graph.ego_edges}
    partners = {edge.source: tuple(edge.redundant_with) for edge in graph.ego_edges}
    names = unambiguous_names(sample.agents, sample.background)
    subjects = [
        Subject(agent, names[agent.label], statuses[agent.label], partners.get(agent.label, ()))
        for agent in sample.agents
        if agent.label in names
        and statuses.get(agent.label) in _QA_TYPES
        and agent.label not in graph.uncertain
    ]
    return sorted(subjects, key=lambda s: (s.is_behind, s.remoteness_m, s.identity))
