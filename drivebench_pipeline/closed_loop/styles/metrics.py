"""The style metrics of every run and every log, and their means.

People are logged at 4 Hz and models at 20 Hz, so both are read at 4 Hz.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from drivebench_pipeline.closed_loop.result_sets import per_result_set
from drivebench_pipeline.closed_loop.routes.inputs import telemetry_digests
from drivebench_pipeline.closed_loop.routes.summaries import mean
from drivebench_pipeline.closed_loop.routes.tables import ROUTE_RUNS, RouteRun, RunRow
from drivebench_pipeline.closed_loop.styles.logs import LogFiles, log_sources, logs_of, read_log
from drivebench_pipeline.closed_loop.styles.tables import (
    DRIVING_STYLES,
    STYLE_SUMMARIES,
    DrivingStyle,
    StyleMetrics,
    StyleSummary,
)
from drivebench_pipeline.closed_loop.telemetry import TICK_S, Telemetry, read_telemetry
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Result, Stage, Unit
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Context

GRID_STEPS = 5
HEADWAY_RANGE_M = 100
_CRUISING_QUANTILE = 0.85
_SLOWEST_FOR_TIME_HEADWAY_MPS, _LONGEST_TIME_HEADWAY_S = 2, 10
_SAME_VEHICLE_M = 0.25
_SAME_WAY_COSINE = 0.5
Drives = LogFiles | list[RouteRun]


class _Grid:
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
    """Measure how one drive was driven. `duration_s` is the record's own, if it has one."""
    if not len(telemetry):
        return StyleMetrics(travel_time_s=duration_s)
    grid = _Grid(telemetry)
    ticks = grid.telemetry
    speed, acceleration, headway = np.abs(ticks.speed_mps), ticks.longitudinal_mps2, _headway_m(ticks)
    mean_speed = grid.mean(speed)
    limit = np.where(ticks.speed_limit_mps > 1, ticks.speed_limit_mps, np.nan)
    rises = _lane_counter_rises(ticks)
    time_headway = headway / np.where(speed > _SLOWEST_FOR_TIME_HEADWAY_MPS, speed, np.nan)
    return StyleMetrics(
        speed_mps=mean_speed,
        cruising_speed_mps=grid.quantile(speed, _CRUISING_QUANTILE),
        speed_over_limit=grid.mean(speed / limit),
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


class DrivingStylesStage(Stage[Drives]):
    """Measures each run of a policy, or each log of a person."""

    name = "driving_styles"
    version = 1
    partitioning = per_result_set("bench2drive", "driver_logs")
    reads = (ROUTE_RUNS,)
    reads_files = ("sources",)
    writes = (DRIVING_STYLES,)
    unit_columns = ("policy", "route_id")

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        if inputs.source in log_sources(inputs):
            source = logs_of(inputs, inputs.source)
            return {"logs": [list(source.logs), source.log_digests]}
        return {"telemetry": telemetry_digests(inputs, inputs.source)}

    def units(self, inputs: Inputs) -> Iterable[Unit[Drives]]:
        if inputs.source in log_sources(inputs):
            source = logs_of(inputs, inputs.source)
            logs = zip(source.logs.items(), source.log_digests, strict=True)
            return [Unit(key, {"log": digests}, files) for (key, files), digests in logs]
        groups, telemetry = defaultdict(list), telemetry_digests(inputs, inputs.source)
        for run in inputs.rows(ROUTE_RUNS):
            groups[run.policy, run.route_id].append(run)
        return [
            Unit(key, {"runs": runs, "telemetry": [telemetry.get(r.telemetry or "") for r in runs]}, runs)
            for key, runs in groups.items()
        ]

    def compute_one(self, inputs: Inputs, unit: Unit[Drives]) -> Result:
        if isinstance(unit.payload, list):
            return Result(unit.key, {DRIVING_STYLES: [_of_run(inputs, run) for run in unit.payload]})
        (driver, scenario), within = unit.key, logs_of(inputs, inputs.source).within
        row: dict[str, Any] = {"route_id": scenario, "scenario_type": scenario, "weight": 1}
        row |= {"policy": driver, "driver": driver, "status": "no_telemetry"}
        try:
            log = read_log(unit.payload)
        except InputError as error:
            problem = unit.problem("error", within(error))
            return Result(unit.key, {DRIVING_STYLES: [DrivingStyle(**row)]}, [problem])
        row |= _measured(log.telemetry)
        if log.controls:
            grid = _Grid(log.telemetry)
            row |= {name: grid.mean(getattr(log.controls, name)[grid.kept]) for name in ("throttle", "brake")}
        problems = [unit.problem("warning", within(warning)) for warning in log.warnings]
        return Result(unit.key, {DRIVING_STYLES: [DrivingStyle(**row)]}, problems)


class StyleSummariesStage(Stage[None]):
    """Averages the style metrics of a source."""

    name = "style_summaries"
    version = 1
    partitioning = DrivingStylesStage.partitioning
    reads = (DRIVING_STYLES,)
    writes = (STYLE_SUMMARIES,)

    def compute_one(self, inputs: Inputs, unit: Unit[None]) -> Result:
        drives = [drive for drive in inputs.rows(DRIVING_STYLES) if drive.fault is None]
        return Result(unit.key, {STYLE_SUMMARIES: list(style_summaries(drives))})


def style_summaries(drives: Iterable[DrivingStyle]) -> Iterator[StyleSummary]:
    """Average drives in the groups of `route_breakdowns`, so the two join on dimension and value."""
    groups: dict[tuple[Any, str], list[DrivingStyle]] = defaultdict(list)
    for drive in drives:
        for dimension in ("driver",) if drive.driver else ("policy", "style", "target_driver"):
            if (value := getattr(drive, dimension)) is not None:
                groups[dimension, value].append(drive)
    for (dimension, value), group in groups.items():
        yield StyleSummary(
            **{name: mean(group, name) for name in StyleMetrics.model_fields},
            dimension=dimension,
            value=value,
            n_runs=len(group),
            n_measured=sum(drive.status == "measured" for drive in group),
            n_with_leader=sum(drive.headway_m is not None for drive in group),
            travel_time_finished_s=mean([drive for drive in group if drive.finished], "travel_time_s"),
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


def _measured(telemetry: Telemetry, duration_s: float | None = None) -> dict[str, Any]:
    metrics = dict(style_metrics(telemetry, duration_s))
    return metrics | {"status": "measured", "logged_s": _Grid(telemetry).duration_s}


def _of_run(project: Context, run: RouteRun) -> DrivingStyle:
    row = run.model_dump(include={*RunRow.model_fields, "weight"})
    if not run.is_present:
        return DrivingStyle(**row, status="missing")
    row |= {"finished": run.outcome in ("success", "completed")}
    if run.telemetry and len(telemetry := read_telemetry(project.path(run.telemetry))):
        return DrivingStyle(**row, **_measured(telemetry, run.duration_s))
    return DrivingStyle(**row, status="no_telemetry", travel_time_s=run.duration_s or None)
