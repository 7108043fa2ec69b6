"""What happens in a drive. A script only sets the scene: what causes what is measured afterwards."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.simulation.synthetic.controller import PASSED, Controller, signal_hazard
from drivebench_pipeline.simulation.synthetic.world import (
    EGO_NOSE_M,
    LANE_M,
    PARKING_M,
    TICK_S,
    TIMES_S,
    ActorShape,
    Road,
    ScriptedActor,
    TrafficLight,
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


def body(rng: random.Random, category: str) -> ActorShape:
    """Draw a size and colour for a category."""
    length_m, width_m, height_m = (round(size * rng.uniform(0.94, 1.06), 3) for size in _SIZES_M[category])
    return ActorShape(category, length_m, width_m, height_m, rng.choice(_PAINTS))


def vehicle(rng: random.Random) -> ActorShape:
    """Draw a car, truck or bus."""
    return body(rng, rng.choices(["vehicle.car", "vehicle.truck", "vehicle.bus.rigid"], [6, 2, 1])[0])


def pedestrian(rng: random.Random) -> ActorShape:
    """Draw an adult."""
    return body(rng, "human.pedestrian.adult")


def actor(
    role: str, shape: ActorShape, along_m: ArrayLike, across_m: ArrayLike, turned_rad: ArrayLike
) -> ScriptedActor:
    """An actor from constants or per-tick values."""
    along, across, turned = (np.full_like(TIMES_S, values) for values in (along_m, across_m, turned_rad))
    return ScriptedActor(role, shape, along, across, turned)


def travelled_m(speed_mps: Floats) -> Floats:
    """The distance covered by each tick."""
    return np.asarray((np.cumsum(speed_mps) - speed_mps[0]) * TICK_S)


def parked(rng: random.Random, role: str, along_m: float) -> ScriptedActor:
    """A vehicle in the parking lane."""
    shape = body(rng, rng.choices(["vehicle.car", "vehicle.truck"], [5, 1])[0])
    across_m = -LANE_M / 2 - PARKING_M / 2 - rng.uniform(0.0, 0.15)
    return actor(role, shape, along_m, across_m, rng.uniform(-0.02, 0.02))


def standing(rng: random.Random, road: Road, role: str, along_m: float) -> ScriptedActor:
    """Someone at the kerb, facing the road."""
    return actor(role, pedestrian(rng), along_m, road.near_kerb_m - rng.uniform(0.4, 0.9), math.pi / 2)


def bystanders(rng: random.Random, road: Road, ego_along_m: Floats) -> list[ScriptedActor]:
    """Road users that keep out of the ego's lane, or behind the ego."""
    stretch_m = float(ego_along_m[-1]) + 20
    cast = [_walker(rng, road, rng.uniform(5, stretch_m)) for _ in range(rng.randint(1, 3))]
    cast += [_oncoming(rng, road) for _ in range(rng.randint(1, 2))]
    if road.has_parking:
        cast += [parked(rng, "parked", rng.uniform(5, stretch_m)) for _ in range(rng.randint(1, 3))]
    if rng.random() < 0.4:
        cast.append(_follower(rng, ego_along_m))
    return cast


def _walker(rng: random.Random, road: Road, along_m: float) -> ScriptedActor:
    inset_m = rng.uniform(1.2, 2.5)
    across_m = rng.choice([road.near_kerb_m - inset_m, road.far_kerb_m + inset_m])
    speed_mps = rng.choice([-1, 1]) * rng.uniform(1.0, 1.6)
    return actor(
        "walker", pedestrian(rng), along_m + speed_mps * TIMES_S, across_m, math.pi * (speed_mps < 0)
    )


def _oncoming(rng: random.Random, road: Road) -> ScriptedActor:
    along_m = rng.uniform(30, 110) - rng.uniform(5, 10) * TIMES_S
    return actor("oncoming", vehicle(rng), along_m, road.oncoming_lane_m + rng.uniform(-0.2, 0.2), math.pi)


def _follower(rng: random.Random, ego_along_m: Floats) -> ScriptedActor:
    """Repeats the ego's motion a little later."""
    then_s = TIMES_S - rng.uniform(1.0, 1.6)
    before_start_m = np.minimum(then_s, 0) * ego_along_m[1] / TICK_S
    along_m = np.interp(then_s, TIMES_S, ego_along_m) + before_start_m - rng.uniform(6.5, 8.5)
    return actor("follower", body(rng, "vehicle.car"), along_m, rng.uniform(-0.2, 0.2), 0.0)


@dataclass(frozen=True)
class Script:
    """The road, actors and light that a scenario sets up."""

    road: Road
    actors: list[ScriptedActor]
    signal: TrafficLight | None = None
    next_signal: TrafficLight | None = None
    """The light of the next lane, which the ego need not heed."""


def _braking_lead(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    lead = vehicle(rng)
    start_mps = driver.cruise_mps * rng.uniform(0.85, 1.0)
    braking_s = np.maximum(TIMES_S - moment_s + rng.uniform(0.3, 1.5), 0)
    slowest_mps = rng.choice([0.0, start_mps * rng.uniform(0.2, 0.5)])
    speed_mps = np.maximum(start_mps - rng.uniform(1.5, 3.0) * braking_s, slowest_mps)
    gap_m = driver.standstill_gap_m + driver.cruise_mps * driver.time_gap_s + rng.uniform(1, 5)
    along_m = EGO_NOSE_M + gap_m + lead.length_m / 2 + travelled_m(speed_mps)
    return Script(road, [actor("lead", lead, along_m, rng.uniform(-0.3, 0.3), 0.0)])


def _crossing_pedestrian(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    along_m, midway_s, pace_mps = _crossing(rng, driver, moment_s)
    pace_mps *= rng.choice([-1, 1])
    return Script(road, [_crosser(road, pedestrian(rng), along_m, midway_s, pace_mps)])


def _redundant_causes(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    """Two people cross at once from opposite sides, so that either would stop the ego."""
    road = replace(road, has_parking=True)
    along_m, midway_s, pace_mps = _crossing(rng, driver, moment_s)
    pace_mps *= rng.choice([-1, 1])
    first, second = pedestrian(rng), rng.choice([pedestrian(rng), body(rng, "vehicle.bicycle")])
    beside_m = along_m + (first.width_m + second.width_m) / 2
    return Script(
        road,
        [
            _crosser(road, first, along_m, midway_s, pace_mps),
            _crosser(road, second, beside_m, midway_s, -pace_mps),
        ],
    )


def _cut_in(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    shape = vehicle(rng)
    speed_mps = driver.cruise_mps * rng.uniform(0.55, 0.8)
    start_s, duration_s = moment_s - rng.uniform(0.7, 1.5), rng.uniform(2.8, 3.8)
    gap_m = rng.uniform(6, 10) + (driver.cruise_mps - speed_mps)
    at_moment_m = driver.cruise_mps * moment_s + EGO_NOSE_M + gap_m + shape.length_m / 2
    across_m = _lane_change_m(start_s, duration_s)
    turned_rad = np.arctan2(np.gradient(across_m, TICK_S), speed_mps)
    along_m = at_moment_m + speed_mps * (TIMES_S - moment_s)
    return Script(replace(road, lanes=2), [actor("cutting_in", shape, along_m, across_m, turned_rad)])


def _kerb_pedestrian(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    road = replace(road, has_parking=False)
    along_m = driver.cruise_mps * moment_s + rng.uniform(14, 23)
    return Script(road, [standing(rng, road, "on_kerb", along_m)])


def _parked_car(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    along_m = driver.cruise_mps * moment_s + rng.uniform(14, 26)
    return Script(replace(road, has_parking=True), [parked(rng, "parked_ahead", along_m)])


def _unexplained_stop(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    """A red light stops the ego right beside someone who could be blamed for it."""
    line_m = driver.cruise_mps * moment_s + _braking_room_m(rng, driver)
    waiting = standing(rng, road, "on_kerb", line_m + rng.uniform(0.5, 3))
    return Script(road, [waiting], TrafficLight(line_m, red_from_s=moment_s - rng.uniform(1.0, 1.5)))


def _yielding_lead(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    """A chain: someone crosses, the car ahead gives way, and the ego has to slow behind it."""
    shape, pace_mps = body(rng, "vehicle.car"), rng.uniform(0.9, 1.2) * rng.choice([-1, 1])
    own, start_m = _lead_driver(rng, driver), _following_m(rng, driver) + shape.length_m
    along_m = start_m + own.cruise_mps * (moment_s + rng.uniform(-0.2, 0.1)) + 2.5
    person = _crosser(road, pedestrian(rng), along_m, moment_s + rng.uniform(2.3, 2.8), pace_mps)
    return Script(road, [person, _lead(own, shape, start_m, person, np.zeros_like(TIMES_S))])


def _blocked_lane(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    """Confounding: a stopped truck holds up the car ahead until that pulls out, and then the ego itself."""
    shape, truck = body(rng, "vehicle.car"), body(rng, "vehicle.truck")
    own, start_m = _lead_driver(rng, driver), _following_m(rng, driver) + shape.length_m
    rear_m = start_m + own.cruise_mps * moment_s + rng.uniform(1.5, 2.5)
    blocker = actor("blocking", truck, rear_m + truck.length_m / 2, rng.uniform(-1.5, -1.25), 0.0)
    across_m = LANE_M - 0.9 * _lane_change_m(moment_s - rng.uniform(0.8, 1.1), rng.uniform(2.6, 3.0))
    lead = _lead(own, shape, start_m, blocker, across_m)
    return Script(replace(road, lanes=2), [blocker, lead])


def _shielded_car(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    """A car stands in the lane beyond a crossing, and would stop the ego if the pedestrian did not."""
    along_m = driver.cruise_mps * moment_s + _braking_room_m(rng, driver) - 3
    pace_mps, shape = rng.uniform(0.9, 1.1) * rng.choice([-1, 1]), body(rng, "vehicle.car")
    person = _crosser(road, pedestrian(rng), along_m, moment_s + rng.uniform(2.0, 2.6), pace_mps)
    car_m = along_m + rng.uniform(5.0, 6.5) + shape.length_m / 2
    return Script(road, [person, actor("standing", shape, car_m, rng.uniform(-0.3, 0.3), 0.0)])


def _walk_signal(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    """A hidden shared cause: two people step off opposite kerbs at the same cue."""
    road = replace(road, lanes=1, has_parking=False)
    along_m = driver.cruise_mps * moment_s + _braking_room_m(rng, driver)
    walked_m = rng.uniform(1.2, 1.5) * np.maximum(TIMES_S - moment_s + rng.uniform(0.5, 0.9), 0)
    near_m = np.minimum(road.near_kerb_m - 2.8 + walked_m, road.far_kerb_m + 2)
    far_m = np.maximum(road.far_kerb_m - walked_m, road.near_kerb_m - 2)
    first, second = pedestrian(rng), pedestrian(rng)
    people = [
        actor("crossing", first, along_m, near_m, math.pi / 2),
        actor("crossing", second, along_m + (first.width_m + second.width_m) / 2, far_m, -math.pi / 2),
    ]
    return Script(road, people)


def _red_light(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    """A logged light turns red, with someone on the kerb beside it."""
    script = _unexplained_stop(rng, road, driver, moment_s)
    assert script.signal
    light = replace(script.signal, stop_line_m=script.signal.stop_line_m + rng.uniform(2, 8))
    return _signalled(rng, road, script.actors, light)


def _green_light(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    """A logged light is green, or turns green as the ego comes up to it."""
    line_m = driver.cruise_mps * moment_s + _braking_room_m(rng, driver) + rng.uniform(0, 8)
    light = TrafficLight(line_m, 0.0, green_from_s=rng.choice([0.0, moment_s - rng.uniform(0.2, 1.2)]))
    return _signalled(rng, road, [standing(rng, road, "on_kerb", line_m + rng.uniform(0.5, 3))], light)


def _queue_at_light(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    """A chain: a logged red light stops the car ahead, and that stops the ego."""
    shape, own = body(rng, "vehicle.car"), _lead_driver(rng, driver)
    front_m = _following_m(rng, driver) + shape.length_m
    light = TrafficLight(front_m + own.cruise_mps * (moment_s + rng.uniform(1.0, 2.0)), red_from_s=0.0)
    hazard = signal_hazard(replace(light, stop_line_m=light.stop_line_m - front_m + EGO_NOSE_M))
    along_m = front_m - shape.length_m / 2 + np.array(own.drive([hazard]).along_m)
    return _signalled(rng, road, [actor("lead", shape, along_m, rng.uniform(-0.2, 0.2), 0.0)], light)


def _wait_at_crossing(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    """The ego waits at a mapped stop line, for a light that is not logged, while someone crosses."""
    light = TrafficLight(EGO_NOSE_M + driver.standstill_gap_m + rng.uniform(6, 8), red_from_s=0.0)
    along_m, pace_mps = light.stop_line_m + rng.uniform(1, 2), rng.uniform(1.0, 1.4) * rng.choice([-1, 1])
    return Script(road, [_crosser(road, pedestrian(rng), along_m, rng.uniform(6, 7), pace_mps)], light)


def _swerve(rng: random.Random, road: Road, driver: Controller, moment_s: float) -> Script:
    """A standing vehicle reaches into the ego's lane, and the ego steers round it."""
    shape = body(rng, rng.choice(["vehicle.car", "vehicle.truck"]))
    along_m = driver.cruise_mps * (moment_s + rng.uniform(1.0, 2.5)) + EGO_NOSE_M + shape.length_m / 2 + 4
    protruding = actor(PASSED, shape, along_m, rng.uniform(-0.7, 0.1) - shape.width_m / 2, 0.0)
    return Script(replace(road, lanes=2, has_parking=True), [protruding])


def _signalled(rng: random.Random, road: Road, actors: list[ScriptedActor], light: TrafficLight) -> Script:
    """Log a light, and give the next lane one that mostly shows the same."""
    light = replace(light, is_logged=True)
    other = replace(light, across_m=LANE_M)
    if rng.random() < 0.3:
        other = replace(other, red_from_s=rng.choice([0.0, np.inf]), green_from_s=np.inf)
    return Script(replace(road, lanes=2), actors, light, other)


def _lead_driver(rng: random.Random, driver: Controller) -> Controller:
    cruise_mps = driver.cruise_mps * rng.uniform(0.8, 0.92)
    return replace(Controller.drawn(rng), cruise_mps=cruise_mps, standstill_gap_m=1.5, time_gap_s=1.0)


def _lead(
    own: Controller, shape: ActorShape, front_m: float, heeded: ScriptedActor, across_m: Floats
) -> ScriptedActor:
    """A car with a driver of its own, who gives way to one road user."""
    shift_m = front_m - EGO_NOSE_M
    seen = replace(heeded, along_m=heeded.along_m - shift_m, across_m=heeded.across_m - across_m)
    run = own.drive([own.hazard(seen)])
    turned_rad = np.arctan2(np.gradient(across_m, TICK_S), np.maximum(run.speed_mps, 4.0))
    return actor("lead", shape, front_m - shape.length_m / 2 + np.array(run.along_m), across_m, turned_rad)


def _following_m(rng: random.Random, driver: Controller) -> float:
    """From the ego's pose to the rear of a lead that it follows."""
    return EGO_NOSE_M + driver.standstill_gap_m + driver.cruise_mps * driver.time_gap_s + rng.uniform(0, 1.5)


def _lane_change_m(start_s: float, duration_s: float) -> Floats:
    """From one lane's width to none."""
    return np.asarray(LANE_M * (1 + np.cos(np.pi * np.clip((TIMES_S - start_s) / duration_s, 0, 1))) / 2)


def _braking_room_m(rng: random.Random, driver: Controller) -> float:
    """How far ahead of an ego that kept its speed something must be for a firm but ordinary stop."""
    return EGO_NOSE_M + 3 + driver.cruise_mps * rng.uniform(1.2, 1.7)


def _crossing(rng: random.Random, driver: Controller, moment_s: float) -> tuple[float, float, float]:
    """Where people cross, when they are in the middle of the ego's lane, and how fast they walk."""
    along_m = driver.cruise_mps * moment_s + _braking_room_m(rng, driver)
    return along_m, moment_s + rng.uniform(0.6, 1.8), rng.uniform(1.0, 1.5)


def _crosser(
    road: Road, shape: ActorShape, along_m: float, midway_s: float, pace_mps: float
) -> ScriptedActor:
    across_m = np.clip(pace_mps * (TIMES_S - midway_s), road.near_kerb_m - 2.0, road.far_kerb_m + 2.0)
    return actor("crossing", shape, along_m, across_m, math.copysign(math.pi / 2, pace_mps))


SCRIPTS: dict[str, Callable[[random.Random, Road, Controller, float], Script]] = {
    "braking_lead": _braking_lead,
    "crossing_pedestrian": _crossing_pedestrian,
    "cut_in": _cut_in,
    "redundant_causes": _redundant_causes,
    "kerb_pedestrian": _kerb_pedestrian,
    "parked_car": _parked_car,
    "unexplained_stop": _unexplained_stop,
    "yielding_lead": _yielding_lead,
    "blocked_lane": _blocked_lane,
    "shielded_car": _shielded_car,
    "walk_signal": _walk_signal,
    "red_light": _red_light,
    "green_light": _green_light,
    "queue_at_light": _queue_at_light,
    "wait_at_crossing": _wait_at_crossing,
    "swerve": _swerve,
}
LINKED = ("yielding_lead", "blocked_lane", "walk_signal")
"""The first actor of these holds up the second, or shares a hidden cause with it."""
IN_SLOW_TRAFFIC = ("yielding_lead", "blocked_lane", "shielded_car", "walk_signal", "wait_at_crossing")
"""At speed, the far end of these would lie beyond the range within which a road user is an agent."""
MAPPED_SCENARIOS = ("red_light", "green_light", "queue_at_light", "wait_at_crossing", "swerve")
"""These need signals or lanes, which the nuScenes format cannot hold, and are written as tables of tracks."""
SCENARIOS = tuple(name for name in SCRIPTS if name not in MAPPED_SCENARIOS)
