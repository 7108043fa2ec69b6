"""Dagster's entry point. It serves the project in `DRIVEBENCH_PROJECT`, or else the current folder."""

import dagster as dg

from drivebench_pipeline.orchestration.assets import PHASE_JOBS, all_assets
from drivebench_pipeline.orchestration.automation import daily_schedule, refresh_all, stale_sensor
from drivebench_pipeline.orchestration.instance import served_project
from drivebench_pipeline.orchestration.resources import ProjectResource

_root = served_project()

defs = dg.Definitions(
    assets=all_assets(),
    jobs=[*PHASE_JOBS.values(), refresh_all],
    sensors=[stale_sensor(_root)],
    schedules=[daily_schedule(_root)],
    resources={"project": ProjectResource(root=str(_root))},
    executor=dg.in_process_executor,  # A process per step would cost more than most steps do.
)
