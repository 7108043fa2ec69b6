"""One pass over the pipeline, as `run` and the daily schedule make it."""

import time
from collections.abc import Callable

from drivebench_pipeline.models.batches.collecting import collect_batches
from drivebench_pipeline.models.batches.records import open_batches
from drivebench_pipeline.pipeline.scope import Work, stale_work
from drivebench_pipeline.pipeline.stages import PHASES, STAGES, Stages
from drivebench_pipeline.pipeline.writing import retire, writing
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Manifest

FIRST_POLL_S, LONGEST_POLL_S = 1.0, 60.0


def update(
    project: Project,
    execute: Callable[[Work], object],
    selected: Stages = STAGES,
    on_wait: Callable[[], None] = lambda: None,
) -> list[Manifest]:
    """Do all stale work, and return the partitions dropped."""
    with writing(project, on_wait):
        retired = retire(project, selected)
        collect_batches(project)
        for phase in PHASES:
            if work := stale_work(project, phase, selected):
                execute(work)
    return retired


def await_a_batch(project: Project) -> None:
    """Return once a pending batch has ended. Between polls, other runs may write."""
    waiting_for, pause_s = len(open_batches(project)), FIRST_POLL_S
    while True:
        time.sleep(pause_s)
        with project.lake.store.writers.alone():
            if not 0 < waiting_for <= collect_batches(project):
                return
        pause_s = min(pause_s * 1.5, LONGEST_POLL_S)
