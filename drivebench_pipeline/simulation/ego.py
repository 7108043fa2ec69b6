"""The ego's path, and its log as motion along it.

Steps are keyframes: 0 is −1.5 s, `NOW` T=0, the last 4 s.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from drivebench_pipeline.domain.geometry import Floats, wrap_angle
from drivebench_pipeline.domain.records import FUTURE_TIMES_S, HISTORY_TIMES_S, STEP_S, Record, State

_VERTEX_SPACING_M = 1.5
"""Closer poses are skipped, since the jitter of a standing vehicle has no direction."""
EXTENSION_M = 200.0
_BEND_REACH_M = 4.0
_RADIUS_GAIN_PER_M = 1.0
"""How much a bend's radius counts for more with each metre left in which to slow for it."""

TIMES_S = np.array([*HISTORY_TIMES_S, 0.0, *FUTURE_TIMES_S])
STEPS = len(TIMES_S)
NOW = len(HISTORY_TIMES_S)

EGO_LENGTH_M = 4.1
EGO_WIDTH_M = 1.8
EGO_FRONT_M = 3.4
"""From the ego's origin, the rear axle, to its front bumper."""
STANDING_MPS = 0.5

_TYPICAL_JERK_MPS3 = 1.0
_OFF_PATH_M = 1.0


@dataclass(frozen=True, eq=False)
class DrivenPath:
    """The line that a vehicle drives along, against which positions are measured."""

    vertices: Floats
    along_m: Floats
    """Each vertex's distance along the path."""

    @classmethod
    def through(cls, points: Floats, first_yaw_rad: float, last_yaw_rad: float | None) -> "DrivenPath":
        """A path through the points that go forward, continued straight at both ends."""
        kept, heading = [points[0]], _unit(first_yaw_rad)
        for point in points[1:]:
            step = point - kept[-1]
            if np.hypot(*step) >= _VERTEX_SPACING_M and step @ heading > 0:
                kept.append(point)
                heading = step / np.hypot(*step)
        if last_yaw_rad is not None:
            heading = _unit(last_yaw_rad)
        elif len(kept) > 2:
            chord = kept[-1] - kept[-3]
            heading = chord / np.hypot(*chord)
        ends = kept[0] - EXTENSION_M * _unit(first_yaw_rad), kept[-1] + EXTENSION_M * heading
        vertices = np.array([ends[0], *kept, ends[1]])
        lengths = np.hypot(*np.diff(vertices, axis=0).T)
        return cls(vertices, np.concatenate([[0.0], np.cumsum(lengths)]) - EXTENSION_M)

    @property
    def driven_m(self) -> float:
        """Where the logged part ends and the guess begins."""
        return float(self.along_m[-2])

    def point(self, along_m: ArrayLike, left_m: ArrayLike = 0.0) -> Floats:
        """The x and y of places given along the path and to the left of it."""
        heading, left = self.heading(along_m), np.asarray(left_m)
        offset = np.stack([-left * np.sin(heading), left * np.cos(heading)], axis=-1)
        return np.asarray(self._centre(along_m) + offset)

    def heading(self, along_m: ArrayLike) -> Floats:
        """The path's direction at these places."""
        along = np.asarray(along_m, dtype=float)
        return self._chord_heading(along - _VERTEX_SPACING_M, along + _VERTEX_SPACING_M)

    def locate(self, points: Floats) -> tuple[Floats, Floats]:
        """How far along the path, and how far left of it, each of (n, 2) points lies. NaN stays NaN."""
        lengths = np.diff(self.along_m)
        dx, dy = np.diff(self.vertices, axis=0).T / lengths
        x, y = points[:, :1] - self.vertices[:-1, 0], points[:, 1:] - self.vertices[:-1, 1]
        forward, left = x * dx + y * dy, y * dx - x * dy
        within = np.clip(forward, 0, lengths)
        distance = np.hypot(forward - within, left)
        # The straight continuations are guesses, and must not capture points from a logged bend they cross.
        guessed = np.zeros_like(distance)
        guessed[:, 0], guessed[:, -1] = lengths[0] - within[:, 0], within[:, -1]
        nearest = np.arange(len(points)), np.argmin(distance + 0.1 * guessed, axis=1)
        return self.along_m[nearest[1]] + within[nearest], np.copysign(distance[nearest], left[nearest])

    def curvature(self, along_m: ArrayLike) -> Floats:
        """How sharply the path bends at these places, to either side, in radians per metre."""
        along = np.asarray(along_m, dtype=float)
        before = self._chord_heading(along - _BEND_REACH_M, along)
        turn_rad = wrap_angle(self._chord_heading(along, along + _BEND_REACH_M) - before)
        return np.asarray(np.abs(turn_rad) / _BEND_REACH_M)

    def radius_ahead(self, along_m: Floats) -> Floats:
        """The radius of the bend that limits the speed here, be it still some way off."""
        return np.asarray(np.interp(along_m, *self._radii))

    @cached_property
    def _radii(self) -> tuple[Floats, Floats]:
        grid = np.arange(0.0, self.driven_m + 2 * _BEND_REACH_M)
        eased = 1 / np.maximum(self.curvature(grid), 1e-4) + _RADIUS_GAIN_PER_M * grid
        return grid, np.minimum.accumulate(eased[::-1])[::-1] - _RADIUS_GAIN_PER_M * grid

    def _centre(self, along_m: ArrayLike) -> Floats:
        along = np.asarray(along_m, dtype=float)
        return np.stack([np.interp(along, self.along_m, axis) for axis in self.vertices.T], axis=-1)

    def _chord_heading(self, from_m: Floats, to_m: Floats) -> Floats:
        chord = self._centre(to_m) - self._centre(from_m)
        return np.asarray(np.arctan2(chord[..., 1], chord[..., 0]))


def step_of(t_s: float) -> int:
    """The step nearest to a time."""
    return NOW + round(t_s / STEP_S)


@dataclass(frozen=True, eq=False)
class EgoLog:
    """The ego's motion along its path, by step. Steps that the log lacks continue it at constant speed."""

    path: DrivenPath
    logged: range
    """The steps that the log holds."""
    times_s: Floats
    """The keyframes' real times."""
    poses: Floats
    """x, y and yaw, exactly as logged."""
    along_m: Floats
    """Progress along the path, with the poses' noise smoothed away."""
    speed_mps: Floats
    """Backward differences of `along_m`."""

    @classmethod
    def of(cls, record: Record) -> "EgoLog":
        """Read a record's poses. Raises ValueError if they are too few or out of order."""
        states = [*record.history, State(t_s=0, x_m=0, y_m=0, yaw_rad=0), *record.future]
        by_step = {step_of(state.t_s): state for state in states if 0 <= step_of(state.t_s) < STEPS}
        steps = sorted(by_step)
        if len(steps) < 4 or steps[-1] <= NOW:
            raise ValueError("the simulator needs four logged ego poses, at least one of them after T=0")
        states = [by_step[step] for step in steps]
        lags = [0.0 if state.logged_t_s is None else state.logged_t_s - state.t_s for state in states]
        times = TIMES_S + np.interp(np.arange(STEPS), steps, lags)
        if (np.diff(times) <= 0).any():
            raise ValueError("the ego's keyframes are not in order of time")

        points = np.array([(state.x_m, state.y_m) for state in states])
        route = np.array([(point.x_m, point.y_m) for point in record.route]).reshape(-1, 2)
        goes_on = len(route) > 0 and np.hypot(*(route[-1] - points[-1])) > EGO_LENGTH_M
        last_yaw = None if goes_on else states[-1].yaw_rad
        path = DrivenPath.through(np.vstack([points, route]), states[0].yaw_rad or 0.0, last_yaw)
        along = _continued(times, times[steps], smoothed(times[steps], path.locate(points)[0]))
        along = np.maximum.accumulate(along)

        poses = np.column_stack([path.point(along), path.heading(along)])
        for step, state in by_step.items():
            poses[step] = state.x_m, state.y_m, poses[step, 2] if state.yaw_rad is None else state.yaw_rad
        speed = np.diff(along) / np.diff(times)
        speed = np.concatenate([[max(0.0, 2 * speed[0] - speed[1])], speed])
        return cls(path, range(steps[0], steps[-1] + 1), times, poses, along, speed)

    @property
    def dt_s(self) -> Floats:
        return np.diff(self.times_s)

    @property
    def accel_mps2(self) -> Floats:
        """What takes each step's speed to the next one's."""
        return np.asarray(np.diff(self.speed_mps) / self.dt_s)

    @property
    def waits(self) -> bool:
        """Whether it stands for the whole window, so that the log says nothing of how it drives."""
        return bool(self.speed_mps.max() < STANDING_MPS)

    @property
    def follows_path(self) -> bool:
        """False when the ego reverses or its poses jump, which no driver here can account for."""
        return bool(np.hypot(*(self.poses[:, :2] - self.path.point(self.along_m)).T).max() < _OFF_PATH_M)


def smoothed(times_s: Floats, values_m: Floats) -> Floats:
    """A Whittaker smoother on jerk, as strong as the log is noisy: a clean log passes almost unchanged."""
    jerk = np.eye(len(times_s))
    for order in (1, 2, 3):
        jerk = order * np.diff(jerk, axis=0) / (times_s[order:] - times_s[:-order])[:, None]
    noise_m = np.median(np.abs(jerk @ values_m) / np.linalg.norm(jerk, axis=1))
    stiffness = (noise_m / _TYPICAL_JERK_MPS3) ** 2
    return np.asarray(np.linalg.solve(np.eye(len(times_s)) + stiffness * jerk.T @ jerk, values_m))


def _unit(yaw_rad: float) -> Floats:
    return np.array([np.cos(yaw_rad), np.sin(yaw_rad)])


def _continued(times_s: Floats, known_s: Floats, values: Floats) -> Floats:
    rates = np.diff(values) / np.diff(known_s)
    before, after = np.minimum(times_s - known_s[0], 0), np.maximum(times_s - known_s[-1], 0)
    return np.asarray(np.interp(times_s, known_s, values) + rates[0] * before + rates[-1] * after)
