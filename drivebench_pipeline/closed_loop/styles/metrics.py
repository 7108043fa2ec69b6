"""A drive's style metrics. People are logged at 4 Hz and models at 20 Hz, so both are read at 4 Hz."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from drivebench_pipeline.closed_loop.telemetry import TICK_S, Telemetry
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.styles import StyleMetrics

GRID_STEPS = 5
HEADWAY_RANGE_M = 100
_CRUISING_QUANTILE = 0.85
_SLOWEST_FOR_TIME_HEADWAY_MPS, _LONGEST_TIME_HEADWAY_S = 2, 10
_SAME_VEHICLE_M = 0.25
_SAME_WAY_COSINE = 0.5


class Grid:
    """A log read every 0.25 s from its first tick. A tick holds until the next one."""

    def __init__(self, logged: Telemetry) -> None:
        elapsed = logged.steps - logged.steps[:1]
        counts = np.diff(np.ceil(np.append(elapsed, elapsed[-1:] + 1) / GRID_STEPS))
        self.kept = np.flatnonzero(counts)
        self._counts = counts[self.kept]
        self.duration_s = max(float(counts.sum()) - 1, 0) * GRID_STEPS * TICK_S
        self.telemetry = replace(
            logged,
            ticks=[logged.ticks[at] for at in self.kept],
            **{name: value[self.kept] for name, value in vars(logged).items() if name != "ticks"},
        )

    def mean(self, values: Floats) -> float | None:
        known = np.isfinite(values)
        return float(np.average(values[known], weights=self._counts[known])) if known.any() else None

    def root_mean_square(self, values: Floats) -> float | None:
        square = self.mean(values**2)
        return square and math.sqrt(square)

    def quantile(self, values: Floats, share: float) -> float | None:
        order = np.argsort(values)[: np.isfinite(values).sum()]
        below = np.cumsum(self._counts[order])
        return float(values[order][np.searchsorted(below, share * below[-1])]) if len(order) else None


def style_metrics(telemetry: Telemetry, duration_s: float | None = None) -> StyleMetrics:
    if not len(telemetry):
        return StyleMetrics(travel_time_s=duration_s)
    grid = Grid(telemetry)
    ticks = grid.telemetry
    speed, acceleration, headway = np.abs(ticks.speed_mps), ticks.longitudinal_mps2, _headway_m(ticks)
    mean_speed = grid.mean(speed)
    rises = _lane_counter_rises(ticks)
    time_headway = headway / np.where(speed > _SLOWEST_FOR_TIME_HEADWAY_MPS, speed, np.nan)
    return StyleMetrics(
        speed_mps=mean_speed,
        cruising_speed_mps=grid.quantile(speed, _CRUISING_QUANTILE),
        speed_over_limit=grid.mean(
            speed / np.where(ticks.speed_limit_mps > 1, ticks.speed_limit_mps, np.nan)
        ),
        acceleration_mps2=grid.mean(np.abs(acceleration)),
        signed_acceleration_mps2=grid.mean(acceleration),
        speeding_up_mps2=grid.root_mean_square(np.maximum(acceleration, 0)),
        braking_mps2=grid.root_mean_square(np.minimum(acceleration, 0)),
        headway_m=grid.mean(headway),
        headway_upstream_m=grid.mean(ticks.headway_m),
        time_headway_s=grid.mean(np.minimum(time_headway, _LONGEST_TIME_HEADWAY_S)),
        lane_changes=rises and rises[0],
        lane_changes_outside_junctions=rises and rises[1],
        travel_time_s=duration_s or grid.duration_s,
        distance_m=mean_speed and mean_speed * grid.duration_s,
    )


def _lane_counter_rises(ticks: Telemetry) -> tuple[float, float] | None:
    """All of them, and those away from junctions. The logger counts a new lane id on leaving one."""
    counter = ticks.numbers("lane_change_count")
    known = np.isfinite(counter)
    if not known.any():
        return None
    rises = np.maximum(np.diff(counter[known]), 0)
    in_junction = (ticks.numbers("lane_info", "is_junction") > 0)[known]
    return float(rises.sum()), float(rises[~(in_junction[:-1] | in_junction[1:])].sum())


def _headway_m(ticks: Telemetry) -> Floats:
    """The logger takes any vehicle ahead with the ego's lane id, on whatever road and however far."""
    headway = np.where(ticks.headway_m <= HEADWAY_RANGE_M, ticks.headway_m, np.nan)
    for at in np.flatnonzero(np.isfinite(headway)):
        if _leader_heads_elsewhere(ticks.ticks[at], headway[at], ticks.forward[at]):
            headway[at] = np.nan
    return headway


def _leader_heads_elsewhere(tick: Any, distance_m: float, forward: Floats) -> bool:
    """The log does not name the leader, but it lists the vehicles, and one lies at that distance."""
    try:
        cosines = []
        for vehicle in tick["other_vehicles"]:
            pose = vehicle["transform"]
            location = [pose["location"][axis] for axis in "xyz"]
            if abs(math.dist(location, tick["location"]) - distance_m) < _SAME_VEHICLE_M:
                yaw_rad = math.radians(pose["rotation"]["yaw"])
                cosines.append(math.cos(yaw_rad) * forward[0] + math.sin(yaw_rad) * forward[1])
    except (LookupError, TypeError, ValueError, OverflowError):
        return False
    return bool(cosines and max(cosines) < _SAME_WAY_COSINE)
