"""A job for each phase."""

import dagster as dg

from drivebench_pipeline.pipeline.stages import PHASES, Stages


def asset_keys(stages: Stages) -> list[dg.AssetKey]:
    return [dg.AssetKey(table.name) for stage in stages for table in stage.writes]


PHASE_JOBS = {
    phase.name: dg.define_asset_job(phase.name, asset_keys(phase.stages), description=phase.description)
    for phase in PHASES
}
