"""The stage that lists each graph's subgraphs."""

from collections.abc import Iterable

from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.subgraphs import subgraphs_of
from drivebench_pipeline.engine.stage import BlockStage, Result, Unit
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import SAMPLE_KEY
from drivebench_pipeline.storage.tables.subgraphs import SUBGRAPHS
from drivebench_pipeline.storage.tables.verification import VERIFIED_GRAPHS


class SubgraphsStage(BlockStage[Graph]):
    name = "subgraphs"
    version = 1
    reads = (VERIFIED_GRAPHS,)
    writes = (SUBGRAPHS,)
    unit_columns = SAMPLE_KEY

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[Graph]]:
        return [Unit(g.sample_key, {"graph": g}, g) for g in project.lake.read(VERIFIED_GRAPHS, partition)]

    def compute_one(self, project: Project, partition: Partition, unit: Unit[Graph]) -> Result:
        return Result(unit.key, {SUBGRAPHS: subgraphs_of(unit.payload)})
