"""Refresh a stage's partitions on several cores, where that repays starting workers.

Workers write content-named files and never commit, so the rows are those of one core, byte for byte.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from drivebench_pipeline.engine.pool import Errand, pool
from drivebench_pipeline.engine.refresh import Draft, Outcome, commit, draft, refresh
from drivebench_pipeline.engine.stage import Deferral, Result, Stage, Unit
from drivebench_pipeline.engine.staleness import partition_inputs, why_stale
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition

LEAST_SCENES = 80
"""The blocks with stale partitions must hold this many before workers are started for them."""
LEAST_WORK_S = 4.0
"""A partition's stale units must take this long before workers are started for them."""
_SHARE_S = 0.5

_Ahead = tuple[dict[str, str], list[Result | Deferral]]
"""The inputs that a worker saw, and what it made of them."""


def refresh_all(
    project: Project, stage: Stage[Any], partitions: Sequence[Partition]
) -> dict[Partition, Outcome]:
    """As `refresh` for each. Workers take whole partitions, or where there are too few, shares of each."""
    outcomes: dict[Partition, Outcome] = {}
    if whole := _to_hand_over(project, stage, partitions):
        _refresh_in_workers(project, stage, whole, outcomes)
    for partition in partitions:
        if partition not in outcomes:
            outcomes[partition] = refresh(project, stage, partition, partial(_compute, stage))
    return outcomes


def _to_hand_over(project: Project, stage: Stage[Any], partitions: Sequence[Partition]) -> list[Partition]:
    workers = pool(project)
    if workers.size < 2 or project.options.rehearsal:  # Only this process sees a rehearsal's overlay.
        return []
    free = [p for p in partitions if p.block and not stage.may_send(project, p)]
    stale = [p for p in free if why_stale(project, stage, p)]
    sizes = {(p.source, p.block): _n_scenes(project, p) for p in stale}
    if len(stale) < 2 or not (workers.is_started or sum(sizes.values()) >= LEAST_SCENES):
        return []
    large = [p for p in stale if 2 * sizes[p.source, p.block] >= max(sizes.values())]
    return [] if len(large) < workers.size and any(stage.unit_cost_s(project, p) for p in large) else stale


def _n_scenes(project: Project, partition: Partition) -> int:
    held = catalog(project).blocks(partition.source)[partition.block]
    scenes = catalog(project).scenes_in_scope(partition.source)
    return len(held if scenes is None else scenes.intersection(held))


def _refresh_in_workers(
    project: Project, stage: Stage[Any], partitions: list[Partition], outcomes: dict[Partition, Outcome]
) -> None:
    """A draft is left out if its worker saw other inputs than this process, as when a file was edited."""

    def take(number: int, made: Draft | None) -> None:
        partition = partitions[number]
        agrees = made and made.manifest.inputs == partition_inputs(project, stage, partition)
        if made and agrees and commit(project, made):
            outcomes[partition] = made.outcome

    def show(done: int, total: int) -> None:
        if total:
            project.on_progress(f"{stage.name} ({len(outcomes)} of {len(partitions)} done)", done, total)
        else:
            project.on_progress(stage.name, len(outcomes), len(partitions))

    pool(project).run(draft, [(stage, partition) for partition in partitions], take, show)


def _compute(
    stage: Stage[Any], project: Project, partition: Partition, units: Sequence[Unit[Any]]
) -> Iterable[Result | Deferral]:
    if (made := _made_ahead(project, stage, partition, units)) is not None:
        return made
    workers, cost_s = pool(project), stage.unit_cost_s(project, partition)
    least_s = 2 * _SHARE_S if workers.is_started else LEAST_WORK_S
    if workers.size < 2 or not cost_s or cost_s * len(units) < least_s or stage.may_send(project, partition):
        return stage.compute(project, partition, units)
    size = max(round(_SHARE_S / cost_s), 1)
    shares = [(stage, partition, units[start : start + size]) for start in range(0, len(units), size)]
    returned: dict[int, list[Result | Deferral]] = {}

    def show(*_: int) -> None:
        project.on_progress(f"{stage.name} {partition}", sum(map(len, returned.values())), len(units))

    workers.run(_compute_share, shares, returned.__setitem__, show)
    return _received(stage, (item for number in sorted(returned) for item in returned[number]))


@contextmanager
def head_start(project: Project, stage: Stage[Any], partitions: Iterable[Partition]) -> Iterator[None]:
    """Have workers compute its large stale partitions meanwhile, for a `refresh_all` within this block."""
    errands, least = _errands(project), stage.head_start_rows
    try:
        for partition in partitions if least is not None else ():
            n_rows = sum(file.n_rows for _, file in project.lake.files(stage.reads[0], partition))
            has_room = len(errands) + 1 < pool(project).size
            if has_room and n_rows >= (least or 0) and why_stale(project, stage, partition):
                errands[stage.name, partition] = pool(project).errand(_compute_ahead, stage, partition)
        yield
    finally:
        for key in [key for key in errands if key[0] == stage.name]:
            errands.pop(key).stop()


def _errands(project: Project) -> dict[tuple[str, Partition], Errand[_Ahead]]:
    return project.once("head starts", dict)


def _compute_ahead(project: Project, stage: Stage[Any], partition: Partition) -> _Ahead:
    inputs = partition_inputs(project, stage, partition)
    return inputs, _compute_share(project, stage, partition, list(stage.units(project, partition)))


def _made_ahead(
    project: Project, stage: Stage[Any], partition: Partition, units: Sequence[Unit[Any]]
) -> list[Result | Deferral] | None:
    """None unless a worker has made all these units, from the inputs that this process sees."""
    errand = _errands(project).pop((stage.name, partition), None)
    inputs, items = (errand and errand.value()) or (None, [])
    if inputs is None or inputs != partition_inputs(project, stage, partition):
        return None
    made = {item.key: item for item in items if isinstance(item, Result) and not _has_error(item)}
    return _received(stage, (made[unit.key] for unit in units)) if all(u.key in made for u in units) else None


def _has_error(result: Result) -> bool:
    return any(problem.severity == "error" for problem in result.problems)


def _received(stage: Stage[Any], items: Iterable[Result | Deferral]) -> list[Result | Deferral]:
    tables = {table.name: table for table in stage.tables}
    return [_rekeyed(item, tables) for item in items]


def _compute_share(
    project: Project, stage: Stage[Any], partition: Partition, units: Sequence[Unit[Any]]
) -> list[Result | Deferral]:
    names = {table: table.name for table in stage.tables}
    return [_rekeyed(item, names) for item in stage.compute(project, partition, units)]


def _rekeyed(item: Result | Deferral, keys: dict[Any, Any]) -> Result | Deferral:
    """A table is known by its identity, so between processes it goes by its name."""
    if isinstance(item, Deferral):
        return item
    return dataclasses.replace(item, rows={keys[key]: rows for key, rows in item.rows.items() if key in keys})
