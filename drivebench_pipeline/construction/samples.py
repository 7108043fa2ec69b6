"""A block's samples, and the stages that work on one sample at a time."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeVar

from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.domain.rows import SampleRow
from drivebench_pipeline.engine.stage import BlockStage, P, Result, Rows, Unit
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.base import Scene
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import SAMPLE_KEY
from drivebench_pipeline.storage.tables.logs import AGENTS, BACKGROUND, MAP_AREAS, RECORDS

S = TypeVar("S", bound=SampleRow)

SAMPLE_TABLES = (RECORDS, AGENTS, BACKGROUND, MAP_AREAS)


def by_sample(rows: Iterable[S]) -> defaultdict[tuple[str, str], list[S]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row.sample_key].append(row)
    return grouped


def read_samples(project: Project, partition: Partition) -> list[Sample]:
    lake = project.lake
    agents = by_sample(lake.read(AGENTS, partition))
    background = by_sample(lake.read(BACKGROUND, partition))
    areas = by_sample(lake.read(MAP_AREAS, partition))
    return [
        Sample(
            record=r,
            agents=agents[r.sample_key],
            background=background[r.sample_key],
            areas=areas[r.sample_key],
        )
        for r in lake.read(RECORDS, partition)
    ]


def scene_hashes(project: Project, partition: Partition) -> dict[str, str]:
    """The content hash of each scene in a block."""
    sources = catalog(project)
    hashes = sources.scenes(partition.source)
    return {scene_id: hashes[scene_id] for scene_id in sources.blocks(partition.source)[partition.block]}


class AuthoredStage(BlockStage[P | Rows]):
    """A part of the benchmark: authored sample by sample from logs, or taken as it is from a release."""

    unit_columns = SAMPLE_KEY

    @abstractmethod
    def authored_units(self, project: Project, partition: Partition) -> Iterable[Unit[P]]: ...

    @abstractmethod
    def author(self, unit: Unit[P]) -> Result: ...

    @abstractmethod
    def released(self, scene: Scene) -> Iterable[SampleRow]:
        """A released scene's rows for this stage's table."""

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        return {"release": scene_hashes(project, partition)} if _is_release(project, partition) else {}

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[P | Rows]]:
        if not _is_release(project, partition):
            return [Unit(u.key, u.made_from, u.payload) for u in self.authored_units(project, partition)]
        source = catalog(project).source(partition.source)
        scenes = source.read(list(scene_hashes(project, partition)))
        samples = by_sample(row for scene in scenes for row in self.released(scene))
        return [Unit(key, {"release": rows}, {self.writes[0]: rows}) for key, rows in samples.items()]

    def compute_one(self, project: Project, partition: Partition, unit: Unit[P | Rows]) -> Result:
        if _is_release(project, partition):
            return Result(unit.key, unit.payload)  # type: ignore[arg-type]
        return self.author(unit)  # type: ignore[arg-type]


def _is_release(project: Project, partition: Partition) -> bool:
    return catalog(project).source(partition.source).is_benchmark
