"""Have a worker draft a stage's partitions as soon as their inputs are made, beside the phases in between."""

from collections.abc import Sequence
from typing import Any

from drivebench_pipeline.engine.pool import Aside, pool
from drivebench_pipeline.engine.refresh import Draft, draft
from drivebench_pipeline.engine.stage import Stage
from drivebench_pipeline.engine.staleness import why_stale
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition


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
