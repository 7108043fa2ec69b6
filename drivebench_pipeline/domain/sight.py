"""What a person could make out in the cameras at T=0."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from drivebench_pipeline.domain.geometry import into_frame
from drivebench_pipeline.domain.observations import ObservedAgent
from drivebench_pipeline.domain.records import Agent, BackgroundTrack

_CLEAR_VISIBILITY = 0.6
_CLEAR_WITHIN_M = {"vehicle": 35.0, "person": 28.0, "small and parked": 15.0}
SMALL_TRAILER_M = 5.0
"""Shorter ones are mobile signs and generators, which nobody would look for under that name."""
_CLEAR_SHARE_OFF_AXIS = 0.6
"""People look ahead, and the rear camera shows things smaller."""
AHEAD_DEG, BEHIND_DEG = 50, 120
_CAMERAS_AHEAD_M = 1.6
_REACHES_INTO_VIEW_M = 12.0
"""Something this close may show in a frame that does not hold its centre."""
_UNLABELLED_FOR_S = 1.5
"""Annotations start late and end early, so whatever has one this close to T=0 may be in view."""
_SIGHT_LINE_POINTS = 100
STILL_MPS, MOVING_MPS = 0.4, 0.8
TWO_WHEELERS = {"bicycle", "motorcycle"}
_TALL = {"truck", "bus", "trailer", "construction"}


@dataclass(frozen=True)
class Thing:
    kind: str
    x_m: float
    y_m: float
    yaw_rad: float | None
    speed_mps: float | None
    length_m: float | None
    width_m: float | None

    @property
    def distance_m(self) -> float:
        return math.hypot(self.x_m - _CAMERAS_AHEAD_M, self.y_m)

    @property
    def bearing_deg(self) -> float:
        """From straight ahead, to either side."""
        return abs(math.degrees(math.atan2(self.y_m, self.x_m - _CAMERAS_AHEAD_M)))

    @property
    def is_moving(self) -> bool:
        return (self.speed_mps or 0) >= MOVING_MPS

    @property
    def goes_the_same_way(self) -> bool:
        return self.is_moving and self.kind != "pedestrian" and math.cos(self.yaw_rad or 0) > 0.9


def thing_of(agent: Agent | ObservedAgent) -> Thing:
    kind = "police" if agent.agent_class == "emergency" and "police" in agent.category else agent.agent_class
    return Thing(kind, agent.x_m, agent.y_m, agent.yaw_rad, agent.speed_mps, agent.length_m, agent.width_m)


def background_things(background: Iterable[BackgroundTrack]) -> Iterator[Thing]:
    for track in background:
        kind = "bicycle" if "bicycle" in track.category.lower() else track.agent_class  # Racks hold bicycles.
        now = min(track.states, key=lambda state: abs(state.t_s), default=None)
        if now and abs(now.t_s) <= _UNLABELLED_FOR_S:
            thing = Thing(kind, now.x_m, now.y_m, now.yaw_rad, now.speed_mps, track.length_m, track.width_m)
            if track.visible_in or now.t_s != 0 or thing.distance_m < _REACHES_INTO_VIEW_M:
                yield thing


def may_show(agent: Agent | ObservedAgent) -> bool:
    return bool(agent.visible_in) or thing_of(agent).distance_m < _REACHES_INTO_VIEW_M


def is_clear(agent: Agent | ObservedAgent) -> bool:
    thing = thing_of(agent)
    is_small_trailer = thing.kind == "trailer" and (thing.length_m or math.inf) < SMALL_TRAILER_M
    if (thing.kind in TWO_WHEELERS or is_small_trailer) and not thing.is_moving:
        range_m = _CLEAR_WITHIN_M["small and parked"]
    else:
        range_m = _CLEAR_WITHIN_M["person" if thing.kind in {"pedestrian", *TWO_WHEELERS} else "vehicle"]
    if thing.bearing_deg > AHEAD_DEG:
        range_m *= _CLEAR_SHARE_OFF_AXIS
    is_unhidden = agent.visibility is None or agent.visibility >= _CLEAR_VISIBILITY
    return bool(agent.visible_in) and is_unhidden and thing.distance_m <= range_m


def hides(other: Thing, thing: Thing) -> bool:
    """Whether a vehicle blocks the sight of a thing's centre, which annotated visibility can miss."""
    if other.kind in {"pedestrian", "obstacle", *TWO_WHEELERS} or other.distance_m >= thing.distance_m:
        return False
    if not (other.length_m and other.width_m) or (thing.kind in _TALL and other.kind not in _TALL):
        return False
    sight_line = np.linspace((_CAMERAS_AHEAD_M, 0), (thing.x_m, thing.y_m), _SIGHT_LINE_POINTS)
    offsets_m = np.abs(into_frame(sight_line, (other.x_m, other.y_m), other.yaw_rad or 0))
    return bool((offsets_m < (other.length_m / 2, other.width_m / 2)).all(axis=1).any())
