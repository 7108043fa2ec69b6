"""What a scoring protocol decides, and the default one, `strict`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from drivebench_pipeline.domain.geometry import Floats, into_frame
from drivebench_pipeline.domain.predictions import Prediction
from drivebench_pipeline.domain.questions import Question, Waypoint
from drivebench_pipeline.domain.records import HISTORY_TIMES_S, State
from drivebench_pipeline.domain.tasks import BenchmarkTask
from drivebench_pipeline.evaluation.parsing.answers import read_answer
from drivebench_pipeline.evaluation.parsing.waypoints import read_waypoints
from drivebench_pipeline.evaluation.tables import NO_ANSWER, ProtocolName, Status
from drivebench_pipeline.models.presets import Preset

_SHORTEST_HEADING_STEP_M = 0.5
_read_answer, _read_waypoints = lru_cache(read_answer), lru_cache(read_waypoints)
"""A sample's trajectory scores look at the same few replies again and again."""


class Marking(NamedTuple):
    """What a protocol makes of one response: the columns of `scores` of these names."""

    counted_answers: list[str]
    predicted: str | None
    status: Status
    read_by: Literal["rules", "model"] | None


UNSCORED = Marking([], None, "unscored", None)
"""An answer that nothing can tell to be right or wrong. It leaves the denominator."""


def status_of(prediction: Prediction | None, *, was_read: bool) -> Status:
    """The `status` of a task's score."""
    if was_read:
        return "ok"
    if prediction is None:
        return "missing"
    return "unparsed" if prediction.status == "ok" else prediction.status


class ScoringProtocol(ABC):
    """Decides how one model's replies are read and measured. A prediction of None is a task without one."""

    name: ClassVar[ProtocolName]
    counts_every_question: ClassVar[bool] = True
    """Whether a question without a readable answer counts as wrong, exactly once."""

    def __init__(self, preset: Preset | None) -> None:
        self.preset = preset

    def clean(self, text: str) -> str:
        """Remove from a reply what the model's preset says to."""
        return self.preset.clean(text.strip()) if self.preset else text.strip()

    def as_put(self, question: Question) -> Question:
        """Return a question in the wording that this model was given, which its reply refers to."""
        return question.in_words() if self.preset and self.preset.refers_in_words else question

    def mark(self, prediction: Prediction | None, question: Question, reading: Any) -> Marking:
        """Read the response to a question, unless `Benchmark.readings` has a row for it."""
        if reading:
            return Marking([reading.answer or NO_ANSWER], reading.answer, reading.status, "model")
        counted = self.answers(prediction, question)
        predicted = (counted[-1] or None) if counted else None
        status = status_of(prediction, was_read=predicted is not None)
        return Marking(counted, predicted, status, "rules" if status in {"ok", "unparsed"} else None)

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
        """Round a distance as this protocol reports it."""
        return distance_m


def as_array(points: Sequence[Waypoint | State]) -> Floats:
    """Rows of t, x and y, in time order."""
    rows = sorted(((point.t_s, point.x_m, point.y_m) for point in points), key=lambda row: row[0])
    return np.array(rows, dtype=float).reshape(-1, 3)


def positions_at(path: Floats, times_s: Floats) -> Floats:
    """Interpolate a path at these times. Beyond its ends it stands still."""
    return np.stack([np.interp(times_s, path[:, 0], path[:, axis]) for axis in (1, 2)], axis=-1)


def distances_m(points: Floats, others_xy: Floats) -> Floats:
    """Measure from each row of t, x and y to the matching x and y."""
    return np.asarray(np.linalg.norm(points[:, 1:] - others_xy, axis=-1))


class StrictProtocol(ScoringProtocol):
    """Every task counts once, and only a clear answer or a complete trajectory scores."""

    name: ClassVar[ProtocolName] = "strict"

    def questions_scored(self, tasks: Sequence[BenchmarkTask]) -> list[Question]:
        return [task.question for task in tasks if task.question]

    def answers(self, prediction: Prediction | None, question: Question) -> list[str]:
        if prediction is None or prediction.response is None:
            return [NO_ANSWER]
        text, options = self.clean(prediction.response), tuple(self.as_put(question).options or ())
        found = _read_answer(text, question.answer_format, options, ending=prediction.ending)
        return [found or NO_ANSWER]

    def trajectory(
        self, prediction: Prediction | None, task: BenchmarkTask
    ) -> tuple[list[Waypoint], str | None]:
        if prediction is None or prediction.response is None:
            return [], None
        points = _read_waypoints(
            self.clean(prediction.response), tuple(task.times_s), ending=prediction.ending
        )
        return list(points or ()), (
            self.answers(prediction, task.question)[0] or None
        ) if task.question else None

    def errors(self, points: Sequence[Waypoint], truth: Sequence[Waypoint]) -> tuple[Floats, Floats]:
        path = as_array(points)
        return path[:, 0], distances_m(path, as_array(truth)[: len(path), 1:])

    def divergence_m(
        self,
        task: BenchmarkTask,
        points: Sequence[Waypoint],
        factual: Sequence[Waypoint],
        history: Sequence[State],
    ) -> float | None:
        """Measured in the task's frame, at the times that both paths cover."""
        if (known := observed_path(task, factual, history)) is None:
            return None
        path = as_array(points)
        path = path[path[:, 0] <= known[-1, 0]]
        return float(distances_m(path, positions_at(known, path[:, 0])).mean()) if len(path) else None


def observed_path(
    task: BenchmarkTask, factual: Sequence[Waypoint], history: Sequence[State]
) -> Floats | None:
    """A model's path for the observed scene as rows of t, x and y, in a counterfactual task's frame."""
    known = as_array([Waypoint(t_s=0, x_m=0, y_m=0), *factual])
    if task.frame != "T=-1.5":
        return known
    if not history or history[0].t_s != HISTORY_TIMES_S[0]:
        return None
    return _seen_from_start(np.concatenate([as_array(history), known]), history[0].yaw_rad)


def _seen_from_start(path: Floats, yaw_rad: float | None) -> Floats:
    """A path measured from its first point. Releases log no heading, so the first step gives it."""
    if yaw_rad is None:
        forward_m, left_m = path[1, 1:] - path[0, 1:]
        moved = math.hypot(forward_m, left_m) >= _SHORTEST_HEADING_STEP_M
        yaw_rad = math.atan2(left_m, forward_m) if moved and forward_m > 0 else 0.0
    return np.column_stack([path[:, 0] - path[0, 0], into_frame(path[:, 1:], path[0, 1:], yaw_rad)])
