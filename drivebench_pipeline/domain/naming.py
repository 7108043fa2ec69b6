"""Road users as a person looking at the cameras would name them, from past state alone.

A name is given to whatever it describes best, but is only unambiguous if it fits nothing else even loosely.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeVar

from drivebench_pipeline.domain.observations import ObservedAgent
from drivebench_pipeline.domain.records import Agent, BackgroundTrack
from drivebench_pipeline.domain.sight import (
    AHEAD_DEG,
    BEHIND_DEG,
    MOVING_MPS,
    STILL_MPS,
    TWO_WHEELERS,
    Thing,
    background_things,
    hides,
    is_clear,
    may_show,
    thing_of,
)

A = TypeVar("A", bound=Agent | ObservedAgent)
Motion = Literal["still", "moving", "oncoming", "leftwards", "rightwards"]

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
class _Name:
    thing: Thing
    place: str
    motion: Motion | None = None
    nearest: bool = False

    def __str__(self) -> str:
        return f"the {'nearest ' * self.nearest}{_subject(self.thing, self.motion)} {self.place}"

    def could_mean(self, other: Thing) -> bool:
        means_nearest = self.nearest or self.place in (_DIRECTLY_AHEAD, _DIRECTLY_BEHIND)
        if means_nearest and other.distance_m > max(1.3 * self.thing.distance_m, self.thing.distance_m + 3):
            return False
        return (
            _could_pass_for(other, self.thing)
            and _could_be(other, self.place)
            and _could_move(other, self.motion)
        )


def describe(agent: Agent | ObservedAgent) -> str:
    """Such as "the bus ahead on your right". It may fit other agents too."""
    thing = thing_of(agent)
    return str(_Name(thing, _place(thing)))


def noun_of(agent: Agent | ObservedAgent) -> str:
    """Such as "cyclist" or "police car"."""
    return _subject(thing_of(agent), None)


def unambiguous_names(
    agents: Iterable[Agent | ObservedAgent], background: Iterable[BackgroundTrack] = ()
) -> dict[str, str]:
    """By label, the plainest name of each clearly visible agent that nothing else in view could go by."""
    in_view = {agent.label: agent for agent in agents if may_show(agent)}
    things = {label: thing_of(agent) for label, agent in in_view.items()}
    scenery = list(background_things(background))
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
    for agent in sorted(agents, key=lambda agent: (not may_show(agent), thing_of(agent).distance_m)):
        for name in map(str, _names(thing_of(agent))):
            if in_first_person(name) in words:
                found.setdefault(name, agent)
    return dict(sorted(found.items(), key=lambda item: words.index(in_first_person(item[0]))))


def in_first_person(name: str) -> str:
    """A name as the driver would say it: "the bus ahead on my right"."""
    return name.replace("your ", "my ").replace(" you", " me")


def as_driver_says(sentences: Iterable[str]) -> str:
    """Bare clauses as a first-person paragraph."""
    return in_first_person(" ".join(f"{clause[0].upper()}{clause[1:]}." for clause in sentences))


def _names(thing: Thing) -> Iterator[_Name]:
    """Plainest first: the less a name says, the less a question's text gives away."""
    place, motion = _place(thing), _motion(thing)
    places = [_UP_AHEAD, place] if thing.bearing_deg <= 25 and thing.distance_m >= 8 else [place]
    yield from (_Name(thing, where) for where in places)
    yield _Name(thing, place, nearest=True)
    if motion:
        yield from (_Name(thing, where, motion) for where in places)
        yield _Name(thing, place, motion, nearest=True)


def _subject(thing: Thing, motion: Motion | None) -> str:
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


def _could_pass_for(other: Thing, thing: Thing) -> bool:
    kinds = {other.kind, thing.kind}
    if kinds == {"car", "truck"} and other.length_m is not None:
        shortest_m, longest_m = _VAN_LENGTHS_M
        return other.length_m >= shortest_m if other.kind == "car" else other.length_m <= longest_m
    is_alike = len(kinds) == 1 or any(kinds <= alike for alike in _LOOK_ALIKES)
    return is_alike or thing.kind in _ALSO_CALLED.get(other.kind, ())


def _place(thing: Thing) -> str:
    if thing.bearing_deg <= _LEADING_DEG and _off_bend_m(thing) <= _IN_LINE_M:
        return _DIRECTLY_AHEAD
    if abs(thing.y_m) <= _IN_LINE_M and not AHEAD_DEG < thing.bearing_deg < BEHIND_DEG:
        return _DIRECTLY_AHEAD if thing.bearing_deg < 90 else _DIRECTLY_BEHIND
    return f"{_sector(thing)} {'left' if thing.y_m > 0 else 'right'}"


def _off_bend_m(thing: Thing) -> float:
    """How far traffic going the ego's way is from the arc that its heading implies: a lane off, or none."""
    if not thing.goes_the_same_way:
        return math.inf
    return abs(thing.y_m - thing.x_m * math.tan((thing.yaw_rad or 0) / 2))


def _sector(thing: Thing) -> str:
    return list(_BEARINGS_DEG)[(thing.bearing_deg > AHEAD_DEG) + (thing.bearing_deg >= BEHIND_DEG)]


def _could_be(thing: Thing, place: str) -> bool:
    if place == _UP_AHEAD:
        return thing.bearing_deg <= 70
    if place in (_DIRECTLY_AHEAD, _DIRECTLY_BEHIND):
        is_in_line = min(abs(thing.y_m), _off_bend_m(thing)) <= _IN_LINE_M + 0.6 + 0.02 * thing.distance_m
        is_in_line |= thing.goes_the_same_way and thing.bearing_deg <= _LEADING_DEG
        return is_in_line and (thing.bearing_deg < 90) == (place == _DIRECTLY_AHEAD)
    sector, side = place.rsplit(" ", 1)
    least_deg, most_deg = _BEARINGS_DEG[sector]
    return least_deg <= thing.bearing_deg <= most_deg and thing.y_m * (1 if side == "left" else -1) > 0.5


def _motion(thing: Thing) -> Motion | None:
    """None where a person could not tell."""
    if thing.speed_mps is None or STILL_MPS < thing.speed_mps < MOVING_MPS:
        return None
    if thing.speed_mps <= STILL_MPS:
        return "still"
    if thing.bearing_deg <= AHEAD_DEG and thing.yaw_rad is not None:
        if abs(math.sin(thing.yaw_rad)) > 0.85:
            return "leftwards" if math.sin(thing.yaw_rad) > 0 else "rightwards"
        if math.cos(thing.yaw_rad) < -0.85 and thing.kind != "pedestrian":
            return "oncoming"
    return "moving"


def _could_move(thing: Thing, motion: Motion | None) -> bool:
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
