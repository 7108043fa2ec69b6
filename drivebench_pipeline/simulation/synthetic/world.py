"""The road and what moves on it.

Positions are in road coordinates: `along` the centre of the ego's lane, and `across` it, positive towards the
oncoming traffic. One script thus serves straight and curved roads, and driving on either side.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drivebench_pipeline.domain.geometry import Floats

TICK_S = 0.05
TIMES_S = np.arange(200) * TICK_S
LANE_M = 3.5
PARKING_M = 2.5
PAVEMENT_M = 3.0
EGO_NOSE_M = 3.6
"""From the ego's pose, which is its rear axle, to its front bumper."""
EGO_HALF_WIDTH_M = 0.95

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Road:
    """A straight or evenly curved road."""

    origin_xy: tuple[float, float]
    yaw_rad: float
    curvature_per_m: float
    drives_on_right: bool
    lanes: int
    """In the ego's direction. The ego keeps to the outermost."""
    has_parking: bool

    @property
    def near_kerb_m(self) -> float:
        return -LANE_M / 2 - (PARKING_M if self.has_parking else 0.3)

    @property
    def oncoming_lane_m(self) -> float:
        return self.lanes * LANE_M

    @property
    def far_kerb_m(self) -> float:
        return self.oncoming_lane_m + LANE_M / 2 + 0.3

    def heading_rad(self, along_m: ArrayLike, turned_rad: ArrayLike = 0.0) -> Floats:
        """The world heading of something turned from the road's direction towards the oncoming side."""
        road_rad = self.yaw_rad + self.curvature_per_m * np.asarray(along_m, dtype=float)
        return np.asarray(road_rad + self._leftwards * np.asarray(turned_rad, dtype=float))

    def world_xy(self, along_m: ArrayLike, across_m: ArrayLike) -> Floats:
        """Road coordinates as world coordinates."""
        along = np.asarray(along_m, dtype=float)
        chord = along * np.sinc(self.curvature_per_m * along / (2 * np.pi))
        midway, heading = self.heading_rad(along / 2), self.heading_rad(along)
        left = self._leftwards * np.asarray(across_m, dtype=float)
        x = chord * np.cos(midway) - left * np.sin(heading)
        y = chord * np.sin(midway) + left * np.cos(heading)
        return np.asarray(np.stack([x, y], axis=-1) + self.origin_xy)

    @property
    def _leftwards(self) -> float:
        return 1.0 if self.drives_on_right else -1.0


@dataclass(frozen=True)
class ActorShape:
    """A road user's category, size and colour."""

    category: str
    length_m: float
    width_m: float
    height_m: float
    colour: Colour

    @property
    def is_pedestrian(self) -> bool:
        return self.category.startswith("human")

    @property
    def is_bicycle(self) -> bool:
        return self.category == "vehicle.bicycle"


@dataclass(frozen=True, eq=False)
class ScriptedActor:
    """A road user that follows its script whatever the ego does. Arrays hold one value per tick."""

    role: str
    body: ActorShape
    along_m: Floats
    across_m: Floats
    turned_rad: Floats

    @cached_property
    def velocity_mps(self) -> tuple[Floats, Floats]:
        """Along and across the road."""
        return np.gradient(self.along_m, TICK_S), np.gradient(self.across_m, TICK_S)

    @cached_property
    def reach_m(self) -> tuple[Floats, Floats]:
        """How far it extends from its centre, along and across the road."""
        cos, sin = np.abs(np.cos(self.turned_rad)), np.abs(np.sin(self.turned_rad))
        length, width = self.body.length_m / 2, self.body.width_m / 2
        return length * cos + width * sin, length * sin + width * cos

    def touches(self, other: "ScriptedActor", clearance_m: float) -> bool:
        """Whether the two ever come within this distance of each other."""
        along = np.abs(self.along_m - other.along_m) - self.reach_m[0] - other.reach_m[0]
        across = np.abs(self.across_m - other.across_m) - self.reach_m[1] - other.reach_m[1]
        return bool((np.maximum(along, across) < clearance_m).any())


@dataclass(frozen=True)
class TrafficLight:
    """One lane's traffic light. The cameras show it, but as in real logs an annotation may not."""

    stop_line_m: float
    red_from_s: float
    green_from_s: float = np.inf
    across_m: float = 0.0
    """The centre of its lane."""
    is_logged: bool = False

    def is_red(self, t_s: ArrayLike) -> NDArray[np.bool_]:
        """Whether it is red at these times."""
        return np.asarray((self.red_from_s <= np.asarray(t_s)) & (np.asarray(t_s) < self.green_from_s))
