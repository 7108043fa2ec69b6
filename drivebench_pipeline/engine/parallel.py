"""Refresh a stage's partitions, or make a command's files, on several cores where that repays it.

Workers write content-named files and never commit, so the rows are those of one core, byte for byte.
"""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.pool import pool
from drivebench_pipeline.engine.refresh import PartitionDraft, RefreshCounts, commit, draft, refresh
from drivebench_pipeline.engine.stage import Deferral, Result, Stage, Unit
from drivebench_pipeline.engine.staleness import partition_inputs, why_stale
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.lake import EarlierFiles
from drivebench_pipeline.storage.manifests import Partition

T = TypeVar("T")

LEAST_SCENES = 80
"""The blocks with stale partitions must hold this many before workers are started for them."""
LEAST_MODEL_BLOCKS = 8
"""A stage that works model by model must also have this many stale partitions, since each is quick."""
LEAST_WORK_S = 4.0
"""A partition's stale units must take this long before workers are started for them."""
_SHARE_S = 0.5


def refresh_all(
    project: Project, stage: Stage[Any], partitions: Sequence[Partition]
) -> dict[Partition, RefreshCounts]:
    """As `refresh` for each. Workers take whole partitions, or where there are too few, shares of each."""
    outcomes: dict[Partition, RefreshCounts] = {}
    if whole := _for_workers(project, stage, partitions):
        _refresh_in_workers(project, stage, whole, outcomes)
    for partition in partitions:
        if partition not in outcomes:
            outcomes[partition] = refresh(project, stage, partition, partial(_compute, stage))
    return outcomes


def share_out(
    project: Project,
    label: str,
    jobs: Sequence[Callable[[Project], T]],
    on_done: Callable[[int, T], None],
    work_s: float,
) -> None:
    """Do jobs that only read the lake, and show their progress. Workers do them if `work_s` repays that.

    `work_s` is about what one core would need. `on_done` gets each job's number and value, in any order.
    """
    workers, done = pool(project), set()

    def take(number: int, value: T) -> None:
        on_done(number, value)
        done.add(number)
        project.on_progress(label, len(done), len(jobs))

    if jobs:
        project.on_progress(label, 0, len(jobs))
    if workers.size > 1 and len(jobs) > 1 and (workers.is_started or work_s >= LEAST_WORK_S):
        state = _lake_state(project)
        workers.run(_on_same_tables, [(state, job) for job in jobs], take, lambda *_: None)
    else:
        for number, job in enumerate(jobs):
            take(number, job(project))


def _lake_state(project: Project) -> str:
    return fingerprint({key for manifest in project.lake.manifests() for key in manifest.keys})


def _on_same_tables(project: Project, state: str, job: Callable[[Project], T]) -> T:
    """A worker opens the lake later than its parent did, and must not mix in a newer run's rows."""
    if _lake_state(project) != state:
        raise InputError(project.root, "a run changed the tables meanwhile", "Try again when it has ended.")
    return job(project)


def _for_workers(project: Project, stage: Stage[Any], partitions: Sequence[Partition]) -> list[Partition]:
    """The stale partitions that workers should take whole."""
    workers = pool(project)
    if workers.size < 2 or project.options.rehearsal:  # Only this process sees a rehearsal's overlay.
        return []
    free = [p for p in partitions if p.block and not stage.may_send(stage.inputs(project, p))]
    stale = [p for p in free if why_stale(project, stage, p)]
    sizes = {(p.source, p.block): _n_scenes(project, p) for p in stale}
    are_few = stage.grain == "model_block" and len(stale) < LEAST_MODEL_BLOCKS
    if len(stale) < 2 or not (workers.is_started or (sum(sizes.values()) >= LEAST_SCENES and not are_few)):
        return []
    large = [p for p in stale if 2 * sizes[p.source, p.block] >= max(sizes.values())]
    if len(large) < workers.size and any(stage.unit_cost_s(stage.inputs(project, p)) for p in large):
        return []  # Sharing each one's units keeps more workers busy.
    return stale


def _n_scenes(project: Project, partition: Partition) -> int:
    held = catalog(project).blocks(partition.source)[partition.block]
    scenes = catalog(project).scenes_in_scope(partition.source)
    return len(held if scenes is None else scenes.intersection(held))


def _refresh_in_workers(
    project: Project, stage: Stage[Any], partitions: list[Partition], outcomes: dict[Partition, RefreshCounts]
) -> None:
    def take(_: int, made: PartitionDraft | None) -> None:
        """A draft is left out if its worker saw other inputs than this process, as after an edit."""
        agrees = made and made.manifest.inputs == partition_inputs(project, stage, made.manifest.partition)
        if made and agrees and commit(project, made):
            outcomes[made.manifest.partition] = made.outcome

    def show(done: int, total: int) -> None:
        label = f"Working on {stage.name}, with {len(outcomes)} of {len(partitions)} parts done"
        project.on_progress(label, done, total)

    def earlier(partition: Partition) -> EarlierFiles:
        known = project.lake.earlier
        return {key: known[key] for key in project.file_keys(stage.reads, partition) if key in known}

    pool(project).run(
        _draft, [(stage, partition, earlier(partition)) for partition in partitions], take, show
    )


def _draft(
    project: Project, stage: Stage[Any], partition: Partition, earlier: EarlierFiles
) -> PartitionDraft | None:
    project.lake.earlier |= earlier
    return draft(project, stage, partition)


def _compute(stage: Stage[Any], inputs: Inputs, units: Sequence[Unit[Any]]) -> Iterable[Result | Deferral]:
    """As the stage's `compute`, with the units shared among workers if they take long enough."""
    workers, cost_s = pool(inputs), stage.unit_cost_s(inputs)
    least_s = 2 * _SHARE_S if workers.is_started else LEAST_WORK_S
    if workers.size < 2 or not cost_s or cost_s * len(units) < least_s or stage.may_send(inputs):
        return stage.compute(inputs, units)
    size = max(round(_SHARE_S / cost_s), 1)
    shares = [(stage, inputs.partition, units[start : start + size]) for start in range(0, len(units), size)]
    returned: dict[int, list[Result | Deferral]] = {}

    def show(*_: int) -> None:
        inputs.tell_progress(sum(map(len, returned.values())), len(units))

    workers.run(_compute_share, shares, returned.__setitem__, show)
    tables = {table.name: table for table in stage.tables}
    return [_rekeyed(item, tables) for number in sorted(returned) for item in returned[number]]


def _compute_share(
    project: Project, stage: Stage[Any], partition: Partition, units: Sequence[Unit[Any]]
) -> list[Result | Deferral]:
    names, inputs = {table: table.name for table in stage.tables}, stage.inputs(project, partition)
    return [_rekeyed(item, names) for item in stage.compute(inputs, units)]


def _rekeyed(item: Result | Deferral, keys: dict[Any, Any]) -> Result | Deferral:
    """A table is known by its identity, so between processes it goes by its name."""
    if isinstance(item, Deferral):
        return item
    return dataclasses.replace(item, rows={keys[key]: rows for key, rows in item.rows.items() if key in keys})
