"""Refresh a stage's partitions on several cores. Workers write files and never commit."""

import dataclasses
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from drivebench_pipeline.engine.pool import Aside, pool
from drivebench_pipeline.engine.refresh import Draft, Outcome, commit, draft, refresh
from drivebench_pipeline.engine.stage import Deferral, Result, Stage, Unit
from drivebench_pipeline.engine.staleness import partition_inputs, why_stale
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition


# MERGED Have a worker draft a stage's partitions as soon as their inputs are made, beside the phases in between.
class HeadStarts:
    """The caller of `prepare` or `begin` holds the writer lock, and calls `stop` before any tidying."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._aside: Aside | None = None
        self._tickets: dict[tuple[str, Partition], int] = {}

    def prepare(self, stage: Stage[Any], partitions: Sequence[Partition]) -> None:
        """For when these are likely to go stale: a worker takes seconds to start."""
        if self._is_worth(stage, partitions):
            self._worker().submit(_warm_up, [(stage,)])

    def begin(self, stage: Stage[Any], partitions: Sequence[Partition]) -> None:
        stale = [p for p in partitions if why_stale(self._project, stage, p)]
        free = [p for p in stale if not stage.may_send(self._project, p)]
        if self._is_worth(stage, free):
            tickets = self._worker().submit(draft, [(stage, partition) for partition in free])
            self._tickets |= {(stage.name, p): ticket for p, ticket in zip(free, tickets, strict=True)}

    def draft_of(self, stage: Stage[Any], partition: Partition) -> Draft | None:
        """Wait for it, if it was begun. None if it was not, or if it failed."""
        ticket = self._tickets.pop((stage.name, partition), None)
        made: Draft | None = None if ticket is None else self._worker().value(ticket)
        return made

    def stop(self) -> None:
        if self._aside:
            self._aside.stop()
        self._aside, self._tickets = None, {}

    def _is_worth(self, stage: Stage[Any], partitions: Sequence[Partition]) -> bool:
        if not (stage.head_start and partitions) or pool(self._project).size < 2:
            return False
        table, least_rows = stage.head_start
        files = (file for partition in partitions for _, file in self._project.lake.files(table, partition))
        return sum(file.n_rows for file in files) >= least_rows

    def _worker(self) -> Aside:
        self._aside = self._aside or Aside(self._project)
        return self._aside


def _warm_up(project: Project, stage: Stage[Any]) -> None:
    project.lake.manifests()
    stage.load_libraries()


def head_starts(project: Project) -> HeadStarts:
    return project.once("head starts", lambda: HeadStarts(project))


# MERGED Refresh a stage's partitions on several cores, where that repays starting workers.
#
# Workers write content-named files and never commit, so the rows are those of one core, byte for byte.
LEAST_SCENES = 80
"""The blocks with stale partitions must hold this many before workers are started for them."""
LEAST_WORK_S = 4.0
"""A partition's stale units must take this long before workers are started for them."""
_SHARE_S = 0.5


def refresh_all(
    project: Project, stage: Stage[Any], partitions: Sequence[Partition]
) -> dict[Partition, Outcome]:
    """As `refresh` for each. Workers take whole partitions, or where there are too few, shares of each."""
    outcomes: dict[Partition, Outcome] = {}
    for partition in partitions:
        _take(project, stage, head_starts(project).draft_of(stage, partition), outcomes)
    if whole := to_hand_over(project, stage, [p for p in partitions if p not in outcomes]):
        _refresh_in_workers(project, stage, whole, outcomes)
    for partition in partitions:
        if partition not in outcomes:
            outcomes[partition] = refresh(project, stage, partition, partial(_compute, stage))
    return outcomes


def to_hand_over(project: Project, stage: Stage[Any], partitions: Sequence[Partition]) -> list[Partition]:
    """Those that `refresh_all` would give to the workers whole."""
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


def _take(
    project: Project, stage: Stage[Any], made: Draft | None, outcomes: dict[Partition, Outcome]
) -> None:
    """A draft is left out if its worker saw other inputs than this process, as when a file was edited."""
    agrees = made and made.manifest.inputs == partition_inputs(project, stage, made.manifest.partition)
    if made and agrees and commit(project, made):
        outcomes[made.manifest.partition] = made.outcome


def _refresh_in_workers(
    project: Project, stage: Stage[Any], partitions: list[Partition], outcomes: dict[Partition, Outcome]
) -> None:
    def take(_: int, made: Draft | None) -> None:
        _take(project, stage, made, outcomes)

    def show(done: int, total: int) -> None:
        if total:
            project.on_progress(f"{stage.name} ({len(outcomes)} of {len(partitions)} done)", done, total)
        else:
            project.on_progress(stage.name, len(outcomes), len(partitions))

    pool(project).run(draft, [(stage, partition) for partition in partitions], take, show)


def _compute(
    stage: Stage[Any], project: Project, partition: Partition, units: Sequence[Unit[Any]]
) -> Iterable[Result | Deferral]:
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
    tables = {table.name: table for table in stage.tables}
    return [_rekeyed(item, tables) for number in sorted(returned) for item in returned[number]]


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
