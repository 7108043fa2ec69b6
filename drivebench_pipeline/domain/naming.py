"""What a person could make out in the cameras at T=0, and what they would call it.

Names come from past state alone. One is given to whatever it describes best, but is only unambiguous if it
fits nothing else even loosely.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from drivebench_pipeline.domain.geometry import into_frame
from drivebench_pipeline.domain.records import Agent, BackgroundTrack
from drivebench_pipeline.domain.tasks import ObservedAgent

_CLEAR_VISIBILITY = 0.6
_CLEAR_WITHIN_M = {"vehicle": 35.0, "person": 28.0, "small and parked": 15.0}
SMALL_TRAILER_M = 5.0
"""Shorter ones are mobile signs and generators, which nobody would look for under that name."""
_CLEAR_SHARE_OFF_AXIS = 0.6
"""People look ahead, and the rear camera shows things smaller."""
_AHEAD_DEG, _BEHIND_DEG = 50, 120
_CAMERAS_AHEAD_M = 1.6
_REACHES_INTO_VIEW_M = 12.0
"""Something this close may show in a frame that does not hold its centre."""
_UNLABELLED_FOR_S = 1.5
"""Annotations start late and end early, so whatever has one this close to T=0 may be in view."""
_SIGHT_LINE_POINTS = 100
STILL_MPS, MOVING_MPS = 0.4, 0.8
TWO_WHEELERS = {"bicycle", "motorcycle"}
_TALL = {"truck", "bus", "trailer", "construction"}

A = TypeVar("A", bound=Agent | ObservedAgent)
_ApparentMotion = Literal["still", "moving", "oncoming", "leftwards", "rightwards"]

_IN_LINE_M = 1.5
_LEADING_DEG = 9
"""Traffic going the ego's way still looks directly ahead this far round a bend."""
_VAN_LENGTHS_M = (5.0, 6.2)
"""Between these, people disagree on what is a car and what a truck."""

_UP_AHEAD, _DIRECTLY_AHEAD, _DIRECTLY_BEHIND = "up ahead", "directly ahead", "directly behind you"
_BEARINGS_DEG = {"ahead on your": (0, 75), "to your": (30, 140), "behind you on your": (100, 180)}
"""How far round each sideways place loosely reaches."""
_NOUNS = {"construction": "construction vehicle", "emergency": "emergency vehicle", "police": "police car"}
_LOOK_ALIKES = (
    {"truck", "trailer", "construction"},
    TWO_WHEELERS,
    *(
        {"vehicle", other}
        for other in ("car", "truck", "bus", "trailer", "construction", "emergency", "police")
    ),
)
_ALSO_CALLED = {"police": {"car", "emergency"}, "emergency": {"car", "truck", "police"}}


@dataclass(frozen=True)
class SceneObject:
    """A road user or an object at T=0, as far as naming it goes."""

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


def scene_object(agent: Agent | ObservedAgent) -> SceneObject:
    """Return an agent as a `SceneObject`."""
    kind = "police" if agent.agent_class == "emergency" and "police" in agent.category else agent.agent_class
    return SceneObject(
        kind, agent.x_m, agent.y_m, agent.yaw_rad, agent.speed_mps, agent.length_m, agent.width_m
    )


def is_clear(agent: Agent | ObservedAgent) -> bool:
    """Whether an agent is near and unhidden enough for a person to make it out."""
    thing = scene_object(agent)
    is_small_trailer = thing.kind == "trailer" and (thing.length_m or math.inf) < SMALL_TRAILER_M
    if (thing.kind in TWO_WHEELERS or is_small_trailer) and not thing.is_moving:
        range_m = _CLEAR_WITHIN_M["small and parked"]
    else:
        range_m = _CLEAR_WITHIN_M["person" if thing.kind in {"pedestrian", *TWO_WHEELERS} else "vehicle"]
    if thing.bearing_deg > _AHEAD_DEG:
        range_m *= _CLEAR_SHARE_OFF_AXIS
    is_unhidden = agent.visibility is None or agent.visibility >= _CLEAR_VISIBILITY
    return bool(agent.visible_in) and is_unhidden and thing.distance_m <= range_m


def hides(other: SceneObject, thing: SceneObject) -> bool:
    """Whether a vehicle blocks the sight of a thing's centre, which annotated visibility can miss."""
    if other.kind in {"pedestrian", "obstacle", *TWO_WHEELERS} or other.distance_m >= thing.distance_m:
        return False
    if not (other.length_m and other.width_m) or (thing.kind in _TALL and other.kind not in _TALL):
        return False
    sight_line = np.linspace((_CAMERAS_AHEAD_M, 0), (thing.x_m, thing.y_m), _SIGHT_LINE_POINTS)
    offsets_m = np.abs(into_frame(sight_line, (other.x_m, other.y_m), other.yaw_rad or 0))
    return bool((offsets_m < (other.length_m / 2, other.width_m / 2)).all(axis=1).any())


@dataclass(frozen=True)
class _Name:
    thing: SceneObject
    place: str
    motion: _ApparentMotion | None = None
    nearest: bool = False

    def __str__(self) -> str:
        return f"the {'nearest ' if self.nearest else ''}{_subject(self.thing, self.motion)} {self.place}"

    def could_mean(self, other: SceneObject) -> bool:
        means_nearest = self.nearest or self.place in (_DIRECTLY_AHEAD, _DIRECTLY_BEHIND)
        if means_nearest and other.distance_m > max(1.3 * self.thing.distance_m, self.thing.distance_m + 3):
            return False
        return (
            _could_pass_for(other, self.thing)
            and _could_be(other, self.place)
            and _could_move(other, self.motion)
        )


def describe(agent: Agent | ObservedAgent) -> str:
    """Name an agent, such as "the bus ahead on your right". The name may fit others too."""
    thing = scene_object(agent)
    return str(_Name(thing, _place(thing)))


def noun_of(agent: Agent | ObservedAgent) -> str:
    """Return an agent's noun, such as "cyclist" or "police car"."""
    return _subject(scene_object(agent), None)


def unambiguous_names(
    agents: Iterable[Agent | ObservedAgent], background: Iterable[BackgroundTrack] = ()
) -> dict[str, str]:
    """By label, the plainest name of each clearly visible agent that nothing else in view could go by."""
    in_view = {agent.label: agent for agent in agents if _may_show(agent)}
    things = {label: scene_object(agent) for label, agent in in_view.items()}
    scenery = list(_background_objects(background))
    names = {}
    for label, agent in in_view.items():
        others = [thing for other, thing in things.items() if other != label] + scenery
        if not is_clear(agent) or any(hides(other, things[label]) for other in others):
            continue
        for name in _names(things[label]):
            if not any(name.could_mean(other) for other in others):
                names[label] = str(name)
                break
    return names


def mentioned(text: str, agents: Iterable[A]) -> dict[str, A]:
    """The agents that a text calls by any of this module's names, by name and in order of appearance.

    "My" serves as well as "your". A name that several agents go by means the nearest.
    """
    words = in_first_person(" ".join(text.lower().split()))
    found: dict[str, A] = {}
    for agent in sorted(agents, key=lambda agent: (not _may_show(agent), scene_object(agent).distance_m)):
        for name in map(str, _names(scene_object(agent))):
            if in_first_person(name) in words:
                found.setdefault(name, agent)
    return dict(sorted(found.items(), key=lambda item: words.index(in_first_person(item[0]))))


def in_first_person(name: str) -> str:
    """A name as the driver would say it: "the bus ahead on my right"."""
    return name.replace("your ", "my ").replace(" you", " me")


def as_driver_says(sentences: Iterable[str]) -> str:
    """Bare clauses as a first-person paragraph."""
    return in_first_person(" ".join(f"{clause[0].upper()}{clause[1:]}." for clause in sentences))


def _background_objects(background: Iterable[BackgroundTrack]) -> Iterator[SceneObject]:
    for track in background:
        kind = "bicycle" if "bicycle" in track.category.lower() else track.agent_class  # Racks hold bicycles.
        now = min(track.states, key=lambda state: abs(state.t_s), default=None)
        if now and abs(now.t_s) <= _UNLABELLED_FOR_S:
            thing = SceneObject(
                kind, now.x_m, now.y_m, now.yaw_rad, now.speed_mps, track.length_m, track.width_m
            )
            if track.visible_in or now.t_s != 0 or thing.distance_m < _REACHES_INTO_VIEW_M:
                yield thing


def _may_show(agent: Agent | ObservedAgent) -> bool:
    """Whether any part of an agent may be in a frame."""
    return bool(agent.visible_in) or scene_object(agent).distance_m < _REACHES_INTO_VIEW_M


def _names(thing: SceneObject) -> Iterator[_Name]:
    """Plainest first: the less a name says, the less a question's text gives away."""
    place, motion = _place(thing), _motion(thing)
    places = [_UP_AHEAD, place] if thing.bearing_deg <= 25 and thing.distance_m >= 8 else [place]
    yield from (_Name(thing, where) for where in places)
    yield _Name(thing, place, nearest=True)
    if motion:
        yield from (_Name(thing, where, motion) for where in places)
        yield _Name(thing, place, motion, nearest=True)


def _subject(thing: SceneObject, motion: _ApparentMotion | None) -> str:
    noun = "cyclist" if thing.kind == "bicycle" and thing.is_moving else _NOUNS.get(thing.kind, thing.kind)
    on_foot = thing.kind == "pedestrian"
    if motion in ("leftwards", "rightwards"):
        way = "right to left" if motion == "leftwards" else "left to right"
        return f"{noun} {'walking' if on_foot else 'moving'} {way}"
    if motion is None:
        return noun
    if on_foot:
        return f"{'standing' if motion == 'still' else 'walking'} {noun}"
    return f"{'stationary' if motion == 'still' else motion} {noun}"


def _could_pass_for(other: SceneObject, thing: SceneObject) -> bool:
    kinds = {other.kind, thing.kind}
    if kinds == {"car", "truck"} and other.length_m is not None:
        shortest_m, longest_m = _VAN_LENGTHS_M
        return other.length_m >= shortest_m if other.kind == "car" else other.length_m <= longest_m
    is_alike = len(kinds) == 1 or any(kinds <= alike for alike in _LOOK_ALIKES)
    return is_alike or thing.kind in _ALSO_CALLED.get(other.kind, ())


def _place(thing: SceneObject) -> str:
    if thing.bearing_deg <= _LEADING_DEG and _off_bend_m(thing) <= _IN_LINE_M:
        return _DIRECTLY_AHEAD
    if abs(thing.y_m) <= _IN_LINE_M and not _AHEAD_DEG < thing.bearing_deg < _BEHIND_DEG:
        return _DIRECTLY_AHEAD if thing.bearing_deg < 90 else _DIRECTLY_BEHIND
    return f"{_sector(thing)} {'left' if thing.y_m > 0 else 'right'}"


def _off_bend_m(thing: SceneObject) -> float:
    """How far traffic going the ego's way is from the arc that its heading implies: a lane off, or none."""
    if not thing.goes_the_same_way:
        return math.inf
    return abs(thing.y_m - thing.x_m * math.tan((thing.yaw_rad or 0) / 2))


def _sector(thing: SceneObject) -> str:
    if thing.bearing_deg <= _AHEAD_DEG:
        return "ahead on your"
    return "to your" if thing.bearing_deg < _BEHIND_DEG else "behind you on your"


def _could_be(thing: SceneObject, place: str) -> bool:
    if place == _UP_AHEAD:
        return thing.bearing_deg <= 70
    if place in (_DIRECTLY_AHEAD, _DIRECTLY_BEHIND):
        is_in_line = min(abs(thing.y_m), _off_bend_m(thing)) <= _IN_LINE_M + 0.6 + 0.02 * thing.distance_m
        is_in_line |= thing.goes_the_same_way and thing.bearing_deg <= _LEADING_DEG
        return is_in_line and (thing.bearing_deg < 90) == (place == _DIRECTLY_AHEAD)
    sector, side = place.rsplit(" ", 1)
    least_deg, most_deg = _BEARINGS_DEG[sector]
    return least_deg <= thing.bearing_deg <= most_deg and thing.y_m * (1 if side == "left" else -1) > 0.5


def _motion(thing: SceneObject) -> _ApparentMotion | None:
    """None where a person could not tell."""
    if thing.speed_mps is None or STILL_MPS < thing.speed_mps < MOVING_MPS:
        return None
    if thing.speed_mps <= STILL_MPS:
        return "still"
    if thing.bearing_deg <= _AHEAD_DEG and thing.yaw_rad is not None:
        if abs(math.sin(thing.yaw_rad)) > 0.85:
            return "leftwards" if math.sin(thing.yaw_rad) > 0 else "rightwards"
        if math.cos(thing.yaw_rad) < -0.85 and thing.kind != "pedestrian":
            return "oncoming"
    return "moving"


def _could_move(thing: SceneObject, motion: _ApparentMotion | None) -> bool:
    if motion is None or thing.speed_mps is None:
        return True
    if motion == "still":
        return thing.speed_mps < MOVING_MPS
    if thing.speed_mps <= STILL_MPS:
        return False
    if motion == "moving" or thing.yaw_rad is None:
        return True
    cos, sin = math.cos(thing.yaw_rad), math.sin(thing.yaw_rad)
    return {"oncoming": -cos, "leftwards": sin, "rightwards": -sin}[motion] > 0.3
