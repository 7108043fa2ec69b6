"""The tasks that a benchmark sets, and what a model may know of each.

Asking and scoring share the list of tasks, so it fixes every denominator. `Observation` and `Query` have no
field for the future or for truth.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Final, Literal, Self, get_args

from drivebench_pipeline.domain.fingerprints import fingerprint, stable_int
from drivebench_pipeline.domain.questions import (
    LETTERS,
    AnswerFormat,
    BandPoint,
    CfTrajectory,
    Frame,
    Question,
    Waypoint,
    box_option,
)
from drivebench_pipeline.domain.records import HISTORY_TIMES_S, Agent, AgentClass, Camera, Record, State
from drivebench_pipeline.domain.tables import BASE_VARIANT, BTE_QUESTION_ID, AnswerRow, Row, Task

QuestionFault = Literal[
    "no_images", "other_scene", "frozen_history", "cameras_dropped", "cause_masked", "distractor_masked",
    "options_shuffled",
]  # fmt: skip
QUESTION_FAULTS: tuple[QuestionFault, ...] = get_args(QuestionFault)
NO_IMAGES: Final = "no_images"
CAUSE_MASKED: Final = "cause_masked"
DISTRACTOR_MASKED: Final = "distractor_masked"
OPTIONS_SHUFFLED: Final = "options_shuffled"
CONTROLS = (DISTRACTOR_MASKED, OPTIONS_SHUFFLED)
"""The faults that should cost a good model nothing. The others take evidence away."""


BTE_HORIZON_S = 3.0
_KEY_FIELDS = tuple(AnswerRow.model_fields)


class BenchmarkTask(AnswerRow):
    """One thing to ask, with its truth. A `cte` task has the id of its question."""

    question: Question | None = None
    premise: str | None = None
    frame: Frame | None = None
    rung: int | None = None
    truth: list[Waypoint] = []
    band: list[BandPoint] = []

    @property
    def times_s(self) -> list[float]:
        return [point.t_s for point in self.truth]

    @cached_property
    def asked_fingerprint(self) -> str:
        """Hashes the task's wording, without its truth."""
        asked = self.question
        wording = asked and (asked.question, asked.options, asked.spatial_context)
        marks = asked.marks if asked else []
        return fingerprint(self.task, wording, self.premise, self.frame, self.times_s, *marks)

    @cached_property
    def benchmark_fingerprint(self) -> str:
        """Hashes the task's key, wording and truth."""
        accepted = self.question and self.question.accepted_answers
        return fingerprint(self.question_key, self.asked_fingerprint, accepted, self.truth)

    def key_fields(self) -> dict[str, object]:
        """The answer key, as keyword arguments for a row."""
        return dict(zip(_KEY_FIELDS, self.answer_key, strict=True))

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Without the remembered fingerprints, which an update would outdate."""
        copy = super().model_copy(update=update, deep=deep)
        for name in vars(copy).keys() - type(self).model_fields.keys():
            del vars(copy)[name]
        return copy


@dataclass(frozen=True)
class TaskOptions:
    """How many ways, and how many times, each question is asked."""

    rotate_options: bool = False
    repeats: int = 1


def rotated(question: Question, steps: int) -> Question:
    """The same multiple-choice question with every option moved `steps` letters on."""
    letters = question.choices
    return _reordered(question, {old: letters[(i + steps) % len(letters)] for i, old in enumerate(letters)})


def shuffle_of(question_key: tuple[str, str, str], n_options: int) -> dict[str, str]:
    """Each option's new letter. Every option moves, and the key has no say in where."""
    cycle = sorted(LETTERS[:n_options], key=lambda letter: stable_int(question_key, letter))
    return dict(zip(cycle, [*cycle[1:], *cycle[:1]], strict=True))


def under_fault(task: BenchmarkTask, fault: str) -> BenchmarkTask:
    """Return a task's variant for an audit's fault."""
    question = task.question
    if fault == OPTIONS_SHUFFLED and question and question.answer_format == "mcq":
        question = _reordered(question, shuffle_of(task.question_key, len(question.choices)))
    return task.model_copy(update={"variant": fault, "question": question})


def benchmark_tasks(
    records: Iterable[Record],
    questions: Iterable[Question],
    trajectories: Iterable[CfTrajectory],
    options: TaskOptions,
) -> list[BenchmarkTask]:
    """Every task, in key order, so that a sample's tasks stand together."""
    by_key = {question.question_key: question for question in questions}
    tasks = [task for question in by_key.values() for task in _question_tasks(question, options)]
    tasks += [_observed_task(record) for record in records if record.future]
    tasks += [
        _counterfactual_task(trajectory, by_key[trajectory.question_key])
        for trajectory in trajectories
        if trajectory.checks_passed is not False and trajectory.question_key in by_key
    ]
    tasks = [task for task in tasks if task.task == "qa" or task.truth]
    tasks += [task.model_copy(update={"repeat": n}) for task in tasks for n in range(1, options.repeats)]
    return sorted(tasks, key=lambda task: task.answer_key)


class ObservedAgent(Row):
    """An agent without its future."""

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
    """Return what a model may know of a sample."""
    return Observation(
        nav_command=record.nav_command,
        ego_speed_mps=record.ego_speed_mps,
        history=record.history,
        agents=[ObservedAgent.model_validate(agent, from_attributes=True) for agent in agents],
        calibration=record.calibration,
    )


def query_for(task: BenchmarkTask, *, in_words: bool = False) -> Query:
    """Return a task without its truth.

    `in_words` describes the subjects of a marked question, for a model that gets no marked picture.
    """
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


def _reordered(question: Question, moved: Mapping[str, str]) -> Question:
    """A lettered box takes its option's new letter."""
    renamed = {box_option(mark.tag): box_option(moved[mark.tag]) for mark in question.marks}
    texts = zip(question.choices, (renamed.get(text, text) for text in question.option_texts), strict=True)
    return question.model_copy(
        update={
            "marks": [mark.model_copy(update={"tag": moved[mark.tag]}) for mark in question.marks],
            "options": sorted(f"{moved[letter]}) {text}" for letter, text in texts),
            "correct_answer": moved[question.correct_answer],
            "accepted_answers": sorted(moved[answer] for answer in question.accepted_answers),
        }
    )


def _question_tasks(question: Question, options: TaskOptions) -> list[BenchmarkTask]:
    variants = {BASE_VARIANT: question}
    if options.rotate_options:
        variants |= {f"rotation_{n}": rotated(question, n) for n in range(1, len(question.options or []))}
    return [
        BenchmarkTask(
            scene_id=question.scene_id,
            sample_id=question.sample_id,
            question_id=question.question_id,
            task="qa",
            variant=variant,
            question=asked,
            rung=question.rung,
        )
        for variant, asked in variants.items()
    ]


def _observed_task(record: Record) -> BenchmarkTask:
    return BenchmarkTask(
        scene_id=record.scene_id,
        sample_id=record.sample_id,
        question_id=BTE_QUESTION_ID,
        task="bte",
        frame="T=0",
        truth=[Waypoint(t_s=s.t_s, x_m=s.x_m, y_m=s.y_m) for s in record.future if s.t_s <= BTE_HORIZON_S],
    )


def _counterfactual_task(trajectory: CfTrajectory, question: Question) -> BenchmarkTask:
    return BenchmarkTask(
        scene_id=question.scene_id,
        sample_id=question.sample_id,
        question_id=question.question_id,
        task="cte",
        question=question,
        premise=trajectory.intervention.operation_detail if trajectory.intervention else None,
        frame=trajectory.frame,
        rung=trajectory.rung,
        truth=[point for point in trajectory.waypoints if point.t_s > 0],
        band=trajectory.band,
    )
