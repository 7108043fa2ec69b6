"""Driving styles, and how well a policy matches a driver. The kind `driver_logs` is declared here."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from drivebench_pipeline.sources.base import SourceKind

if TYPE_CHECKING:
    from drivebench_pipeline.project import Project


class DriverLogsEntry(SourceKind):
    """People's driving logs, in the layout of the Personalized Driving Dataset."""

    kind: Literal["driver_logs"]
    clusters: int | None = Field(default=None, ge=2)
    ratings: str | None = None

    holds = "runs"
    title = "driver logs"
    path_hint = "Give the folder that holds `<driver>/data/`."

    @classmethod
    def recognises(cls, path: Path) -> bool:
        """Not where results lie among the logs: a Bench2Drive run may keep its telemetry in the same way."""
        from drivebench_pipeline.closed_loop.routes.folders import holds_results
        from drivebench_pipeline.closed_loop.styles.logs import is_driver_logs

        return is_driver_logs(path) and not holds_results(path)

    def check(self, project: "Project", source: str) -> None:
        from drivebench_pipeline.closed_loop.styles.alignment import read_ratings
        from drivebench_pipeline.closed_loop.styles.logs import logs_of

        logs = logs_of(project, source)
        logs.check_logs()
        if logs.ratings:
            read_ratings(logs.ratings, logs.drivers)
