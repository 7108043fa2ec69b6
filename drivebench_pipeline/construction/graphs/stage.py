"""The stage that gives every sample a graph."""

from collections.abc import Iterable
from dataclasses import replace

from drivebench_pipeline.construction.graphs.authoring import author_graph
from drivebench_pipeline.construction.samples import SAMPLE_TABLES, AuthoredStage, read_samples
from drivebench_pipeline.domain.graph_rules import violations
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.engine.stage import Result, Rows, Unit
from drivebench_pipeline.project import Project
from drivebench_pipeline.simulation.simulator import SIMULATOR_VERSION
from drivebench_pipeline.sources.base import Scene
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.benchmark import GRAPHS

_FAULTS_SHOWN = 5


class GraphsStage(AuthoredStage[Sample]):
    name = "graphs"
    version = SIMULATOR_VERSION + 0
    """The second term counts changes to the wording."""
    reads = SAMPLE_TABLES
    writes = (GRAPHS,)

    def authored_units(self, project: Project, partition: Partition) -> Iterable[Unit[Sample]]:
        return [Unit(s.record.sample_key, {"sample": s}, s) for s in read_samples(project, partition)]

    def author(self, unit: Unit[Sample]) -> Result:
        graph = author_graph(unit.payload)
        if faults := _faults(graph):
            message = f"The simulator's graph is invalid and was left out: {faults}. Please report this."
            return Result(unit.key, problems=[unit.problem("error", message)])
        return Result(unit.key, {GRAPHS: [graph]})

    def released(self, scene: Scene) -> Iterable[Graph]:
        return scene.graphs

    def compute_one(self, project: Project, partition: Partition, unit: Unit[Sample | Rows]) -> Result:
        result = super().compute_one(project, partition, unit)
        if isinstance(unit.payload, Sample):
            return result
        warnings = [
            unit.problem("warning", f"The released graph is kept as published, but is invalid: {faults}.")
            for graph in result.rows[GRAPHS]
            if isinstance(graph, Graph) and (faults := _faults(graph))
        ]
        return replace(result, problems=warnings)


def _faults(graph: Graph) -> str:
    found = violations(graph)
    more = [f"and {len(found) - _FAULTS_SHOWN} more"] if len(found) > _FAULTS_SHOWN else []
    return "; ".join(found[:_FAULTS_SHOWN] + more)
