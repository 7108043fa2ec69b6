"""What happens in a drive. A script only sets the scene: what causes what is measured afterwards."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from drivebench_pipeline.simulation.synthetic import cast
from drivebench_pipeline.simulation.synthetic.controller import Controller
from drivebench_pipeline.simulation.synthetic.world import (
    EGO_NOSE_M,
    LANE_M,
    TICK_S,
    TIMES_S,
    Actor,
    Body,
    Road,
    Signal,
)


@dataclass(frozen=True)
class Script:
    road: Road
    actors: list[Actor]
    signal: Signal | None = None


def _braking_lead(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    lead = cast.vehicle(rng)
    start_mps = driver.cruise_mps * rng.uniform(0.85, 1.0)
    braking_s = np.maximum(TIMES_S - moment_s + rng.uniform(0.3, 1.5), 0)
    slowest_mps = rng.choice([0.0, start_mps * rng.uniform(0.2, 0.5)])
    speed_mps = np.maximum(start_mps - rng.uniform(1.5, 3.0) * braking_s, slowest_mps)
    gap_m = driver.standstill_gap_m + driver.cruise_mps * driver.time_gap_s + rng.uniform(1, 5)
    along_m = EGO_NOSE_M + gap_m + lead.length_m / 2 + cast.travelled_m(speed_mps)
    return Script(road, [cast.actor("lead", lead, along_m, rng.uniform(-0.3, 0.3), 0.0)])


def _crossing_pedestrian(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    along_m, midway_s, pace_mps = _crossing(rng, driver, moment_s)
    pace_mps *= rng.choice([-1, 1])
    return Script(road, [_crosser(road, cast.person(rng), along_m, midway_s, pace_mps)])


def _redundant_causes(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    """Two people cross at once from opposite sides, so that either would stop the ego."""
    road = replace(road, has_parking=True)
    along_m, midway_s, pace_mps = _crossing(rng, driver, moment_s)
    pace_mps *= rng.choice([-1, 1])
    first, second = cast.person(rng), rng.choice([cast.person(rng), cast.body(rng, "vehicle.bicycle")])
    beside_m = along_m + (first.width_m + second.width_m) / 2
    return Script(
        road,
        [
            _crosser(road, first, along_m, midway_s, pace_mps),
            _crosser(road, second, beside_m, midway_s, -pace_mps),
        ],
    )


def _cut_in(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    shape = cast.vehicle(rng)
    speed_mps = driver.cruise_mps * rng.uniform(0.55, 0.8)
    start_s, duration_s = moment_s - rng.uniform(0.7, 1.5), rng.uniform(2.8, 3.8)
    gap_m = rng.uniform(6, 10) + (driver.cruise_mps - speed_mps)
    at_moment_m = driver.cruise_mps * moment_s + EGO_NOSE_M + gap_m + shape.length_m / 2
    across_m = LANE_M * (1 + np.cos(np.pi * np.clip((TIMES_S - start_s) / duration_s, 0, 1))) / 2
    turned_rad = np.arctan2(np.gradient(across_m, TICK_S), speed_mps)
    along_m = at_moment_m + speed_mps * (TIMES_S - moment_s)
    return Script(replace(road, lanes=2), [cast.actor("cutting_in", shape, along_m, across_m, turned_rad)])


def _kerb_pedestrian(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    road = replace(road, has_parking=False)
    along_m = driver.cruise_mps * moment_s + rng.uniform(14, 23)
    return Script(road, [cast.standing(rng, road, "on_kerb", along_m)])


def _parked_car(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    along_m = driver.cruise_mps * moment_s + rng.uniform(14, 26)
    return Script(replace(road, has_parking=True), [cast.parked(rng, "parked_ahead", along_m)])


def _unexplained_stop(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    """A red light stops the ego right beside someone who could be blamed for it."""
    line_m = driver.cruise_mps * moment_s + _braking_room_m(rng, driver)
    waiting = cast.standing(rng, road, "on_kerb", line_m + rng.uniform(0.5, 3))
    return Script(road, [waiting], Signal(line_m, red_from_s=moment_s - rng.uniform(1.0, 1.5)))


def _braking_room_m(rng: random.Random, driver: Controller) -> float:
    """How far ahead of an ego that kept its speed something must be for a firm but ordinary stop."""
    return EGO_NOSE_M + 3 + driver.cruise_mps * rng.uniform(1.2, 1.7)


def _crossing(rng: random.Random, driver: Controller, moment_s: float) -> tuple[float, float, float]:
    """Where people cross, when they are in the middle of the ego's lane, and how fast they walk."""
    along_m = driver.cruise_mps * moment_s + _braking_room_m(rng, driver)
    return along_m, moment_s + rng.uniform(0.6, 1.8), rng.uniform(1.0, 1.5)


def _crosser(road: Road, shape: Body, along_m: float, midway_s: float, pace_mps: float) -> Actor:
    across_m = np.clip(pace_mps * (TIMES_S - midway_s), road.near_kerb_m - 2.0, road.far_kerb_m + 2.0)
    return cast.actor("crossing", shape, along_m, across_m, math.copysign(math.pi / 2, pace_mps))


SCRIPTS: dict[str, Callable[[random.Random, Road, Controller, float], Script]] = {
    "braking_lead": _braking_lead,
    "crossing_pedestrian": _crossing_pedestrian,
    "cut_in": _cut_in,
    "redundant_causes": _redundant_causes,
    "kerb_pedestrian": _kerb_pedestrian,
    "parked_car": _parked_car,
    "unexplained_stop": _unexplained_stop,
}
SCENARIOS = tuple(SCRIPTS)
