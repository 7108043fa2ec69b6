"""Synthetic drives as routes. Their scripts last 10 s; then lights turn green and the lane clears."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache, partial

import numpy as np

from drivebench_pipeline.closed_loop.rollouts.interface import Actor, Course, Ego, Frame, Light, Route
from drivebench_pipeline.closed_loop.rollouts.replay import Replay, Scene, Track, axle_of, ego_at
from drivebench_pipeline.domain.geometry import Floats, into_frame
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.simulation.path import Path
from drivebench_pipeline.simulation.synthetic import SCENARIOS, Drive, generate, scenery, sensors, world
from drivebench_pipeline.sources.categories import agent_class

VERSION = 1
"""Raise it when a seed would give another scene."""
_ROUTE_S = 14.0
"""How long a route takes at the speed limit."""
_AFTER_S = np.arange(1, 700) * world.TICK_S
_MOVING_OFF_MPS2 = 1.5
_TRAFFIC_SHARE_OF_LIMIT = 0.85
_AMBER_S = 2.0
_SEEDS_APART = 10_000


def synthetic_routes(count: int | None, seed: int, scenarios: Sequence[str] = ()) -> list[Route]:
    """The scenarios in turn; by default each once."""
    for scenario in scenarios:
        if scenario not in SCENARIOS:
            raise InputError("--scenario", f"{scenario!r} is unknown", suggest(scenario, SCENARIOS))
    scenarios = scenarios or SCENARIOS
    return [
        _route(seed * _SEEDS_APART + number // len(scenarios), scenarios[number % len(scenarios)])
        for number in range(count or len(scenarios))
    ]


def _route(seed: int, scenario: str) -> Route:
    return Route(
        "a replay of synthetic scenes",
        f"synthetic-{seed:04d}-{scenario.replace('_', '-')}",
        scenario.title().replace("_", ""),
        "synthetic",
        VERSION,
        lambda: Replay(_scene(seed, scenario)),
    )


@lru_cache(maxsize=1)
def _scene(seed: int, scenario: str) -> Scene:
    drive = generate(seed, scenario)
    road, limit_mps = drive.road, drive.driver.cruise_mps
    finish_m = limit_mps * _ROUTE_S
    points = road.world_xy(np.arange(0, finish_m + 60, 5.0), 0.0)
    inner_lanes = (road.lanes - 1, 0) if road.drives_on_right else (0, road.lanes - 1)
    course = Course(Path.through(points, road.yaw_rad, None), finish_m, limit_mps, *inner_lanes, world.LANE_M)
    tracks = [
        Track(agent_class(a.body.category), a.body.length_m, a.body.width_m, _poses(a, road, limit_mps))
        for a in drive.actors.values()
    ]
    start = ego_at(points[0], road.yaw_rad, limit_mps)
    return Scene(course, start, tracks, _Cameras(drive).photograph, partial(_light, drive.signal))


def _poses(actor: world.Actor, road: world.Road, limit_mps: float) -> Floats:
    forward_mps, sideways_mps = (np.full_like(_AFTER_S, speeds[-1]) for speeds in actor.velocity_mps)
    is_in_traffic = -world.LANE_M / 2 < actor.across_m[-1] < road.oncoming_lane_m - world.LANE_M / 2
    if is_in_traffic and not (actor.body.is_pedestrian or actor.body.is_bicycle):
        top_mps = max(forward_mps[0], _TRAFFIC_SHARE_OF_LIMIT * limit_mps)
        forward_mps = np.minimum(forward_mps + _MOVING_OFF_MPS2 * _AFTER_S, top_mps)
        sideways_mps *= 0
    along_m, across_m = (
        np.append(scripted, scripted[-1] + np.cumsum(speeds) * world.TICK_S)
        for scripted, speeds in ((actor.along_m, forward_mps), (actor.across_m, sideways_mps))
    )
    across_m = np.clip(across_m, road.near_kerb_m - world.PAVEMENT_M, road.far_kerb_m + world.PAVEMENT_M)
    turned_rad = np.pad(actor.turned_rad, (0, len(_AFTER_S)), mode="edge")
    return np.column_stack([road.world_xy(along_m, across_m), road.heading_rad(along_m, turned_rad)])


def _light(signal: world.Signal | None, t_s: float) -> Light | None:
    if signal is None:
        return None
    if not signal.red_from_s - _AMBER_S <= t_s <= world.TIMES_S[-1]:
        return Light(signal.stop_line_m, "green")
    # One that the script turns red at once stays amber for long enough to stop.
    return Light(signal.stop_line_m, "red" if t_s >= max(signal.red_from_s, _AMBER_S) else "amber")


class _Cameras:
    def __init__(self, drive: Drive) -> None:
        self._drive, self._bodies = drive, [actor.body for actor in drive.actors.values()]
        self._ground = cache(partial(scenery.ground, drive.road, drive.signal))
        self._figure = cache(partial(scenery.figure, is_braking=False))

    def photograph(self, tick: int, ego: Ego, actors: list[Actor]) -> list[Frame]:
        from drivebench_pipeline.simulation.synthetic.cameras import photograph

        t_s, road, eye = round(tick * world.TICK_S, 3), self._drive.road, axle_of(ego)
        things = [(self._figure(self._bodies[a.id]), np.array([a.x_m, a.y_m, a.yaw_rad])) for a in actors]
        if light := _light(self._drive.signal, t_s):
            pole = np.append(
                road.world_xy(light.along_m + 6, road.near_kerb_m), road.heading_rad(light.along_m)
            )
            things.append((scenery.traffic_light(is_red=light.state != "green"), pole))
        things.sort(key=lambda thing: math.dist(thing[1][:2], eye[:2]), reverse=True)
        everything = sum((mesh.placed(pose) for mesh, pose in things), self._ground())
        seen = everything.placed(np.append(into_frame((0, 0), eye[:2], eye[2]), -eye[2]))
        return [Frame(m.channel.lower(), t_s, "image/jpeg", photograph(seen, m)) for m in sensors.CAMERAS]
