"""Who holds up whom, and who sets off with whom, as far as the log shows it."""

import numpy as np

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.simulation.actions import DriveOn
from drivebench_pipeline.simulation.bodies import Body, Conflict, conflict_of
from drivebench_pipeline.simulation.driver import MAX_BRAKING_MPS2, USUAL_DRIVER, at_step, yield_demands
from drivebench_pipeline.simulation.ego import EGO_FRONT_M, NOW, STANDING_MPS, STEPS, step_of
from drivebench_pipeline.simulation.simulator import NOW_S, Simulator

_QUEUE_GAP_M, _QUEUE_HEADWAY_S = 8.0, 2.0
_LEAST_STEPS = 3
_SLOWING_MPS, _PULLING_AWAY_MPS = 1.5, 0.5
_YIELD_NOTICE_S = 1.5
_SLOWEST_FREE_MPS = 5.0
_UNDER_WAY_MPS = 0.8


def holding_up(simulator: Simulator, name: str) -> list[str]:
    """Name the vehicle that this one queues behind, and whatever bars its way as it slows or stands."""
    vehicle, own = simulator.bodies[name], simulator.conflicts.get(name)
    if own is None or not vehicle.heads_our_way(NOW):
        return []
    speed = vehicle.speed_mps
    yields = (speed < STANDING_MPS) | (np.maximum.accumulate(speed) - speed > _SLOWING_MPS)
    queue, crossing = {}, []
    for other, conflict in simulator.conflicts.items():
        gap_m = conflict.near_m - (vehicle.along_m + vehicle.half_along_m)
        close = (own.until_s == 0) & (gap_m > -0.5) & (gap_m < _QUEUE_GAP_M + _QUEUE_HEADWAY_S * speed)
        if other == name:
            continue
        if simulator.bodies[other].heads_our_way(NOW):
            keeps_up = conflict.speed_mps < speed + _PULLING_AWAY_MPS
            if (follows := close & keeps_up & (conflict.until_s == 0)).sum() >= _LEAST_STEPS:
                queue[other] = float(gap_m[follows].mean())
        elif (close & yields & (conflict.until_s <= _YIELD_NOTICE_S)).sum() >= _LEAST_STEPS:
            crossing.append(other)
    return sorted(queue, key=queue.__getitem__)[:1] + crossing


def knock_on(simulator: Simulator, *removed: str, start_s: float = NOW_S) -> list[DriveOn] | None:
    """How the vehicles that these bodies hold up would drive without them, all down the chain.

    None where the log cannot tell: a vehicle that never moves in it may be waiting for something unseen.
    """
    start, bodies, conflicts = step_of(start_s), simulator.bodies, simulator.conflicts
    changed: dict[str, Conflict | None] = dict.fromkeys(removed)
    wait_is_known = any(bodies[name].is_stop_line for name in removed)
    actions = []
    for name in sorted(conflicts.keys() - changed.keys(), key=lambda n: (-conflicts[n].near_m[NOW], n)):
        vehicle = bodies[name]
        if changed.keys().isdisjoint(holding_up(simulator, name)):
            continue
        if np.isnan(vehicle.along_m[start:]).any() or (vehicle.is_static and not wait_is_known):
            return None
        ahead = [other for other in conflicts if conflicts[other].near_m[NOW] > conflicts[name].near_m[NOW]]
        as_logged = _driven(vehicle, [conflicts[other] for other in ahead], start)
        freed = _driven(vehicle, [c for other in ahead if (c := changed.get(other, conflicts[other]))], start)
        action = DriveOn(name, tuple(np.maximum(freed - as_logged, 0).round(3).tolist()))
        changed[name] = conflict_of(vehicle.moved(action.poses(vehicle, start), start))
        actions.append(action)
    return actions


def _driven(vehicle: Body, ahead: list[Conflict], start: int) -> Floats:
    """Where a usual driver takes the vehicle. Only differences are used, so that its misfit cancels."""
    free_mps = max(vehicle.speed_mps.max(), vehicle.ego.speed_mps.max(), _SLOWEST_FREE_MPS)
    along = np.full(STEPS, vehicle.along_m[start] + vehicle.half_along_m[start] - EGO_FRONT_M)
    speed = vehicle.speed_mps[start]
    for step, dt_s in zip(range(start, STEPS - 1), vehicle.ego.dt_s[start:], strict=True):
        cruise = np.minimum(free_mps - speed, USUAL_DRIVER.accel_mps2)
        demands = [yield_demands(USUAL_DRIVER, at_step(c, step), along[step], speed, cruise) for c in ahead]
        speed = max(speed + max(min([cruise, *demands]), -MAX_BRAKING_MPS2) * dt_s, 0.0)
        along[step + 1] = along[step] + speed * dt_s
    return along


def set_off_together(first: Body, second: Body) -> bool:
    """Whether both stand when the log begins and get under way within a keyframe of each other."""
    onsets = [int((body.speed_mps >= _UNDER_WAY_MPS).argmax()) for body in (first, second)]
    stood = all(
        body.speed_mps[0] < STANDING_MPS and not np.isnan(body.along_m[0]) for body in (first, second)
    )
    return stood and min(onsets) > 0 and abs(onsets[0] - onsets[1]) <= 1
