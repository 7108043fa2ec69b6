"""The first stage, which stores a source's scenes as rows, and reading those back as samples."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import AGENTS, BACKGROUND, MAP_AREAS, MAP_LINES, RECORDS, Sample
from drivebench_pipeline.domain.tables import SampleKey, Table, by_sample
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import PER_BLOCK, Result, Rows, Stage, Unit
from drivebench_pipeline.project import ProjectReader
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.cache import kept
from drivebench_pipeline.storage.manifests import Partition

SAMPLE_TABLES: tuple[Table[Any], ...] = (RECORDS, AGENTS, BACKGROUND, MAP_AREAS, MAP_LINES)


class RecordsStage(Stage[str]):
    """Reads a source's scenes, and stores each sample's record, road users and map as rows."""

    name = "records"
    version = 3
    partitioning = PER_BLOCK
    reads_files = ("sources",)
    writes = SAMPLE_TABLES
    unit_columns = ("scene_id",)

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        return {"source files": scene_hashes(inputs)}

    def units(self, inputs: Inputs) -> Iterable[Unit[str]]:
        hashes = scene_hashes(inputs)
        return [Unit((scene_id,), {"source files": digest}, scene_id) for scene_id, digest in hashes.items()]

    def compute(self, inputs: Inputs, units: Sequence[Unit[str]]) -> Iterable[Result]:
        scenes = catalog(inputs).source(inputs.source).read([unit.payload for unit in units])
        for _, scene in zip(inputs.with_progress(units), scenes, strict=True):
            rows: Rows = {
                RECORDS: [sample.record for sample in scene.samples],
                AGENTS: [agent for sample in scene.samples for agent in sample.agents],
                BACKGROUND: [track for sample in scene.samples for track in sample.background],
                MAP_AREAS: [area for sample in scene.samples for area in sample.areas],
                MAP_LINES: [line for sample in scene.samples for line in sample.lines],
            }
            yield Result((scene.scene_id,), rows, scene.problems)


def read_samples(project: ProjectReader, partition: Partition) -> list[Sample]:
    """A block's samples, each with its road users and map."""
    agents = by_sample(project.read(AGENTS, partition))
    background = by_sample(project.read(BACKGROUND, partition))
    areas = by_sample(project.read(MAP_AREAS, partition))
    lines = by_sample(project.read(MAP_LINES, partition))
    return [
        Sample(
            record=r,
            agents=agents[r.sample_key],
            background=background[r.sample_key],
            areas=areas[r.sample_key],
            lines=lines[r.sample_key],
        )
        for r in project.read(RECORDS, partition)
    ]


def scene_hashes(inputs: Inputs) -> dict[str, str]:
    """The content hash of each scene in a block."""
    sources = catalog(inputs)
    hashes = sources.scenes(inputs.source)
    return {scene_id: hashes[scene_id] for scene_id in sources.blocks(inputs.source)[inputs.partition.block]}


class UnreadSample:
    """A sample's hash, with its rows decoded only when needed: decoding a whole block takes a second.

    It pickles with its rows, so that a worker needs no lake.
    """

    def __init__(self, digest: str, read: Callable[[], Sample]) -> None:
        self.digest, self._read = digest, read

    @cached_property
    def sample(self) -> Sample:
        return self._read()

    def __getstate__(self) -> dict[str, Any]:
        return {"digest": self.digest, "sample": self.sample}


def unread_samples(project: ProjectReader, partition: Partition) -> dict[SampleKey, UnreadSample]:
    """A block's samples by key. Their hashes are cached under the names of the block's files."""
    from drivebench_pipeline.storage.parquet import RowsBySample

    files = [project.file_keys([table], partition) for table in SAMPLE_TABLES]
    tables = [
        [RowsBySample(table, project.contents(key)) for key in keys]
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
