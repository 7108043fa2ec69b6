"""What can be done to a scene. An action names agents by label and holds from the run's start on.

All but the agents named replay the log. To pass a removal down a chain, add the actions of `chains.knock_on`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.simulation.bodies import Body
from drivebench_pipeline.simulation.ego import STANDING_MPS, STEPS, DrivenPath

GENTLE_BRAKING_MPS2, HARD_BRAKING_MPS2 = 2.0, 5.0
SPEED_UP_MPS2 = 2.0
WALKING_MPS = 1.5
LANE_CHANGE_MPS = 1.2
PULL_OUT_MPS = 2.0
HALF_A_LANE_M = 1.75
_PLAIN_BRAKING_MPS2 = 1.0
_KEEPS_LANE_MPS, _KEEPS_LANE_SHARE = 0.5, 0.08


@dataclass(frozen=True, init=False)
class Remove:
    """Take these agents or stop lines away."""

    labels: tuple[str, ...]
    operation: ClassVar[str] = "remove"

    def __init__(self, *labels: str) -> None:
        object.__setattr__(self, "labels", labels)


class KeepOnly(Remove):
    """Take every other agent away. The background and stop lines stay."""


@dataclass(frozen=True)
class MotionChange(ABC):
    """An action that gives one agent other motion."""

    label: str
    operation: ClassVar[str] = "state_change"
    """CausalDriveBench's name for this kind of intervention."""

    @abstractmethod
    def poses(self, body: Body, start: int) -> Floats:
        """Its pose at every step; only those after `start` are used."""


@dataclass(frozen=True)
class AddStopLine:
    """Turn a logged signal red, or add a line this far along the path from the ego's origin at T=0."""

    label: str
    at_m: float
    operation: ClassVar[str] = "state_change"


Action = Remove | MotionChange | AddStopLine


class Freeze(MotionChange):
    """Keep an agent where it is."""

    operation = "freeze"

    def poses(self, body: Body, start: int) -> Floats:
        return np.tile(body.poses[start], (STEPS, 1))


class KeepSpeed(MotionChange):
    """Hold an agent at its speed along its own track."""

    operation = "freeze"

    def poses(self, body: Body, start: int) -> Floats:
        return _accelerated(body, start, 0.0)


class CarryOn(MotionChange):
    """Keep an agent at the velocity of its last second. Traffic that keeps to the ego's road follows its
    bends, and goes on braking if it plainly is.
    """

    operation = "freeze"

    def poses(self, body: Body, start: int) -> Floats:
        times_s, elapsed_s, path = body.ego.times_s, _elapsed_s(body, start), body.ego.path
        earlier = next((step for step in (start - 2, start - 1) if not np.isnan(body.poses[step, 0])), None)
        if earlier is None:
            return np.tile(body.poses[start], (STEPS, 1))
        taken_s = times_s[start] - times_s[earlier]
        velocity = (body.poses[start] - body.poses[earlier]) * (1, 1, 0) / taken_s
        along_mps, left_mps = ((at[start] - at[earlier]) / taken_s for at in (body.along_m, body.left_m))
        if np.hypot(*velocity[:2]) < STANDING_MPS:
            return np.tile(body.poses[start], (STEPS, 1))
        if not body.is_vehicle or abs(left_mps) > max(_KEEPS_LANE_MPS, _KEEPS_LANE_SHARE * abs(along_mps)):
            return np.asarray(body.poses[start] + elapsed_s[:, None] * velocity)
        first_mps, *_, last_mps = np.diff(body.along_m[: start + 1]) / body.ego.dt_s[:start]
        braking_mps2 = (first_mps - last_mps) / (times_s[start] - times_s[1])
        along = body.along_m[start] + along_mps * elapsed_s
        if braking_mps2 >= _PLAIN_BRAKING_MPS2 and last_mps > 0:
            braking_s = np.minimum(elapsed_s, last_mps / braking_mps2)
            along = body.along_m[start] + (last_mps - braking_mps2 * braking_s / 2) * braking_s
        points = path.point(along, np.full(STEPS, body.left_m[start]))
        return np.column_stack([points, path.heading(along) + body.turn_rad[start]])


class Brake(MotionChange):
    """Brake an agent hard to a stop along its own track."""

    def poses(self, body: Body, start: int) -> Floats:
        return _accelerated(body, start, -HARD_BRAKING_MPS2)


class SpeedUp(MotionChange):
    """Speed an agent up, or move it off, along its own track. A pedestrian gains a walking pace at most."""

    def poses(self, body: Body, start: int) -> Floats:
        return _accelerated(body, start, SPEED_UP_MPS2, np.inf if body.is_vehicle else WALKING_MPS)


@dataclass(frozen=True)
class DriveOn(MotionChange):
    """Take an agent further along its own track than in the log, by so much at each step."""

    gains_m: tuple[float, ...]

    def poses(self, body: Body, start: int) -> Floats:
        strides_m = np.hypot(*np.diff(body.poses[start:, :2], axis=0).T)
        logged_m = np.concatenate([np.zeros(start + 1), np.cumsum(strides_m)])
        return _along_track(body, start, body.poses[start, 2], np.maximum.accumulate(logged_m + self.gains_m))


class EnterPath(MotionChange):
    """Move an agent into the middle of the ego's path. A vehicle that points along the path drives on at its
    own speed, or slowly if it stood; anything else stops there.
    """

    operation = "activate"

    def poses(self, body: Body, start: int) -> Floats:
        elapsed, path = _elapsed_s(body, start), body.ego.path
        merges = body.heads_our_way(start)
        onward_mps = max(body.speed_along_mps[start], PULL_OUT_MPS) if merges else 0.0
        sideways_mps = LANE_CHANGE_MPS if merges else PULL_OUT_MPS if body.is_vehicle else WALKING_MPS
        along = body.along_m[start] + onward_mps * elapsed
        left = np.sign(body.left_m[start]) * np.maximum(abs(body.left_m[start]) - sideways_mps * elapsed, 0)
        yaw = path.heading(along) if merges else np.full(STEPS, body.poses[start, 2])
        return np.column_stack([path.point(along, left), yaw])


class EdgeIn(MotionChange):
    """Move an agent half a lane towards the ego's path. The ego keeps its speed and steers round it."""

    operation = "activate"

    def poses(self, body: Body, start: int) -> Floats:
        moved_m = np.minimum(WALKING_MPS * _elapsed_s(body, start), HALF_A_LANE_M)
        path, left_m = body.ego.path, body.left_m - np.sign(body.left_m[start]) * moved_m
        shift = path.point(body.along_m, left_m) - path.point(body.along_m, body.left_m)
        return body.poses + np.column_stack([shift, np.zeros(STEPS)])


@dataclass(frozen=True)
class Move(MotionChange):
    """Shift an agent's whole track, along the ego's path and to the left of it."""

    ahead_m: float = 0.0
    left_m: float = 0.0

    def poses(self, body: Body, start: int) -> Floats:
        path, along = body.ego.path, body.along_m + self.ahead_m
        shift = path.point(along, body.left_m + self.left_m) - path.point(body.along_m, body.left_m)
        return body.poses + np.column_stack([shift, path.heading(along) - path.heading(body.along_m)])


def _elapsed_s(body: Body, start: int) -> Floats:
    return np.asarray(np.maximum(body.ego.times_s - body.ego.times_s[start], 0))


def _accelerated(body: Body, start: int, accel_mps2: float, most_gain_mps: float = np.inf) -> Floats:
    speed = body.speed_mps[start] if body.speed_mps[start] >= STANDING_MPS else 0.0
    if speed == 0 and accel_mps2 <= 0:
        return np.tile(body.poses[start], (STEPS, 1))
    elapsed = _elapsed_s(body, start)
    speeds = np.clip(speed + accel_mps2 * elapsed, 0, speed + most_gain_mps)
    travelled = np.concatenate([[0], np.cumsum((speeds[1:] + speeds[:-1]) / 2 * np.diff(elapsed))])
    velocity = body.velocity_mps[start]
    yaw = float(np.arctan2(velocity[1], velocity[0]) if speed else body.poses[start, 2])
    return _along_track(body, start, yaw, travelled)


def _along_track(body: Body, start: int, yaw_rad: float, travelled_m: Floats) -> Floats:
    poses = body.poses[start:][~np.isnan(body.poses[start:, 0])]
    track = DrivenPath.through(poses[:, :2], yaw_rad, float(poses[-1, 2]) if body.is_vehicle else None)
    return np.column_stack([track.point(travelled_m), track.heading(travelled_m)])
