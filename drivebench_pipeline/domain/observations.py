"""What a model may know. These classes have no field for the future or for truth."""

import math
from collections.abc import Iterable

from drivebench_pipeline.domain.questions import AnswerFormat, Frame
from drivebench_pipeline.domain.records import HISTORY_TIMES_S, Agent, AgentClass, Camera, Record, State
from drivebench_pipeline.domain.rows import Row, Task
from drivebench_pipeline.domain.tasks import BenchmarkTask


class ObservedAgent(Row):
    label: str
    category: str
    agent_class: AgentClass
    x_m: float
    y_m: float
    yaw_rad: float
    speed_mps: float | None
    length_m: float | None
    width_m: float | None
    visibility: float | None
    visible_in: list[str]
    history: list[State]


class Observation(Row):
    """The scene up to T=0, and the navigation command."""

    nav_command: str | None
    ego_speed_mps: float | None
    history: list[State]
    agents: list[ObservedAgent]
    calibration: list[Camera]


class Query(Row):
    """A task without its truth."""

    task: Task
    question: str | None = None
    answer_format: AnswerFormat | None = None
    options: list[str] | None = None
    spatial_context: str | None = None
    premise: str | None = None
    frame: Frame | None = None
    times_s: list[float] = []


def observe(record: Record, agents: Iterable[Agent]) -> Observation:
    return Observation(
        nav_command=record.nav_command,
        ego_speed_mps=record.ego_speed_mps,
        history=record.history,
        agents=[ObservedAgent.model_validate(agent, from_attributes=True) for agent in agents],
        calibration=record.calibration,
    )


def query_for(task: BenchmarkTask, *, in_words: bool = False) -> Query:
    """`in_words` describes the subjects of a marked question, for a model that gets no marked picture."""
    asked, premise = task.question, task.premise
    if in_words and asked and asked.marks:
        asked = asked.in_words()
        premise = asked.intervention.detail_in_words if premise and asked.intervention else premise
    return Query(
        task=task.task,
        question=asked.question if asked else None,
        answer_format=asked.answer_format if asked else None,
        options=asked.options if asked else None,
        spatial_context=asked.spatial_context if asked else None,
        premise=premise,
        frame=task.frame,
        times_s=task.times_s,
    )


def start_speed_mps(observation: Observation, frame: Frame | None) -> float | None:
    """The ego's speed where a path in this frame starts. Where none is logged, that of the nearest step."""
    logged = observation.ego_speed_mps
    if frame == "T=-1.5":
        logged = next((s.speed_mps for s in observation.history if s.t_s == HISTORY_TIMES_S[0]), None)
    if logged is not None or not observation.history:
        return logged
    path = [*observation.history, State(t_s=0, x_m=0, y_m=0)]
    start, end = path[:2] if frame == "T=-1.5" else path[-2:]
    return math.hypot(end.x_m - start.x_m, end.y_m - start.y_m) / (end.t_s - start.t_s)
