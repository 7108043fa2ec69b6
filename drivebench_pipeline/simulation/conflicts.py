"""When and where a body stands in the ego's way.

Only a body that enters the strip which the ego sweeps, ahead of the ego, can hold it back. That one rule
keeps parked cars, bystanders, oncoming traffic and followers from ever being blamed.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.records import STEP_S
from drivebench_pipeline.simulation.bodies import Body
from drivebench_pipeline.simulation.ego import EGO_FRONT_M, EGO_WIDTH_M, STEPS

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


class Conflict(NamedTuple):
    """One entry per step on the first axis. Several conflicts stack on further axes."""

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
