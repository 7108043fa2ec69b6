"""Bench2Drive results, scored route by route. The kind `bench2drive` is declared here."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from drivebench_pipeline.closed_loop.routes.tables import RouteProtocol, SignsRule
from drivebench_pipeline.sources.base import SourceKind

if TYPE_CHECKING:
    from drivebench_pipeline.project import Project

DuplicateRule = Literal["latest", "earliest", "worst", "average"]


class Bench2DriveEntry(SourceKind):
    """Closed-loop results in Bench2Drive's format."""

    kind: Literal["bench2drive"]
    suite: str | None = None
    telemetry: str | None = None
    duplicates: DuplicateRule | None = None
    junction_thresholds: str | None = None
    traffic_signs_rule: SignsRule | None = None
    protocol: RouteProtocol | None = None
    safety_weights: Literal["logged", "time_to_collision"] | None = None
    safe_time_to_collision_s: float = Field(default=3, gt=0)
    policy: str | None = None
    style: str | None = None
    target_driver: str | None = None

    holds = "runs"
    title = "closed-loop results"
    path_hint = "Give the folder with the result files, or the one that holds `<driver>/data/`."
    telltales = ("metric_info.json",)
    is_nested = True

    @classmethod
    def recognises(cls, path: Path) -> bool:
        from drivebench_pipeline.closed_loop.routes.folders import holds_results

        return holds_results(path)

    @classmethod
    def parts(cls, folder: Path) -> list[Path]:
        from drivebench_pipeline.closed_loop.routes.folders import driver_folders, list_files

        return driver_folders(list_files(folder).results, or_files=True)

    @classmethod
    def paths_beside(cls, path: Path) -> dict[str, Path]:
        from drivebench_pipeline.closed_loop.routes.folders import own_suite

        suite = None if own_suite(path) else own_suite(path.parent)
        return {"suite": suite} if suite else {}

    def check(self, project: "Project", source: str) -> None:
        from drivebench_pipeline.closed_loop.routes.inputs import inputs_of

        _ = inputs_of(project, source).suite
