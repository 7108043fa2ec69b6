"""The style metrics of every run and every log, and their means."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from drivebench_pipeline.closed_loop.result_sets import ResultSetStage, WholeSourceStage
from drivebench_pipeline.closed_loop.routes.inputs import telemetry_digests
from drivebench_pipeline.closed_loop.routes.summaries import mean
from drivebench_pipeline.closed_loop.styles.inputs import log_sources, logs_of
from drivebench_pipeline.closed_loop.styles.layout import LogFiles
from drivebench_pipeline.closed_loop.styles.logs import read_log
from drivebench_pipeline.closed_loop.styles.metrics import Grid, style_metrics
from drivebench_pipeline.closed_loop.telemetry import Telemetry, read_telemetry
from drivebench_pipeline.domain.routes import RouteRun, RunRow
from drivebench_pipeline.domain.styles import DrivingStyle, StyleMetrics, StyleSummary
from drivebench_pipeline.engine.stage import Result, Unit
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.routes import ROUTE_RUNS
from drivebench_pipeline.storage.tables.styles import DRIVING_STYLES, STYLE_SUMMARIES

Drives = LogFiles | list[RouteRun]


class DrivingStylesStage(ResultSetStage[Drives]):
    name = "driving_styles"
    version = 1
    kinds = ("bench2drive", "driver_logs")
    reads = (ROUTE_RUNS,)
    writes = (DRIVING_STYLES,)
    unit_columns = ("policy", "route_id")

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        if partition.source in log_sources(project):
            source = logs_of(project, partition.source)
            return {"logs": [list(source.logs), source.log_digests]}
        return {"telemetry": telemetry_digests(project, partition.source)}

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[Drives]]:
        if partition.source in log_sources(project):
            source = logs_of(project, partition.source)
            logs = zip(source.logs.items(), source.log_digests, strict=True)
            return [Unit(key, {"log": digests}, files) for (key, files), digests in logs]
        groups, telemetry = defaultdict(list), telemetry_digests(project, partition.source)
        for run in project.lake.read(ROUTE_RUNS, partition):
            groups[run.policy, run.route_id].append(run)
        return [
            Unit(key, {"runs": runs, "telemetry": [telemetry.get(r.telemetry or "") for r in runs]}, runs)
            for key, runs in groups.items()
        ]

    def compute_one(self, project: Project, partition: Partition, unit: Unit[Drives]) -> Result:
        if isinstance(unit.payload, list):
            return Result(unit.key, {DRIVING_STYLES: [_of_run(project, run) for run in unit.payload]})
        (driver, scenario), within = unit.key, logs_of(project, partition.source).within
        row: dict[str, Any] = {"route_id": scenario, "scenario_type": scenario, "weight": 1}
        row |= {"policy": driver, "driver": driver, "status": "no_telemetry"}
        try:
            log = read_log(unit.payload)
        except InputError as error:
            return Result(
                unit.key, {DRIVING_STYLES: [DrivingStyle(**row)]}, [unit.problem("error", within(error))]
            )
        row |= _measured(log.telemetry)
        if log.controls:
            grid = Grid(log.telemetry)
            row |= {name: grid.mean(getattr(log.controls, name)[grid.kept]) for name in ("throttle", "brake")}
        problems = [unit.problem("warning", within(warning)) for warning in log.warnings]
        return Result(unit.key, {DRIVING_STYLES: [DrivingStyle(**row)]}, problems)


def _measured(telemetry: Telemetry, duration_s: float | None = None) -> dict[str, Any]:
    metrics = dict(style_metrics(telemetry, duration_s))
    return metrics | {"status": "measured", "logged_s": Grid(telemetry).duration_s}


def _of_run(project: Project, run: RouteRun) -> DrivingStyle:
    row = run.model_dump(include={*RunRow.model_fields, "weight"})
    if not run.is_present:
        return DrivingStyle(**row, status="missing")
    row |= {"finished": run.outcome in ("success", "completed")}
    if run.telemetry and len(telemetry := read_telemetry(project.path(run.telemetry))):
        return DrivingStyle(**row, **_measured(telemetry, run.duration_s))
    return DrivingStyle(**row, status="no_telemetry", travel_time_s=run.duration_s or None)


class StyleSummariesStage(WholeSourceStage):
    name = "style_summaries"
    version = 1
    kinds = DrivingStylesStage.kinds
    reads = (DRIVING_STYLES,)
    writes = (STYLE_SUMMARIES,)

    def compute_one(self, project: Project, partition: Partition, unit: Unit[None]) -> Result:
        drives = [drive for drive in project.lake.read(DRIVING_STYLES, partition) if drive.fault is None]
        return Result(unit.key, {STYLE_SUMMARIES: list(style_summaries(drives))})


def style_summaries(drives: Iterable[DrivingStyle]) -> Iterator[StyleSummary]:
    """Grouped as `route_breakdowns` is, so the two join on dimension and value."""
    groups = defaultdict(list)
    for drive in drives:
        for dimension in ("driver",) if drive.driver else ("policy", "style", "target_driver"):
            if (value := getattr(drive, dimension)) is not None:
                groups[dimension, value].append(drive)
    for (dimension, value), group in groups.items():
        yield StyleSummary.model_validate(
            {name: mean(group, name) for name in StyleMetrics.model_fields}
            | {
                "dimension": dimension,
                "value": value,
                "n_runs": len(group),
                "n_measured": sum(drive.status == "measured" for drive in group),
                "n_with_leader": sum(drive.headway_m is not None for drive in group),
                "travel_time_finished_s": mean([d for d in group if d.finished], "travel_time_s"),
            }
        )
