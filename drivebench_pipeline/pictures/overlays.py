"""The ego's logged and counterfactual paths, brought into the frame of T=0."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from drivebench_pipeline.domain.geometry import into_frame
from drivebench_pipeline.domain.questions import CfTrajectory, Frame, Intervention, Waypoint
from drivebench_pipeline.domain.records import HISTORY_TIMES_S, Record
from drivebench_pipeline.pictures.moments import ego_states

TimedPoint = tuple[float, float, float]
"""Seconds from T=0, and x and y in metres."""


@dataclass(frozen=True)
class Overlay:
    """One intervention: what it acts on, and the ego's paths by their name in the palette."""

    title: str
    targets: tuple[str, ...]
    paths: dict[str, list[TimedPoint]]


def path_from(record: Record, frame: Frame, waypoints: Sequence[Waypoint]) -> list[TimedPoint]:
    """Waypoints with the pose that they start from. Empty where the log lacks that pose."""
    start_s = HISTORY_TIMES_S[0] if frame == "T=-1.5" else 0.0
    start = next((state for state in ego_states(record) if state.t_s == start_s), None)
    if start is None:
        return []
    own = np.array([(0, 0, 0), *((p.t_s, p.x_m, p.y_m) for p in waypoints if p.t_s > 0)], dtype=float)
    points = into_frame(own[:, 1:], (0, 0), -(start.yaw_rad or 0)) + np.array([start.x_m, start.y_m])
    return [(start_s + t_s, x, y) for t_s, (x, y) in zip(own[:, 0].tolist(), points.tolist(), strict=True)]


def logged_path(record: Record, from_s: float, until_s: float) -> list[TimedPoint]:
    return [(s.t_s, s.x_m, s.y_m) for s in ego_states(record) if from_s <= s.t_s <= until_s]


def targets_of(intervention: Intervention | None) -> tuple[str, ...]:
    if intervention is None:
        return ()
    named: Iterable[str | None] = [intervention.target_entity_id]
    return tuple(filter(None, intervention.simulated.labels if intervention.simulated else named))


def overlay_of(record: Record, trajectory: CfTrajectory) -> Overlay:
    """Both paths cover the same time, so that their lengths can be compared."""
    path, change = path_from(record, trajectory.frame, trajectory.waypoints), trajectory.intervention
    logged = logged_path(record, path[0][0], path[-1][0]) if path else []
    title = f"{trajectory.question_id}: {(change and change.operation_detail) or 'counterfactual'}"
    return Overlay(title, targets_of(change), {"logged": logged, "counterfactual": path})
