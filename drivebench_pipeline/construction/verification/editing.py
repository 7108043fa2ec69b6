"""Changes to a graph that leave it consistent, for clean-up rules and reviewers alike."""

from collections.abc import Collection

from drivebench_pipeline.construction.pruning import prune
from drivebench_pipeline.domain.graph_rules import AGENT, violations
from drivebench_pipeline.domain.graphs import Distractor, EgoEdge, Graph, Node
from drivebench_pipeline.domain.reviews import GraphEdit
from drivebench_pipeline.domain.verification import claims, edge_name


def demoted(graph: Graph, ids: Collection[str], reason: str) -> Graph:
    """These nodes lose their edges and become distractors."""
    links = [link for link in graph.inter_node_edges if link.source not in ids and link.target not in ids]
    edges = [edge for edge in graph.ego_edges if edge.source not in ids]
    cut = prune(graph.model_copy(update={"ego_edges": edges, "inter_node_edges": links}))
    things = [
        d.model_copy(update={"rejection_reason": reason}) if d.id in ids else d for d in cut.distractors
    ]
    return cut.model_copy(update={"distractors": things})


def followed_through(before: Graph, after: Graph) -> Graph:
    """`after`, without what the change made untrue: a measured effect, a partner, a verification."""
    was = {edge_name(edge): edge.causal_status for edge in before.ego_edges}
    causes = {edge.source for edge in after.ego_edges if edge.active}
    lost = {edge.source for edge in before.ego_edges if edge.active} - causes
    lost |= {node.id for node in before.nodes} - {node.id for node in after.nodes}

    def edge_now(edge: EgoEdge) -> EgoEdge:
        partners = [other for other in edge.redundant_with if other not in lost and edge.source not in lost]
        effect_m = edge.effect_m if was.get(edge_name(edge)) == edge.causal_status else None
        return edge.model_copy(update={"redundant_with": partners, "effect_m": effect_m})

    explanation = after.explanation
    if explanation is not None and causes - {edge.source for edge in before.ego_edges if edge.active}:
        explanation = "explained"
    elif explanation == "explained" and not causes:
        explanation = "uncertain"
    edges = [edge_now(edge) for edge in after.ego_edges]
    return after.model_copy(update={"ego_edges": edges, "explanation": explanation, "verified_by": None})


def edited(graph: Graph, edit: GraphEdit | None) -> Graph:
    """A node that an edit leaves without a path to the ego becomes a distractor."""
    return graph if edit is None else followed_through(graph, prune(edit.laid_over(graph)))


def edit_faults(graph: Graph, edit: GraphEdit, labels: Collection[str]) -> list[str]:
    """The rules that an edit breaks. Those that a released graph broke already are not the reviewer's."""
    draft = followed_through(graph, edit.laid_over(graph))
    known = set(violations(graph))
    faults = [fault for fault in violations(draft) or violations(edited(graph, edit)) if fault not in known]
    agents = {*labels, *_ids_of_agents(graph)}
    faults += [
        f"{id_} is no annotated road user of this sample"
        for id_ in _ids_of_agents(draft)
        if id_ not in agents
    ]
    retyped = [n.id for n in draft.nodes if n.id in labels and n.type != AGENT and n not in graph.nodes]
    faults += [f"{id_} is an annotated road user, so its type is {AGENT}" for id_ in retyped]
    if any(not id_.strip() for id_ in claims(draft)):
        faults.append("every node needs an id")
    return list(dict.fromkeys(faults))


def _ids_of_agents(graph: Graph) -> list[str]:
    things: list[Node | Distractor] = [*graph.nodes, *graph.distractors]
    return [thing.id for thing in things if thing.type == AGENT]
