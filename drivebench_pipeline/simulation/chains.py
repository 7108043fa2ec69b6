"""Which bodies hold up a vehicle ahead of the ego, as far as the log shows it."""

import numpy as np

from drivebench_pipeline.simulation.ego import NOW, STANDING_MPS
from drivebench_pipeline.simulation.simulator import Simulator

_QUEUE_GAP_M, _QUEUE_HEADWAY_S = 8.0, 2.0
_LEAST_STEPS = 3
_SLOWING_MPS = 1.5
_YIELD_NOTICE_S = 1.5


def holding_up(simulator: Simulator, name: str) -> list[str]:
    """The vehicle that this one queues behind, and whatever crosses close before it as it slows or stands."""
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
            if (follows := close & (conflict.until_s == 0)).sum() >= _LEAST_STEPS:
                queue[other] = float(gap_m[follows].mean())
        elif (close & yields & (conflict.until_s <= _YIELD_NOTICE_S)).sum() >= _LEAST_STEPS:
            crossing.append(other)
    return sorted(queue, key=queue.__getitem__)[:1] + crossing
