"""Which of a project's open runs are alive, and closing those that are not.

Dagster cannot tell: Celery calls a task started for ever once its worker's machine is gone. So a launched run
holds a lock in the lake while it lives, and a tag says that it does.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import dagster as dg

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project

STARTUP_GRACE_S = 120
"""How long every run must have been idle before one that holds no lock is taken for lost."""
_LAKE_TAG = ".dagster/drivebench_lake"  # The UI hides tags with this prefix.
_LOCK_TAG = ".dagster/drivebench_lock"
_OPEN = [dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")]
_ENDED = "The process that ran it ended before it finished."


def lake_tags(project: Project) -> dict[str, str]:
    """The tags that mark a run as this project's, as several may keep their history in one instance."""
    return {_LAKE_TAG: fingerprint(project.store.where(""))}


@contextmanager
def holding_run_lock(instance: dg.DagsterInstance, project: Project, run: dg.DagsterRun) -> Iterator[None]:
    """Hold a launched run's own lock, and say so in its tags, to show that it is alive."""
    try:
        with project.store.lock(_lock_key(run)).held():
            instance.add_run_tags(run.run_id, lake_tags(project) | {_LOCK_TAG: run.run_id})
            try:
                yield
            finally:
                instance.add_run_tags(run.run_id, {_LOCK_TAG: "released"})
    finally:
        with suppress(InputError, OSError):
            project.store.delete(_lock_key(run))


def claims_lock(run: dg.DagsterRun) -> bool:
    """Whether a run's tags say that it holds its lock. They name its id, as a re-execution inherits tags."""
    return run.tags.get(_LOCK_TAG) == run.run_id


def is_busy(instance: dg.DagsterInstance, project: Project) -> bool:
    """Whether one of the project's runs is open or about to start, or a command is writing."""
    return bool(_open_runs(instance, lake_tags(project))) or _is_starting_or_writing(instance, project)


def close_lost_runs(instance: dg.DagsterInstance, project: Project) -> list[dg.DagsterRun]:
    """End the runs whose process is gone, or which no worker took up, and return them."""
    runs = _open_runs(instance, lake_tags(project))
    if locking := [run for run in runs if claims_lock(run)]:
        return [_close(instance, run, _ENDED) for run in locking if _has_died(instance, project, run)]
    launched = [run for run in runs if run.status != dg.DagsterRunStatus.QUEUED]
    if not launched or _is_starting_or_writing(instance, project):
        return []
    reason = f"No process has worked on it for {STARTUP_GRACE_S} s. Is a worker running?"
    return [_close(instance, run, reason) for run in launched if _is_unchanged(instance, run)]


def close_killed_commands(instance: dg.DagsterInstance, project: Project) -> None:
    """End the open runs that commands started. The caller is the lone writer, so those were killed.

    A run that Dagster launched may be waiting for the writer lock, but it has an origin.
    """
    for run in _open_runs(instance, lake_tags(project)):
        if run.remote_job_origin is None:
            _close(instance, run, _ENDED)


def _lock_key(run: dg.DagsterRun) -> str:
    return f"_meta/locks/runs/{run.run_id}.lock"


def _open_runs(instance: dg.DagsterInstance, tags: dict[str, str]) -> list[dg.DagsterRun]:
    return list(instance.get_runs(dg.RunsFilter(statuses=_OPEN, tags=tags)))


def _is_starting_or_writing(instance: dg.DagsterInstance, project: Project) -> bool:
    if project.store.writers.holders():
        return True
    latest = instance.get_run_records(limit=1, order_by="update_timestamp")
    is_recent = any(time.time() - record.update_timestamp.timestamp() < STARTUP_GRACE_S for record in latest)
    return is_recent and bool(_open_runs(instance, {}))


def _is_unchanged(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """Whether it has neither begun nor ended since it was listed."""
    now = instance.get_run_by_id(run.run_id)
    return now is not None and (now.status, now.tags) == (run.status, run.tags)


def _has_died(instance: dg.DagsterInstance, project: Project, run: dg.DagsterRun) -> bool:
    """Whether a run has lost its lock. This deletes the lock, so that a stalled run cannot go on."""
    lock = project.store.lock(_lock_key(run))
    if not lock.try_acquire():
        return False
    lock.release()
    project.store.delete(_lock_key(run))
    now = instance.get_run_by_id(run.run_id)
    return now is not None and claims_lock(now) and not now.is_finished


def _close(instance: dg.DagsterInstance, run: dg.DagsterRun, reason: str) -> dg.DagsterRun:
    if run.status == dg.DagsterRunStatus.CANCELING:
        instance.report_run_canceled(run, reason)
    else:
        instance.report_run_failed(run, reason)
    return run
