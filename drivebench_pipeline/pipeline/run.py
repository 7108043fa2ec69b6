"""One pass over the pipeline, as `run` and the daily schedule make it."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from drivebench_pipeline.engine.parallel import head_starts, to_hand_over
from drivebench_pipeline.engine.stage import Stage
from drivebench_pipeline.engine.staleness import partition_inputs
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.batches import service
from drivebench_pipeline.models.batches.pending import collect_batches
from drivebench_pipeline.models.batches.records import open_batches
from drivebench_pipeline.models.hosted.own_servers import check_weights
from drivebench_pipeline.pipeline.consent import Confirm, check_cost, check_sources
from drivebench_pipeline.pipeline.scope import Work, manifests_in_scope, partitions_in_scope, stale_work
from drivebench_pipeline.pipeline.stages import CONSTRUCTION, PHASES, STAGES, Phase, Stages
from drivebench_pipeline.pipeline.upgrades import record_run
from drivebench_pipeline.pipeline.writing import retire, writing
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Manifest, Partition

FIRST_POLL_S, LONGEST_POLL_S = 1.0, 60.0


def update(
    project: Project,
    execute: Callable[[Work], object],
    selected: Stages = STAGES,
    on_wait: Callable[[], None] = lambda: None,
    confirm: Confirm | None = None,
) -> list[Manifest]:
    """Do all stale work, and return the partitions dropped. Without `confirm`, nobody can be asked."""
    left = project.lake.manifests()
    has_questions = any(stage in CONSTRUCTION for stage in selected)
    if has_questions:
        project.once("sources checked", lambda: check_sources(project, confirm))
    with writing(project, on_wait), ExitStack() as stack:
        if project.lake.manifests() != left and not project.options.audits:
            _check_unedited(project, selected)
        check_weights(project)
        if has_questions:
            record_run(project, is_up_to_date=False)
        retired = retire(project, selected)
        collect_batches(project)
        stack.callback(head_starts(project).stop)
        for phase in PHASES:
            if work := stale_work(project, phase, selected):
                check_cost(project, work.stages, work.partitions, selected, confirm)
                for stage in _fed_by(PHASES[PHASES.index(phase) + 1 :], selected):
                    head_starts(project).prepare(stage, partitions_in_scope(project, stage))
                execute(work)
                _begin_early(project, _fed_by([phase], selected))
        if _has_asked_everything(project, selected):
            record_run(project, is_up_to_date=True)
    return retired


def _has_asked_everything(project: Project, selected: Stages) -> bool:
    sending = tuple(stage for stage in STAGES if stage.sends_requests)
    is_whole = not project.options.narrowed and set(sending) <= set(selected)
    return is_whole and not any(
        manifest.count("waiting") for manifest in manifests_in_scope(project, sending)
    )


def _fed_by(phases: Sequence[Phase], selected: Stages) -> list[Stage[Any]]:
    """The stages whose head start follows one of these phases."""
    made = {table for phase in phases for stage in phase.stages for table in stage.writes}
    return [stage for stage in selected if stage.head_start and stage.head_start[0] in made]


def _begin_early(project: Project, stages: Sequence[Stage[Any]]) -> None:
    """Work that all the workers will share is done sooner by them."""
    for stage in stages:
        with suppress(InputError):  # It stops the run in the stage's own turn, after the phases in between.
            if not to_hand_over(project, stage, partitions := partitions_in_scope(project, stage)):
                head_starts(project).begin(stage, partitions)


def _check_unedited(project: Project, selected: Stages) -> None:
    """After a wait for batches or the lock, the settings of hours ago would undo the work of a run that had
    newer ones. Route audits read no such setting.
    """
    with Project(project.root, project.options) as today, project.lake.as_if_mended():
        today.lake = project.lake
        if _inputs(today, selected) != _inputs(project, selected):
            problem = "was edited while this run waited, and another run has written since"
            raise InputError(project.root, problem, "No reply is lost. `drivebench run` goes on from here.")


def _inputs(project: Project, selected: Stages) -> dict[tuple[str, Partition], dict[str, str]]:
    return {
        (stage.name, partition): partition_inputs(project, stage, partition)
        for stage in selected
        for partition in partitions_in_scope(project, stage)
    }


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
