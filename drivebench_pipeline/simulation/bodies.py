"""Agents and background tracks alike, as boxes that move relative to the ego's path."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from drivebench_pipeline.domain.geometry import Floats, wrap_angle
from drivebench_pipeline.domain.records import Agent, AgentClass, Sample, State, Track
from drivebench_pipeline.simulation.ego import EGO_WIDTH_M, STEPS, EgoLog, smoothed, step_of

_USUAL_SIZE_M = {
    "pedestrian": (0.7, 0.7),
    "bicycle": (1.7, 0.6),
    "motorcycle": (2.1, 0.8),
    "obstacle": (0.5, 0.5),
}
_CAR_SIZE_M = (4.5, 1.9)
_JITTER_M = 0.7
"""A box that strays no further from its median position is taken to stand still."""
_ALIGNED_RAD = np.pi / 4


@dataclass(frozen=True, eq=False)
class Body:
    """Arrays have one entry per step, NaN where the body is absent."""

    name: str
    """An agent's label, a stop line's name, or `background <n>`."""
    is_agent: bool
    agent_class: AgentClass
    length_m: float
    width_m: float
    poses: Floats
    """x, y and yaw."""
    ego: EgoLog
    changed_at: int | None = None
    """The step after which an action has replaced its logged motion."""
    is_stop_line: bool = False
    """A stop line is present only while it holds."""

    def moved(self, poses: Floats, start: int) -> "Body":
        """The same body with other poses after a step."""
        merged = np.vstack([self.poses[: start + 1], poses[start + 1 :]])
        return (
            self
            if np.allclose(merged, self.poses, equal_nan=True)
            else replace(self, poses=merged, changed_at=start)
        )

    @cached_property
    def _located(self) -> tuple[Floats, Floats]:
        return self.ego.path.locate(self.poses[:, :2])

    @property
    def along_m(self) -> Floats:
        return self._located[0]

    @property
    def left_m(self) -> Floats:
        return self._located[1]

    @cached_property
    def turn_rad(self) -> Floats:
        """Its heading relative to the path."""
        return wrap_angle(self.poses[:, 2] - self.ego.path.heading(self.along_m))

    @cached_property
    def half_along_m(self) -> Floats:
        return self._half_extent(self.turn_rad)

    @cached_property
    def half_across_m(self) -> Floats:
        return self._half_extent(self.turn_rad + np.pi / 2)

    @property
    def clearance_m(self) -> Floats:
        """The room between it and the strip that the ego sweeps; negative inside the strip."""
        return np.asarray(np.abs(self.left_m) - self.half_across_m - EGO_WIDTH_M / 2)

    @cached_property
    def velocity_mps(self) -> Floats:
        """Central differences, one-sided where a neighbour is absent."""
        steps = np.diff(self.poses[:, :2], axis=0) / self.ego.dt_s[:, None]
        before, after = np.vstack([steps[:1], steps]), np.vstack([steps, steps[-1:]])
        both = np.where(np.isnan(before), after, before) + np.where(np.isnan(after), before, after)
        return np.asarray(np.nan_to_num(both / 2))

    @property
    def speed_mps(self) -> Floats:
        return np.asarray(np.hypot(*self.velocity_mps.T))

    @cached_property
    def speed_along_mps(self) -> Floats:
        heading = np.nan_to_num(self.ego.path.heading(self.along_m))
        return np.asarray(
            self.velocity_mps[:, 0] * np.cos(heading) + self.velocity_mps[:, 1] * np.sin(heading)
        )

    @property
    def is_named(self) -> bool:
        """Whether a graph can speak of it, unlike the background."""
        return self.is_agent or self.is_stop_line

    @property
    def is_static(self) -> bool:
        return not self.velocity_mps.any()

    @property
    def is_vehicle(self) -> bool:
        return self.agent_class not in ("pedestrian", "obstacle")

    def heads_our_way(self, step: int) -> bool:
        """Whether it is a vehicle that points along the path."""
        return self.is_vehicle and bool(abs(self.turn_rad[step]) < _ALIGNED_RAD)

    def faces_path(self, step: int) -> bool:
        """Whether it points across the path, from one side towards it."""
        return bool(-np.sign(self.left_m[step]) * np.sin(self.turn_rad[step]) > np.sin(_ALIGNED_RAD))

    def _half_extent(self, turn_rad: Floats) -> Floats:
        extent_m = self.length_m * np.abs(np.cos(turn_rad)) + self.width_m * np.abs(np.sin(turn_rad))
        return np.asarray(extent_m / 2)


def bodies_of(sample: Sample, ego: EgoLog) -> dict[str, Body]:
    """By name, in an order that does not depend on the order of the sample's rows."""
    agents = sorted(sample.agents, key=lambda agent: agent.label)
    background = sorted(sample.background, key=lambda track: track.track_id or "")
    bodies = [_body(agent.label, agent, _states(agent), ego) for agent in agents]
    bodies += [
        _body(f"background {n}", track, track.states, ego) for n, track in enumerate(background, start=1)
    ]
    return {body.name: body for body in bodies}


def _states(agent: Agent) -> list[State]:
    return [*agent.history, State(t_s=0, x_m=agent.x_m, y_m=agent.y_m, yaw_rad=agent.yaw_rad), *agent.future]


def _body(name: str, track: Track, states: list[State], ego: EgoLog) -> Body:
    usual = _USUAL_SIZE_M.get(track.agent_class, _CAR_SIZE_M)
    length, width = track.length_m or usual[0], track.width_m or usual[1]
    return Body(name, isinstance(track, Agent), track.agent_class, length, width, _poses(states, ego), ego)


def _poses(states: list[State], ego: EgoLog) -> Floats:
    """Gaps in a track are bridged, and one that outlasts a short log carries on at constant velocity."""
    poses = np.full((STEPS, 3), np.nan)
    by_step = {
        step_of(s.t_s): (s.x_m, s.y_m, s.yaw_rad or 0.0) for s in states if step_of(s.t_s) in ego.logged
    }
    if not by_step:
        return poses
    steps = sorted(by_step)
    known = np.array([by_step[step] for step in steps])
    known[:, 2] = known[0, 2] + wrap_angle(known[:, 2] - known[0, 2])
    middle = np.sort(known, axis=0)[len(known) // 2]
    if len(steps) > 2 and np.hypot(*(known - middle)[:, :2].T).max() < _JITTER_M:
        known[:] = middle
    elif len(steps) > 5:
        known[:, :2] = np.column_stack([smoothed(ego.times_s[steps], axis) for axis in known.T[:2]])
    first, last = steps[0], steps[-1]
    for axis in range(3):
        poses[first : last + 1, axis] = np.interp(np.arange(first, last + 1), steps, known[:, axis])
    if last == ego.logged[-1] < STEPS - 1:
        stride = np.nan_to_num(poses[last] - poses[last - 1]) * (1, 1, 0)
        poses[last:] = poses[last] + np.arange(STEPS - last)[:, None] * stride
    return poses
