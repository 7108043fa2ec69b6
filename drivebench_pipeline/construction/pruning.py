"""Cut from each graph whatever has no path to the ego."""

from collections.abc import Iterable

from drivebench_pipeline.domain.graph_rules import connected_to_ego
from drivebench_pipeline.domain.graphs import EGO_ID, Distractor, FlatEgoEdge, Graph
from drivebench_pipeline.engine.stage import BlockStage, Result, Unit
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import SAMPLE_KEY
from drivebench_pipeline.storage.tables.benchmark import EGO_EDGES, GRAPHS, PRUNED_GRAPHS

PRUNED_REASON = "PRUNED: no path leads from it to the ego."


class PruningStage(BlockStage[Graph]):
    name = "pruned_graphs"
    version = 1
    reads = (GRAPHS,)
    writes = (PRUNED_GRAPHS, EGO_EDGES)
    unit_columns = SAMPLE_KEY

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[Graph]]:
        return [
            Unit(graph.sample_key, {"graph": graph}, graph) for graph in project.lake.read(GRAPHS, partition)
        ]

    def compute_one(self, project: Project, partition: Partition, unit: Unit[Graph]) -> Result:
        graph = prune(unit.payload)
        return Result(unit.key, {PRUNED_GRAPHS: [graph], EGO_EDGES: flat_edges(graph)})


def prune(graph: Graph) -> Graph:
    """Unreached nodes lose their edges and become distractors."""
    kept, listed = connected_to_ego(graph), {thing.id for thing in graph.distractors}
    demoted = [
        Distractor(
            id=node.id,
            type=node.type,
            category=node.category,
            position_relative_to_ego=node.position_relative_to_ego,
            rejection_reason=PRUNED_REASON,
        )
        for node in graph.nodes
        if node.id not in kept | listed
    ]
    changes = {
        "nodes": [node for node in graph.nodes if node.id in kept],
        "ego_edges": [edge for edge in graph.ego_edges if {edge.source, edge.target} <= kept],
        "inter_node_edges": [link for link in graph.inter_node_edges if {link.source, link.target} <= kept],
        "distractors": graph.distractors + demoted,
    }
    return graph.model_copy(update=changes)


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
