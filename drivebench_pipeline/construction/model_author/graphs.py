"""Graphs written by a model. It decides what needs judgement, and code fills in the rest."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

from pydantic import Field

from drivebench_pipeline.construction.graphs import validity as rules
from drivebench_pipeline.construction.graphs.tables import GRAPHS
from drivebench_pipeline.construction.model_author.context import (
    CONTEXT_PROMPTS,
    SampleContext,
    ego_state,
    ego_words,
)
from drivebench_pipeline.construction.model_author.stage import ModelAuthor, UnitRequests, author_name
from drivebench_pipeline.construction.model_author.structured import (
    CheckedReply,
    Shape,
    StructuredRequest,
    one_of,
    parse,
    result_of,
    schema_of,
    signed,
)
from drivebench_pipeline.construction.records import SAMPLE_TABLES, read_samples
from drivebench_pipeline.domain.graphs import (
    AFFECTED_STATE,
    AFFECTS,
    CONFOUNDED_BY,
    EGO_ID,
    Distractor,
    EgoEdge,
    Graph,
    Motion,
    Node,
    NodeEdge,
    SceneContext,
)
from drivebench_pipeline.domain.records import Sample
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Result, Unit
from drivebench_pipeline.models.prompting import render
from drivebench_pipeline.models.requests import Request
from drivebench_pipeline.rules.book import rules_for

_BASIS = "A model's reading of the pictures up to T=0, not an experiment."
_MOST_PARTS = 1000
"""The most nodes, edges or distractors. Checking a graph compares its parts in pairs."""
_CONTROL_CATEGORY = re.compile(r"signal\.(red|amber|yellow|green|other)|(sign|marking)\.\w+")
GRAPH_TOKENS = 3100
"""The length of CausalDriveBench's sample graph."""
_ASK = "Write the causal graph of this moment."


class _Node(Shape):
    id: str
    type: str = one_of(rules.TYPES[1:])
    category: str = ""
    label: str
    state: str = ""
    position_relative_to_ego: str = ""
    visible_in: str = ""
    direction: str = one_of(rules.DIRECTIONS, default="N/A")
    trajectory_prediction: str = ""
    stop_line_m: float | None = None


class _EgoEdge(Shape):
    source: str
    mechanism: str = ""
    justification: str = ""
    effect_type: str = one_of(AFFECTED_STATE)
    causal_status: str = one_of(rules.STATUSES)
    redundant_with: list[str] = []
    rules: list[str] = []


class _NodeEdge(Shape):
    source: str
    target: str
    relation: str = one_of((AFFECTS, CONFOUNDED_BY))
    inferred_cause: str | None = None
    justification: str = ""
    rules: list[str] = []


class _Distractor(Shape):
    id: str
    type: str = one_of(rules.TYPES[1:])
    category: str = ""
    position_relative_to_ego: str = ""
    rejection_reason: str


class GraphReply(Shape):
    """A graph as a model writes it."""

    road_geometry: str
    navigation_intent: str
    nodes: list[_Node] = Field(max_length=_MOST_PARTS)
    ego_edges: list[_EgoEdge] = Field(max_length=_MOST_PARTS)
    inter_node_edges: list[_NodeEdge] = Field(max_length=_MOST_PARTS)
    distractors: list[_Distractor] = Field(max_length=_MOST_PARTS)
    behavior_matches_nav: bool
    behavior_explanation: str


class ModelGraphs(ModelAuthor[tuple[Sample, SampleContext]]):
    """Has the author model write each sample's graph."""

    name = "ModelGraphs"
    version = 1
    table = GRAPHS
    reads = SAMPLE_TABLES
    own_prompts = ("author_graph", "author_definitions")
    prompts = (*own_prompts, *CONTEXT_PROMPTS)

    def units(self, inputs: Inputs) -> Iterator[Unit[tuple[Sample, SampleContext]]]:
        samples = read_samples(inputs, inputs.partition)
        contexts = self.contexts(inputs, samples)
        for sample in samples:
            context, book = contexts[sample.record.sample_key], rules_for(inputs, sample.record.location)
            own = {"sample": sample, "driving rules": [book.place, book.lines()]}
            yield Unit(sample.record.sample_key, {**context.made_from, **own}, (sample, context))

    def requests_for(
        self, inputs: Inputs, unit: Unit[tuple[Sample, SampleContext]]
    ) -> UnitRequests[Graph] | Result:
        sample, context = unit.payload
        if context.fault:
            return unit.failed(context.fault)
        book, definitions = rules_for(inputs, sample.record.location), inputs.prompt("author_definitions")
        system = render(inputs, "author_graph", definitions=definitions, place=book.place, rules=book.lines())
        request = Request(
            system=system,
            shared=context.parts,
            prompt=_ASK,
            group=unit.item,
            schema=schema_of(GraphReply),
            expected_output_tokens=GRAPH_TOKENS,
        )
        reader = GraphReader(sample, author_name(inputs), book.ids, context.has_cameras)
        return UnitRequests(
            {"the graph": StructuredRequest(request, reader)},
            lambda outcomes: result_of(unit, outcomes, {GRAPHS: signed(outcomes)}),
        )


@dataclass(frozen=True)
class GraphReader:
    """Turns a model's reply into a graph, or lists what is wrong with it."""

    sample: Sample
    author: str
    rule_ids: Collection[str]
    has_cameras: bool

    def __call__(self, data: Json) -> CheckedReply[Graph]:
        reply, faults = parse(GraphReply, data)
        if reply is None:
            return CheckedReply(None, faults)
        graph = self._graph(reply)
        faults = [
            *rules.violations(graph),
            *rules.sample_violations(graph, self.sample),
            *rules.citation_violations(graph, self.rule_ids),
            *self._evidence_faults(graph),
            *_redundancy_faults(graph),
        ]
        return CheckedReply(None if faults else graph, faults)

    def _graph(self, reply: GraphReply) -> Graph:
        record = self.sample.record
        categories = {agent.label: agent.category for agent in self.sample.agents}
        ego = Node(
            id=EGO_ID, type="EGO", category="vehicle.car", label="Ego vehicle", state=ego_words(record)
        )
        nodes = [ego, *(self._node(node) for node in reply.nodes if (node.id, node.type) != (EGO_ID, "EGO"))]
        behaviour = reply.model_dump(include={"behavior_matches_nav", "behavior_explanation"})
        return Graph(
            scene_id=record.scene_id,
            sample_id=record.sample_id,
            author=self.author,
            basis=_BASIS,
            scene_context=SceneContext(**reply.model_dump(include={"road_geometry", "navigation_intent"})),
            ego_state=ego_state(record).model_copy(update=behaviour),
            nodes=nodes,
            ego_edges=[
                EgoEdge(
                    **dict(edge),
                    active=edge.causal_status != rules.DORMANT,
                    affected_state=list(AFFECTED_STATE.get(edge.effect_type, ())),
                )
                for edge in reply.ego_edges
            ],
            inter_node_edges=_links(reply, {node.id: node.type for node in nodes}),
            distractors=[
                Distractor(**dict(thing) | {"category": categories.get(thing.id, thing.category)})
                for thing in reply.distractors
            ],
            uncertain=sorted(categories.keys() - {n.id for n in nodes} - {d.id for d in reply.distractors}),
        )

    def _node(self, node: _Node) -> Node:
        """Complete a node. A road user's category and speed come from the log."""
        fields = node.model_dump(exclude={"direction", "trajectory_prediction"})
        agent = next((agent for agent in self.sample.agents if agent.label == node.id), None)
        if agent is None:
            return Node(**fields)
        band = None if agent.speed_mps is None else rules.speed_band(agent.speed_mps)
        motion = Motion(
            is_static=None if band is None else band == "stopped",
            direction=node.direction,
            relative_speed=band or "N/A",
            trajectory_prediction=node.trajectory_prediction,
        )
        return Node.model_validate(fields | {"category": agent.category, "motion": motion})

    def _evidence_faults(self, graph: Graph) -> Iterator[str]:
        active = rules.active_causes(graph)
        things: list[Node | Distractor] = [*graph.nodes[1:], *graph.distractors]
        for thing in things:
            if thing.type == rules.AGENT:
                continue
            if not re.fullmatch(r"n\d+", thing.id):
                yield f"{thing.id} is no road user, so its id is n1, n2 or the like"
            if not self.has_cameras and not thing.category.startswith("marking."):
                yield f"{thing.id} cannot be seen without cameras"
        for node in graph.nodes[1:]:
            if not node.visible_in:
                yield f"{node.id} does not say which pictures show it"
            if node.type == rules.CONTROL and not _CONTROL_CATEGORY.fullmatch(node.category):
                yield f"{node.id}'s category is none of signal.red/amber/green/other, sign.… and marking.…"
            if node.category in rules.SIGNAL_EFFECTS and node.id in active and node.stop_line_m is None:
                yield f"the signal {node.id} needs a stop_line_m"
        for edge in graph.ego_edges:
            if not edge.justification:
                yield f"edge {edge.source} → {EGO_ID}: it has no justification"


def _links(reply: GraphReply, types: dict[str, str]) -> list[NodeEdge]:
    """The edges between nodes, with layers, confounded pairs in order, and the environment's edges."""
    links = []
    for link in reply.inter_node_edges:
        if link.relation == CONFOUNDED_BY:
            derived: Json = {"source": min(link.source, link.target), "target": max(link.source, link.target)}
        else:
            layer = rules.LAYERS.get((types.get(link.source, ""), types.get(link.target, "")))
            derived = {"layer": layer, "inferred_cause": None}
        links.append(NodeEdge(**dict(link) | derived))
    given = {(link.source, link.target) for link in links if link.relation == AFFECTS}
    shared = partial(NodeEdge, relation=AFFECTS, layer=1, justification="It shares the conditions.")
    return links + [
        shared(source=source, target=target)
        for source, target in product(types, types)
        if (types[source], types[target]) == (rules.ENVIRONMENT, rules.AGENT)
        and (source, target) not in given
    ]


def _redundancy_faults(graph: Graph) -> Iterator[str]:
    """Check that `redundant_with` names other active causes, as a dormant element's shield is too."""
    active = rules.active_causes(graph)
    for edge in graph.ego_edges:
        for other in edge.redundant_with:
            if other == edge.source or other not in active:
                yield f"edge {edge.source} → {EGO_ID}: {other} in redundant_with is no other active cause"
