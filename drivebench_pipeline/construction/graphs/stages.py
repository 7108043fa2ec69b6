"""The stages that write each sample's graph, prune it and list its subgraphs."""

from collections.abc import Iterable

from drivebench_pipeline.construction.authors import Author, AuthoredStage
from drivebench_pipeline.construction.graphs.authoring import author_graph
from drivebench_pipeline.construction.graphs.tables import GRAPHS, PRUNED_GRAPHS
from drivebench_pipeline.construction.graphs.validity import connected_to_ego, violations
from drivebench_pipeline.construction.model_author.graphs import ModelGraphs
from drivebench_pipeline.construction.records import SAMPLE_TABLES, UnreadSample, unread_samples
from drivebench_pipeline.construction.verification.tables import VERIFIED_GRAPHS
from drivebench_pipeline.domain.graphs import SUBGRAPHS, Distractor, Graph, subgraphs_of
from drivebench_pipeline.domain.tables import SAMPLE_KEY, Problem
from drivebench_pipeline.domain.text import first_few
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import PER_BLOCK, Result, Stage, Unit
from drivebench_pipeline.simulation.simulator import SIMULATOR_VERSION

_FAULTS_SHOWN = 5
PRUNED_REASON = "PRUNED: no path leads from it to the ego."


class SimulatedGraphs(Author[UnreadSample]):
    """Has the simulator write each sample's graph."""

    name = "SimulatedGraphs"
    version = SIMULATOR_VERSION + 0
    """The second term counts changes to the wording."""
    table = GRAPHS
    reads = SAMPLE_TABLES
    unit_cost_s = 0.03

    def units(self, inputs: Inputs) -> Iterable[Unit[UnreadSample]]:
        samples = unread_samples(inputs, inputs.partition)
        return [Unit(key, {"sample": sample.digest}, sample) for key, sample in samples.items()]

    def compute_one(self, inputs: Inputs, unit: Unit[UnreadSample]) -> Result:
        graph = author_graph(unit.payload.sample)
        if faults := _faults(graph):
            return unit.failed(
                f"The simulator's graph is invalid and was left out: {faults}. Please report this."
            )
        return Result(unit.key, {GRAPHS: [graph]})


def _released_faults(unit: Unit[list[Graph]]) -> list[Problem]:
    return [
        unit.problem("warning", f"The released graph is kept as published, but is invalid: {faults}.")
        for faults in filter(None, map(_faults, unit.payload))
    ]


GRAPHS_STAGE = AuthoredStage(SimulatedGraphs(), ModelGraphs(), "graphs", _released_faults)


class PruningStage(Stage[Graph]):
    """Cuts from each graph whatever has no path to the ego."""

    name = "pruned_graphs"
    version = 1
    partitioning = PER_BLOCK
    reads = (GRAPHS,)
    writes = (PRUNED_GRAPHS,)
    unit_columns = SAMPLE_KEY

    def units(self, inputs: Inputs) -> Iterable[Unit[Graph]]:
        return [Unit(graph.sample_key, {"graph": graph}, graph) for graph in inputs.rows(GRAPHS)]

    def compute_one(self, inputs: Inputs, unit: Unit[Graph]) -> Result:
        return Result(unit.key, {PRUNED_GRAPHS: [prune(unit.payload)]})


def prune(graph: Graph) -> Graph:
    """Turn the nodes that have no path to the ego into distractors, and drop their edges."""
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


class SubgraphsStage(Stage[Graph]):
    """Lists the subgraphs of each graph in use."""

    name = "subgraphs"
    version = 1
    partitioning = PER_BLOCK
    reads = (VERIFIED_GRAPHS,)
    writes = (SUBGRAPHS,)
    unit_columns = SAMPLE_KEY
    by_sample = True

    def units(self, inputs: Inputs) -> Iterable[Unit[Graph]]:
        return [Unit(g.sample_key, {"graph": g}, g) for g in inputs.rows(VERIFIED_GRAPHS)]

    def compute_one(self, inputs: Inputs, unit: Unit[Graph]) -> Result:
        return Result(unit.key, {SUBGRAPHS: subgraphs_of(unit.payload)})


def _faults(graph: Graph) -> str:
    return first_few(violations(graph), _FAULTS_SHOWN, "; ")
