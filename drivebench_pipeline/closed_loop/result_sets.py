"""Stages over the sources that hold closed-loop runs instead of scenes."""

from typing import ClassVar

from drivebench_pipeline.engine.stage import P, SourceStage
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition


class ResultSetStage(SourceStage[P]):
    grain = "result_set"
    kinds: ClassVar[tuple[str, ...]]
    """The kinds of source that it has rows for."""

    def sources(self, project: Project) -> list[str]:
        wanted = project.options.sources
        return [name for name in project.config.result_sets if not wanted or name in wanted]

    def partitions(self, project: Project, source: str) -> list[Partition]:
        return [Partition(source)] if project.config.result_sets[source].kind in self.kinds else []
