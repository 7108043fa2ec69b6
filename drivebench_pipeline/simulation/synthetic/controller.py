"""The synthetic ego's driver (IDM+ with a reaction lag), and the true causes found by driving again.

The simulator's driver follows another law and shares no code with it, so recovering causes is a fair test.
"""

import math
import random
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from drivebench_pipeline.simulation.synthetic.world import (
    EGO_HALF_WIDTH_M,
    EGO_NOSE_M,
    TICK_S,
    TIMES_S,
    ScriptedActor,
    TrafficLight,
)

HARDEST_BRAKING_MPS2 = 6.0

CAUSE_THRESHOLD_M = 1.0
"""A cause is something whose removal moves the ego at least this far at some time up to T=+4 s."""
SIGNAL = "signal"
PASSED = "protruding"
"""The role of an actor that the controller steers round."""
_PASSING_M = 0.5

Status = Literal["active_sustaining", "active_triggering"]


@dataclass(frozen=True)
class Hazard:
    """Something to stay behind or to pass, tick by tick."""

    edge_m: list[float]
    speed_mps: list[float]
    in_the_way: list[bool]
    aside_m: float = 0.0
    """For what is passed rather than waited behind, how far across the road the ego must go."""
    length_m: float = 0.0


@dataclass(frozen=True)
class ControllerRun:
    """The controller's motion, tick by tick."""

    along_m: list[float]
    speed_mps: list[float]
    commands_mps2: list[float]
    """Decided at each tick, and carried out a reaction time later."""
    across_m: list[float]
    turned_rad: list[float]


@dataclass(frozen=True)
class Controller:
    """A driver that follows the Intelligent Driver Model in its IDM+ form, with a reaction lag."""

    cruise_mps: float
    time_gap_s: float
    standstill_gap_m: float
    planned_braking_mps2: float
    acceleration_mps2: float
    reaction_ticks: int
    side_margin_m: float
    anticipation_s: float
    """How soon a pedestrian or cyclist must be due in the lane to count; half of it for a vehicle."""

    @classmethod
    def drawn(cls, rng: random.Random) -> "Controller":
        """Draw a driver at random."""
        return cls(
            cruise_mps=rng.uniform(5.5, 10.0),
            time_gap_s=rng.uniform(1.1, 1.7),
            standstill_gap_m=rng.uniform(2.0, 3.5),
            planned_braking_mps2=rng.uniform(2.0, 3.2),
            acceleration_mps2=rng.uniform(1.2, 2.0),
            reaction_ticks=rng.randint(4, 8),
            side_margin_m=rng.uniform(0.3, 0.6),
            anticipation_s=rng.uniform(2.0, 3.0),
        )

    def hazard(self, actor: ScriptedActor) -> Hazard:
        """When and where this driver takes an actor to be in its way."""
        forward_mps, sideways_mps = actor.velocity_mps
        is_vulnerable = actor.body.is_pedestrian or actor.body.is_bicycle
        soon_m = actor.across_m + sideways_mps * self.anticipation_s / (1 if is_vulnerable else 2)
        corridor_m = EGO_HALF_WIDTH_M + self.side_margin_m + actor.reach_m[1]
        in_the_way = (np.minimum(actor.across_m, soon_m) < corridor_m) & (
            np.maximum(actor.across_m, soon_m) > -corridor_m
        )
        edge_m = actor.along_m - actor.reach_m[0]
        aside_m = (actor.across_m + corridor_m).max() + _PASSING_M if actor.role == PASSED else 0.0
        speeds_mps = np.maximum(forward_mps, 0).tolist()
        return Hazard(edge_m.tolist(), speeds_mps, in_the_way.tolist(), float(aside_m), actor.body.length_m)

    def drive(self, hazards: Iterable[Hazard]) -> ControllerRun:
        """Drive from the start among these hazards."""
        return self.redrive(ControllerRun([0.0], [self.cruise_mps], [], [0.0], [0.0]), 0, hazards)

    def redrive(self, run: ControllerRun, from_tick: int, hazards: Iterable[Hazard]) -> ControllerRun:
        """Keep a run up to a tick, decisions already taken included, and drive on among these hazards."""
        relevant = [hazard for hazard in hazards if any(hazard.in_the_way)]
        passed, relevant = [h for h in relevant if h.aside_m], [h for h in relevant if not h.aside_m]
        across, turned = run.across_m[: from_tick + 1], run.turned_rad[: from_tick + 1]
        along, speeds = run.along_m[: from_tick + 1], run.speed_mps[: from_tick + 1]
        commands = run.commands_mps2[:from_tick]
        for tick in range(from_tick, len(TIMES_S) - 1):
            crowding = [self._crowding(hazard, tick, along[-1], speeds[-1]) for hazard in relevant]
            strain = max([(speeds[-1] / self.cruise_mps) ** 4, *crowding])
            commands.append(max(self.acceleration_mps2 * (1 - strain), -HARDEST_BRAKING_MPS2))
            applied = commands[tick - self.reaction_ticks] if tick >= self.reaction_ticks else 0.0
            speeds.append(max(speeds[-1] + applied * TICK_S, 0.0))
            along.append(along[-1] + speeds[-1] * TICK_S)
            curvature = self._pursuit(passed, tick, along[-1], speeds[-1], across[-1], turned[-1])
            turned.append(turned[-1] + curvature * speeds[-1] * TICK_S)
            across.append(across[-1] + turned[-1] * speeds[-1] * TICK_S)
        return ControllerRun(along, speeds, commands, across, turned)

    def _pursuit(
        self,
        passed: list[Hazard],
        tick: int,
        along_m: float,
        speed_mps: float,
        across_m: float,
        yaw_rad: float,
    ) -> float:
        """Pure pursuit: the curvature towards a point ahead, in mid-lane or beside what is passed."""
        notice_m = EGO_NOSE_M + (self.anticipation_s + 0.5) * speed_mps
        wanted_m = [h.aside_m for h in passed if -h.length_m < h.edge_m[tick] - along_m < notice_m]
        ahead_m = max(self.time_gap_s * speed_mps, 4.0)
        return 2 * ((max(wanted_m, default=0.0) - across_m) / ahead_m - yaw_rad) / ahead_m

    def _crowding(self, hazard: Hazard, tick: int, along_m: float, speed_mps: float) -> float:
        """The square of the gap wanted over the gap there is: above 1, the driver brakes."""
        if not hazard.in_the_way[tick] or hazard.edge_m[tick] < along_m:
            return 0.0
        closing_s = (speed_mps - hazard.speed_mps[tick]) / (
            2 * math.sqrt(self.acceleration_mps2 * self.planned_braking_mps2)
        )
        wanted_m = self.standstill_gap_m + speed_mps * max(self.time_gap_s + closing_s, 0.0)
        return (wanted_m / max(hazard.edge_m[tick] - along_m - EGO_NOSE_M, 0.1)) ** 2


def signal_hazard(signal: TrafficLight) -> Hazard:
    """A light's stop line, in the way while it is red."""
    ticks = len(TIMES_S)
    return Hazard([signal.stop_line_m] * ticks, [0.0] * ticks, signal.is_red(TIMES_S).tolist())


@dataclass(frozen=True)
class TrueCause:
    """How removing one cause moves the controller."""

    status: Status
    """Sustaining if removing it at T=0 is enough, triggering if it has to go at T=−1.5 s."""
    effect_m: float
    redundant_with: tuple[str, ...] = ()
    """Track ids of causes that have to go too before the ego moves."""


@dataclass(frozen=True)
class SampleTruth:
    """The true causes at one keyframe."""

    keyframe: int
    causes: dict[str, TrueCause]
    """By track id, whether or not it is near enough to be an agent. A logged light is `SIGNAL`."""
    held_by_signal: bool
    """Whether a red light, which no annotation shows, is a cause."""


def true_causes(
    driver: Controller, run: ControllerRun, hazards: Mapping[str, Hazard], ticks: tuple[int, int, int]
) -> dict[str, TrueCause]:
    """Find the causes by driving without each hazard and each pair. `ticks` are T=−1.5, 0 and +4 s."""
    past, now, end = ticks
    suspects = [name for name, hazard in hazards.items() if any(hazard.in_the_way[past:end])]

    def effect_m(removed: Collection[str], from_tick: int) -> float:
        return _moved_m(
            driver, run, [hazards[name] for name in suspects if name not in removed], from_tick, end
        )

    causes: dict[str, TrueCause] = {}
    removals: dict[Status, int] = {"active_sustaining": now, "active_triggering": past}
    for status, from_tick in removals.items():
        alone_m = {name: effect_m({name}, from_tick) for name in suspects}
        for name, moved_m in alone_m.items():
            if moved_m >= CAUSE_THRESHOLD_M:
                causes.setdefault(name, TrueCause(status, moved_m))
        for first, second in combinations([n for n in suspects if alone_m[n] < CAUSE_THRESHOLD_M], 2):
            if (moved_m := effect_m({first, second}, from_tick)) >= CAUSE_THRESHOLD_M:
                causes.setdefault(first, TrueCause(status, moved_m, (second,)))
                causes.setdefault(second, TrueCause(status, moved_m, (first,)))
    return causes


def true_grant(
    driver: Controller,
    run: ControllerRun,
    hazards: Iterable[Hazard],
    line_m: float,
    ticks: tuple[int, int, int],
) -> TrueCause | None:
    """A green light is a cause if turning it red, while the driver can still stop, moves the ego."""
    past, now, end = ticks
    among = [*hazards, signal_hazard(TrafficLight(line_m, red_from_s=0.0))]
    changes: dict[Status, int] = {"active_sustaining": now, "active_triggering": past}
    for status, tick in changes.items():
        can_stop = run.speed_mps[tick] ** 2 < 2 * HARDEST_BRAKING_MPS2 * (
            line_m - run.along_m[tick] - EGO_NOSE_M
        )
        if can_stop and (moved_m := _moved_m(driver, run, among, tick, end)) >= CAUSE_THRESHOLD_M:
            return TrueCause(status, moved_m)
    return None


def _moved_m(
    driver: Controller, run: ControllerRun, hazards: list[Hazard], from_tick: int, end: int
) -> float:
    """How far from its run the driver gets among other hazards, along the road or across it."""
    rerun = driver.redrive(run, from_tick, hazards)
    shifts_m = np.subtract([rerun.along_m, rerun.across_m], [run.along_m, run.across_m])
    return float(np.abs(shifts_m[:, from_tick : end + 1]).max())
