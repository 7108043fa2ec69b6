"""Which cause, and which distractor, is masked for a question. Every model gets the same two."""

import math
from collections.abc import Callable, Sequence
from functools import cache

from drivebench_pipeline.audits.questions.masks import Rect, area, overlap, rects_at
from drivebench_pipeline.domain.graphs import AFFECTS, Graph
from drivebench_pipeline.domain.naming import mentioned
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.domain.records import SLOTS, Agent, Record
from drivebench_pipeline.pictures.moments import NOW_SLOT

MOST_COVERED = 0.1


class Targets:
    """Of one sample. Where there is no such agent, a method says why."""

    def __init__(self, record: Record, agents: Sequence[Agent], graph: Graph | None) -> None:
        self._agents = by_label = {agent.label: agent for agent in agents}
        self._has_graph = graph is not None
        self._causes = [by_label[id] for id in _active_causes(graph) if id in by_label] if graph else []
        self._distractors = [by_label[d.id] for d in graph.distractors if d.id in by_label] if graph else []
        self._rects: Callable[[str, str], dict[str, Rect]] = cache(
            lambda label, slot: rects_at(record, by_label[label], slot)
        )
        self._mentioned: Callable[[str], list[str]] = cache(
            lambda text: [agent.label for agent in mentioned(text, agents).values()]
        )

    def named(self, question: Question) -> list[str]:
        """The agents that it asks about, then those that its words describe."""
        text = " ".join([question.question, *question.option_texts])
        return [id for id in (*question.referenced_elements, *self._mentioned(text)) if id in self._agents]

    def cause(self, question: Question) -> Agent | str:
        """The first active cause that the question names, or else the strongest."""
        if not self._has_graph:
            return "The sample has no graph in use." if self._agents else "The source has no tracks."
        if not self._causes:
            return "No annotated road user is an active cause."
        named = self.named(question)
        return min(self._causes, key=lambda a: named.index(a.label) if a.label in named else math.inf)

    def distractor(self, question: Question) -> Agent | str:
        """The one most like the cause in camera and apparent size, of those that the question can spare."""
        cause = self.cause(question)
        if isinstance(cause, str):
            return cause
        needed, theirs = {cause.label, *self.named(question)}, self._rects(cause.label, NOW_SLOT)

        def unlikeness(agent: Agent) -> tuple[bool, float, str]:
            is_elsewhere = not self._rects(agent.label, NOW_SLOT).keys() & theirs.keys()
            sizes = abs(math.log(self._size(agent, bool(theirs)) / self._size(cause, bool(theirs))))
            return is_elsewhere, round(sizes, 6), agent.label

        others = sorted((agent for agent in self._distractors if agent.label not in needed), key=unlikeness)
        found = next((a for a in others if not any(self._covers(a.label, label) for label in needed)), None)
        return found or "Every annotated distractor is named in the question, or would cover what matters."

    def _covers(self, masked: str, other: str) -> bool:
        return any(
            overlap(mask, rect) > MOST_COVERED * area(rect)
            for slot in SLOTS
            for camera, rect in self._rects(other, slot).items()
            if (mask := self._rects(masked, slot).get(camera))
        )

    def _size(self, agent: Agent, in_pixels: bool) -> float:
        if in_pixels:
            return 1 + sum(map(area, self._rects(agent.label, NOW_SLOT).values()))
        return 1 / (1 + agent.x_m**2 + agent.y_m**2)


def _active_causes(graph: Graph) -> list[str]:
    """Those that act on the ego, strongest first, then whatever acts through them."""
    active = sorted((e for e in graph.ego_edges if e.active), key=lambda e: (-(e.effect_m or 0), e.source))
    causes = list(dict.fromkeys(edge.source for edge in active))
    for cause in causes:  # It grows.
        upstream = {e.source for e in graph.inter_node_edges if e.relation == AFFECTS and e.target == cause}
        causes += sorted(upstream.difference(causes))
    return causes
