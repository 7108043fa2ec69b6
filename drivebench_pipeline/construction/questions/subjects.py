"""What a sample's questions may be about: whatever has a firm status in the graph and can be marked."""

from collections.abc import Collection
from dataclasses import dataclass

from drivebench_pipeline.construction.questions.marking import Marks, agent_marks, node_marks
from drivebench_pipeline.domain.graph_rules import (
    CONTROL,
    DISTRACTOR,
    DORMANT,
    INDIRECT,
    OBSTACLE,
    SUSTAINING,
    TRIGGERING,
)
from drivebench_pipeline.domain.graphs import AFFECTS, CONFOUNDED_BY, Graph, Node
from drivebench_pipeline.domain.marks import Mark
from drivebench_pipeline.domain.records import Agent, Sample
from drivebench_pipeline.simulation.simulator import Simulator


@dataclass(frozen=True, eq=False)
class Subject:
    label: str
    agent: Agent | None
    """None for a signal or obstacle that an author or reviewer added."""
    marks: Marks
    status: str
    """`indirect` for a node that has no edge to the ego."""
    hidden_by: tuple[str, ...]
    """The causes that make an active subject redundant, or that shield the ego from a dormant one."""
    affects: frozenset[str]
    shares_a_cue_with: frozenset[str]

    @property
    def identity(self) -> str:
        """Unlike a label, it stays the same when other agents come or go."""
        return (self.agent and self.agent.track_id) or self.label

    @property
    def best_mark(self) -> Mark:
        return next(iter(self.marks.values()))

    @property
    def is_active(self) -> bool:
        return self.status in (SUSTAINING, TRIGGERING)

    @property
    def is_cause(self) -> bool:
        """Whether it holds the ego back now, and nothing else would do so just as well."""
        return self.status == SUSTAINING and not self.hidden_by

    @property
    def is_dormant(self) -> bool:
        """Shielded ones aside: people disagree on whether those hold the ego back."""
        return self.status == DORMANT and not self.hidden_by

    @property
    def is_distractor(self) -> bool:
        return self.status == DISTRACTOR

    @property
    def is_idle(self) -> bool:
        return self.is_dormant or self.is_distractor

    def holds_up(self, other: "Subject") -> bool:
        return other.label in self.affects


def added_nodes(sample: Sample, graph: Graph) -> list[Node]:
    """The signals and obstacles of a graph, which no log annotates."""
    labels = {agent.label for agent in sample.agents}
    return [node for node in graph.nodes if node.type in (CONTROL, OBSTACLE) and node.id not in labels]


def subjects_of(simulator: Simulator, graph: Graph, cameras: Collection[str]) -> list[Subject]:
    sample = simulator.sample
    edges = {edge.source: edge for edge in sorted(graph.ego_edges, key=lambda edge: edge.active)}
    statuses = {thing.id: DISTRACTOR for thing in graph.distractors}
    statuses |= {node.id: INDIRECT for node in graph.nodes}
    statuses |= {source: edge.causal_status for source, edge in edges.items()}
    marks = agent_marks(sample, cameras)
    for node in added_nodes(sample, graph):
        line_m = simulator.stop_lines.get(node.id, node.stop_line_m)
        marks[node.id] = node_marks(node, line_m, sample, simulator.ego, cameras)
    agents = {agent.label: agent for agent in sample.agents}
    links = [link for link in graph.inter_node_edges if link.relation == AFFECTS]
    cues = [{link.source, link.target} for link in graph.inter_node_edges if link.relation == CONFOUNDED_BY]
    subjects = [
        Subject(
            label=label,
            agent=agents.get(label),
            marks=found,
            status=statuses[label],
            hidden_by=tuple(edges[label].redundant_with) if label in edges else (),
            affects=frozenset(link.target for link in links if link.source == label),
            shares_a_cue_with=frozenset(other for cue in cues if label in cue for other in cue - {label}),
        )
        for label, found in marks.items()
        if found and label in statuses and label not in graph.uncertain
    ]
    return sorted(subjects, key=lambda subject: subject.identity)
