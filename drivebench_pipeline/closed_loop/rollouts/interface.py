"""What every simulator offers. The world's frame is right-handed, and a pose is the centre of a box.

The ego's pedals and steering are the same in every simulator.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from drivebench_pipeline.closed_loop.telemetry import TICK_S
from drivebench_pipeline.domain.geometry import box_corners, boxes_overlap
from drivebench_pipeline.domain.records import AgentClass
from drivebench_pipeline.simulation.ego import DrivenPath

PolicyObservation = dict[str, Any]
"""Plain JSON values, so that it can cross to another process and be altered by code that imports nothing."""
Policy = Callable[[PolicyObservation], Any]

FULL_STEER_RAD = 0.7
FULL_THROTTLE_MPS2 = 4.0
FULL_BRAKE_MPS2 = 8.0
_TOP_SPEED_MPS = 40.0


class Control(NamedTuple):
    """What a policy does for one tick."""

    steer: float
    """From -1, full left, to 1, full right, as in CARLA."""
    throttle: float
    brake: float


class ActorState(NamedTuple):
    """Another road user or an obstacle, at one tick."""

    id: int
    kind: AgentClass
    x_m: float
    y_m: float
    yaw_rad: float
    vx_mps: float
    vy_mps: float
    length_m: float
    width_m: float

    @property
    def is_vehicle(self) -> bool:
        return self.kind not in ("pedestrian", "obstacle")


class Ego(NamedTuple):
    """The driven vehicle, at one tick."""

    x_m: float
    y_m: float
    yaw_rad: float
    speed_mps: float
    length_m: float
    width_m: float
    wheelbase_m: float


class Light(NamedTuple):
    """The next traffic light on the route."""

    along_m: float
    """Where its stop line crosses the route."""
    state: Literal["green", "amber", "red"]


class CameraFrame(NamedTuple):
    """One camera's encoded picture."""

    camera: str
    t_s: float
    media_type: str
    data: bytes


@dataclass(frozen=True)
class Course:
    """The road to drive. Lanes that run the ego's way lie beside the path, and are counted to its left."""

    path: DrivenPath
    finish_m: float
    speed_limit_mps: float
    lanes_left: int = 0
    lanes_right: int = 0
    lane_width_m: float = 3.5


class World(ABC):
    """One run of one route. It only moves things: the referee judges them."""

    course: Course
    ego: Ego
    actors: list[ActorState]
    light: Light | None = None
    n_withdrawn: int = 0
    """Replayed actors that were taken out, since they cannot react to an ego that left its log."""

    @abstractmethod
    def advance(self, control: Control) -> None:
        """Go on by one tick."""

    def frames(self) -> list[CameraFrame]:
        """What the cameras see now."""
        return []


@dataclass(frozen=True)
class Route:
    """A route that can be started any number of times. A simulator is a function that lists these."""

    simulator: str
    """In words, for "Driven in …"."""
    route_id: str
    scenario_type: str
    town: str
    made_from: object
    """Changes whenever `start` would give another world."""
    start: Callable[[], World]


def wheel_angle_rad(control: Control) -> float:
    """Return the front wheels' angle, positive to the left."""
    return -control.steer * FULL_STEER_RAD


def acceleration_mps2(control: Control, speed_mps: float) -> float:
    """Return the acceleration that the pedals give. There is no drag and no reverse gear."""
    asked = control.throttle * FULL_THROTTLE_MPS2 - control.brake * FULL_BRAKE_MPS2
    return min(max(asked, -speed_mps / TICK_S), (_TOP_SPEED_MPS - speed_mps) / TICK_S)


def moved(ego: Ego, control: Control) -> Ego:
    """Move the ego by one tick, as a kinematic bicycle whose centre lies midway between the axles."""
    slip_rad = math.atan(math.tan(wheel_angle_rad(control)) / 2)
    speed_mps = max(ego.speed_mps + acceleration_mps2(control, ego.speed_mps) * TICK_S, 0.0)
    distance_m = (ego.speed_mps + speed_mps) / 2 * TICK_S
    turn_rad = distance_m * math.sin(slip_rad) / (ego.wheelbase_m / 2)
    course_rad = ego.yaw_rad + slip_rad + turn_rad / 2
    return ego._replace(
        x_m=ego.x_m + distance_m * math.cos(course_rad),
        y_m=ego.y_m + distance_m * math.sin(course_rad),
        yaw_rad=ego.yaw_rad + turn_rad,
        speed_mps=speed_mps,
    )


def touches(ego: Ego, actor: ActorState, ahead_m: float = 0.0) -> bool:
    """Whether the actor overlaps the ego, or so many metres straight ahead of it."""
    cos, sin = math.cos(ego.yaw_rad), math.sin(ego.yaw_rad)
    x_m, y_m, length_m = ego.x_m + ahead_m / 2 * cos, ego.y_m + ahead_m / 2 * sin, ego.length_m + ahead_m
    dx_m, dy_m = actor.x_m - x_m, actor.y_m - y_m
    # Nearly everyone is ruled out here, for a fraction of the cost of the full test.
    if 2 * abs(dx_m * cos + dy_m * sin) > length_m + actor.length_m + actor.width_m:
        return False
    across_m = actor.length_m * abs(math.sin(actor.yaw_rad - ego.yaw_rad)) + actor.width_m
    if 2 * abs(dy_m * cos - dx_m * sin) > ego.width_m + across_m:
        return False
    other = box_corners(actor.x_m, actor.y_m, actor.yaw_rad, actor.length_m, actor.width_m)
    return bool(boxes_overlap(box_corners(x_m, y_m, ego.yaw_rad, length_m, ego.width_m), other))
