"""What a simulator offers. The world's frame is right-handed, and a pose is the centre of a box."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from drivebench_pipeline.domain.records import AgentClass
from drivebench_pipeline.simulation.path import Path

Observation = dict[str, Any]
"""Plain JSON values, so that it can cross to another process and be altered by code that imports nothing."""
Policy = Callable[[Observation], Any]


class Control(NamedTuple):
    steer: float
    """From -1, full left, to 1, full right, as in CARLA."""
    throttle: float
    brake: float


class Actor(NamedTuple):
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
    x_m: float
    y_m: float
    yaw_rad: float
    speed_mps: float
    length_m: float
    width_m: float
    wheelbase_m: float


class Light(NamedTuple):
    along_m: float
    """Where its stop line crosses the route."""
    state: Literal["green", "amber", "red"]


class Frame(NamedTuple):
    camera: str
    t_s: float
    media_type: str
    data: bytes


@dataclass(frozen=True)
class Course:
    """The road to drive. Lanes that run the ego's way lie beside the path, and are counted to its left."""

    path: Path
    finish_m: float
    speed_limit_mps: float
    lanes_left: int = 0
    lanes_right: int = 0
    lane_width_m: float = 3.5


class World(ABC):
    """One run of one route. It only moves things: the referee judges them."""

    course: Course
    ego: Ego
    actors: list[Actor]
    light: Light | None = None
    n_withdrawn: int = 0
    """Replayed actors that were taken out, since they cannot react to an ego that left its log."""

    @abstractmethod
    def advance(self, control: Control) -> None:
        """Go on by one tick."""

    def frames(self) -> list[Frame]:
        """What the cameras see now."""
        return []


@dataclass(frozen=True)
class Route:
    """A simulator is a function that lists these."""

    simulator: str
    """In words, for "Driven in …"."""
    route_id: str
    scenario_type: str
    town: str
    made_from: object
    """Changes whenever `start` would give another world."""
    start: Callable[[], World]
