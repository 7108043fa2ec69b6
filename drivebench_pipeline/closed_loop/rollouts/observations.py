"""One tick of a world measured against its route, and what a policy is shown of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from drivebench_pipeline.closed_loop.rollouts import interface
from drivebench_pipeline.closed_loop.rollouts.interface import (
    ActorState,
    CameraFrame,
    Course,
    Ego,
    Light,
    PolicyObservation,
    World,
)
from drivebench_pipeline.closed_loop.telemetry import TICK_S
from drivebench_pipeline.domain.geometry import Floats, into_frame

_SENSOR_RANGE_M = 100.0
WAYPOINT_SPACING_M = 2.0
_WAYPOINTS_SHOWN = 31
_LEADER_TICKS = 5
"""How often it is decided who is ahead in the ego's lane, which is the dearest part of a tick."""


@dataclass(frozen=True, slots=True)
class Tick:
    """One tick of a world, measured against its route."""

    step: int
    ego: Ego
    acceleration_mps2: float
    yaw_rate_rps: float
    along_m: float
    left_m: float
    lane: int
    """Counted to the left of the route's own."""
    actors: list[ActorState]
    """Those within range."""
    headway_m: float | None
    """From centre to centre, to the nearest vehicle ahead in the ego's lane."""
    light: Light | None

    @property
    def t_s(self) -> float:
        return round(self.step * TICK_S, 3)


class RouteTracker:
    """Measures a world against its route, from waypoint to waypoint, since a route may cross itself."""

    def __init__(self, world: World) -> None:
        self._world, course = world, world.course
        count = math.ceil(course.finish_m / WAYPOINT_SPACING_M) + _WAYPOINTS_SHOWN
        self.waypoints = course.path.point(np.arange(count + 1) * WAYPOINT_SPACING_M)
        steps = np.diff(self.waypoints, axis=0)
        directions = steps / np.linalg.norm(steps, axis=1, keepdims=True)
        self._segments = np.column_stack([self.waypoints[:-1], directions]).tolist()
        self._segment, self._step, self._earlier = 0, -1, world.ego
        self._leaders: set[int] = set()

    def measure(self) -> Tick:
        """Measure the world as it is now. Call it once for each tick."""
        ego, earlier, course = self._world.ego, self._earlier, self._world.course
        self._step, self._earlier = self._step + 1, ego
        distances_m = [(a, math.hypot(a.x_m - ego.x_m, a.y_m - ego.y_m)) for a in self._world.actors]
        actors = [actor for actor, distance_m in distances_m if distance_m <= _SENSOR_RANGE_M]
        along_m, left_m = self._place(ego)
        # Off the lanes it is the nearest, so that a cut corner is no change of lane.
        lane = min(max(round(left_m / course.lane_width_m), -course.lanes_right), course.lanes_left)
        if self._step % _LEADER_TICKS == 0:
            self._leaders = _ahead_in_lane(course, actors, along_m, lane)
        return Tick(
            step=self._step,
            ego=ego,
            acceleration_mps2=(ego.speed_mps - earlier.speed_mps) / TICK_S,
            yaw_rate_rps=math.remainder(ego.yaw_rad - earlier.yaw_rad, math.tau) / TICK_S,
            along_m=along_m,
            left_m=left_m,
            lane=lane,
            actors=actors,
            headway_m=min((metres for a, metres in distances_m if a.id in self._leaders), default=None),
            light=self._world.light,
        )

    def _place(self, ego: Ego) -> tuple[float, float]:
        """Along the route and to its left, from the nearest segment that can be reached step by step."""
        place = self._against(self._segment, ego)
        for step in (-1, 1):
            while 0 <= (beside := self._segment + step) < len(self._segments):
                if abs((there := self._against(beside, ego))[1]) >= abs(place[1]):
                    break
                self._segment, place = beside, there
        return place

    def _against(self, segment: int, ego: Ego) -> tuple[float, float]:
        x_m, y_m, cos, sin = self._segments[segment]
        forward_m = (ego.x_m - x_m) * cos + (ego.y_m - y_m) * sin
        left_m = (ego.y_m - y_m) * cos - (ego.x_m - x_m) * sin
        within_m = min(max(forward_m, 0), WAYPOINT_SPACING_M)
        distance_m = math.hypot(forward_m - within_m, left_m)
        return segment * WAYPOINT_SPACING_M + within_m, math.copysign(distance_m, left_m)


def observe(course: Course, route: Floats, tick: Tick, frames: Sequence[CameraFrame]) -> PolicyObservation:
    """Make what a policy is shown: the present, in the ego's frame. See docs/closed-loop/simulate.md.

    `route` holds all the waypoints, in the world.
    """
    ego, light = tick.ego, tick.light
    cos, sin = math.cos(ego.yaw_rad), math.sin(ego.yaw_rad)
    first = min(int(tick.along_m / WAYPOINT_SPACING_M), len(route) - _WAYPOINTS_SHOWN)
    waypoints = into_frame(route[first : first + _WAYPOINTS_SHOWN], (ego.x_m, ego.y_m), ego.yaw_rad)
    to_line_m = light.along_m - tick.along_m - ego.length_m / 2 if light else -1
    return {
        "step": tick.step,
        "t_s": tick.t_s,
        "ego": ego._asdict()
        | {
            "acceleration_mps2": tick.acceleration_mps2,
            "yaw_rate_rps": tick.yaw_rate_rps,
            "full_steer_rad": interface.FULL_STEER_RAD,
            "full_throttle_mps2": interface.FULL_THROTTLE_MPS2,
            "full_brake_mps2": interface.FULL_BRAKE_MPS2,
        },
        "actors": [
            {
                "id": actor.id,
                "kind": actor.kind,
                "x_m": (actor.x_m - ego.x_m) * cos + (actor.y_m - ego.y_m) * sin,
                "y_m": (actor.y_m - ego.y_m) * cos - (actor.x_m - ego.x_m) * sin,
                "yaw_rad": math.remainder(actor.yaw_rad - ego.yaw_rad, math.tau),
                "vx_mps": actor.vx_mps * cos + actor.vy_mps * sin,
                "vy_mps": actor.vy_mps * cos - actor.vx_mps * sin,
                "length_m": actor.length_m,
                "width_m": actor.width_m,
            }
            for actor in tick.actors
        ],
        "route": {
            "waypoints": waypoints.tolist(),
            "remaining_m": course.finish_m - tick.along_m,
            "speed_limit_mps": course.speed_limit_mps,
            "lanes_left": course.lanes_left,
            "lanes_right": course.lanes_right,
            "lane_width_m": course.lane_width_m,
        },
        "light": {"distance_m": to_line_m, "state": light.state} if light and to_line_m >= 0 else None,
        "images": [frame._asdict() for frame in frames],
    }


def _ahead_in_lane(course: Course, actors: list[ActorState], along_m: float, lane: int) -> set[int]:
    vehicles = [actor for actor in actors if actor.is_vehicle]
    alongs_m, lefts_m = course.path.locate(np.array([(a.x_m, a.y_m) for a in vehicles]).reshape(-1, 2))
    is_leader = (alongs_m > along_m) & (np.rint(lefts_m / course.lane_width_m) == lane)
    return {actor.id for actor in compress(vehicles, is_leader.tolist())}
