"""Bodies and motions to build scenarios from, and the bystanders that every drive gets."""

import math
import random

import numpy as np
from numpy.typing import ArrayLike

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.simulation.synthetic.world import (
    LANE_M,
    PARKING_M,
    TICK_S,
    TIMES_S,
    Actor,
    Body,
    Road,
)

_SIZES_M = {
    "vehicle.car": (4.5, 1.85, 1.55),
    "vehicle.truck": (6.8, 2.3, 2.9),
    "vehicle.bus.rigid": (11.0, 2.5, 3.2),
    "vehicle.bicycle": (1.75, 0.55, 1.75),
    "human.pedestrian.adult": (0.6, 0.6, 1.75),
}
CATEGORIES = tuple(_SIZES_M)
_PAINTS = (
    (190, 45, 45), (40, 90, 180), (230, 230, 228), (60, 135, 85), (225, 175, 45), (150, 155, 165),
    (125, 70, 150), (220, 115, 45),
)  # fmt: skip


def body(rng: random.Random, category: str) -> Body:
    length_m, width_m, height_m = (round(size * rng.uniform(0.94, 1.06), 3) for size in _SIZES_M[category])
    return Body(category, length_m, width_m, height_m, rng.choice(_PAINTS))


def vehicle(rng: random.Random) -> Body:
    return body(rng, rng.choices(["vehicle.car", "vehicle.truck", "vehicle.bus.rigid"], [6, 2, 1])[0])


def person(rng: random.Random) -> Body:
    return body(rng, "human.pedestrian.adult")


def actor(role: str, shape: Body, along_m: ArrayLike, across_m: ArrayLike, turned_rad: ArrayLike) -> Actor:
    """An actor from constants or per-tick values."""
    along, across, turned = (np.full_like(TIMES_S, values) for values in (along_m, across_m, turned_rad))
    return Actor(role, shape, along, across, turned)


def travelled_m(speed_mps: Floats) -> Floats:
    return np.asarray((np.cumsum(speed_mps) - speed_mps[0]) * TICK_S)


def parked(rng: random.Random, role: str, along_m: float) -> Actor:
    shape = body(rng, rng.choices(["vehicle.car", "vehicle.truck"], [5, 1])[0])
    across_m = -LANE_M / 2 - PARKING_M / 2 - rng.uniform(0.0, 0.15)
    return actor(role, shape, along_m, across_m, rng.uniform(-0.02, 0.02))


def standing(rng: random.Random, road: Road, role: str, along_m: float) -> Actor:
    """Someone at the kerb, facing the road."""
    return actor(role, person(rng), along_m, road.near_kerb_m - rng.uniform(0.4, 0.9), math.pi / 2)


def bystanders(rng: random.Random, road: Road, ego_along_m: Floats) -> list[Actor]:
    """Road users that keep out of the ego's lane, or behind the ego."""
    stretch_m = float(ego_along_m[-1]) + 20
    cast = [_walker(rng, road, rng.uniform(5, stretch_m)) for _ in range(rng.randint(1, 3))]
    cast += [_oncoming(rng, road) for _ in range(rng.randint(1, 2))]
    if road.has_parking:
        cast += [parked(rng, "parked", rng.uniform(5, stretch_m)) for _ in range(rng.randint(1, 3))]
    if rng.random() < 0.4:
        cast.append(_follower(rng, ego_along_m))
    return cast


def _walker(rng: random.Random, road: Road, along_m: float) -> Actor:
    inset_m = rng.uniform(1.2, 2.5)
    across_m = rng.choice([road.near_kerb_m - inset_m, road.far_kerb_m + inset_m])
    speed_mps = rng.choice([-1, 1]) * rng.uniform(1.0, 1.6)
    return actor("walker", person(rng), along_m + speed_mps * TIMES_S, across_m, math.pi * (speed_mps < 0))


def _oncoming(rng: random.Random, road: Road) -> Actor:
    along_m = rng.uniform(30, 110) - rng.uniform(5, 10) * TIMES_S
    return actor("oncoming", vehicle(rng), along_m, road.oncoming_lane_m + rng.uniform(-0.2, 0.2), math.pi)


def _follower(rng: random.Random, ego_along_m: Floats) -> Actor:
    """Repeats the ego's motion a little later."""
    then_s = TIMES_S - rng.uniform(1.0, 1.6)
    before_start_m = np.minimum(then_s, 0) * ego_along_m[1] / TICK_S
    along_m = np.interp(then_s, TIMES_S, ego_along_m) + before_start_m - rng.uniform(6.5, 8.5)
    return actor("follower", body(rng, "vehicle.car"), along_m, rng.uniform(-0.2, 0.2), 0.0)
