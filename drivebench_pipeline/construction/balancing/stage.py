"""SCAFFOLD."""

from collections.abc import Iterable

from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.domain.rows import by_sample
from drivebench_pipeline.engine.stage import BlockStage, Result, Unit
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import SAMPLE_KEY
from drivebench_pipeline.storage.tables.benchmark import QA, QA_CANDIDATES


class QaStage(BlockStage[list[Question]]):
    name = "qa"
    version = 1
    reads = (QA_CANDIDATES,)
    writes = (QA,)
    unit_columns = SAMPLE_KEY

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[list[Question]]]:
        samples = by_sample(project.lake.read(QA_CANDIDATES, partition))
        return [Unit(key, {"candidates": rows}, rows) for key, rows in samples.items()]

    def compute_one(self, project: Project, partition: Partition, unit: Unit[list[Question]]) -> Result:
        return Result(unit.key, {QA: unit.payload})
