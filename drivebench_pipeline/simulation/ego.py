"""The ego's log as motion along its path. Steps are keyframes: 0 is −1.5 s, `NOW` T=0, the last 4 s."""

from dataclasses import dataclass

import numpy as np

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.records import FUTURE_TIMES_S, HISTORY_TIMES_S, STEP_S, Record, State
from drivebench_pipeline.simulation.path import Path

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


def step_of(t_s: float) -> int:
    return NOW + round(t_s / STEP_S)


@dataclass(frozen=True, eq=False)
class EgoLog:
    """Arrays have one entry per step. Steps that the log lacks continue it at constant speed."""

    path: Path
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
        path = Path.through(np.vstack([points, route]), states[0].yaw_rad or 0.0, last_yaw)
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


def _continued(times_s: Floats, known_s: Floats, values: Floats) -> Floats:
    rates = np.diff(values) / np.diff(known_s)
    before, after = np.minimum(times_s - known_s[0], 0), np.maximum(times_s - known_s[-1], 0)
    return np.asarray(np.interp(times_s, known_s, values) + rates[0] * before + rates[-1] * after)
