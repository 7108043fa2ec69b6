"""The first stage: a source's scenes as rows."""

from collections.abc import Iterable, Mapping, Sequence

from drivebench_pipeline.construction.samples import SAMPLE_TABLES, scene_hashes
from drivebench_pipeline.engine.stage import BlockStage, Result, Rows, Unit
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.logs import AGENTS, BACKGROUND, MAP_AREAS, MAP_LINES, RECORDS


class RecordsStage(BlockStage[str]):
    name = "records"
    version = 2
    writes = SAMPLE_TABLES
    unit_columns = ("scene_id",)

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        return {"source files": scene_hashes(project, partition)}

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[str]]:
        hashes = scene_hashes(project, partition)
        return [Unit((scene_id,), {"source files": digest}, scene_id) for scene_id, digest in hashes.items()]

    def compute(self, project: Project, partition: Partition, units: Sequence[Unit[str]]) -> Iterable[Result]:
        project.lake.let_go_of_rows()
        scenes = catalog(project).source(partition.source).read([unit.payload for unit in units])
        for done, scene in enumerate(scenes, start=1):
            rows: Rows = {
                RECORDS: [sample.record for sample in scene.samples],
                AGENTS: [agent for sample in scene.samples for agent in sample.agents],
                BACKGROUND: [track for sample in scene.samples for track in sample.background],
                MAP_AREAS: [area for sample in scene.samples for area in sample.areas],
                MAP_LINES: [line for sample in scene.samples for line in sample.lines],
            }
            project.on_progress(f"{self.name} {partition}", done, len(units))
            yield Result((scene.scene_id,), rows, scene.problems)
