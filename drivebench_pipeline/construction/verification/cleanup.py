"""Rule-based clean-up. It comes before review, so that reviewers accept the graph that is used."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping

from drivebench_pipeline.config.schema import CleanupRule
from drivebench_pipeline.construction.authors import model_author
from drivebench_pipeline.construction.graphs.stages import prune
from drivebench_pipeline.construction.graphs.tables import PRUNED_GRAPHS
from drivebench_pipeline.construction.graphs.validity import AGENT, CONTROL, ENVIRONMENT, TRIGGERING
from drivebench_pipeline.construction.verification.editing import demoted, followed_through
from drivebench_pipeline.construction.verification.tables import (
    CLEANED_GRAPHS,
    CLEANUP_CHANGES,
    GraphChange,
    changes_between,
)
from drivebench_pipeline.domain.graphs import AFFECTS, Graph, Node
from drivebench_pipeline.domain.records import AGENTS, RECORDS, Agent, Record, Sample
from drivebench_pipeline.domain.tables import SAMPLE_KEY, by_sample
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import PER_BLOCK, Result, Stage, Unit
from drivebench_pipeline.project import Context
from drivebench_pipeline.sources.catalog import is_imported

_FOLLOWER_REASON = "It has been behind the ego for the last 1.5 s."
_EGO_TAIL_M = 1.0
_UNKNOWN_LENGTH_M = 4.5


class CleanupStage(Stage[tuple[Graph, Sample | None]]):
    """Applies the configured clean-up rules to each pruned graph."""

    name = "cleaned_graphs"
    version = 1
    partitioning = PER_BLOCK
    reads = (PRUNED_GRAPHS, RECORDS, AGENTS)
    writes = (CLEANED_GRAPHS, CLEANUP_CHANGES)
    unit_columns = SAMPLE_KEY

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        return {"clean-up rules": _rules_for(inputs, inputs.source)}

    def units(self, inputs: Inputs) -> Iterable[Unit[tuple[Graph, Sample | None]]]:
        common, samples = self.settings(inputs), {}
        if _rules_for(inputs, inputs.source):
            agents = by_sample(inputs.rows(AGENTS))
            records = inputs.rows(RECORDS)
            samples = {r.sample_key: Sample(record=r, agents=agents[r.sample_key]) for r in records}
        for graph in inputs.rows(PRUNED_GRAPHS):
            sample = samples.get(graph.sample_key)
            yield Unit(graph.sample_key, {"graph": graph, "sample": sample, **common}, (graph, sample))

    def compute_one(self, inputs: Inputs, unit: Unit[tuple[Graph, Sample | None]]) -> Result:
        graph, sample = unit.payload
        graph, changes = clean(graph, sample, _rules_for(inputs, inputs.source)) if sample else (graph, [])
        return Result(unit.key, {CLEANED_GRAPHS: [graph], CLEANUP_CHANGES: changes})


def clean(graph: Graph, sample: Sample, names: Collection[CleanupRule]) -> tuple[Graph, list[GraphChange]]:
    """Apply the named rules in a fixed order. A node that one cuts off from the ego counts as its change."""
    changes = []
    for name, rule in RULES.items():
        if name in names and (after := rule(graph, sample)) != graph:
            after = followed_through(graph, prune(after))
            changes += changes_between(graph, after, name)
            graph = after
    return graph, changes


def _signal_to_pedestrian(graph: Graph, sample: Sample) -> Graph:
    """Delete the edges by which a signal affects a pedestrian."""
    signals, pedestrians = _controls(graph, "signal", "traffic_light"), _pedestrians(graph, sample)
    links = [
        link
        for link in graph.inter_node_edges
        if not (link.relation == AFFECTS and link.source in signals and link.target in pedestrians)
    ]
    return graph.model_copy(update={"inter_node_edges": links})


def _occupied_crosswalk(graph: Graph, sample: Sample) -> Graph:
    """Delete a crosswalk's edges to the ego while a pedestrian holds the ego back."""
    barring = {e.source for e in graph.ego_edges if e.active and e.effect_type == "INHIBITS_PROCEED"}
    if not barring & _pedestrians(graph, sample):
        return graph
    crosswalks = _controls(graph, "crosswalk", "pedestrian_crossing", "zebra") - _triggers(graph)
    return graph.model_copy(update={"ego_edges": [e for e in graph.ego_edges if e.source not in crosswalks]})


def _fold_environment(graph: Graph, sample: Sample) -> Graph:
    """Move the environment node into the scene's context."""
    nodes = [node for node in graph.nodes if node.type == ENVIRONMENT and node.id not in _triggers(graph)]
    if not nodes:
        return graph
    texts = [graph.scene_context.environment_conditions, *map(_conditions, nodes)]
    weather = " ".join(dict.fromkeys(f"{text.strip().rstrip('.')}." for text in texts if text))
    context = graph.scene_context.model_copy(update={"environment_conditions": weather})
    ids = {node.id for node in nodes}
    rest = demoted(graph, ids, "")
    things = [thing for thing in rest.distractors if thing.id not in ids]
    return rest.model_copy(update={"scene_context": context, "distractors": things})


def _followers(graph: Graph, sample: Sample) -> Graph:
    """Demote those that stayed behind, by logged position: in words, "behind the bus" may be far ahead."""
    behind = {agent.label for agent in sample.agents if _has_stayed_behind(agent, sample.record)}
    return demoted(graph, (behind - _triggers(graph)) & {node.id for node in graph.nodes}, _FOLLOWER_REASON)


def _agent_distractors_only(graph: Graph, sample: Sample) -> Graph:
    """Drop the distractors that are not road users."""
    return graph.model_copy(update={"distractors": [d for d in graph.distractors if d.type == AGENT]})


RULES: Mapping[CleanupRule, Callable[[Graph, Sample], Graph]] = {
    "signal_to_pedestrian": _signal_to_pedestrian,
    "occupied_crosswalk": _occupied_crosswalk,
    "fold_environment": _fold_environment,
    "followers": _followers,
    "agent_distractors_only": _agent_distractors_only,
}


def _pedestrians(graph: Graph, sample: Sample) -> set[str]:
    on_foot = {agent.label for agent in sample.agents if agent.agent_class == "pedestrian"}
    agents = (node for node in graph.nodes if node.type == AGENT)
    return {node.id for node in agents if node.id in on_foot or "pedestrian" in node.category.lower()}


def _controls(graph: Graph, *words: str) -> set[str]:
    controls = (node for node in graph.nodes if node.type == CONTROL)
    return {node.id for node in controls if any(word in node.category.lower() for word in words)}


def _triggers(graph: Graph) -> set[str]:
    """The triggering causes, which no rule removes: what started a manoeuvre has often just been passed."""
    return {edge.source for edge in graph.ego_edges if edge.causal_status == TRIGGERING}


def _conditions(node: Node) -> str:
    return ": ".join(filter(None, dict.fromkeys([node.label, node.state]))) or node.category


def _has_stayed_behind(agent: Agent, record: Record) -> bool:
    """Whether its front is behind the ego's tail now, and was at each logged step."""
    ego, leads_m = {state.t_s: state for state in record.history}, [agent.x_m]
    for state in agent.history:
        if then := ego.get(state.t_s):
            dx_m, dy_m, yaw_rad = state.x_m - then.x_m, state.y_m - then.y_m, then.yaw_rad or 0.0
            leads_m.append(dx_m * math.cos(yaw_rad) + dy_m * math.sin(yaw_rad))
    return max(leads_m) + (agent.length_m or _UNKNOWN_LENGTH_M) / 2 < -_EGO_TAIL_M


def _rules_for(project: Context, source: str) -> list[CleanupRule]:
    cleanup, writer = project.config.cleanup, "model" if model_author(project, source) else "simulator"
    author = "release" if is_imported(project, source) else writer
    return sorted(set(cleanup.rules)) if author in cleanup.authors else []
