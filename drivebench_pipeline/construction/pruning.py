"""Cut from each graph whatever has no path to the ego."""

from collections.abc import Iterable

from drivebench_pipeline.domain.graph_rules import connected_to_ego
from drivebench_pipeline.domain.graphs import Distractor, Graph
from drivebench_pipeline.engine.stage import BlockStage, Result, Unit
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.table import SAMPLE_KEY
from drivebench_pipeline.storage.tables.graphs import GRAPHS, PRUNED_GRAPHS

PRUNED_REASON = "PRUNED: no path leads from it to the ego."


class PruningStage(BlockStage[Graph]):
    name = "pruned_graphs"
    version = 1
    reads = (GRAPHS,)
    writes = (PRUNED_GRAPHS,)
    unit_columns = SAMPLE_KEY

    def units(self, project: Project, partition: Partition) -> Iterable[Unit[Graph]]:
        return [
            Unit(graph.sample_key, {"graph": graph}, graph) for graph in project.lake.read(GRAPHS, partition)
        ]

    def compute_one(self, project: Project, partition: Partition, unit: Unit[Graph]) -> Result:
        return Result(unit.key, {PRUNED_GRAPHS: [prune(unit.payload)]})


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
