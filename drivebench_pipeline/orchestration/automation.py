"""The sensor that follows edits, and the daily schedule behind it. Both use the staleness test of `run`."""

import json
import time
from pathlib import Path

import dagster as dg

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.engine.staleness import partition_inputs
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.orchestration.jobs import PHASE_JOBS, asset_keys
from drivebench_pipeline.orchestration.partitions import PARTITION_TAG, run_tags, sync_partitions
from drivebench_pipeline.orchestration.resources import AUTOMATED_TAG, automated_project
from drivebench_pipeline.orchestration.runner import Runner
from drivebench_pipeline.pipeline.scope import (
    Work,
    manifests_in_scope,
    obsolete_manifests,
    partitions_in_scope,
    stale_work,
)
from drivebench_pipeline.pipeline.stages import PHASES
from drivebench_pipeline.pipeline.updating import update
from drivebench_pipeline.pipeline.writing import check_inputs, retire, writing
from drivebench_pipeline.project import Project

SENSOR_INTERVAL_S = 5
STARTUP_GRACE_S = 120
"""How long an open run may go without the writer lock before it is taken for dead."""
_SWITCHED_OFF = dg.SkipReason("automation.enabled is false in drivebench.yaml.")
_OPEN = [dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED")]


def stale_sensor(root: Path) -> dg.SensorDefinition:
    @dg.sensor(
        name="refresh_stale",
        description="Redoes whatever an edit to the logs, prompts or configuration made stale.",
        jobs=list(PHASE_JOBS.values()),
        minimum_interval_seconds=SENSOR_INTERVAL_S,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        try:
            with automated_project(root) as project:
                return _tick(context, project)
        except InputError as error:
            return dg.SkipReason(str(error))

    return sensor


def _tick(context: dg.SensorEvaluationContext, project: Project) -> dg.SensorResult | dg.SkipReason:
    check_inputs(project)
    sync_partitions(context.instance, project)
    if not project.config.automation.enabled:
        return _SWITCHED_OFF
    recent = context.instance.get_run_records(dg.RunsFilter(statuses=_OPEN))
    if any(time.time() - record.update_timestamp.timestamp() < STARTUP_GRACE_S for record in recent):
        return dg.SkipReason("A run is in progress.")
    if project.lake.store.writers.holders():
        return dg.SkipReason("A run is writing to the lake.")
    if obsolete_manifests(project):
        with writing(project):
            retire(project)

    # The cursor holds each phase's last attempt, so that work which cannot finish is not relaunched at every
    # tick. A run key would not do: it would swallow the return to an earlier prompt.
    attempts: dict[str, tuple[str, float]] = json.loads(context.cursor or "{}")
    for phase in PHASES:
        work = stale_work(project, phase)
        if work is None:
            attempts.pop(phase.name, None)
            continue
        state, (tried, when) = _state(project, work), attempts.get(phase.name, ("", 0.0))
        if state != tried or _retry_is_due(project, work, when):
            attempts[phase.name] = state, time.time()
            return dg.SensorResult(_requests(context.instance, work), cursor=json.dumps(attempts))
    reason = f"Nothing has changed since {', '.join(attempts)} was last tried." if attempts else "Up to date."
    return dg.SensorResult(skip_reason=reason, cursor=json.dumps(attempts))


def _state(project: Project, work: Work) -> str:
    """Changes with anything that could make another attempt end differently."""
    inputs = [
        (stage.name, partition, partition_inputs(project, stage, partition))
        for stage in work.stages
        for partition in partitions_in_scope(project, stage)
        if partition in work.partitions
    ]
    return fingerprint(inputs, project.config)


def _retry_is_due(project: Project, work: Work, last_attempt: float) -> bool:
    automation = project.config.automation
    has_batches = any(manifest.count("pending") for manifest in manifests_in_scope(project, work.stages))
    return (automation.spend or has_batches) and time.time() - last_attempt > automation.retry_minutes * 60


def _requests(instance: dg.DagsterInstance, work: Work) -> list[dg.RunRequest]:
    return [
        dg.RunRequest(
            job_name=work.phase.name,
            asset_selection=asset_keys(work.stages),
            partition_key=tags.get(PARTITION_TAG),
            tags=tags | {AUTOMATED_TAG: "true"},
        )
        for tags in run_tags(instance, work.phase.grain, work.partitions)
    ]


@dg.op(required_resource_keys={"project"})
def run_stale_phases(context: dg.OpExecutionContext) -> None:
    project: Project = context.resources.project
    check_inputs(project)
    update(project, Runner(project, context.instance).run)


@dg.job(description="Everything that `drivebench run --no-wait` does. Each stale phase is a run of its own.")
def refresh_all() -> None:
    run_stale_phases()


def daily_schedule(root: Path) -> dg.ScheduleDefinition:
    @dg.schedule(
        name="daily_refresh",
        description="The backstop behind the sensor: does what is stale, and retries unbilled failures.",
        job=refresh_all,
        cron_schedule="0 3 * * *",
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def schedule() -> dg.RunRequest | dg.SkipReason:
        try:
            with automated_project(root) as project:
                if not project.config.automation.enabled:
                    return _SWITCHED_OFF
                if not any(stale_work(project, phase) for phase in PHASES):
                    return dg.SkipReason("Up to date.")
        except InputError as error:
            return dg.SkipReason(str(error))
        return dg.RunRequest(tags={AUTOMATED_TAG: "true"})

    return schedule
