"""The stage that gives every sample a graph."""

from collections.abc import Iterable

from drivebench_pipeline.construction.authors import AuthoredStage
from drivebench_pipeline.construction.graphs.authoring import author_graph
from drivebench_pipeline.construction.model_author.graphs import ModelGraphs
from drivebench_pipeline.construction.samples import SAMPLE_TABLES
from drivebench_pipeline.construction.unread_samples import UnreadSample, unread_samples
from drivebench_pipeline.domain.graph_rules import violations
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.rows import Problem
from drivebench_pipeline.domain.wording import first_few
from drivebench_pipeline.engine.stage import BlockStage, Result, Unit
from drivebench_pipeline.project import Project
from drivebench_pipeline.simulation.simulator import SIMULATOR_VERSION
from drivebench_pipeline.sources.base import Scene
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.graphs import GRAPHS

_FAULTS_SHOWN = 5


class SimulatedGraphs(BlockStage[UnreadSample]):
    name = "graphs"
    version = SIMULATOR_VERSION + 0
    """The second term counts changes to the wording."""

    def unit_cost_s(self, project: Project, partition: Partition) -> float:
        return 0.03

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[UnreadSample]]:
        return [Unit(key, {"sample": s.digest}, s) for key, s in unread_samples(project, partition).items()]

    def compute_one(self, project: Project, partition: Partition, unit: Unit[UnreadSample]) -> Result:
        graph = author_graph(unit.payload.sample)
        if faults := _faults(graph):
            message = f"The simulator's graph is invalid and was left out: {faults}. Please report this."
            return Result(unit.key, problems=[unit.problem("error", message)])
        return Result(unit.key, {GRAPHS: [graph]})


class GraphsStage(AuthoredStage):
    name = "graphs"
    reads = SAMPLE_TABLES
    writes = (GRAPHS,)
    by_simulator = SimulatedGraphs()
    by_model = ModelGraphs()
    released_part = "graphs"

    def released(self, scene: Scene) -> Iterable[Graph]:
        return scene.graphs

    def doubts(self, unit: Unit[list[Graph]]) -> list[Problem]:
        return [
            unit.problem("warning", f"The released graph is kept as published, but is invalid: {faults}.")
            for faults in filter(None, map(_faults, unit.payload))
        ]


def _faults(graph: Graph) -> str:
    return first_few(violations(graph), _FAULTS_SHOWN, "; ")
