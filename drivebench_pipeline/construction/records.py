"""The first stage, which stores a source's scenes as rows, and reading those back as samples."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import AGENTS, BACKGROUND, MAP_AREAS, MAP_LINES, RECORDS, Sample
from drivebench_pipeline.domain.tables import SampleKey, Table, by_sample
from drivebench_pipeline.engine.stage import BlockStage, Result, Rows, Unit
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.cache import kept
from drivebench_pipeline.storage.manifests import Partition

# MERGED A block's samples.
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


# MERGED A block's samples, for stages that mostly need their hashes. Decoding them all takes a second.
class UnreadSample:
    """It pickles with its rows, so that a worker needs no lake."""

    def __init__(self, digest: str, read: Callable[[], Sample]) -> None:
        self.digest, self._read = digest, read

    @cached_property
    def sample(self) -> Sample:
        return self._read()

    def __getstate__(self) -> dict[str, Any]:
        return {"digest": self.digest, "sample": self.sample}


def unread_samples(project: Project, partition: Partition) -> dict[SampleKey, UnreadSample]:
    """The hashes are kept under the names of the block's files, which are made from their content."""
    from drivebench_pipeline.storage.parquet import RowsBySample

    lake = project.lake
    files = [[file.key for _, file in lake.files(table, partition)] for table in SAMPLE_TABLES]
    tables = [
        [RowsBySample(table, lake.contents(key)) for key in keys]
        for table, keys in zip(SAMPLE_TABLES, files, strict=True)
    ]

    @cache
    def read(key: SampleKey) -> Sample:
        (record,), agents, background, areas, lines = (
            [row for file in table for row in file.of(key)] for table in tables
        )
        return Sample(record=record, agents=agents, background=background, areas=areas, lines=lines)

    keys = [key for file in tables[0] for key in file.spans]
    name = "samples", partition.source, partition.block
    digests = kept(project.cache_dir, name, files, lambda: [fingerprint(read(key)) for key in keys])
    return {key: UnreadSample(digest, partial(read, key)) for key, digest in zip(keys, digests, strict=True)}


# MERGED The first stage: a source's scenes as rows.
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
