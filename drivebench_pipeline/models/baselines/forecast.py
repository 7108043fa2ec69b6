"""The next seconds if everyone else keeps their velocity, the road keeps its bend and the ego keeps a gap."""

import math
from dataclasses import dataclass, replace

import numpy as np

from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.questions import Frame
from drivebench_pipeline.domain.records import HISTORY_TIMES_S
from drivebench_pipeline.domain.tasks import Observation, ObservedAgent, start_speed_mps

_TICK_S = 0.25
_HORIZON_S = 4.0
_TIMES_S = np.arange(HISTORY_TIMES_S[0], _HORIZON_S + _TICK_S / 2, _TICK_S)
_EFFECT_M = 1.0
_NOSE_M, _HALF_LANE_M = 3.5, 1.3
_STANDSTILL_GAP_M, _TIME_GAP_S, _CLOSING_S = 3.0, 2.0, 2.5
_HARDEST_BRAKING_MPS2, _ACCELERATION_MPS2 = 5.0, 1.2
_FREE_ROAD_MPS = 6.0
"""What the ego is taken to want at least, once it has been seen to wait for someone."""
_LOOK_AHEAD_S = 2.0
_STILL_MPS, _ENTERING_MPS = 0.5, 1.4
_ALIGNED = 0.7
_PASSING_ROOM_M = 0.8
_QUEUE_GAP_M, _START_M = 12.0, 10.0
_STRAIGHTEST_PER_M = 1e-6
_TURNS_RAD = {"GO STRAIGHT": (-0.15, 0.15), "TURN LEFT": (0.25, 1.0), "TURN RIGHT": (-1.0, -0.25)}
"""How far the road may turn within the horizon, given the navigation command."""


@dataclass(frozen=True)
class Supposition:
    """Changes to the scene, by label."""

    gone: frozenset[str] = frozenset()
    entering: str | None = None
    stopping: str | None = None
    veered_at: str | None = None
    veer_m: float = 0.0
    frame: Frame = "T=0"

    @property
    def start_s(self) -> float:
        return 0.0 if self.frame == "T=0" else HISTORY_TIMES_S[0]


class Forecast:
    """Predicts the ego's progress from one observation, in the scene as it is or as supposed."""

    def __init__(self, observation: Observation) -> None:
        self.observation = observation
        self.speed_mps = start_speed_mps(observation, "T=0") or 0.0
        self._curvature_per_m = _curvature_per_m(observation, self.speed_mps)
        self._wanted_mps = max([self.speed_mps, *(state.speed_mps or 0 for state in observation.history)])
        self._hazards = {agent.label: self._hazard(agent, Supposition()) for agent in observation.agents}
        close_m = _STANDSTILL_GAP_M + _NOSE_M + (_TIME_GAP_S + 1) * max(self.speed_mps, 1.5)
        if any(edge_m[_tick(0)] < close_m for edge_m, _ in filter(None, self._hazards.values())):
            self._wanted_mps = max(self._wanted_mps + 0.5, _FREE_ROAD_MPS)

    def is_in_the_way(self, agent: ObservedAgent) -> bool:
        """Whether it is, or is heading, in the lane ahead."""
        hazard = self._hazards[agent.label]
        return hazard is not None and bool(np.isfinite(hazard[0][_tick(0) :]).any())

    def blocks_the_start(self, agent: ObservedAgent) -> bool:
        """Whether it is, or is heading, in the first metres of the lane within a second."""
        hazard = self._hazards[agent.label]
        return hazard is not None and bool(hazard[0][_tick(0) : _tick(1)].min() < _NOSE_M + _START_M)

    def is_to_be_passed(self, agent: ObservedAgent, nearer_m: float = 0.0) -> bool:
        """Whether, if it stood this much nearer, the ego would soon pass it too closely."""
        along_m, left_m, _ = self._in_lane_terms(agent)
        room_m = abs(left_m) - nearer_m - _size_m(agent)[1] / 2 - _HALF_LANE_M
        return 0 < along_m < _NOSE_M + _HORIZON_S * self.speed_mps * 1.5 and room_m < _PASSING_ROOM_M

    def gap_m(self, agent: ObservedAgent) -> float:
        """Along the lane, from the ego's front to its near end."""
        along_m, _, turn_rad = self._in_lane_terms(agent)
        length_m, width_m = _size_m(agent)
        return (
            along_m - (length_m * abs(math.cos(turn_rad)) + width_m * abs(math.sin(turn_rad))) / 2 - _NOSE_M
        )

    def differs(self, supposed: Supposition, baseline: Supposition | None = None) -> bool:
        """Whether the ego ends up a metre from where it would be in the baseline, or the scene as it is."""
        baseline = baseline or Supposition(frame=supposed.frame)
        return bool(np.abs(self._progress_m(supposed) - self._progress_m(baseline)).max() >= _EFFECT_M)

    def holds_back(self, agent: ObservedAgent) -> bool:
        """Whether it would with everyone else gone, so that a second cause cannot hide it."""
        everyone = frozenset(self._hazards)
        alone = Supposition(gone=everyone - {agent.label})
        return self.is_in_the_way(agent) and self.differs(alone, Supposition(gone=everyone))

    def holds_up(self, agent: ObservedAgent, vehicle: ObservedAgent) -> bool:
        """Whether it is in the lane just beyond a vehicle that goes the ego's way."""
        (along_m, *_), (its_m, _, turn_rad) = self._in_lane_terms(agent), self._in_lane_terms(vehicle)
        follows = vehicle.agent_class != "pedestrian" and math.cos(turn_rad) > _ALIGNED
        is_close = 0 < along_m - its_m < _QUEUE_GAP_M + _TIME_GAP_S * (vehicle.speed_mps or 0)
        return follows and is_close and self.is_in_the_way(agent) and self.is_in_the_way(vehicle)

    def path(
        self, supposed: Supposition, frame: Frame | None, times_s: list[float]
    ) -> list[tuple[float, float, float]]:
        """Time, x and y in a frame."""
        supposed = replace(supposed, frame=frame or "T=0")
        progress_m = self._progress_m(supposed)
        ticks_s = np.arange(len(progress_m)) * _TICK_S
        beyond_m = (
            np.maximum(np.array(times_s) - ticks_s[-1], 0) * (progress_m[-1] - progress_m[-2]) / _TICK_S
        )
        turns_rad = (np.interp(times_s, ticks_s, progress_m) + beyond_m) * self._curvature_per_m
        x_m, y_m = np.sin(turns_rad) / self._curvature_per_m, (1 - np.cos(turns_rad)) / self._curvature_per_m
        return list(zip(times_s, x_m.tolist(), y_m.tolist(), strict=True))

    def _progress_m(self, supposed: Supposition) -> Floats:
        """Distance driven by each tick since the supposition's frame."""
        hazards = [
            self._hazard(agent, supposed)
            if agent.label in (supposed.entering, supposed.stopping, supposed.veered_at)
            else self._hazards[agent.label]
            for agent in self.observation.agents
            if agent.label not in supposed.gone
        ]
        speed_mps = start_speed_mps(self.observation, supposed.frame) or 0.0
        along_m = [supposed.start_s * (speed_mps + self.speed_mps) / 2]
        for tick in range(_tick(supposed.start_s), len(_TIMES_S) - 1):
            limits_mps = [self._wanted_mps, speed_mps + _ACCELERATION_MPS2 * _TICK_S]
            limits_mps += [
                _following_mps(edge_m[tick] - along_m[-1], its_mps[tick])
                for edge_m, its_mps in filter(None, hazards)
                if along_m[-1] + _NOSE_M < edge_m[tick] < math.inf
            ]
            speed_mps = max(min(limits_mps), speed_mps - _HARDEST_BRAKING_MPS2 * _TICK_S, 0.0)
            along_m.append(along_m[-1] + speed_mps * _TICK_S)
        return np.asarray(np.array(along_m) - along_m[0])

    def _hazard(self, agent: ObservedAgent, supposed: Supposition) -> tuple[Floats, Floats] | None:
        """Its near edge along the lane, infinite while it is not in the way, and its speed, by tick."""
        if agent.x_m < 0:
            return None
        *place_m, turn_rad = self._in_lane_terms(agent)
        along_m, left_m = _motion_m(agent, place_m[0], place_m[1], turn_rad, supposed)
        if agent.label == supposed.veered_at:
            left_m = left_m - math.copysign(supposed.veer_m, place_m[1])
        soon_m = left_m + np.gradient(left_m, _TICK_S) * _LOOK_AHEAD_S
        length_m, width_m = _size_m(agent)
        cos, sin = abs(math.cos(turn_rad)), abs(math.sin(turn_rad))
        reach_m = _HALF_LANE_M + (length_m * sin + width_m * cos) / 2
        in_the_way = (np.minimum(left_m, soon_m) < reach_m) & (np.maximum(left_m, soon_m) > -reach_m)
        if not in_the_way.any():
            return None
        edge_m = np.where(in_the_way, along_m - (length_m * cos + width_m * sin) / 2, np.inf)
        return edge_m, np.maximum(np.gradient(along_m, _TICK_S), 0)

    def _in_lane_terms(self, agent: ObservedAgent) -> tuple[float, float, float]:
        """Distance along the ego's arc, distance to the left of it, and heading relative to it."""
        k = self._curvature_per_m
        swept_rad = math.atan2(k * agent.x_m, 1 - k * agent.y_m)
        return (
            swept_rad / k,
            (1 - math.hypot(k * agent.x_m, 1 - k * agent.y_m)) / k,
            agent.yaw_rad - swept_rad,
        )


def _motion_m(
    agent: ObservedAgent, along_m: float, left_m: float, turn_rad: float, supposed: Supposition
) -> tuple[Floats, Floats]:
    """Where it is along the lane and to the left of it, by tick."""
    is_vehicle = agent.agent_class != "pedestrian"
    speed_mps = agent.speed_mps if agent.speed_mps and agent.speed_mps >= _STILL_MPS else 0.0
    forward_mps, sideways_mps = speed_mps * math.cos(turn_rad), speed_mps * math.sin(turn_rad)
    if abs(sideways_mps) < _STILL_MPS or (is_vehicle and math.cos(turn_rad) < -_ALIGNED):
        sideways_mps = 0.0
    moving_s = _TIMES_S
    if agent.label == supposed.stopping and speed_mps:
        stop_s = speed_mps / _HARDEST_BRAKING_MPS2
        braking_s = np.clip(_TIMES_S, 0, stop_s)
        moving_s = np.minimum(_TIMES_S, 0) + braking_s * (1 - braking_s / stop_s / 2)
    if agent.label == supposed.entering:
        before_s, since_s = np.minimum(_TIMES_S, supposed.start_s), np.maximum(_TIMES_S - supposed.start_s, 0)
        from_m = left_m + sideways_mps * before_s
        across_m = np.sign(from_m) * np.maximum(np.abs(from_m) - _ENTERING_MPS * since_s, 0)
        return along_m + forward_mps * (_TIMES_S if is_vehicle else before_s), across_m
    across_m = left_m + sideways_mps * moving_s
    if is_vehicle and math.cos(turn_rad) > _ALIGNED:  # It settles in the lane rather than crossing it.
        across_m = np.where((across_m * left_m < 0) & (_TIMES_S > 0), 0, across_m)
    return along_m + forward_mps * moving_s, across_m


def _tick(t_s: float) -> int:
    return round((t_s - HISTORY_TIMES_S[0]) / _TICK_S)


def _following_mps(ahead_m: float, its_mps: float) -> float:
    """The speed that keeps the two-second rule, and closes any further gap gently."""
    room_m = ahead_m - _NOSE_M - _STANDSTILL_GAP_M
    return its_mps + (room_m - _TIME_GAP_S * its_mps) / _CLOSING_S


def _size_m(agent: ObservedAgent) -> tuple[float, float]:
    length_m, width_m = (0.7, 0.7) if agent.agent_class == "pedestrian" else (4.5, 1.9)
    return agent.length_m or length_m, agent.width_m or width_m


def _curvature_per_m(observation: Observation, speed_mps: float) -> float:
    """The bend so far, kept within what the command allows; never quite zero, so that it can divide."""
    curvature = 0.0
    for oldest in observation.history[:1]:
        squared_m2 = oldest.x_m**2 + oldest.y_m**2
        curvature = 2 * oldest.y_m / squared_m2 if squared_m2 > _NOSE_M**2 else 0.0
    least_rad, most_rad = _TURNS_RAD.get(observation.nav_command or "", (-1.0, 1.0))
    reach_m = max(speed_mps, _FREE_ROAD_MPS / 2) * _HORIZON_S
    curvature = min(max(curvature, least_rad / reach_m), most_rad / reach_m)
    return math.copysign(max(abs(curvature), _STRAIGHTEST_PER_M), curvature)
