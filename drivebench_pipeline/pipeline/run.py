"""One pass over the pipeline: what is due, and what comes before and after. Its caller does the work."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from drivebench_pipeline.engine.staleness import partition_inputs
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.batches import service
from drivebench_pipeline.models.batches.pending import collect_batches
from drivebench_pipeline.models.batches.records import open_batches
from drivebench_pipeline.models.hosted.own_servers import check_weights
from drivebench_pipeline.pipeline.consent import Confirm, check_cost, check_sources
from drivebench_pipeline.pipeline.scope import Work, manifests_in_scope, partitions_in_scope, stale_work
from drivebench_pipeline.pipeline.stages import CONSTRUCTION, PHASES, STAGES, Stages
from drivebench_pipeline.pipeline.upgrades import record_run
from drivebench_pipeline.pipeline.writing import retire, waiting_notice, writing
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Manifest, Partition

FIRST_POLL_S, LONGEST_POLL_S = 1.0, 60.0


@contextmanager
def updating(
    project: Project, selected: Stages = STAGES, confirm: Confirm | None = None
) -> Iterator[list[Manifest]]:
    """Hold the writer lock for one pass, collect batches, and give the obsolete partitions that were dropped.

    Without `confirm`, nobody can be asked for consent.
    """
    left = project.lake.manifests()
    has_questions = any(stage in CONSTRUCTION for stage in selected)
    if has_questions:
        check_sources(project, confirm)
    with writing(project, lambda: project.on_notice(waiting_notice(project))):
        if project.lake.manifests() != left and not project.options.audits:
            _check_unedited(project, selected)
        check_weights(project)
        if has_questions:
            record_run(project, is_up_to_date=False)
        retired = retire(project, selected)
        collect_batches(project)
        yield retired


def due_work(project: Project, selected: Stages = STAGES, confirm: Confirm | None = None) -> Iterator[Work]:
    """Each phase's stale work, once its cost is agreed. Do it, within `updating`, before taking the next."""
    for phase in PHASES:
        project.on_progress("Looking for what has changed", 0, 0)
        if work := stale_work(project, phase, selected):
            check_cost(project, work.stages, work.partitions, selected, confirm)
            yield work
    if _has_asked_everything(project, selected):
        record_run(project, is_up_to_date=True)


def await_a_batch(project: Project) -> None:
    """Return once a batch has ended, or a full queue may be tried again. Meanwhile, others may write."""
    waiting_for = len(open_batches(project))
    pause_s = max(
        FIRST_POLL_S, 0 if waiting_for else service.pause_s(project, service.recent_batches(project))
    )
    while True:
        time.sleep(pause_s)
        with project.lake.store.writers.alone():
            if not 0 < waiting_for <= collect_batches(project):
                return
        pause_s = min(pause_s * 1.5, LONGEST_POLL_S)


def _has_asked_everything(project: Project, selected: Stages) -> bool:
    sending = tuple(stage for stage in STAGES if stage.sends_requests)
    is_whole = not project.options.narrowed and set(sending) <= set(selected)
    return is_whole and not any(
        manifest.count("waiting") for manifest in manifests_in_scope(project, sending)
    )


def _check_unedited(project: Project, selected: Stages) -> None:
    """Stop if the project was edited during a wait for batches or the lock. The settings of hours ago would
    undo the work of a run that had newer ones. Route audits read no such setting.
    """
    with Project(project.root, project.options) as today, project.lake.as_if_mended():
        today.lake = project.lake
        if _inputs(today, selected) != _inputs(project, selected):
            problem = "was edited while this run waited, and another run has written since"
            raise InputError(
                project.root, problem, "No reply is lost. Run `drivebench run` again to continue."
            )


def _inputs(project: Project, selected: Stages) -> dict[tuple[str, Partition], dict[str, str]]:
    return {
        (stage.name, partition): partition_inputs(project, stage, partition)
        for stage in selected
        for partition in partitions_in_scope(project, stage)
    }
