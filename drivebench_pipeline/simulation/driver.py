"""The driver: the open road and each body in the way demand an acceleration, and the lowest demand wins.

Arrays of states end in an axis of drivers, so one call advances many drivers through many scenes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.records import STEP_S
from drivebench_pipeline.simulation.bodies import AHEAD_M, Conflict
from drivebench_pipeline.simulation.ego import EGO_FRONT_M, STEPS, DrivenPath, EgoLog

MAX_ACCEL_MPS2 = 2.0
MAX_BRAKING_MPS2 = 7.0
MAX_LATERAL_MPS2 = 3.0
NO_DEMAND_MPS2 = 99.0

_CRUISE_RESPONSE_S = 1.2
_CRUISE_BRAKING_MPS2 = 2.0
_ALARM_MPS2 = 2.0
_ALARM_GAP_M = 1.0
_ALARM_NOTICE_S = 2.0
_LONGEST_GAP_M, _LONGEST_HEADWAY_S, _COASTING_MPS2 = 6.0, 3.0, 0.7
"""Nobody follows moving traffic from further back than this, nor slows for it before coasting would do."""
_TRAFFIC_MPS = 2.0


class Drivers(NamedTuple):
    """The parameters of several drivers, with one entry per driver."""

    desired_mps: Floats
    accel_mps2: Floats
    lateral_mps2: Floats
    """The sideways acceleration accepted in bends."""
    headway_s: Floats
    standstill_m: Floats
    """The gap left when stopped."""
    braking_mps2: Floats
    """The braking that the driver plans with."""
    response_s: Floats
    """The time taken to close in on the safe speed."""
    anticipation_s: Floats
    """How long before a body enters the path the driver yields to it."""
    patience_s: Floats
    """How long after it has left the driver still does."""


USUAL_DRIVER = Drivers(*np.array([8.0, 1.5, 2.0, 1.2, 2.0, 2.5, 0.8, 2.5, 0.5]))
"""Stands in where there is no log to fit: for other vehicles, and for an ego that never moves."""


def cruise_demand(drivers: Drivers, path: DrivenPath, along_m: Floats, speed_mps: Floats) -> Floats:
    """The acceleration towards the desired speed, or the lower one that the next bend allows."""
    target = np.minimum(drivers.desired_mps, np.sqrt(drivers.lateral_mps2 * path.radius_ahead(along_m)))
    demand = np.maximum((target - speed_mps) / _CRUISE_RESPONSE_S, -_CRUISE_BRAKING_MPS2)
    return np.asarray(np.minimum(demand, drivers.accel_mps2))


def yield_demands(
    drivers: Drivers, conflict: Conflict, along_m: Floats, speed_mps: Floats, cruise_mps2: Floats
) -> Floats:
    """The acceleration towards Krauss's safe speed, from which the driver could stop behind a braking body.

    In a step in which the driver minds the body only part of the time, the rest is spent cruising.
    """
    distance = conflict.near_m - along_m
    room = distance - EGO_FRONT_M - drivers.standstill_m
    slack = drivers.braking_mps2 * drivers.headway_s
    safe = np.sqrt(np.maximum(slack**2 + conflict.speed_mps**2 + 2 * drivers.braking_mps2 * room, 0)) - slack
    spare = distance - EGO_FRONT_M - _LONGEST_GAP_M - _LONGEST_HEADWAY_S * conflict.speed_mps
    coasting = conflict.speed_mps + np.sqrt(2 * _COASTING_MPS2 * np.maximum(spare, 0))
    safe = np.where((spare > 0) & (conflict.speed_mps > _TRAFFIC_MPS), np.maximum(safe, coasting), safe)
    demand = (safe - speed_mps) / drivers.response_s
    unminded_s = np.minimum(conflict.until_s - drivers.anticipation_s, conflict.since_s - drivers.patience_s)
    demand = demand + np.maximum(unminded_s / STEP_S, 0) * np.maximum(cruise_mps2 - demand, 0)
    return np.where((unminded_s < STEP_S) & (distance > AHEAD_M), demand, NO_DEMAND_MPS2)


def alarm_demands(conflict: Conflict, along_m: Floats, speed_mps: Floats) -> Floats:
    """The braking that just avoids a crash, once that is hard. It is the same for every driver."""
    distance = conflict.near_m - along_m
    closing = np.maximum(speed_mps - conflict.speed_mps, 0)
    needed = closing**2 / (2 * np.maximum(distance - EGO_FRONT_M - _ALARM_GAP_M, 0.01))
    alarming = (conflict.until_s <= _ALARM_NOTICE_S) & (distance > AHEAD_M) & (needed > _ALARM_MPS2)
    return np.where(alarming, -needed, NO_DEMAND_MPS2)


def at_step(conflict: Conflict, step: int) -> Conflict:
    """The conflict at one step."""
    return Conflict(*(field[step] for field in conflict))


def roll(ego: EgoLog, start: int, accel: Callable[[int, Floats, Floats], Floats]) -> tuple[Floats, Floats]:
    """Positions and speeds, step first: the log up to `start`, then update the speed and advance by it."""
    along, speed = list(ego.along_m[: start + 1]), list(ego.speed_mps[: start + 1])
    for step, dt_s in zip(range(start, STEPS - 1), ego.dt_s[start:], strict=True):
        speed.append(np.maximum(speed[-1] + accel(step, along[-1], speed[-1]) * dt_s, 0))
        along.append(along[-1] + speed[-1] * dt_s)
    return np.array(np.broadcast_arrays(*along)), np.array(np.broadcast_arrays(*speed))


def drive(drivers: Drivers, ego: EgoLog, conflicts: Conflict, start: int) -> tuple[Floats, Floats]:
    """Roll the drivers forward without residuals. `conflicts` has the axes step, body, 1."""
    soonest_s = np.minimum(
        conflicts.until_s - drivers.anticipation_s.max(), conflicts.since_s - drivers.patience_s.max()
    )
    is_minded = soonest_s[..., 0] < STEP_S  # By any driver. The others demand nothing.

    def accel(step: int, along_m: Floats, speed_mps: Floats) -> Floats:
        demand = cruise_demand(drivers, ego.path, along_m, speed_mps)
        if len(bodies := is_minded[step].nonzero()[0]):
            minded = Conflict(*(field[step].take(bodies, axis=0) for field in conflicts))
            demand = np.minimum(
                demand, yield_demands(drivers, minded, along_m, speed_mps, demand).min(axis=0)
            )
        return np.asarray(np.maximum(demand, -MAX_BRAKING_MPS2))

    return roll(ego, start, accel)
