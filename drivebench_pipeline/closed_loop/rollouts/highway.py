"""highway-env behind our interface. Its y axis points to the right of travel, so everything is mirrored."""

from itertools import pairwise
from typing import Any

import numpy as np
from highway_env.envs.highway_env import HighwayEnv
from highway_env.envs.intersection_env import IntersectionEnv
from highway_env.envs.merge_env import MergeEnv
from highway_env.vehicle.behavior import IDMVehicle

from drivebench_pipeline.closed_loop.rollouts import interface
from drivebench_pipeline.closed_loop.rollouts.interface import ActorState, Control, Course, Ego, World
from drivebench_pipeline.closed_loop.telemetry import TICK_S
from drivebench_pipeline.simulation.ego import DrivenPath

_DECISION_TICKS = 2
"""The traffic decides at 10 Hz, which nearly halves the time taken."""
_JUNCTION_EXIT_M = 30.0


class JunctionVehicle(IDMVehicle):  # type: ignore[misc]
    """A class for the intersection's traffic, whose attributes it sets. They would leak into later routes."""


class _Merge(MergeEnv):  # type: ignore[misc]
    def _rewards(self, action: object) -> dict[str, float]:
        """Its own fails on continuous actions, and no reward is used here."""
        return {}


_SCENES: dict[str, tuple[Any, dict[str, object]]] = {
    "highway": (HighwayEnv, {"lanes_count": 3, "vehicles_count": 16, "vehicles_density": 2}),
    "merge": (_Merge, {}),
    "intersection": (IntersectionEnv, {"other_vehicles_type": f"{__name__}.{JunctionVehicle.__name__}"}),
}
_STRAIGHT_ROUTES_M = {"highway": 600.0, "merge": 400.0}


class Highway(World):
    """A world in highway-env. The environment sets the scene, and its road is then stepped directly."""

    def __init__(self, scenario: str, seed: int) -> None:
        kind, config = _SCENES[scenario]
        environment = kind({"action": {"type": "ContinuousAction"}, **config})
        environment.reset(seed=seed)
        self._road, self._car, self._tick = environment.road, environment.vehicle, 0
        self._car.collidable = False  # It would be stopped for good, and the protocol may let it go on.
        self._others = [
            other for other in (*self._road.vehicles, *self._road.objects) if other is not self._car
        ]
        if scenario in _STRAIGHT_ROUTES_M:
            self.course = self._straight_on(_STRAIGHT_ROUTES_M[scenario])
        else:
            self.course = self._through_junction(f"o{1 + seed % 3}")
        self._look()

    def advance(self, control: Control) -> None:
        if self._tick % _DECISION_TICKS == 0:
            self._road.act()
        acceleration = interface.acceleration_mps2(control, self._car.speed)
        self._car.act({"steering": -interface.wheel_angle_rad(control), "acceleration": acceleration})
        self._road.step(TICK_S)
        self._tick += 1
        self._look()

    def _look(self) -> None:
        car = self._car
        self.ego = Ego(*_pose(car), max(float(car.speed), 0.0), car.LENGTH, car.WIDTH, car.LENGTH)
        self.actors = [
            ActorState(
                number,
                "car" if isinstance(other, IDMVehicle) else "obstacle",
                *_pose(other),
                float(other.velocity[0]),
                -float(other.velocity[1]),
                other.LENGTH,
                other.WIDTH,
            )
            for number, other in enumerate(self._others)
        ]

    def _straight_on(self, length_m: float) -> Course:
        x_m, y_m, _ = _pose(self._car)
        path = DrivenPath.through(np.array([[x_m, y_m], [x_m + length_m, y_m]]), 0.0, 0.0)
        lane, from_left = self._car.lane, int(self._car.lane_index[2])
        to_right = len(self._road.network.all_side_lanes(self._car.lane_index)) - 1 - from_left
        return Course(path, length_m, float(lane.speed_limit), from_left, to_right, float(lane.width))

    def _through_junction(self, exit_node: str) -> Course:
        network, first = self._road.network, self._car.lane
        nodes = network.shortest_path(self._car.lane_index[1], exit_node)
        turn, last = (network.get_lane((*pair, 0)) for pair in pairwise(nodes))
        stretches = (
            (first, first.local_coordinates(self._car.position)[0], first.length),
            (turn, 0, turn.length),
            (last, 0, _JUNCTION_EXIT_M),
        )
        points = [
            lane.position(along, 0) for lane, start, end in stretches for along in np.arange(start, end, 2.0)
        ]
        path = DrivenPath.through(np.array(points) * [1, -1], _pose(self._car)[2], None)
        return Course(path, path.driven_m, float(first.speed_limit), lane_width_m=float(first.width))


def _pose(thing: Any) -> tuple[float, float, float]:
    return float(thing.position[0]), -float(thing.position[1]), -float(thing.heading)
