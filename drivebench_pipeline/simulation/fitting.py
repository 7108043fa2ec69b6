"""Fit a spread of drivers to the log, and correct each so that it retraces the log exactly."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.simulation.bodies import Conflict
from drivebench_pipeline.simulation.driver import (
    MAX_ACCEL_MPS2,
    MAX_BRAKING_MPS2,
    Drivers,
    alarm_demands,
    at_step,
    cruise_demand,
    drive,
    roll,
    yield_demands,
)
from drivebench_pipeline.simulation.ego import EGO_FRONT_M, EgoLog

_RANGES = {
    "accel_mps2": (0.25, 2.5),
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

_CONTENT_MPS = [(-0.5, 0.05)] * 3 + [(0.0, 1.0)] * 3
_HELD_BACK_MPS = [(2.0, 5.0)] * 6
"""Each candidate's desired speed above the log's top speed: it had its way, or was held back throughout."""
_SLOWEST_TOP_SPEED_MPS = 3.0
_CANDIDATES = len(_CONTENT_MPS) + len(_HELD_BACK_MPS)
_TRIALS, _ROUNDS = 40, 10

_POSITION_WEIGHT_PER_S = 0.4
_ANCHOR_COST = 0.05
_LONG_HEADWAY_S, _LONG_HEADWAY_COST = 2.0, 0.1
_LONG_STANDSTILL_M, _LONG_STANDSTILL_COST = 6.0, 0.025
_GENTLE_MPS2, _GENTLE_COST = 0.8, 0.1
_TIE, _RELATIVE_TIE = 0.018, 0.05
_CLOSE_GAP_S, _CLOSE_TIE = 1.7, 0.15
_STEADY_STEPS, _SHRINKING_M = 7, 1.3
_TOLERANCE, _RELATIVE_TOLERANCE = 0.08, 0.2

_OWNED_MPS2, _OWNED_SHARE = 0.6, 0.6
"""A body that the driver is yielding to also accounts for this much more braking than the model gives it."""


def fit_drivers(ego: EgoLog, conflicts: Conflict) -> Drivers:
    """Find the drivers that could have driven the log, best first.

    Each candidate is drawn to its own random anchor, so parameters that the log leaves open stay spread
    out (randomised maximum likelihood). Candidates that fit clearly worse than the best are dropped. Costs
    are in m/s of root-mean-square misfit.
    """
    rng = np.random.default_rng(0)
    content = np.arange(_CANDIDATES) < len(_CONTENT_MPS)
    top_mps = max(ego.speed_mps[1:].max(), _SLOWEST_TOP_SPEED_MPS)
    desired = top_mps + np.array(_CONTENT_MPS + _HELD_BACK_MPS).T
    # Keeping close behind a lead is no coincidence of a driver who speeds up just as gently as that does.
    keeps_close = (_gaps_m(ego, conflicts) < _CLOSE_GAP_S * ego.speed_mps).all()
    ranges = _RANGES | {"accel_mps2": (_GENTLE_MPS2, _RANGES["accel_mps2"][1])} if keeps_close else _RANGES
    low, high = _bounds(desired, ranges)
    anchors = rng.uniform(*_bounds(desired, _RANGES | _USUAL))

    best, costs = anchors, np.zeros(_CANDIDATES)
    for scale in np.geomspace(0.5, 0.03, _ROUNDS):
        shape = (len(low), _CANDIDATES, _TRIALS)
        steps = rng.normal(0, scale, shape) * (rng.random(shape) < 0.5) * (high - low)[..., None]
        steps[..., 0] = 0
        trials = np.clip(best[..., None] + steps, low[..., None], high[..., None])
        tried = _cost(Drivers(*trials.reshape(len(low), -1)), ego, conflicts).reshape(shape[1:])
        pull = _ANCHOR_COST * (((trials - anchors[..., None]) / (high - low)[..., None]) ** 2).sum(axis=0)
        chosen = np.arange(_CANDIDATES), (tried + pull).argmin(axis=1)
        best, costs = trials[:, chosen[0], chosen[1]], tried[chosen]

    if costs[~content].min() <= (1 + _RELATIVE_TIE) * costs[content].min() + _following_margin(
        ego, conflicts
    ):
        costs = np.where(content, np.inf, costs)
    order = np.argsort(costs, kind="stable")
    return Drivers(*best[:, order[costs[order] <= (1 + _RELATIVE_TOLERANCE) * costs.min() + _TOLERANCE]])


@dataclass(frozen=True, eq=False)
class Residuals:
    """The corrections to each demand with which every driver retraces the log.

    One residual added to the driver as a whole would invent effects: where the model brakes for a body and
    the person did not, removing the body would leave a residual that speeds the ego up. So each demand has
    its own, which leaves with its body. Axes: step, body (not in `cruise`), 1 for the scenes to come, driver.
    """

    drivers: Drivers
    ego: EgoLog
    cruise: Floats
    yielding: Floats
    alarm: Floats

    @classmethod
    def abduce(
        cls, drivers: Drivers, ego: EgoLog, conflicts: Conflict, unseen: NDArray[np.bool_]
    ) -> "Residuals":
        """Find the residuals. `unseen` marks the drivers who put all they did down to something unlogged."""
        along, speed, logged, dt_s = (
            values[: len(ego.dt_s), None, None, None]
            for values in (ego.along_m, ego.speed_mps, ego.accel_mps2, ego.dt_s)
        )
        before_last = Conflict(*(field[:-1, ..., None] for field in conflicts))
        cruise = cruise_demand(drivers, ego.path, along, speed)
        yielding = yield_demands(drivers, before_last, along, speed, cruise)
        alarm = alarm_demands(before_last, along, speed)

        # Nothing demanded more braking than the log shows, except that a standing ego shows none.
        least = np.where(speed + logged * dt_s > 1e-9, logged, -np.inf)
        eased_cruise, eased_yielding = np.maximum(cruise, least), np.maximum(yielding, least)
        lowest = eased_yielding.min(axis=1, keepdims=True)
        missing = np.maximum(np.minimum(eased_cruise, lowest) - logged, 0)
        binding = yielding < cruise
        allowance = (_OWNED_MPS2 + _OWNED_SHARE * np.maximum(-lowest, 0)) * binding.any(axis=1, keepdims=True)
        unowned = np.maximum(missing - allowance, 0)
        cruise_residual = np.where(unseen, logged, eased_cruise - unowned) - cruise
        yielding_residual = eased_yielding - missing * binding - yielding
        return cls(drivers, ego, cruise_residual[:, 0], yielding_residual, np.maximum(least - alarm, 0))

    def predict(self, conflicts: Conflict, start: int) -> tuple[Floats, Floats]:
        """Positions and speeds by step, scene and driver, from conflicts by step, body, scene and driver."""
        logged = self.ego.accel_mps2

        def accel(step: int, along_m: Floats, speed_mps: Floats) -> Floats:
            conflict = at_step(conflicts, step)
            cruise = cruise_demand(self.drivers, self.ego.path, along_m, speed_mps)
            yielding = yield_demands(self.drivers, conflict, along_m, speed_mps, cruise) + self.yielding[step]
            alarm = alarm_demands(conflict, along_m, speed_mps) + self.alarm[step]
            lowest = np.minimum(cruise + self.cruise[step], np.minimum(yielding, alarm).min(axis=0))
            least, most = min(-MAX_BRAKING_MPS2, logged[step]), max(MAX_ACCEL_MPS2, logged[step])
            if step == start:
                # Speeds are means over a step, so braking that begins now shows by half. A driver brakes at
                # once, but takes a step to make use of new room.
                least, most = (least + logged[step]) / 2, logged[step]
            return np.asarray(np.clip(lowest, least, most))

        return roll(self.ego, start, accel)


def _following_margin(ego: EgoLog, conflicts: Conflict) -> float:
    """How much worse held-back drivers may fit and still rule out content ones.

    Steady following fits a content driver too, but only by the coincidence that the lead goes at just the
    speed wanted. So held-back drivers win a tie at a usual gap that is not shrinking, and more than a tie at
    a close one.
    """
    gaps_m = _gaps_m(ego, conflicts)[:_STEADY_STEPS]
    gap_m, speed_mps = np.median(gaps_m), np.median(ego.speed_mps[:_STEADY_STEPS])
    if gap_m < _CLOSE_GAP_S * speed_mps:
        return _CLOSE_TIE
    is_usual = gap_m < _LONG_STANDSTILL_M + _LONG_HEADWAY_S * speed_mps
    return _TIE if is_usual and gaps_m[-1] > gaps_m[0] - _SHRINKING_M else -np.inf


def _gaps_m(ego: EgoLog, conflicts: Conflict) -> Floats:
    """By step, from the ego's front to the nearest body in its path."""
    ahead_m = np.where(conflicts.until_s == 0, conflicts.near_m, np.inf).min(axis=(1, 2))
    return np.asarray(ahead_m - ego.along_m - EGO_FRONT_M)


def _bounds(desired_mps: Floats, ranges: dict[str, tuple[float, float]]) -> tuple[Floats, Floats]:
    """The lowest and highest values, by parameter and candidate."""
    others = np.array([ranges[name] for name in Drivers._fields[1:]]).T[..., None].repeat(_CANDIDATES, axis=2)
    return np.vstack([desired_mps[0], others[0]]), np.vstack([desired_mps[1], others[1]])


def _cost(drivers: Drivers, ego: EgoLog, conflicts: Conflict) -> Floats:
    along, speed = drive(drivers, ego, conflicts, start=1)
    errors = (speed.T - ego.speed_mps) ** 2 + (_POSITION_WEIGHT_PER_S * (along.T - ego.along_m)) ** 2
    return np.asarray(
        np.sqrt(errors[:, 2 : ego.logged.stop].mean(axis=1))
        + _GENTLE_COST * np.maximum(_GENTLE_MPS2 - drivers.accel_mps2, 0)
        + _LONG_HEADWAY_COST * np.maximum(drivers.headway_s - _LONG_HEADWAY_S, 0)
        + _LONG_STANDSTILL_COST * np.maximum(drivers.standstill_m - _LONG_STANDSTILL_M, 0)
    )
