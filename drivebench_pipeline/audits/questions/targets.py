"""Which cause, and which distractor, is masked for a question. Every model gets the same two."""

import math
from collections.abc import Callable, Sequence
from functools import cache

from drivebench_pipeline.audits.questions.masks import Rect, area, overlap, present_rects
from drivebench_pipeline.domain.graphs import AFFECTS, Graph
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.domain.records import Agent, Record

MOST_OF_CAUSE_COVERED = 0.1


class Targets:
    """Of one sample. A method returns the agent, or why there is none."""

    def __init__(self, record: Record, agents: Sequence[Agent], graph: Graph | None) -> None:
        by_label = {agent.label: agent for agent in agents}
        self._lack = "The source has no tracks." if not agents and not graph else None
        self._lack = self._lack or (None if graph else "The sample has no graph in use.")
        self._causes = [by_label[id] for id in _active_causes(graph) if id in by_label] if graph else []
        self._distractors = [by_label[d.id] for d in graph.distractors if d.id in by_label] if graph else []
        self._rects: Callable[[str], dict[str, Rect]] = cache(lambda id: present_rects(record, by_label[id]))

    def cause(self, question: Question) -> Agent | str:
        """The first active cause that the question refers to, or else the strongest."""
        if not self._causes:
            return self._lack or "No annotated road user is an active cause."
        return min(self._causes, key=lambda agent: _place_in(question, agent))

    def distractor(self, question: Question) -> Agent | str:
        """One that the question refers to, or else the most like the cause in camera and apparent size."""
        cause = self.cause(question)
        if isinstance(cause, str):
            return cause
        theirs = self._rects(cause.label)

        def spares_the_cause(agent: Agent) -> bool:
            own = self._rects(agent.label)
            covered = sum(overlap(own[camera], theirs[camera]) for camera in own.keys() & theirs.keys())
            return covered <= MOST_OF_CAUSE_COVERED * sum(map(area, theirs.values()))

        def unlikeness(agent: Agent) -> tuple[float, bool, float, str]:
            is_elsewhere = not self._rects(agent.label).keys() & theirs.keys()
            sizes = abs(math.log(self._size(agent, bool(theirs)) / self._size(cause, bool(theirs))))
            return _place_in(question, agent), is_elsewhere, round(sizes, 6), agent.label

        found = min(filter(spares_the_cause, self._distractors), key=unlikeness, default=None)
        return found or "No annotated distractor can be masked without covering the cause."

    def _size(self, agent: Agent, in_pixels: bool) -> float:
        if in_pixels:
            return 1 + sum(map(area, self._rects(agent.label).values()))
        return 1 / (1 + agent.x_m**2 + agent.y_m**2)


def _place_in(question: Question, agent: Agent) -> float:
    named = question.referenced_elements
    return named.index(agent.label) if agent.label in named else math.inf


def _active_causes(graph: Graph) -> list[str]:
    """Those that act on the ego, strongest first, then whatever acts through them."""
    active = sorted((e for e in graph.ego_edges if e.active), key=lambda e: (-(e.effect_m or 0), e.source))
    causes = list(dict.fromkeys(edge.source for edge in active))
    for cause in causes:  # It grows.
        upstream = {e.source for e in graph.inter_node_edges if e.relation == AFFECTS and e.target == cause}
        causes += sorted(upstream.difference(causes))
    return causes
