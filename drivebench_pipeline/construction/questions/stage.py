"""The stage that gives every sample its questions."""

from collections.abc import Iterable

from drivebench_pipeline.construction.questions.authoring import author_questions
from drivebench_pipeline.construction.samples import SAMPLE_TABLES, AuthoredStage, read_samples
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.engine.stage import Result, Unit
from drivebench_pipeline.project import Project
from drivebench_pipeline.simulation.simulator import SIMULATOR_VERSION
from drivebench_pipeline.sources.base import Scene
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.benchmark import PRUNED_GRAPHS, QA


class QaStage(AuthoredStage[tuple[Sample, Graph]]):
    name = "qa"
    version = SIMULATOR_VERSION + 0
    """The second term counts changes to the questions themselves."""
    reads = (*SAMPLE_TABLES, PRUNED_GRAPHS)
    writes = (QA,)

    def authored_units(self, project: Project, partition: Partition) -> Iterable[Unit[tuple[Sample, Graph]]]:
        graphs = {graph.sample_key: graph for graph in project.lake.read(PRUNED_GRAPHS, partition)}
        return [
            Unit(graph.sample_key, {"sample": sample, "graph": graph}, (sample, graph))
            for sample in read_samples(project, partition)
            if (graph := graphs.get(sample.record.sample_key))
        ]

    def author(self, unit: Unit[tuple[Sample, Graph]]) -> Result:
        return Result(unit.key, {QA: author_questions(*unit.payload)})

    def released(self, scene: Scene) -> Iterable[Question]:
        return scene.questions
