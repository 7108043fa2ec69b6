"""Every task counts once, and only a clear answer or a complete trajectory scores."""

import math
from collections.abc import Sequence

import numpy as np

from drivebench_pipeline.domain.answers import Prediction
from drivebench_pipeline.domain.geometry import Floats, into_frame
from drivebench_pipeline.domain.questions import Question, Waypoint
from drivebench_pipeline.domain.records import HISTORY_TIMES_S, State
from drivebench_pipeline.domain.scores import NO_ANSWER
from drivebench_pipeline.domain.tasks import BenchmarkTask
from drivebench_pipeline.evaluation.protocols.base import Protocol, as_array, distances_m, positions_at
from drivebench_pipeline.evaluation.reading.answers import read_answer
from drivebench_pipeline.evaluation.reading.waypoints import read_waypoints

_SHORTEST_HEADING_STEP_M = 0.5


class StrictProtocol(Protocol):
    name = "strict"
    unanswered_is_negative = False

    def questions_scored(self, tasks: Sequence[BenchmarkTask]) -> list[Question]:
        return [task.question for task in tasks if task.question]

    def answers(self, prediction: Prediction | None, question: Question) -> list[str]:
        if prediction is None or prediction.response is None:
            return [NO_ANSWER]
        text, options = self.clean(prediction.response), self.as_put(question).options
        return [read_answer(text, question.answer_format, options, ending=prediction.ending) or NO_ANSWER]

    def trajectory(
        self, prediction: Prediction | None, task: BenchmarkTask
    ) -> tuple[list[Waypoint], str | None]:
        if prediction is None or prediction.response is None:
            return [], None
        points = read_waypoints(self.clean(prediction.response), task.times_s, ending=prediction.ending)
        return points or [], (self.answers(prediction, task.question)[0] or None) if task.question else None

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
        known = as_array([Waypoint(t_s=0, x_m=0, y_m=0), *factual])
        if task.frame == "T=-1.5":
            if not history or history[0].t_s != HISTORY_TIMES_S[0]:
                return None
            known = _seen_from_start(np.concatenate([as_array(history), known]), history[0].yaw_rad)
        path = as_array(points)
        path = path[path[:, 0] <= known[-1, 0]]
        return float(distances_m(path, positions_at(known, path[:, 0])).mean()) if len(path) else None


def _seen_from_start(path: Floats, yaw_rad: float | None) -> Floats:
    """A path measured from its first point. Releases log no heading, so the first step gives it."""
    if yaw_rad is None:
        forward_m, left_m = path[1, 1:] - path[0, 1:]
        moved = math.hypot(forward_m, left_m) >= _SHORTEST_HEADING_STEP_M
        yaw_rad = math.atan2(left_m, forward_m) if moved and forward_m > 0 else 0.0
    return np.column_stack([path[:, 0] - path[0, 0], into_frame(path[:, 1:], path[0, 1:], yaw_rad)])
