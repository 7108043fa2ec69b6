"""A simulator in which the ego drives freely, and everyone else does what they did."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drivebench_pipeline.closed_loop.rollouts import vehicle
from drivebench_pipeline.closed_loop.rollouts.interface import (
    Actor,
    Control,
    Course,
    Ego,
    Frame,
    Light,
    World,
)
from drivebench_pipeline.closed_loop.telemetry import TICK_S
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.records import AgentClass
from drivebench_pipeline.simulation.ego import EGO_FRONT_M, EGO_LENGTH_M, EGO_WIDTH_M

_AXLE_TO_CENTRE_M = EGO_FRONT_M - EGO_LENGTH_M / 2
_TAILGATING_M = 0.3


@dataclass(frozen=True)
class Track:
    kind: AgentClass
    length_m: float
    width_m: float
    poses: Floats
    """x, y and yaw at each tick of the scene; NaN while it is absent. The last pose holds for ever."""


@dataclass(frozen=True, eq=False)
class Scene:
    course: Course
    start: Ego
    tracks: Sequence[Track]
    photograph: Callable[[int, Ego, list[Actor]], list[Frame]]
    """From the tick, the ego and the actors that are present."""
    light: Callable[[float], Light | None] = lambda t_s: None

    @cached_property
    def states(self) -> Floats:
        """x, y, yaw and velocity, by tick and track. Only a track's first velocity looks one tick ahead."""
        if not self.tracks:
            return np.zeros((1, 0, 5))
        poses = np.stack([track.poses for track in self.tracks], axis=1)
        poses = np.concatenate([poses, poses[-1:]])
        steps = np.diff(poses[..., :2], axis=0, prepend=np.nan, append=np.nan) / TICK_S
        velocity = np.nan_to_num(np.where(np.isnan(steps[:-1]), steps[1:], steps[:-1]))
        return np.concatenate([poses, velocity], axis=-1)


def ego_at(axle_xy: Floats, yaw_rad: float, speed_mps: float) -> Ego:
    """Logs give the ego's rear axle."""
    x_m, y_m = (axle_xy + _AXLE_TO_CENTRE_M * np.array([math.cos(yaw_rad), math.sin(yaw_rad)])).tolist()
    return Ego(x_m, y_m, yaw_rad, speed_mps, EGO_LENGTH_M, EGO_WIDTH_M, 2 * _AXLE_TO_CENTRE_M)


def axle_of(ego: Ego) -> Floats:
    """x, y and yaw."""
    cos, sin = math.cos(ego.yaw_rad), math.sin(ego.yaw_rad)
    return np.array([ego.x_m - _AXLE_TO_CENTRE_M * cos, ego.y_m - _AXLE_TO_CENTRE_M * sin, ego.yaw_rad])


class Replay(World):
    def __init__(self, scene: Scene) -> None:
        self._scene, self._tick = scene, 0
        self._seen: set[int] = set()
        self._withdrawn: set[int] = set()
        self.course, self.ego = scene.course, scene.start
        self._place_others()

    def advance(self, control: Control) -> None:
        self._tick += 1
        self.ego = vehicle.moved(self.ego, control)
        self._place_others()

    def frames(self) -> list[Frame]:
        return self._scene.photograph(self._tick, self.ego, self.actors)

    def _place_others(self) -> None:
        scene = self._scene
        states = scene.states[min(self._tick, len(scene.states) - 1)].tolist()
        present = [
            Actor(number, track.kind, x_m, y_m, yaw_rad, vx_mps, vy_mps, track.length_m, track.width_m)
            for number, (track, (x_m, y_m, yaw_rad, vx_mps, vy_mps)) in enumerate(
                zip(scene.tracks, states, strict=True)
            )
            if not math.isnan(x_m) and number not in self._withdrawn
        ]
        self._withdrawn.update(actor.id for actor in present if self._is_artefact(actor))
        self._seen = {actor.id for actor in present}
        self.actors = [actor for actor in present if actor.id not in self._withdrawn]
        self.light, self.n_withdrawn = scene.light(self._tick * TICK_S), len(self._withdrawn)

    def _is_artefact(self, actor: Actor) -> bool:
        """It appears where the ego could not stop for it, or it drives into a slower ego from behind."""
        ego = self.ego
        if actor.id not in self._seen:
            stopping_m = ego.speed_mps**2 / (2 * vehicle.FULL_BRAKE_MPS2) if self._tick else 0.0
            return vehicle.touches(ego, actor, stopping_m)
        cos, sin = math.cos(ego.yaw_rad), math.sin(ego.yaw_rad)
        return (
            actor.vx_mps * cos + actor.vy_mps * sin > ego.speed_mps
            and (actor.x_m - ego.x_m) * cos + (actor.y_m - ego.y_m) * sin < -ego.length_m / 2
            and vehicle.touches(ego._replace(length_m=ego.length_m + 2 * _TAILGATING_M), actor)
        )
