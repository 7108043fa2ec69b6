"""SCAFFOLD."""

from collections.abc import Iterable
from typing import Any

from drivebench_pipeline.domain.graphs import EGO_ID, FlatEgoEdge, Graph
from drivebench_pipeline.engine.stage import BlockStage, Result, Stage, Unit
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import SAMPLE_KEY
from drivebench_pipeline.storage.tables.graphs import PRUNED_GRAPHS
from drivebench_pipeline.storage.tables.verification import EGO_EDGES, REVIEWED_GRAPHS, VERIFIED_GRAPHS


class _Scaffold(BlockStage[Graph]):
    name = "verified_graphs"
    version = 1
    reads = (PRUNED_GRAPHS,)
    writes = (VERIFIED_GRAPHS, REVIEWED_GRAPHS, EGO_EDGES)
    unit_columns = SAMPLE_KEY

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[Graph]]:
        return [Unit(g.sample_key, {"graph": g}, g) for g in project.lake.read(PRUNED_GRAPHS, partition)]

    def compute_one(self, project: Project, partition: Partition, unit: Unit[Graph]) -> Result:
        graph = unit.payload
        return Result(
            unit.key, {REVIEWED_GRAPHS: [graph], VERIFIED_GRAPHS: [graph], EGO_EDGES: flat_edges(graph)}
        )


VERIFICATION: tuple[Stage[Any], ...] = (_Scaffold(),)


def flat_edges(graph: Graph) -> list[FlatEgoEdge]:
    """Of an edge that a released graph gives twice, the first counts."""
    categories = {node.id: node.category for node in graph.nodes}
    edges = {(e.source, e.effect_type): e for e in reversed(graph.ego_edges) if e.target == EGO_ID}
    return [
        FlatEgoEdge(
            scene_id=graph.scene_id,
            sample_id=graph.sample_id,
            node_id=edge.source,
            category=categories.get(edge.source),
            effect_type=edge.effect_type,
            causal_status=edge.causal_status,
            active=edge.active,
            effect_m=edge.effect_m,
            author=graph.author,
        )
        for edge in reversed(edges.values())
    ]
