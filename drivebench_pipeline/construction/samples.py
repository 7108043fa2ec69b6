"""A block's samples."""

from typing import Any

from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.domain.rows import by_sample
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import Table
from drivebench_pipeline.storage.tables.logs import AGENTS, BACKGROUND, MAP_AREAS, MAP_LINES, RECORDS

SAMPLE_TABLES: tuple[Table[Any], ...] = (RECORDS, AGENTS, BACKGROUND, MAP_AREAS, MAP_LINES)


def read_samples(project: Project, partition: Partition) -> list[Sample]:
    lake = project.lake
    agents = by_sample(lake.read(AGENTS, partition))
    background = by_sample(lake.read(BACKGROUND, partition))
    areas = by_sample(lake.read(MAP_AREAS, partition))
    lines = by_sample(lake.read(MAP_LINES, partition))
    return [
        Sample(
            record=r,
            agents=agents[r.sample_key],
            background=background[r.sample_key],
            areas=areas[r.sample_key],
            lines=lines[r.sample_key],
        )
        for r in lake.read(RECORDS, partition)
    ]


def scene_hashes(project: Project, partition: Partition) -> dict[str, str]:
    """The content hash of each scene in a block."""
    sources = catalog(project)
    hashes = sources.scenes(partition.source)
    return {scene_id: hashes[scene_id] for scene_id in sources.blocks(partition.source)[partition.block]}
