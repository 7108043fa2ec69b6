"""One simulated future, as driven by the whole spread of drivers, and comparisons that hold across it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from drivebench_pipeline.domain.geometry import Floats, into_frame, wrap_angle
from drivebench_pipeline.domain.questions import BandPoint, Frame, Waypoint
from drivebench_pipeline.domain.records import Point
from drivebench_pipeline.simulation.actions import Action
from drivebench_pipeline.simulation.bodies import Body
from drivebench_pipeline.simulation.ego import NOW, STANDING_MPS, STEPS, TIMES_S, EgoLog, step_of
from drivebench_pipeline.simulation.steering import NO_DETOUR, Detour

EFFECT_M = 1.0
"""The ego's motion has changed when it is this far from where it would have been."""
_LEAST_EFFECT_M = 0.6
"""Every driver of the spread must be moved this far for a change, and none for no change."""
_NOISE_FADE_M = 1.0

Direction = Literal["faster", "slower", "same", "uncertain"]


@dataclass(frozen=True)
class Effect:
    """How one run differs from another, across all the drivers."""

    change: Direction
    effect_m: float
    """The largest lead over the other run, negative for a lag, as the best-fitting driver has it."""

    @property
    def differs(self) -> bool | None:
        return None if self.change == "uncertain" else self.change != "same"


@dataclass(frozen=True, eq=False)
class SimulatedRun:
    """The ego's motion after some actions, as each of the drivers has it."""

    actions: tuple[Action, ...]
    start: int
    """The last step that is as logged."""
    ego: EgoLog
    bodies: dict[str, Body]
    """The scene after the actions."""
    along_m: Floats
    """By step and driver. The first driver is the best fit, and gives the waypoints."""
    speed_mps: Floats
    detour: Detour = NO_DETOUR

    @property
    def frame(self) -> Frame:
        return "T=0" if self.start == NOW else "T=-1.5"

    @property
    def stops(self) -> bool | None:
        """Whether the ego stands at some time from 1 s after the start on; None if the drivers disagree."""
        standing = self.speed_mps[self.start + 2 :].min(axis=0) < STANDING_MPS
        return bool(standing[0]) if standing.all() or not standing.any() else None

    def aside_m(self, until_s: float = 4.0) -> float:
        """How far the ego gets from its logged path, to either side, up to this time after T=0."""
        return round(float(np.abs(self.detour.at(self.along_m[: step_of(until_s) + 1, 0])).max()), 2)

    def steers(self, until_s: float = 4.0) -> bool | None:
        """Whether the ego leaves its logged path by then; None if it nearly does."""
        aside_m = self.aside_m(until_s)
        return True if aside_m >= EFFECT_M else False if aside_m < _LEAST_EFFECT_M else None

    def spread_m(self, until_s: float = 4.0) -> float:
        """How far any driver gets from the waypoints up to this time after T=0. It is large where the outcome
        hangs on something unseen, such as the light that a removed lead vehicle may have been waiting at.
        """
        along = self.along_m[: step_of(until_s) + 1]
        return float(np.abs(along - along[:, :1]).max())

    @property
    def poses(self) -> Floats:
        """x, y and yaw by step, in the frame of T=0. The log's own noise fades as the run leaves the log."""
        ego, path, along = self.ego, self.ego.path, self.along_m[:, 0]
        noise = ego.poses - np.column_stack([path.point(ego.along_m), path.heading(ego.along_m)])
        noise[:, 2] = wrap_angle(noise[:, 2])
        weight = np.maximum(1 - np.abs(along - ego.along_m) / _NOISE_FADE_M, 0)
        turn_rad = np.where(np.arange(STEPS) > self.start, np.arctan(self.detour.slope(along)), 0)
        poses = np.column_stack([path.point(along, self.detour.at(along)), path.heading(along) + turn_rad])
        return np.asarray(poses + weight[:, None] * noise)

    def waypoints(self, horizon_s: float | None = None) -> list[Waypoint]:
        """In `frame`: 0.5 to 4 s from T=0, or 0 to 1.5 s from T=−1.5, where `horizon_s` may be up to 5.5."""
        first, last = (NOW + 1, STEPS - 1) if self.start == NOW else (0, NOW)
        if horizon_s is not None:
            last = min(step_of(TIMES_S[self.start] + horizon_s), STEPS - 1)
        origin, poses = self.ego.poses[self.start], self.poses
        points, headings = (
            into_frame(poses[:, :2], origin[:2], origin[2]),
            wrap_angle(poses[:, 2] - origin[2]),
        )
        return [
            Waypoint(
                t_s=TIMES_S[step] - TIMES_S[self.start],
                x_m=_rounded(points[step, 0]),
                y_m=_rounded(points[step, 1]),
                heading_rad=_rounded(headings[step]),
                speed_mps=_rounded(self.speed_mps[step, 0]),
            )
            for step in range(first, last + 1)
        ]

    def band(self, horizon_s: float) -> list[BandPoint]:
        """The slowest and fastest drivers' places and the log's, in `frame`, from 0.5 s to the horizon."""
        steps, origin = (
            slice(self.start + 1, step_of(TIMES_S[self.start] + horizon_s) + 1),
            self.ego.poses[self.start],
        )
        ends_m = self.along_m[steps].min(axis=1), self.along_m[steps].max(axis=1)
        paths = [
            *(self.ego.path.point(along, self.detour.at(along)) for along in ends_m),
            self.ego.poses[steps, :2],
        ]
        slowest, fastest, logged = (
            [Point(x_m=_rounded(x), y_m=_rounded(y)) for x, y in into_frame(path, origin[:2], origin[2])]
            for path in paths
        )
        return [
            BandPoint(slowest=a, fastest=b, logged=c)
            for a, b, c in zip(slowest, fastest, logged, strict=True)
        ]


def compare(run: SimulatedRun, baseline: SimulatedRun, until_s: float = 4.0) -> Effect:
    """How `run` differs from `baseline` up to this time after T=0, driver by driver."""
    leads = (run.along_m - baseline.along_m)[: step_of(until_s) + 1]
    effects = leads[np.abs(leads).argmax(axis=0), np.arange(leads.shape[1])]
    typical_m, effect_m = np.median(effects), round(float(effects[0]), 2) + 0.0
    if np.abs(effects).max() < _LEAST_EFFECT_M:
        return Effect("same", effect_m)
    if abs(typical_m) >= EFFECT_M and (effects * np.sign(typical_m)).min() >= _LEAST_EFFECT_M:
        return Effect("faster" if typical_m > 0 else "slower", effect_m)
    return Effect("uncertain", effect_m)


def _rounded(value: float) -> float:
    """To the micrometre, so that the last bits of arithmetic do not reach a fingerprint."""
    return round(float(value), 6) + 0.0
