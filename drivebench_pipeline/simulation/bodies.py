"""Road users as boxes that move relative to the ego's path, and when each is in its way.

Only a body that enters the strip which the ego sweeps, ahead of the ego, can hold it back. That one rule
keeps parked cars, bystanders, oncoming traffic and followers from ever being blamed.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from drivebench_pipeline.domain.geometry import Floats, wrap_angle
from drivebench_pipeline.domain.records import STEP_S, Agent, AgentClass, Sample, State, Track
from drivebench_pipeline.simulation.ego import EGO_FRONT_M, EGO_WIDTH_M, STEPS, EgoLog, smoothed, step_of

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

AHEAD_M = 2.0
"""A body whose near edge is closer to the ego's origin than this is beside or behind it."""
NEVER_S = 99.0

_MARGIN_M = {"pedestrian": 0.7, "bicycle": 0.7, "motorcycle": 0.4}
_VEHICLE_MARGIN_M = 0.2
_STATIC_ALLOWANCE_M = 0.5
"""Drivers pass this much closer to what does not move."""
_BEFORE, _AFTER = 3, 6
"""The steps by which motion is continued beyond the log, for bodies about to cross or just across."""
_DRIFT_MPS = 0.5
"""Slower sideways motion is not continued: it may be annotation noise."""
_WARNING_STEPS = 2
_ONCOMING_MPS = 2.0


@dataclass(frozen=True, eq=False)
class Body:
    """An agent, background track or stop line. Arrays have one entry per step, NaN where it is absent."""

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
    """A sample's bodies by name, in an order that does not depend on the order of its rows."""
    agents = sorted(sample.agents, key=lambda agent: agent.label)
    background = sorted(sample.background, key=lambda track: track.track_id or "")
    bodies = [_body(agent.label, agent, _states(agent), ego) for agent in agents]
    bodies += [
        _body(f"background {n}", track, track.states, ego) for n, track in enumerate(background, start=1)
    ]
    return {body.name: body for body in bodies}


class Conflict(NamedTuple):
    """How one body blocks the ego's path, by step on the first axis. Several stack on further axes."""

    near_m: Floats
    """Where along the path the body blocks it, or is about to, or just did."""
    speed_mps: Floats
    """How fast that place moves away."""
    until_s: Floats
    """The time until it blocks the path: 0 while it does."""
    since_s: Floats
    """The time since it did."""


NO_CONFLICT = Conflict(np.zeros(STEPS), np.zeros(STEPS), np.full(STEPS, NEVER_S), np.full(STEPS, NEVER_S))


def conflict_of(body: Body) -> Conflict | None:
    """Find when and where a body blocks the ego's path. None if it never does."""
    if body.is_stop_line:
        return _while_present(body)
    left, margin_m = _padded(body.left_m, _DRIFT_MPS), _MARGIN_M.get(body.agent_class, _VEHICLE_MARGIN_M)
    if _keeps_clear(left, (body.length_m + body.width_m + EGO_WIDTH_M) / 2 + margin_m):
        return None
    margin_m -= _STATIC_ALLOWANCE_M * body.is_static
    # Half a step each way, so that a fast crosser cannot jump the strip between two keyframes.
    stride = np.abs(np.nan_to_num(np.gradient(left)))
    reach_m = np.maximum(_padded(body.half_across_m) + EGO_WIDTH_M / 2 + margin_m, stride / 2)
    outside_m = np.abs(left) - reach_m
    if not (outside_m < 0).any():
        return None
    near = _padded(body.along_m, 0.0) - _padded(body.half_along_m)
    episodes = [episode for episode in _episodes(outside_m < 0) if _blocks(body, near, episode)]
    if not episodes:
        return None

    steps, blocking = np.arange(STEPS) + _BEFORE, np.concatenate(episodes)
    nearest = blocking[np.abs(blocking - steps[:, None]).argmin(axis=1)]
    speed = np.maximum(_padded(body.speed_along_mps)[nearest], 0)
    enters = np.array([_crossing(outside_m, episode[0], -1) for episode in episodes]) - steps[:, None]
    leaves = np.array([_crossing(outside_m, episode[-1], 1) for episode in episodes]) - steps[:, None]
    since_s = np.where(enters <= 0, np.maximum(-leaves, 0) * STEP_S, NEVER_S).min(axis=1)
    # Nobody goes on waiting for oncoming traffic that has drawn level.
    gone_by = (body.speed_along_mps < -_ONCOMING_MPS) & (body.along_m < body.ego.along_m + EGO_FRONT_M)
    return Conflict(
        near_m=near[nearest] - speed * (nearest - steps) * STEP_S,
        speed_mps=speed,
        until_s=np.where(leaves >= 0, np.maximum(enters, 0) * STEP_S, NEVER_S).min(axis=1),
        since_s=np.where(gone_by, NEVER_S, since_s),
    )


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


def _keeps_clear(left_m: Floats, widest_reach_m: float) -> bool:
    """A quick test that most bodies pass: however they are turned, and however long their strides."""
    present = [left for left in left_m.tolist() if not math.isnan(left)]
    return not present or min(map(abs, present)) > widest_reach_m + (max(present) - min(present)) / 2


def _while_present(line: Body) -> Conflict | None:
    """Nobody foresees a light's change, nor waits on after it."""
    absent = np.isnan(line.along_m)
    if absent.all():
        return None
    away_s = np.where(absent, NEVER_S, 0.0)
    return Conflict(np.full(STEPS, np.nanmin(line.along_m)), np.zeros(STEPS), away_s, away_s)


def _crossing(outside_m: Floats, step: int, way: int) -> float:
    """The fractional step at which the strip's edge is crossed, going one way from a step inside it."""
    beyond_m = outside_m[step + way] if 0 <= step + way < len(outside_m) else np.nan
    return step + way * float(np.nan_to_num(outside_m[step] / (outside_m[step] - beyond_m)))


def _blocks(body: Body, near_m: Floats, episode: range) -> bool:
    """Whether a stay in the strip lies ahead of the ego. What the ego drove past was not in its way."""
    if (
        body.agent_class == "obstacle"
        and body.changed_at is None
        and near_m[episode[0]] < body.ego.path.driven_m
    ):
        return False
    ahead = near_m > _padded(body.ego.along_m, 0.0) + AHEAD_M
    logged = [step for step in episode if _BEFORE <= step < _BEFORE + STEPS]
    if body.changed_at is not None and episode[-1] > body.changed_at + _BEFORE:
        return bool(ahead[max(episode[0] - _WARNING_STEPS, body.changed_at + _BEFORE)])
    return bool(ahead[logged or [min(max(episode[0], _BEFORE), _BEFORE + STEPS - 1)]].all())


def _episodes(inside: NDArray[np.bool_]) -> Iterator[range]:
    edges = np.flatnonzero(np.diff(inside, prepend=False, append=False))
    return (range(start, stop) for start, stop in edges.reshape(-1, 2))


def _padded(values: Floats, least_rate: float = np.inf) -> Floats:
    """Continued beyond both ends at the rate of the outermost second, or held if that is below the least."""
    known = values.tolist()
    rates = (known[2] - known[0]) / (2 * STEP_S), (known[-1] - known[-3]) / (2 * STEP_S)
    first, last = (rate * STEP_S if abs(rate) >= least_rate else 0.0 for rate in rates)
    before = [known[0] + first * step for step in range(-_BEFORE, 0)]
    return np.array(before + known + [known[-1] + last * step for step in range(1, _AFTER + 1)])
