"""The asset graph, generated from the stages' declarations.

Each table is an asset, each phase is a job, and the files that people edit are external assets upstream.
Versions are there for the UI to show: the engine alone decides what is stale.
"""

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
from drivebench_pipeline.evaluation.tables import LEADERBOARD, LEADERBOARD_HISTORY, MODELS, RUNS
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
from drivebench_pipeline.pipeline.tables import SUBJECT_OF
from drivebench_pipeline.pipeline.writing import check_inputs, waiting_notice, writing
from drivebench_pipeline.project import Project, service
from drivebench_pipeline.storage.manifests import Manifest

_STAGES = tuple(stage for phase in PHASES for stage in phase.stages)
_WRITER = {table: stage for stage in _STAGES for table in stage.writes}
_LINKING_TABLES = (
    *("graphs", "pruned_graphs", "cleaned_graphs", "reviewed_graphs", "verified_graphs"),
    "qa_candidates",
)
"""With the main tables, these make the unbroken path from records to results that `ui` opens on."""
_OVERVIEW_TAG = "overview"
_MANY_PARTITIONS = 50
"""Dagster leaves cycles behind for each, which from here on are worth collecting."""

_LOGS = dg.AssetSpec(
    "logs",
    description="The files of the `sources` in `drivebench.yaml`: driving logs and published benchmarks.",
    group_name="inputs",
)
_CLOSED_LOOP_LOGS = dg.AssetSpec(
    "closed_loop_logs",
    description="The files of the closed-loop `sources` in `drivebench.yaml`: results, logs and ratings.",
    group_name="inputs",
)
_REVIEW_FILES = dg.AssetSpec(
    "review_files",
    description="The reviewers' verdicts and edits, in the project's `reviews/`.",
    group_name="inputs",
)


class ItemsFailed(dg.Failure):
    """Ends a run that did all its steps, and left errors in `problems`."""


def all_assets() -> list[dg.AssetsDefinition | dg.AssetSpec]:
    """Every table, and every input that a stage declares."""
    inputs = {spec.key: spec for stage in _STAGES for spec in _input_specs(stage)}
    paying = [stage.writes[0].name for stage in STAGES if stage.sends_requests]
    return [
        *inputs.values(),
        *map(_stage_asset, _STAGES),
        _table_spec(SPENDING_STAGE.writes[0], deps=paying),
        _table_spec(PROBLEMS),
        _table_spec(MODELS),
        *(_table_spec(table, deps=[LEADERBOARD.name]) for table in (RUNS, LEADERBOARD_HISTORY)),
    ]


def asset_keys(stages: Stages) -> list[dg.AssetKey]:
    """The assets that these stages materialise."""
    return [dg.AssetKey(table.name) for stage in stages for table in stage.writes]


PHASE_JOBS = {
    phase.name: dg.define_asset_job(phase.name, asset_keys(phase.stages), description=phase.description)
    for phase in PHASES
}


def main_lineage_page() -> str:
    """The address, within the UI, of the path from records to results, with its groups unfolded."""
    groups = dict.fromkeys(SUBJECT_OF[table] for table in _WRITER if _OVERVIEW_TAG in _tags(table))
    unfolded = ",".join(f"global@global:{group}" for group in groups)
    return f"/asset-groups~tag:{_OVERVIEW_TAG}?expanded={unfolded}"


@service
def outcomes(project: Project) -> dict[str, RefreshCounts]:
    """What each stage has done, for the runner to report."""
    return defaultdict(RefreshCounts)


@service
def check_inputs_once(project: Project) -> None:
    """As `check_inputs`, in the first step that uses this project."""
    check_inputs(project)


def _input_specs(stage: Stage[Any]) -> list[dg.AssetSpec]:
    """The user's files and the prompts that a stage may read."""
    files = {"sources": _CLOSED_LOOP_LOGS if stage.grain == "result_set" else _LOGS, "reviews": _REVIEW_FILES}
    prompts = [
        dg.AssetSpec(
            ["prompts", f"{name}.md"],
            description=f"The project's `prompts/{name}.md`, or else the one that comes with drivebench.",
            group_name="prompts",
        )
        for name in dict.fromkeys(stage.prompts)
    ]
    return [*(files[kind] for kind in stage.reads_files), *prompts]


def _table_spec(table: Table[Any], **more: Any) -> dg.AssetSpec:
    metadata = {"dagster/column_schema": column_schema(table), "dagster/table_name": table.name}
    if adders := [stage.name for stage in _STAGES if table in stage.adds_to]:
        metadata["also written by"] = ", ".join(adders)
    return dg.AssetSpec(
        table.name,
        description=table.description,
        group_name=SUBJECT_OF[table],
        kinds={"parquet"},
        metadata=metadata,
        tags=_tags(table),
        **more,
    )


def _tags(table: Table[Any]) -> dict[str, str]:
    is_on_the_path = table in _WRITER and (table.main or table.name in _LINKING_TABLES)
    tags = {"main": table.main, _OVERVIEW_TAG: is_on_the_path}
    return {tag: "" for tag, applies in tags.items() if applies}


def _dependencies(stage: Stage[Any], table: Table[Any]) -> list[dg.AssetDep]:
    """What one of a stage's tables is made from.

    Another stage that adds rows to it shows as an edge from its own first table, unless it also reads this
    one: that would be a cycle.
    """
    adders = [s for s in _STAGES if table in s.adds_to and table not in (*s.reads, *s.consults)]
    dependencies = [dg.AssetDep(spec) for spec in _input_specs(stage)]
    for parent in (*stage.reads, *stage.consults, *(adder.writes[0] for adder in adders)):
        if parent in _WRITER:
            grains = {stage.grain, _WRITER[parent].grain}
            keys_match = len(grains) == 1 or grains == {"block", "model_block"}
            mapping = None if keys_match else dg.AllPartitionMapping()
            dependencies.append(dg.AssetDep(parent.name, partition_mapping=mapping))
    return dependencies


def _stage_asset(stage: Stage[Any]) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name=stage.name,
        specs=[
            _table_spec(
                table, deps=_dependencies(stage, table), code_version=stage.code_version, skippable=True
            )
            for table in stage.writes
        ],
        check_specs=[spec for table in stage.writes for spec in check_specs(table, table is stage.writes[0])],
        partitions_def=DEFINITIONS[stage.grain],
        backfill_policy=dg.BackfillPolicy.single_run(),
        can_subset=True,
    )
    def materialise(
        context: dg.AssetExecutionContext, project: dg.ResourceParam[Project]
    ) -> Iterator[dg.MaterializeResult[Any] | dg.AssetCheckResult]:
        tables = [table for table in stage.writes if dg.AssetKey(table.name) in context.selected_asset_keys]
        try:
            refreshed = _refresh_partitions(context, project, stage, tables) if tables else []
        except InputError as error:
            raise dg.Failure(str(error), allow_retries=False) from error
        for table in tables:
            yield dg.MaterializeResult(
                asset_key=table.name,
                metadata={"dagster/row_count": sum(file.n_rows for _, file in project.lake.files(table))},
                data_version=_data_version(table, refreshed),
            )
        manifests = [manifest for manifest in project.lake.manifests() if manifest.stage == stage.name]
        for check in sorted(context.selected_asset_check_keys):
            yield check_result(check, manifests)
        _fail_if_last(context, project, stage)

    return materialise


def _data_version(table: Table[Any], manifests: list[Manifest]) -> dg.DataVersion:
    """A hash of the table's rows in these partitions. Dagster gives one version to all those of a run."""
    files = [manifest.files[table.name].key for manifest in manifests if table.name in manifest.files]
    return dg.DataVersion(fingerprint(sorted(files)))


def _refresh_partitions(
    context: dg.AssetExecutionContext, project: Project, stage: Stage[Any], tables: list[Table[Any]]
) -> list[Manifest]:
    """Bring the run's partitions of a stage up to date, and return their manifests."""
    check_inputs_once(project)
    keys, manifests = set(context.partition_keys), []
    shared = stage.grain in SHARED_GRAINS
    is_launched = not project.lake.store.writers.is_alone  # Else `due_work` has seen to consent.
    with writing(project, lambda: context.log.info(waiting_notice(project)), shared=shared):
        partitions = [p for p in partitions_in_scope(project, stage) if key_of(p) in keys]
        if is_launched:
            check_step(project, stage, partitions)
        for partition, outcome in refresh_all(project, stage, partitions).items():
            outcomes(project)[stage.name].add(outcome)
            manifest = project.lake.manifest(stage.name, partition)
            if manifest:
                manifests.append(manifest)
            if manifest and (outcome.computed or outcome.waiting):
                _state_of(project, context.run.run_id).errors[stage.name] += manifest.count("errors")
            for table in tables:
                file = manifest.files.get(table.name) if manifest else None
                metadata = partition_metadata(project.lake, table, file, outcome)
                context.add_asset_metadata(metadata, asset_key=table.name, partition_key=key_of(partition))
    if len(partitions) >= _MANY_PARTITIONS:
        project.lake.let_go_of_rows()
        give_memory_back()
    return manifests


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
