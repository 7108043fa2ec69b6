"""The built-in policy, and the six habits that set how it drives.

It knows only its observations, so whatever alters those alters its driving.
"""

import math
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np

from drivebench_pipeline.closed_loop.rollouts.interface import PolicyObservation
from drivebench_pipeline.closed_loop.rollouts.observations import WAYPOINT_SPACING_M
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.simulation.ego import EXTENSION_M, DrivenPath

INSTRUCTIONS = {
    "aggressive": "I am in a hurry. Drive briskly, and pass slower traffic where you can.",
    "neutral": "Drive as an ordinary careful driver would.",
    "conservative": "There is no rush. Drive gently, and leave plenty of room.",
}

VERSION = 1
"""Raise it when the same observations would give other controls."""
_ANTICIPATION_S = 2.5
_MOVING_MPS = 0.4
_SIDE_MARGIN_M = 0.4
"""Kept from those who move. What stands still only has to be missed."""
_JERK_MPS3, _URGENT_JERK_MPS3 = 3.5, 30.0
_HARDEST_STOP_FOR_AMBER_MPS2 = 4.0
_IN_LANE_M = 0.3
_HELD_UP_STRAIN = 0.5


@dataclass(frozen=True)
class Habits:
    """The six numbers that set how the built-in driver drives, and the following law that they enter."""

    speed_share: float
    """Of the speed limit, on a free road."""
    time_gap_s: float
    standstill_gap_m: float
    acceleration_mps2: float
    braking_mps2: float
    patience: float
    """The share of its speed that it gives up behind a vehicle before it changes lane. From 1 on, never."""

    def in_style(self, style: str) -> "Habits":
        """Changed in the proportions in which the style differs from neutral."""
        triples = zip(astuple(self), astuple(STYLES[style]), astuple(NEUTRAL), strict=True)
        return Habits(*(own * styled / neutral for own, styled, neutral in triples))

    def strain(self, speed_mps: Floats, closing_mps: Floats, gap_m: Floats) -> Floats:
        """The Intelligent Driver Model's wanted gap over the actual one, squared. Above 1, it brakes."""
        closing_s = closing_mps / (2 * (self.acceleration_mps2 * self.braking_mps2) ** 0.5)
        wanted_m = self.standstill_gap_m + speed_mps * np.maximum(self.time_gap_s + closing_s, 0)
        return np.asarray((wanted_m / np.maximum(gap_m, 0.1)) ** 2)

    def pedal_mps2(self, share_of_wanted_speed: Floats | float, strain: Floats | float) -> Floats:
        """Return the acceleration that the driver asks for."""
        free = np.maximum(self.acceleration_mps2 * (1 - share_of_wanted_speed**4), -self.braking_mps2)
        return np.asarray(np.minimum(free, self.acceleration_mps2 * (1 - strain)))


NEUTRAL = Habits(0.95, 1.5, 2.5, 1.5, 2.2, 0.4)
STYLES = {
    "aggressive": Habits(1.15, 0.8, 1.5, 2.3, 3.2, 0.25),
    "neutral": NEUTRAL,
    "conservative": Habits(0.75, 2.4, 3.5, 1.0, 1.5, 1.0),
}


class _Other(NamedTuple):
    """An actor against the route. Gaps are between bumpers, and negative while it is alongside."""

    is_ahead: bool
    gap_m: float
    forward_mps: float
    right_m: float
    left_m: float
    """With `right_m`, the span across the route that it holds or soon will."""
    is_vehicle: bool


class BuiltInDriver:
    """Follows the route by pure pursuit, and whatever is in its way by the Intelligent Driver Model."""

    def __init__(self, habits: Habits | None = None) -> None:
        self._given, self._habits, self._lane = habits, NEUTRAL, 0

    def __call__(self, observation: PolicyObservation) -> dict[str, float]:
        if observation["step"] == 0:
            self._habits, self._lane = self._given or _habits_of(observation), 0
        ego, route = observation["ego"], observation["route"]
        waypoints = np.array(route["waypoints"])
        steps = waypoints[1:] - waypoints[:-1]
        headings = np.arctan2(steps[:, 1], steps[:, 0]).tolist()
        along_m, left_m, others = _against_route(waypoints, headings, observation)
        wanted_mps = min(self._habits.speed_share * route["speed_limit_mps"], self._bend_mps(headings))
        if abs(left_m - self._lane * route["lane_width_m"]) < _IN_LANE_M:
            self._choose_lane(others, observation, wanted_mps)
        lane_m = self._lane * route["lane_width_m"]
        ahead = [o for o in _within(others, (left_m, lane_m), ego["width_m"]) if o.is_ahead]
        hazards = [(other.gap_m, other.forward_mps) for other in ahead] + _light_hazards(observation)
        strain = self._strain(ego["speed_mps"], hazards)
        asked_mps2 = float(self._habits.pedal_mps2(ego["speed_mps"] / wanted_mps, strain))
        jerk_mps3 = _URGENT_JERK_MPS3 if -asked_mps2 > self._habits.braking_mps2 else _JERK_MPS3
        now_mps2, change = ego["acceleration_mps2"], jerk_mps3 * observation["dt_s"]
        pedal_mps2 = min(max(asked_mps2, now_mps2 - change), now_mps2 + change)
        return {
            "steer": _steer(ego, route["waypoints"], headings, along_m, lane_m, abs(lane_m - left_m)),
            "throttle": min(max(pedal_mps2 / ego["full_throttle_mps2"], 0.0), 1.0),
            "brake": min(max(-pedal_mps2 / ego["full_brake_mps2"], 0.0), 1.0),
        }

    def _strain(self, speed_mps: float, hazards: list[tuple[float, float]]) -> float:
        if not hazards:
            return 0.0
        gaps_m, speeds_mps = np.array(hazards).T
        return float(self._habits.strain(np.asarray(speed_mps), speed_mps - speeds_mps.clip(0), gaps_m).max())

    def _bend_mps(self, headings: list[float]) -> float:
        """The speed from which it can slow for every bend. It corners as hard as it brakes."""
        squares = (
            3 * WAYPOINT_SPACING_M / (abs(math.remainder(later - heading, math.tau)) + 1e-6)
            + n * WAYPOINT_SPACING_M
            for n, (heading, later) in enumerate(zip(headings, headings[3:], strict=False))
        )
        return math.sqrt(self._habits.braking_mps2 * min(squares))

    def _choose_lane(self, others: list[_Other], observation: PolicyObservation, wanted_mps: float) -> None:
        """Held up by a vehicle for more than it will bear, it takes a neighbouring lane that is better."""
        ego, route = observation["ego"], observation["route"]
        speed_mps = ego["speed_mps"]

        def strains(lane: int) -> tuple[float, float, list[_Other]]:
            there = _within(others, (lane * route["lane_width_m"],), ego["width_m"])
            ahead = [other for other in there if other.is_ahead]
            behind = [self._strain(o.forward_mps, [(o.gap_m, speed_mps)]) for o in there if not o.is_ahead]
            return (
                self._strain(speed_mps, [(o.gap_m, o.forward_mps) for o in ahead]),
                max(behind, default=0),
                ahead,
            )

        lanes = [
            n for n in (self._lane + 1, self._lane - 1) if -route["lanes_right"] <= n <= route["lanes_left"]
        ]
        if not lanes:
            return
        own, _, ahead = strains(self._lane)
        if own < _HELD_UP_STRAIN or not all(other.is_vehicle for other in ahead):
            return
        leader = min(ahead, key=lambda other: other.gap_m)
        if not _MOVING_MPS < leader.forward_mps < (1 - self._habits.patience) * wanted_mps:
            return
        for lane in lanes:
            front, back, _ = strains(lane)
            if front < min(own, 1) / 2 and back < 1 / 2:
                self._lane = lane
                return


def _habits_of(observation: PolicyObservation) -> Habits:
    fitted = (observation.get("driver") or {}).get("habits")
    return (Habits(**fitted) if fitted else NEUTRAL).in_style(observation.get("style") or "neutral")


def _against_route(
    waypoints: Floats, headings: list[float], observation: PolicyObservation
) -> tuple[float, float, list[_Other]]:
    """How far along the waypoints the ego is, how far to their left, and the others."""
    ego, actors = observation["ego"], observation["actors"]
    scale, last_m = EXTENSION_M / WAYPOINT_SPACING_M, len(headings) * WAYPOINT_SPACING_M
    ends = (waypoints[[0, -1]] - waypoints[[1, -2]]) * scale + waypoints[[0, -1]]
    distances_m = [
        -EXTENSION_M,
        *(n * WAYPOINT_SPACING_M for n in range(len(waypoints))),
        last_m + EXTENSION_M,
    ]
    path = DrivenPath(np.concatenate([ends[:1], waypoints, ends[1:]]), np.array(distances_m))
    points = np.array([(0.0, 0.0), *((actor["x_m"], actor["y_m"]) for actor in actors)])
    (along_m, *alongs_m), (left_m, *lefts_m) = (values.tolist() for values in path.locate(points))
    others = []
    for actor, its_along_m, its_left_m in zip(actors, alongs_m, lefts_m, strict=True):
        heading = headings[min(max(int(its_along_m / WAYPOINT_SPACING_M), 0), len(headings) - 1)]
        cos, sin = math.cos(heading), math.sin(heading)
        forward_mps = actor["vx_mps"] * cos + actor["vy_mps"] * sin
        sideways_mps = actor["vy_mps"] * cos - actor["vx_mps"] * sin
        aligned, across = abs(math.cos(actor["yaw_rad"] - heading)), abs(math.sin(actor["yaw_rad"] - heading))
        length_m = actor["length_m"] * aligned + actor["width_m"] * across
        reach_m = (actor["length_m"] * across + actor["width_m"] * aligned) / 2
        if math.hypot(forward_mps, sideways_mps) > _MOVING_MPS:
            reach_m += _SIDE_MARGIN_M
        # Whoever mostly goes along the road will straighten up, and is not projected as far.
        horizon_s = _ANTICIPATION_S / (1 if abs(sideways_mps) > abs(forward_mps) / 2 else 3)
        soon_m = its_left_m + sideways_mps * horizon_s if abs(sideways_mps) > _MOVING_MPS else its_left_m
        gap_m = abs(its_along_m - along_m) - (length_m + ego["length_m"]) / 2
        span = min(its_left_m, soon_m) - reach_m, max(its_left_m, soon_m) + reach_m
        is_vehicle = actor["kind"] not in ("pedestrian", "obstacle")
        others.append(_Other(its_along_m > along_m, gap_m, forward_mps, *span, is_vehicle))
    return along_m, left_m, others


def _within(others: list[_Other], offsets_m: tuple[float, ...], width_m: float) -> list[_Other]:
    """Those in the band that the ego sweeps between these offsets from the route."""
    right_m, left_m = min(offsets_m) - width_m / 2, max(offsets_m) + width_m / 2
    return [other for other in others if other.left_m > right_m and other.right_m < left_m]


def _light_hazards(observation: PolicyObservation) -> list[tuple[float, float]]:
    light, speed_mps = observation.get("light"), observation["ego"]["speed_mps"]
    if not light or light["state"] == "green":
        return []
    can_stop = speed_mps**2 <= 2 * _HARDEST_STOP_FOR_AMBER_MPS2 * light["distance_m"]
    return [(light["distance_m"], 0.0)] if can_stop or light["state"] == "red" else []


def _steer(
    ego: dict[str, float],
    waypoints: list[list[float]],
    headings: list[float],
    along_m: float,
    lane_m: float,
    off_m: float,
) -> float:
    """It looks further ahead while it changes lane, which makes that gentle."""
    look_m = 2.0 + ego["speed_mps"] * (0.4 + 0.35 * min(off_m, 3))
    index, past_m = divmod(
        min(max(along_m + look_m, 0), (len(headings) - 1) * WAYPOINT_SPACING_M), WAYPOINT_SPACING_M
    )
    (x_m, y_m), heading = waypoints[int(index)], headings[int(index)]
    x_m += past_m * math.cos(heading) - lane_m * math.sin(heading) + ego["wheelbase_m"] / 2
    y_m += past_m * math.sin(heading) + lane_m * math.cos(heading)
    wheels_rad = math.atan2(2 * ego["wheelbase_m"] * y_m, x_m**2 + y_m**2)
    return float(min(max(-wheels_rad / ego["full_steer_rad"], -1.0), 1.0))
