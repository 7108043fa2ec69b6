"""The sensor that follows edits, and the daily schedule behind it. Both use the staleness test of `run`."""

import time
from pathlib import Path

import dagster as dg
from pydantic import BaseModel

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.engine.staleness import partition_inputs
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.orchestration.assets import PHASE_JOBS, asset_keys
from drivebench_pipeline.orchestration.instance import runs_side_by_side
from drivebench_pipeline.orchestration.liveness import claims_lock, close_lost_runs, is_busy, lake_tags
from drivebench_pipeline.orchestration.metadata import bookkeeping_events
from drivebench_pipeline.orchestration.partitions import (
    DEFINITIONS,
    PARTITION_TAG,
    SHARED_GRAINS,
    key_of,
    run_tags,
    shares,
    sync_partitions,
)
from drivebench_pipeline.orchestration.resources import AUTOMATED_TAG, automated_project
from drivebench_pipeline.orchestration.runner import Runner
from drivebench_pipeline.pipeline.consent import check_sources
from drivebench_pipeline.pipeline.run import due_work, updating
from drivebench_pipeline.pipeline.scope import (
    Work,
    manifests_in_scope,
    obsolete_manifests,
    partitions_in_scope,
    stale_work,
)
from drivebench_pipeline.pipeline.stages import PHASES, STAGES, Phase
from drivebench_pipeline.pipeline.writing import check_inputs, retire, writing
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition

SENSOR_INTERVAL_S = 5
MOST_LOSSES = 3
"""How often a phase is taken up again at once after losing a run. It may be the work that kills workers."""
_SWITCHED_OFF = "automation.enabled is false in drivebench.yaml."
_BUSY = "A run is in progress."
_CONFIRMING_TAG = "drivebench/confirms_up_to_date"


class _Attempt(BaseModel):
    state: str = ""
    when: float = 0.0
    losses: int = 0


class _Cursor(BaseModel):
    attempts: dict[str, _Attempt] = {}
    """Each phase's last attempt, so that work which cannot finish is not relaunched at every tick. A run key
    would not do: it would swallow the return to an earlier prompt.
    """
    is_untidy: bool = False
    """Whether a lost run may have left superseded files, which the last writer would have deleted."""
    bookkeeping: dict[str, str] = {}
    """The versions of `problems` and `spending` that the UI shows."""
    confirmed: dict[str, str] = {}
    """By phase, the latest failed run whose red partitions have been seen to."""

    def note_losses(self, lost: list[dg.DagsterRun]) -> None:
        """Let the phases of these lost runs be tried again at once, up to `MOST_LOSSES` times.

        A run that never began does not count, and one that a user cancelled is not tried again.
        """
        self.is_untidy |= bool(lost)
        wanted = [run for run in lost if run.status != dg.DagsterRunStatus.CANCELING]
        for job in {run.job_name for run in wanted} & self.attempts.keys():
            attempt = self.attempts[job]
            attempt.losses += any(run.job_name == job and claims_lock(run) for run in wanted)
            if attempt.losses <= MOST_LOSSES:
                attempt.state = ""


def stale_sensor(root: Path) -> dg.SensorDefinition:
    """Define the sensor that launches the first stale phase of the project in this folder."""

    @dg.sensor(
        name="refresh_stale",
        description="Notices edits to the logs, prompts or configuration, and redoes the work that they "
        "affect.",
        jobs=list(PHASE_JOBS.values()),
        minimum_interval_seconds=SENSOR_INTERVAL_S,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        cursor = _Cursor.model_validate_json(context.cursor or "{}")
        events = []
        try:
            with automated_project(root) as project:
                events = bookkeeping_events(project.lake, cursor.bookkeeping)
                outcome = _tick(context.instance, project, cursor)
        except InputError as error:
            outcome = str(error)
        requests, skip_reason = (None, outcome) if isinstance(outcome, str) else (outcome, None)
        return dg.SensorResult(requests, skip_reason, cursor.model_dump_json(), asset_events=events)

    return sensor


@dg.op
def run_stale_phases(context: dg.OpExecutionContext, project: dg.ResourceParam[Project]) -> None:
    """Run each phase that has stale work, in order."""
    check_inputs(project)
    runner = Runner(project, context.instance)
    with updating(project):
        for work in due_work(project):
            runner.run(work)


@dg.job
def refresh_all() -> None:
    """Everything that `drivebench run --no-wait` does. Each stale phase is a run of its own."""
    run_stale_phases()


def daily_schedule(root: Path) -> dg.ScheduleDefinition:
    """Define the schedule that launches `refresh_all` if the project in this folder has stale work."""

    @dg.schedule(
        name="daily_refresh",
        description="Once a day, does any work that the sensor missed, and retries the failed requests that "
        "were not billed.",
        job=refresh_all,
        cron_schedule="0 3 * * *",
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        try:
            with automated_project(root) as project:
                if not project.config.automation.enabled:
                    return dg.SkipReason(_SWITCHED_OFF)
                if is_busy(context.instance, project):  # It writes alone, and would hold up every worker.
                    return dg.SkipReason(_BUSY)
                if not any(stale_work(project, phase) for phase in PHASES):
                    return dg.SkipReason("Up to date.")
        except InputError as error:
            return dg.SkipReason(str(error))
        return dg.RunRequest(tags={AUTOMATED_TAG: "true"})

    return schedule


def _tick(instance: dg.DagsterInstance, project: Project, cursor: _Cursor) -> list[dg.RunRequest] | str:
    """The runs of the first phase that has work, or why there are none."""
    cursor.note_losses(close_lost_runs(instance, project))
    if is_busy(instance, project):
        return _BUSY
    check_inputs(project)
    sync_partitions(instance, project)
    if not project.config.automation.enabled:
        return _SWITCHED_OFF
    check_sources(project)
    if cursor.is_untidy or obsolete_manifests(project):
        with writing(project):
            retire(project)
        cursor.is_untidy = False

    for phase in PHASES:
        work = stale_work(project, phase)
        if work is None:
            cursor.attempts.pop(phase.name, None)
            continue
        state, last = _state(project, work), cursor.attempts.setdefault(phase.name, _Attempt())
        if state != last.state or _retry_is_due(project, work, last.when):
            last.state, last.when = state, time.time()
            return _requests(instance, project, work, {})
    if requests := _confirmations(instance, project, cursor):
        return requests
    tried = ", ".join(cursor.attempts)
    return f"Nothing has changed since {tried} was last tried." if tried else "Up to date."


def _confirmations(instance: dg.DagsterInstance, project: Project, cursor: _Cursor) -> list[dg.RunRequest]:
    """Runs for partitions that are up to date, yet red: the edit that made their run fail was reverted."""
    failed = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE]), limit=1)
    if not failed or _CONFIRMING_TAG in failed[0].tags:
        return []
    for phase in (phase for phase in PHASES if phase.stages[0] in STAGES):
        if phase.name not in cursor.attempts and cursor.confirmed.get(phase.name) != failed[0].run_id:
            cursor.confirmed[phase.name] = failed[0].run_id
            if red := _red_partitions(instance, project, phase):
                return _requests(instance, project, Work(phase, phase.stages, red), {_CONFIRMING_TAG: "true"})
    return []


def _red_partitions(instance: dg.DagsterInstance, project: Project, phase: Phase) -> frozenset[Partition]:
    red = set()
    for stage in phase.stages:
        partitions = {key_of(partition): partition for partition in partitions_in_scope(project, stage)}
        key = dg.AssetKey(stage.writes[0].name)
        statuses = instance.get_status_by_partition(key, list(partitions), DEFINITIONS[stage.grain]) or {}
        red |= {partitions[key] for key, status in statuses.items() if status and status.name == "FAILED"}
    return frozenset(red)


def _state(project: Project, work: Work) -> str:
    """A hash of everything that could make another attempt at this work end differently."""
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


def _requests(
    instance: dg.DagsterInstance, project: Project, work: Work, more_tags: dict[str, str]
) -> list[dg.RunRequest]:
    n_shares = runs_side_by_side(instance) if work.phase.grain in SHARED_GRAINS else 1
    return [
        dg.RunRequest(
            job_name=work.phase.name,
            asset_selection=asset_keys(work.stages),
            partition_key=tags.get(PARTITION_TAG),
            tags=tags | more_tags | lake_tags(project) | {AUTOMATED_TAG: "true"},
        )
        for share in shares(work.partitions, n_shares)
        for tags in run_tags(instance, work.phase.grain, share)
    ]
