"""The style tables as the last run left them, and what a reader should know about them."""

from collections.abc import Sequence
from typing import TypeVar

from drivebench_pipeline.closed_loop.result_sets import result_sets_among
from drivebench_pipeline.closed_loop.routes import stages as routes
from drivebench_pipeline.closed_loop.styles import stages as styles
from drivebench_pipeline.closed_loop.styles.inputs import log_sources
from drivebench_pipeline.domain.rows import Row
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import Table
from drivebench_pipeline.storage.tables.routes import ROUTE_LEADERBOARD
from drivebench_pipeline.storage.tables.styles import ALIGNMENT_SCORES, DRIVERS

R = TypeVar("R", bound=Row)


class Results:
    """Of these sources, or of all."""

    def __init__(self, project: Project, names: Sequence[str] = ()) -> None:
        self._project, self.sources = project, result_sets_among(project, names)

    def rows(self, table: Table[R]) -> list[tuple[str, R]]:
        return [(s, row) for s in self.sources for row in self._project.lake.read(table, Partition(s))]

    def remarks(self) -> list[str]:
        consulted = {row.logs for _, row in self.rows(ALIGNMENT_SCORES)}
        sources = sorted({*self.sources, *(name for name in log_sources(self._project) if name in consulted)})
        remarks = []
        if stale := list(filter(self._is_stale, sources)):
            remarks.append(f"Partial: {', '.join(stale)} changed since the last run.")
        if synthetic := list(filter(self._is_synthetic, sources)):
            remarks.append(f"Synthetic drivers: {', '.join(synthetic)}.")
        if simulated := [source for source, row in self.rows(ROUTE_LEADERBOARD) if row.simulators]:
            remarks.append(f"Driven in another simulator than CARLA: {', '.join(simulated)}.")
        if None in consulted:
            remarks.append("Runs name target drivers. Add their logs as a source to get an Alignment Score.")
        return remarks

    def _is_synthetic(self, source: str) -> bool:
        return any(driver.synthetic for driver in self._project.lake.read(DRIVERS, Partition(source)))

    def _is_stale(self, source: str) -> bool:
        stages = routes.OF_ONE_SOURCE + styles.OF_ONE_SOURCE + styles.ACROSS_SOURCES
        return routes.is_stale(self._project, source, stages)
