"""One Dagster asset for each table, and a job for each phase, generated from the stages."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.tables import PROBLEMS, Table
from drivebench_pipeline.engine.memory import give_memory_back
from drivebench_pipeline.engine.parallel import refresh_all
from drivebench_pipeline.engine.refresh import RefreshCounts
from drivebench_pipeline.engine.stage import Stage
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.orchestration.metadata import (
    check_result,
    check_specs,
    column_schema,
    partition_metadata,
)
from drivebench_pipeline.orchestration.partitions import DEFINITIONS, SHARED_GRAINS, key_of
from drivebench_pipeline.pipeline.consent import check_step
from drivebench_pipeline.pipeline.scope import partitions_in_scope
from drivebench_pipeline.pipeline.stages import PHASES, SPENDING_STAGE, STAGES, Stages
from drivebench_pipeline.pipeline.writing import check_inputs, waiting_notice, writing
from drivebench_pipeline.project import Project, service


# MERGED A job for each phase.
def asset_keys(stages: Stages) -> list[dg.AssetKey]:
    return [dg.AssetKey(table.name) for stage in stages for table in stage.writes]


PHASE_JOBS = {
    phase.name: dg.define_asset_job(phase.name, asset_keys(phase.stages), description=phase.description)
    for phase in PHASES
}


# MERGED One Dagster asset per table, generated from the stages and the table declarations.
_WRITER = {table: stage for phase in PHASES for stage in phase.stages for table in stage.writes}
_MAIN_TAG = "main"
_MAIN_TABLES = (
    *("records", "graphs", "pruned_graphs", "cleaned_graphs", "reviewed_graphs", "verified_graphs"),
    *("qa_candidates", "qa", "predictions", "scores", "leaderboard"),
)
"""The unbroken path from logs to results, which `ui` opens on."""
_MANY_PARTITIONS = 50
"""Dagster leaves cycles behind for each, which from here on are worth collecting."""


class ItemsFailed(dg.Failure):
    """Ends a run that did all its steps, and left errors in `problems`."""


@service
def outcomes(project: Project) -> dict[str, RefreshCounts]:
    """What each stage has done, for the runner to report."""
    return defaultdict(RefreshCounts)


@service
def check_inputs_once(project: Project) -> None:
    """As `check_inputs`, in the first step that uses this project."""
    check_inputs(project)


def main_lineage_page() -> str:
    """The UI's page with the main tables alone, and their groups unfolded."""
    groups = [p.name for p in PHASES if any(t.name in _MAIN_TABLES for s in p.stages for t in s.writes)]
    return f"/asset-groups~tag:{_MAIN_TAG}?expanded={','.join(f'global@global:{name}' for name in groups)}"


def all_assets() -> list[dg.AssetsDefinition | dg.AssetSpec]:
    paying = [stage.writes[0].name for stage in STAGES if stage.sends_requests]
    return [
        *(_stage_asset(stage, phase.name) for phase in PHASES for stage in phase.stages),
        _spec(SPENDING_STAGE.writes[0], "bookkeeping", deps=paying),
        _spec(PROBLEMS, "bookkeeping"),
    ]


def _spec(table: Table[Any], group: str, **more: Any) -> dg.AssetSpec:
    metadata = {"dagster/column_schema": column_schema(table), "dagster/table_name": table.name}
    return dg.AssetSpec(
        table.name,
        description=table.description,
        group_name=group,
        kinds={"parquet"},
        metadata=metadata,
        tags={_MAIN_TAG: ""} if table.name in _MAIN_TABLES else None,
        **more,
    )


def _dependency(stage: Stage[Any], table: Table[Any]) -> dg.AssetDep:
    grains = {stage.grain, _WRITER[table].grain}
    keys_match = len(grains) == 1 or grains == {"block", "model_block"}
    return dg.AssetDep(table.name, partition_mapping=None if keys_match else dg.AllPartitionMapping())


def _stage_asset(stage: Stage[Any], group: str) -> dg.AssetsDefinition:
    deps = [_dependency(stage, table) for table in (*stage.reads, *stage.consults) if table in _WRITER]

    @dg.multi_asset(
        name=stage.name,
        specs=[_spec(table, group, deps=deps, skippable=True) for table in stage.writes],
        check_specs=[spec for table in stage.writes for spec in check_specs(table, table is stage.writes[0])],
        partitions_def=DEFINITIONS[stage.grain],
        backfill_policy=dg.BackfillPolicy.single_run(),
        required_resource_keys={"project"},
        can_subset=True,
    )
    def materialise(
        context: dg.AssetExecutionContext,
    ) -> Iterator[dg.MaterializeResult[Any] | dg.AssetCheckResult]:
        project: Project = context.resources.project
        tables = [table for table in stage.writes if dg.AssetKey(table.name) in context.selected_asset_keys]
        if tables:
            try:
                _refresh_partitions(context, project, stage, tables)
            except InputError as error:
                raise dg.Failure(str(error), allow_retries=False) from error
        for table in tables:
            files = [file for _, file in project.lake.files(table)]
            yield dg.MaterializeResult(
                asset_key=table.name,
                metadata={"dagster/row_count": sum(file.n_rows for file in files)},
                data_version=dg.DataVersion(fingerprint([file.key for file in files])),
            )
        manifests = [manifest for manifest in project.lake.manifests() if manifest.stage == stage.name]
        for check in sorted(context.selected_asset_check_keys):
            yield check_result(check, manifests)
        _fail_if_last(context, project, stage)

    return materialise


@dataclass
class _RunState:
    steps_done: set[str] = field(default_factory=set)
    errors: Counter[str] = field(default_factory=Counter)
    """By stage: the errors in the partitions that this run has worked on."""


@service
def _state_of(project: Project, run_id: str) -> _RunState:
    return _RunState()


def _fail_if_last(context: dg.AssetExecutionContext, project: Project, stage: Stage[Any]) -> None:
    """Fail the run if it left errors. Only its last step does so, as a failed step stops those after it."""
    state = _state_of(project, context.run.run_id)
    state.steps_done.add(stage.name)
    if all(node.name in state.steps_done for node in context.job_def.nodes) and (errors := +state.errors):
        counts = ", ".join(f"{n:,} in {name}" for name, n in errors.items())
        raise ItemsFailed(f"The run left errors: {counts}. See the asset `problems`.", allow_retries=False)


def _refresh_partitions(
    context: dg.AssetExecutionContext, project: Project, stage: Stage[Any], tables: list[Table[Any]]
) -> None:
    check_inputs_once(project)
    keys = set(context.partition_keys)
    shared = stage.grain in SHARED_GRAINS
    is_launched = not project.lake.store.writers.is_alone  # Else `due_work` has seen to consent.
    with writing(project, lambda: context.log.info(waiting_notice(project)), shared=shared):
        partitions = [p for p in partitions_in_scope(project, stage) if key_of(p) in keys]
        if is_launched:
            check_step(project, stage, partitions)
        for partition, outcome in refresh_all(project, stage, partitions).items():
            outcomes(project)[stage.name].add(outcome)
            manifest = project.lake.manifest(stage.name, partition)
            if manifest and (outcome.computed or outcome.waiting):
                _state_of(project, context.run.run_id).errors[stage.name] += manifest.count("errors")
            for table in tables:
                file = manifest.files.get(table.name) if manifest else None
                metadata = partition_metadata(project.lake, table, file, outcome)
                context.add_asset_metadata(metadata, asset_key=table.name, partition_key=key_of(partition))
    if len(partitions) >= _MANY_PARTITIONS:
        project.lake.let_go_of_rows()
        give_memory_back()
