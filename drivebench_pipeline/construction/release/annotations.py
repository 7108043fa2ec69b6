"""A sample's annotations as CausalDriveBench's files: `graph`, `graph_structure` and the questions."""

from collections import Counter
from collections.abc import Sequence

from drivebench_pipeline.construction.release.logged import stated
from drivebench_pipeline.domain.graphs import EGO_ID, Graph
from drivebench_pipeline.domain.questions import CfTrajectory, Question
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.domain.selection import richness
from drivebench_pipeline.domain.subgraphs import KINDS, Subgraph, subgraphs_of

_LOCAL = {"scene_id", "sample_id", "request_keys"}
_UNDER_META = {"subgraph_id", "referenced_elements", "causal_status"}
_RENAMED = {"question_id", "qa_type", "intervention", "option_tags", "question_in_words", "marks"}


def graph_file(graph: Graph) -> Json:
    fields = graph.model_dump(exclude=_LOCAL, exclude_none=True)
    for link in fields["inter_node_edges"]:
        link.setdefault("layer", "N/A")
    return {"scene_id": "_".join(graph.sample_key), **fields}


def source_suffix(graph: Graph) -> str:
    """Upstream marks unreviewed graphs `_verified` too."""
    return "_verified" if graph.verified_by else "_edited" if graph.edited_by else "_pruned"


def structure_file(graph: Graph) -> Json:
    nodes = [node for node in graph.nodes if node.id != EGO_ID]
    active, subgraphs = [edge for edge in graph.ego_edges if edge.active], subgraphs_of(graph)
    topology = {
        "n_nodes": len(nodes),
        "n_distractors": len(graph.distractors),
        "n_ego_edges": len(graph.ego_edges),
        "n_active_edges": len(active),
        "n_dormant_edges": len(graph.ego_edges) - len(active),
        "n_inter_edges": len(graph.inter_node_edges),
        "richness": richness(graph),
        "node_type_counts": Counter(node.type for node in nodes),
        "node_category_counts": Counter(node.category for node in nodes),
        "effect_counts": Counter(edge.effect_type for edge in graph.ego_edges),
        "active_effect_counts": Counter(edge.effect_type for edge in active),
        "causal_status_counts": Counter(edge.causal_status for edge in graph.ego_edges),
        "affected_state_counts": Counter(name for edge in graph.ego_edges for name in edge.affected_state),
        "distractor_type_counts": Counter(thing.type for thing in graph.distractors),
        "distractor_category_counts": Counter(thing.category for thing in graph.distractors),
    }
    records = {kind: [_subgraph(found) for found in subgraphs if found.kind == kind] for kind in KINDS}
    return {
        "scene_id": "_".join(graph.sample_key),
        "source_suffix": source_suffix(graph),
        "topology": topology,
        "subgraphs_active": {"counts": _counts(subgraphs), "records": records},
        "subgraphs_all": {"counts": _counts(subgraphs_of(graph, with_dormant=True))},
    }


def _counts(subgraphs: Sequence[Subgraph]) -> dict[str, int]:
    return {kind: sum(found.kind == kind for found in subgraphs) for kind in KINDS}


def _subgraph(found: Subgraph) -> Json:
    fields = found.model_dump(exclude={*_LOCAL, "kind", "role"}, exclude_none=True)
    if found.kind != "direct":
        return fields
    return fields | {
        "source": found.members[0],
        "target": EGO_ID,
        "effect_type": found.effect_types[0],
        "causal_status": found.causal_statuses[0],
        "confounding_role": found.role,
    }


def question_entry(question: Question, trajectory: CfTrajectory | None) -> Json:
    """Some of upstream's loaders seek the trajectory under `meta` and some beside it, so it is in both.

    They draw no marks, so they get the question in words. Its marked form is under `marked`.
    """
    path = stated({"alternate_trajectory": trajectory and _trajectory(trajectory, question)})
    meta = question.model_dump(include=_UNDER_META) | {
        "distractor_types": dict(zip(question.choices, question.option_tags or [], strict=False)),
        "counterfactual_intervention": _intervention(question),
    }
    fields = question.in_words().model_dump(exclude=_LOCAL | _UNDER_META | _RENAMED, exclude_none=True)
    if question.marks:
        fields["marked"] = question.model_dump(include={"question", "options", "marks"}, exclude_none=True)
    return {"id": question.question_id, **fields, "meta": meta | path, **path}


def _intervention(question: Question) -> Json | None:
    if (change := question.intervention) is None:
        return None
    fields = change.model_dump(exclude={"detail_in_words"})
    if question.marks:
        fields |= {"operation_detail": change.detail_in_words, "marked_detail": change.operation_detail}
    return fields


def _trajectory(trajectory: CfTrajectory, question: Question) -> Json:
    own = {"intervention"} if trajectory.intervention != question.intervention else set()
    waypoints = [
        stated({"t": p.t_s, "x": p.x_m, "y": p.y_m, "heading": p.heading_rad, "speed": p.speed_mps})
        for p in trajectory.waypoints
    ]
    return trajectory.model_dump(include={"frame", "rung", "author", "checks", *own}) | {
        "waypoints": waypoints
    }
