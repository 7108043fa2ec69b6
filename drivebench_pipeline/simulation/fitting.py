"""Find the spread of drivers that could have driven the log.

Each candidate is drawn to its own random anchor, so parameters that the log does not pin down stay spread out
(randomised maximum likelihood). Candidates that fit clearly worse than the best are dropped.
"""

import numpy as np

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.simulation.conflicts import Conflict
from drivebench_pipeline.simulation.driver import Drivers, drive
from drivebench_pipeline.simulation.ego import EgoLog

_RANGES = {
    "accel_mps2": (0.8, 2.5),
    "lateral_mps2": (1.0, 2.8),
    "headway_s": (0.2, 3.5),
    "standstill_m": (0.0, 14.0),
    "braking_mps2": (0.7, 6.0),
    "response_s": (0.5, 2.5),
    "anticipation_s": (0.0, 4.0),
    "patience_s": (0.0, 2.4),
}
_USUAL = {
    "headway_s": (1.0, 1.8),
    "standstill_m": (2.0, 5.0),
    "accel_mps2": (1.3, 2.0),
    "braking_mps2": (1.5, 3.5),
}
"""Anchors are drawn from these ranges where given, else from the whole range."""

_CONTENT_MPS = (-0.5, 1.0)
_HELD_BACK_MPS = (2.0, 5.0)
"""The desired speed above the log's top speed: the driver either had it, or was held below it throughout."""
_SLOWEST_TOP_SPEED_MPS = 3.0
_CANDIDATES, _CONTENT_CANDIDATES = 12, 6
_TRIALS, _ROUNDS = 40, 9

_POSITION_WEIGHT_PER_S = 0.4
_ANCHOR_COST = 0.05
_COINCIDENCE_COST = 0.2
"""Charged to content drivers, so that keeping pace close behind a vehicle reads as following it."""
_LONG_HEADWAY_S, _LONG_HEADWAY_COST = 2.0, 0.2
_LONG_STANDSTILL_M, _LONG_STANDSTILL_COST = 6.0, 0.04
_TOLERANCE, _RELATIVE_TOLERANCE = 0.08, 0.2


def fit_drivers(ego: EgoLog, conflicts: Conflict) -> Drivers:
    """The plausible drivers, best first. Costs are in m/s of root-mean-square misfit."""
    rng = np.random.default_rng(0)
    content = np.arange(_CANDIDATES) < _CONTENT_CANDIDATES
    top_mps = max(ego.speed_mps[1:].max(), _SLOWEST_TOP_SPEED_MPS)
    desired = top_mps + np.where(content, np.array(_CONTENT_MPS)[:, None], np.array(_HELD_BACK_MPS)[:, None])
    low, high = _bounds(desired, _RANGES)
    anchors = rng.uniform(*_bounds(desired, _RANGES | _USUAL))

    best, costs = anchors, np.zeros(_CANDIDATES)
    for scale in np.geomspace(0.5, 0.06, _ROUNDS):
        shape = (len(low), _CANDIDATES, _TRIALS)
        steps = rng.normal(0, scale, shape) * (rng.random(shape) < 0.5) * (high - low)[..., None]
        steps[..., 0] = 0
        trials = np.clip(best[..., None] + steps, low[..., None], high[..., None])
        tried = _cost(Drivers(*trials.reshape(len(low), -1)), ego, conflicts).reshape(shape[1:])
        pull = _ANCHOR_COST * (((trials - anchors[..., None]) / (high - low)[..., None]) ** 2).sum(axis=0)
        chosen = np.arange(_CANDIDATES), (tried + pull).argmin(axis=1)
        best, costs = trials[:, chosen[0], chosen[1]], tried[chosen]

    limit = _RELATIVE_TOLERANCE * costs.min() + _TOLERANCE
    costs = costs + _COINCIDENCE_COST * content
    order = np.argsort(costs, kind="stable")
    return Drivers(*best[:, order[costs[order] <= costs.min() + limit]])


def _bounds(desired_mps: Floats, ranges: dict[str, tuple[float, float]]) -> tuple[Floats, Floats]:
    """The lowest and highest values, by parameter and candidate."""
    others = np.array([ranges[name] for name in Drivers._fields[1:]]).T[..., None].repeat(_CANDIDATES, axis=2)
    return np.vstack([desired_mps[0], others[0]]), np.vstack([desired_mps[1], others[1]])


def _cost(drivers: Drivers, ego: EgoLog, conflicts: Conflict) -> Floats:
    along, speed = drive(drivers, ego, conflicts, start=1)
    errors = (speed.T - ego.speed_mps) ** 2 + (_POSITION_WEIGHT_PER_S * (along.T - ego.along_m)) ** 2
    return np.asarray(
        np.sqrt(errors[:, 2 : ego.logged.stop].mean(axis=1))
        + _LONG_HEADWAY_COST * np.maximum(drivers.headway_s - _LONG_HEADWAY_S, 0)
        + _LONG_STANDSTILL_COST * np.maximum(drivers.standstill_m - _LONG_STANDSTILL_M, 0)
    )
