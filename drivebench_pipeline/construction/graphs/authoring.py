"""The simulator's verdicts on a sample, as a graph."""

from collections.abc import Iterator
from itertools import combinations

from drivebench_pipeline.construction.graphs import descriptions
from drivebench_pipeline.construction.graphs.validity import AGENT, CONTROL, LAYERS
from drivebench_pipeline.domain.graphs import (
    AFFECTED_STATE,
    AFFECTS,
    CONFOUNDED_BY,
    SIMULATOR,
    SIMULATOR_BASIS,
    Distractor,
    EgoEdge,
    Graph,
    Node,
    NodeEdge,
)
from drivebench_pipeline.domain.naming import describe, unambiguous_names
from drivebench_pipeline.domain.records import Agent, Sample
from drivebench_pipeline.domain.text import capitalised
from drivebench_pipeline.simulation.bodies import Body
from drivebench_pipeline.simulation.ego import NOW
from drivebench_pipeline.simulation.simulator import Simulator
from drivebench_pipeline.simulation.verdicts import CausalVerdict, judge_with_places, set_off_together

_OTHER_EFFECTS = {"grants": "GRANTS_PROCEED", "steers": "CONSTRAINS_LATERAL"}


def author_graph(sample: Sample) -> Graph:
    """Simulate a sample and write its graph."""
    simulator, verdicts = judge_with_places(sample)
    bodies, agents = simulator.bodies, {agent.label: agent for agent in sample.agents}
    controls = {
        label: descriptions.control_node(simulator, label)
        for label in verdicts.by_label.keys() - agents.keys()
    }
    names = {label: describe(agent) for label, agent in agents.items()}
    names |= unambiguous_names(sample.agents, sample.background)
    names |= {label: node.label.lower() for label, node in controls.items()}
    linked = verdicts.having("sustaining", "triggering", "dormant")
    in_graph = linked + verdicts.having("indirect")
    ego_state = descriptions.ego_state(simulator, verdicts, names)
    return Graph(
        scene_id=sample.record.scene_id,
        sample_id=sample.record.sample_id,
        author=SIMULATOR,
        basis=SIMULATOR_BASIS,
        explanation=verdicts.explanation,
        scene_context=descriptions.scene_context(simulator),
        ego_state=ego_state,
        nodes=[
            descriptions.ego_node(ego_state),
            *(
                controls.get(v.label) or _node(agents[v.label], bodies[v.label], names[v.label])
                for v in in_graph
            ),
        ],
        ego_edges=[
            _ego_edge(verdict, bodies[verdict.label], names) for verdict in (*linked, *verdicts.lateral)
        ],
        inter_node_edges=list(_links(in_graph, bodies, names)),
        distractors=[_distractor(simulator, v, agents.get(v.label)) for v in verdicts.having("distractor")],
        uncertain=[verdict.label for verdict in verdicts.having("uncertain")],
        fit_error_m=round(simulator.fit_error_m, 3),
    )


def _links(
    verdicts: list[CausalVerdict], bodies: dict[str, Body], names: dict[str, str]
) -> Iterator[NodeEdge]:
    for verdict in verdicts:
        for held in verdict.holds_up:
            why = descriptions.link(bodies[verdict.label], names[verdict.label], names[held])
            yield NodeEdge(
                source=verdict.label,
                target=held,
                relation=AFFECTS,
                layer=LAYERS[CONTROL if bodies[verdict.label].is_stop_line else AGENT, AGENT],
                justification=why,
            )
    for one, other in combinations([verdict for verdict in verdicts if verdict.active], 2):
        first, second = sorted((one.label, other.label))
        is_linked = one.label in other.holds_up or other.label in one.holds_up
        if not is_linked and set_off_together(bodies[first], bodies[second]):
            yield NodeEdge(
                source=first,
                target=second,
                relation=CONFOUNDED_BY,
                inferred_cause="A cue that the log does not record, such as a signal changing",
                justification=f"In the log, {names[first]} and {names[second]} stand, then set off together, "
                "though neither holds up the other.",
            )


def _node(agent: Agent, body: Body, name: str) -> Node:
    return Node(
        id=agent.label,
        type=AGENT,
        category=agent.category,
        label=capitalised(name),
        state=descriptions.state(agent, body),
        position_relative_to_ego=descriptions.position(agent, body),
        visible_in=", ".join(camera.upper() for camera in agent.visible_in) or "no camera's centre at T=0",
        motion=descriptions.motion(body),
    )


def _distractor(simulator: Simulator, verdict: CausalVerdict, agent: Agent | None) -> Distractor:
    if agent:
        node = _node(agent, simulator.bodies[agent.label], agent.label)
        reason = descriptions.rejection(simulator, agent, verdict)
    else:
        node = descriptions.control_node(simulator, verdict.label)
        reason = descriptions.signal_rejection(simulator.signals[verdict.label])
    return Distractor(
        id=node.id,
        type=node.type,
        category=node.category,
        position_relative_to_ego=node.position_relative_to_ego,
        rejection_reason=reason,
    )


def _ego_edge(verdict: CausalVerdict, body: Body, names: dict[str, str]) -> EgoEdge:
    """Traffic going the ego's way sets its pace; anything else in the path bars it."""
    effect_type = "CONSTRAINS_LONGITUDINAL" if body.heads_our_way(NOW) else "INHIBITS_PROCEED"
    effect_type = _OTHER_EFFECTS.get(verdict.effect, effect_type)
    return EgoEdge(
        source=verdict.label,
        effect_type=effect_type,
        mechanism=descriptions.mechanism(verdict, body, names[verdict.label]),
        affected_state=list(AFFECTED_STATE[effect_type]),
        active=verdict.active,
        causal_status=f"active_{verdict.status}" if verdict.active else verdict.status,
        justification=descriptions.evidence(verdict, names),
        effect_m=abs(verdict.effect_m),
        redundant_with=list(verdict.redundant_with or verdict.shielded_by),
    )
