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


@dataclass(frozen=True)
class Mark:
    dimension: str
    score: int
    reason: str
