"""Who writes a source's graphs and questions: the simulator, a model, or the release that they came in."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from drivebench_pipeline.config.models import AskedModel
from drivebench_pipeline.construction.records import UnreadSample, scene_hashes, unread_samples
from drivebench_pipeline.construction.selection.choice import chosen_in
from drivebench_pipeline.construction.verification.tables import VERIFIED_GRAPHS
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.tables import SAMPLE_KEY, Problem, SampleRow, by_sample
from drivebench_pipeline.engine.stage import BlockStage, Deferral, Result, Unit
from drivebench_pipeline.engine.staleness import input_hash
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.base import Part, Scene
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Manifest, Partition


# MERGED The stages whose rows have an author: the simulator, a model, or the release that they came in.
def is_release(project: Project, source: str) -> bool:
    return catalog(project).source(source).is_benchmark


def model_author(project: Project, source: str) -> AskedModel | None:
    """The model that writes this source's graphs and questions; None for the simulator or a release."""
    author = project.config.author
    if isinstance(author, str) or is_release(project, source):
        return None
    return author if catalog(project).is_among(source, author.sources) else None


class AuthoredStage(BlockStage[Any]):
    """Hands each partition to its author's stage. Those read and write no more than this one declares."""

    unit_columns = SAMPLE_KEY
    version = 1
    sends_requests = True
    by_simulator: ClassVar[BlockStage[Any]]
    by_model: ClassVar[BlockStage[Any]]
    released_part: ClassVar[Part] = "questions"

    @abstractmethod
    def released(self, scene: Scene) -> Iterable[SampleRow]:
        """A released scene's rows for this stage's table."""

    def doubts(self, unit: Unit[Any]) -> list[Problem]:
        """Warnings about a sample's released rows, which are kept as published."""
        return []

    def _author(self, project: Project, partition: Partition) -> BlockStage[Any]:
        return self.by_model if model_author(project, partition.source) else self.by_simulator

    def may_send(self, project: Project, partition: Partition) -> bool:
        return model_author(project, partition.source) is not None

    def has_other_version(self, project: Project, manifest: Manifest) -> bool:
        """The author's name and version are stored as one hash, and a change of author is no upgrade."""
        author = self._author(project, manifest.partition)
        earlier = ((type(author).__name__, version) for version in range(author.version))
        return manifest.inputs.get("author") in set(map(input_hash, earlier))

    def unit_cost_s(self, project: Project, partition: Partition) -> float:
        is_read = is_release(project, partition.source)
        return 0.0 if is_read else self._author(project, partition).unit_cost_s(project, partition)

    def settings(self, project: Project, partition: Partition) -> Mapping[str, object]:
        if is_release(project, partition.source):
            return {"release": scene_hashes(project, partition)}
        author = self._author(project, partition)
        return {"author": _identity(author), **author.settings(project, partition)}

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[Any]]:
        if is_release(project, partition.source):
            release = catalog(project).source(partition.source)
            scenes = release.read_part(list(scene_hashes(project, partition)), self.released_part)
            samples = by_sample(row for scene in scenes for row in self.released(scene))
            return [Unit(key, {"release": rows}, rows) for key, rows in samples.items()]
        author = self._author(project, partition)
        common = {"author": _identity(author)}
        return [replace(u, made_from={**common, **u.made_from}) for u in author.units(project, partition)]

    def compute(
        self, project: Project, partition: Partition, units: Sequence[Unit[Any]]
    ) -> Iterable[Result | Deferral]:
        if is_release(project, partition.source):
            return [Result(unit.key, {self.writes[0]: unit.payload}, self.doubts(unit)) for unit in units]
        return self._author(project, partition).compute(project, partition, units)


def _identity(author: BlockStage[Any]) -> object:
    return type(author).__name__, author.version


# MERGED The samples that get questions: selected ones whose graph is in use.
def selection_settings(project: Project, partition: Partition) -> Mapping[str, object]:
    chosen = chosen_in(project, partition)
    return {"selection": None if chosen is None else sorted(chosen)}


def samples_to_ask(project: Project, partition: Partition) -> list[tuple[UnreadSample, Graph]]:
    graphs = {graph.sample_key: graph for graph in project.lake.read(VERIFIED_GRAPHS, partition)}
    chosen = chosen_in(project, partition)
    return [
        (sample, graph)
        for key, sample in unread_samples(project, partition).items()
        if (graph := graphs.get(key)) and (chosen is None or key in chosen)
    ]
