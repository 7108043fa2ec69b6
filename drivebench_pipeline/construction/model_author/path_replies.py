"""A path that a model wrote, held to the same checks as a simulated one."""

import math
from dataclasses import dataclass

from drivebench_pipeline.construction.model_author.measurements import Timed
from drivebench_pipeline.construction.model_author.replies import Shape, parse
from drivebench_pipeline.construction.model_author.structured import Reading
from drivebench_pipeline.domain.questions import CfTrajectory, CheckResult, Frame, Question, Waypoint
from drivebench_pipeline.domain.records import FUTURE_TIMES_S, STEP_S
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.simulation.actions import Remove
from drivebench_pipeline.simulation.checks import check_waypoints
from drivebench_pipeline.simulation.runs import EFFECT_M
from drivebench_pipeline.simulation.simulator import Simulator

_FURTHEST_M = 1000.0
_LEAST_STRIDE_M = 0.25
"""A shorter one says nothing about the heading."""


class _Point(Shape):
    t_s: float
    x_m: float
    y_m: float


class PathReply(Shape):
    reasoning: str = ""
    waypoints: list[_Point]


@dataclass(frozen=True)
class PathReader:
    simulator: Simulator
    question: Question
    frame: Frame
    logged: list[Timed]
    author: str

    def __call__(self, data: Json) -> Reading[CfTrajectory]:
        reply, faults = parse(PathReply, data)
        if reply is None:
            return Reading(None, faults)
        if tuple(point.t_s for point in reply.waypoints) != FUTURE_TIMES_S:
            return Reading(None, ["there must be eight waypoints, at 0.5, 1, … 4 s"])
        if any(max(abs(point.x_m), abs(point.y_m)) > _FURTHEST_M for point in reply.waypoints):
            return Reading(None, ["a waypoint is out of reach"])
        waypoints = _with_motion(reply.waypoints)
        checks = self._checks(waypoints)
        if faults := [f"{check.name}: {check.detail}" for check in checks if check.passed is False]:
            return Reading(None, faults)
        path = CfTrajectory(
            **self.question.model_dump(include={"scene_id", "sample_id", "question_id"}),
            author=self.author,
            rung=2 if self.frame == "T=0" else 3,
            intervention=self.question.intervention,
            frame=self.frame,
            waypoints=waypoints,
            checks=checks,
            checks_passed=True,
        )
        return Reading(path)

    def _checks(self, waypoints: list[Waypoint]) -> list[CheckResult]:
        """Whoever the change moves is no longer where the log has them, so they cannot be checked against."""
        change = self.question.intervention
        assert change
        reached = {
            change.target_entity_id or "",
            *change.propagated_descendants,
        } & self.simulator.bodies.keys()
        checks = check_waypoints(self.simulator, waypoints, self.frame, Remove(*sorted(reached)))
        if moved := sorted(reached - {change.target_entity_id} if change.operation == "remove" else reached):
            detail = f"what {', '.join(moved)} would do is known only in words"
            checks.append(CheckResult(name="no_collision_with_changed", passed=None, detail=detail))
        logged = {t_s: (x_m, y_m) for t_s, x_m, y_m in self.logged}
        gap_m = max(
            (math.dist((p.x_m, p.y_m), logged[p.t_s]) for p in waypoints if p.t_s in logged), default=0
        )
        detail = f"it gets {gap_m:.1f} m from the logged path"
        return [*checks, CheckResult(name="differs_from_log", passed=gap_m >= EFFECT_M, detail=detail)]


def _with_motion(points: list[_Point]) -> list[Waypoint]:
    """Headings and speeds follow from the positions, so they cannot contradict them."""
    waypoints, x_m, y_m, heading_rad = [], 0.0, 0.0, 0.0
    for point in points:
        stride_m = math.hypot(point.x_m - x_m, point.y_m - y_m)
        heading_rad = (
            math.atan2(point.y_m - y_m, point.x_m - x_m) if stride_m > _LEAST_STRIDE_M else heading_rad
        )
        speed_mps = round(stride_m / STEP_S, 3)
        waypoints.append(Waypoint(**dict(point), heading_rad=round(heading_rad, 3), speed_mps=speed_mps))
        x_m, y_m = point.x_m, point.y_m
    return waypoints
