"""What a protocol decides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from drivebench_pipeline.domain.answers import Prediction
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.questions import Question, Waypoint
from drivebench_pipeline.domain.records import State
from drivebench_pipeline.domain.scores import ProtocolName
from drivebench_pipeline.domain.tasks import BenchmarkTask
from drivebench_pipeline.models.presets import Preset


class Protocol(ABC):
    """Reads one model's replies. A prediction of None is a task without a reply."""

    name: ClassVar[ProtocolName]
    unanswered_is_negative: ClassVar[bool]
    """Whether reports count a Yes/No question without an answer as a true negative."""

    def __init__(self, preset: Preset | None) -> None:
        self.preset = preset

    def clean(self, text: str) -> str:
        return self.preset.clean(text.strip()) if self.preset else text.strip()

    def as_put(self, question: Question) -> Question:
        """In the wording that this model was given, which its reply refers to."""
        return question.in_words() if self.preset and self.preset.refers_in_words else question

    @abstractmethod
    def questions_scored(self, tasks: Sequence[BenchmarkTask]) -> list[Question]:
        """For each question task, the question whose truth and labels its reply is scored by."""

    @abstractmethod
    def answers(self, prediction: Prediction | None, question: Question) -> list[str]:
        """The answers to count, the one that stands last. `NO_ANSWER` counts as wrong."""

    @abstractmethod
    def trajectory(
        self, prediction: Prediction | None, task: BenchmarkTask
    ) -> tuple[list[Waypoint], str | None]:
        """The points read from a reply, and the answer given with them."""

    @abstractmethod
    def errors(self, points: Sequence[Waypoint], truth: Sequence[Waypoint]) -> tuple[Floats, Floats]:
        """The times that are measured, and the error in metres at each."""

    @abstractmethod
    def divergence_m(
        self,
        task: BenchmarkTask,
        points: Sequence[Waypoint],
        factual: Sequence[Waypoint],
        history: Sequence[State],
    ) -> float | None:
        """How far a counterfactual path lies from the model's own observed one."""

    def rounded(self, distance_m: float) -> float:
        return distance_m


def as_array(points: Sequence[Waypoint | State]) -> Floats:
    """Rows of t, x and y, in time order."""
    rows = sorted(((point.t_s, point.x_m, point.y_m) for point in points), key=lambda row: row[0])
    return np.array(rows, dtype=float).reshape(-1, 3)


def positions_at(path: Floats, times_s: Floats) -> Floats:
    """Linear between the path's points, and still beyond its ends."""
    return np.stack([np.interp(times_s, path[:, 0], path[:, axis]) for axis in (1, 2)], axis=-1)


def distances_m(points: Floats, others_xy: Floats) -> Floats:
    return np.asarray(np.linalg.norm(points[:, 1:] - others_xy, axis=-1))
