"""SCAFFOLD."""

from collections.abc import Iterable

from drivebench_pipeline.engine.stage import BlockStage, Unit
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition


class ModelQuestions(BlockStage[None]):
    name = "qa_candidates"
    version = 1

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[None]]:
        raise NotImplementedError
