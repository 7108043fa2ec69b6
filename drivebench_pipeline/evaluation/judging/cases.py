"""What a judge is shown, and what it returns."""

from dataclasses import dataclass

from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.domain.records import Agent


@dataclass(frozen=True)
class Case:
    question: Question
    graph: Graph | None
    agents: list[Agent]
    response: str
    twin: Question | None = None
    was_told: bool = False
    """Whether the model was asked in words, and so was told what the subject is and where."""


@dataclass(frozen=True)
class Rating:
    dimension: str
    score: int
    reason: str
