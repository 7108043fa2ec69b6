"""Write a release as CausalDriveBench's folders and files.

They differ from the published ones in these ways:

- `meta.json` adds `split`, `dataset_split` (the dataset's own), `synthetic`, `log_name` and
  `t0_timestamp_ns`.
- `state.json` adds headings and each agent's `size`. An unknown speed is the track's nearest known one, or 0,
  with `speed_known: false`.
- `graph.json` adds `author`, `basis` and, if anyone verified the graph, `verified_by`.
- `graph_structure.json` has the `source_suffix` `_verified` only then. It omits the depth, branching, fork,
  position and camera counts. `subgraphs_all` counts a dormant confounder as confounding, not as a collider.
- A question's `question` is its wording without marks. `marked` holds the marked wording and the marks, and
  `marked_detail` the intervention's. It adds `accepted_answers`, `pair_id`, `author` and `reveals_future`.
  Its id is unique in its sample, and its `alternate_trajectory` carries the physical checks.
- An imported sample is written from the tables, so it loses the fields that they do not hold, such as
  `isolation_safe`.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter

from drivebench_pipeline.config.sources import LOG_KINDS
from drivebench_pipeline.construction.release.contents import Release, ReleasedSample
from drivebench_pipeline.construction.selection.tables import richness
from drivebench_pipeline.domain.graphs import EGO_ID, KINDS, Graph, Subgraph, subgraphs_of
from drivebench_pipeline.domain.questions import CfTrajectory, Question
from drivebench_pipeline.domain.records import SLOTS, Agent, Record, State
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.domain.tasks import BTE_HORIZON_S
from drivebench_pipeline.sources.base import MANIFEST
from drivebench_pipeline.storage.output_folder import File, json_file

_DATA_ROOT = "."
"""Upstream's loaders ignore it, and take the parent of `raw_data` from their own configuration."""
_LOCAL = {"scene_id", "sample_id", "request_keys"}
_UNDER_META = {"subgraph_id", "referenced_elements", "causal_status"}
_RENAMED = {"question_id", "qa_type", "intervention", "option_tags", "question_in_words", "marks"}
_QA_FILES = {"ladder": "active_qa.json", "dormant": "dormant_qa.json", "distractor": "distractor_qa.json"}
_PARTS = ("meta", "state", "calib", "frames", "graph", "graph_structure")


def layout_files(release: Release) -> Iterator[File]:
    """Every file of a release: a folder for each sample, and a manifest for each dataset."""
    entries = defaultdict(list)
    for item, agents in (pair for block in release.blocks() for pair in block):
        folder, parts, questions = f"causal_{item.record.dataset}", _parts(item, agents), _questions(item)
        for name, content in parts.items():
            yield (folder, *item.record.sample_key, f"{name}.json"), json_file(content)
        for name, found in questions.items():
            yield (folder, *item.record.sample_key, "qa", name), json_file({"questions": found, "usage": {}})
        entries[folder].append(_entry(item, parts, questions))
    for folder, samples in entries.items():
        samples.sort(key=itemgetter("scene", "sample"))
        yield (folder, MANIFEST), json_file(_manifest(folder, samples))


def meta(record: Record, n_agents: int, split: str | None = None) -> Json:
    """A sample's `meta.json`."""
    number = re.search(r"\d+", record.sample_id)
    kind = LOG_KINDS.get(record.dataset)
    return _stated(
        {
            "scene": record.scene_id,
            "maneuver_type": record.sample_id,
            "nav_command": record.nav_command,
            "dataset": record.dataset,
            "t0_frame_idx": record.frame_index,
            "sample_idx": int(number[0]) if number else None,
            "n_agents": n_agents,
            **(kind.release_meta(record) if kind else {}),
            "location": record.location,
            "log_name": record.log_id,
            "t0_sample_token": record.frame_token,
            "t0_timestamp_ns": record.timestamp_ns,
            "synthetic": record.synthetic,
            "split": split,
            "dataset_split": record.split,
        }
    )


def state(record: Record, agents: Sequence[Agent], ego_horizon_s: float, *, agent_futures: bool) -> Json:
    """A sample's `state.json`: how the ego and the road users move."""
    future = [point for point in record.future if point.t_s <= ego_horizon_s]
    ego = _track(record.history, record.ego_speed_mps) | {"future": [_point(point) for point in future]}
    described = {agent.label: _agent(agent) for agent in agents}
    for agent in agents if agent_futures else ():
        described[agent.label]["future"] = [_point(point) for point in agent.future]
    return _stated({"t_rel_s": 0.0, "nav_command": record.nav_command, "ego": ego, "agents": described})


def calib(record: Record) -> Json:
    """A sample's `calib.json`: its cameras' calibration."""
    return {
        camera.camera: {
            "intrinsic": camera.intrinsic,
            "R_ego2cam": camera.rotation,
            "t_ego2cam": camera.translation_m,
            "image_size": [camera.width_px, camera.height_px],
        }
        for camera in record.calibration
    }


def _parts(item: ReleasedSample, agents: Sequence[Agent]) -> dict[str, Json]:
    """A sample's files but its questions. Upstream shows models `state.json`, so it has no agent's future."""
    record = item.record
    parts = {"meta": meta(record, len(agents), item.split)}
    if record.history or record.future or agents:
        parts["state"] = state(record, agents, BTE_HORIZON_S, agent_futures=False)
    if record.calibration or not item.imported:
        parts["calib"] = calib(record)
    if record.images or not item.imported:
        parts["frames"] = _frames(record)
    if item.graph:
        parts["graph"] = _graph_file(item.graph)
        parts["graph_structure"] = _structure_file(item.graph)
    return parts


def _questions(item: ReleasedSample) -> dict[str, list[Json]]:
    paths = {path.question_id: path for path in item.trajectories}
    return {
        name: [_question_entry(q, paths.get(q.question_id)) for q in item.questions if q.qa_type == kind]
        for kind, name in _QA_FILES.items()
    }


def _entry(item: ReleasedSample, parts: dict[str, Json], questions: dict[str, list[Json]]) -> Json:
    structure = parts.get("graph_structure")
    return {
        "scene": item.record.scene_id,
        "sample": item.record.sample_id,
        "split": item.split,
        "files": {**{name: name in parts for name in _PARTS}, "qa": dict.fromkeys(questions, True)},
        "qa_questions": {name: len(found) for name, found in questions.items()},
        "source_suffix": structure and structure["source_suffix"],
        "subgraph_counts": structure["subgraphs_active"]["counts"] if structure else {},
    }


def _manifest(folder: str, samples: Sequence[Json]) -> Json:
    def totals(field: str) -> Counter[str]:
        counts = Counter[str]()
        for sample in samples:
            counts.update(sample[field])
        return counts

    without_graph = [f"{s['scene']}/{s['sample']}" for s in samples if not s["files"]["graph"]]
    without_qa = [f"{s['scene']}/{s['sample']}" for s in samples if not any(s["qa_questions"].values())]
    return {
        "data_root": _DATA_ROOT,
        "records": f"records/{folder.removeprefix('causal_')}",
        "outputs": f"outputs/{folder}",
        "n_samples": len(samples),
        "n_samples_with_qa": len(samples) - len(without_qa),
        "n_samples_with_structure": len(samples) - len(without_graph),
        "n_questions": totals("qa_questions"),
        "n_subgraphs_active": totals("subgraph_counts"),
        "source_suffix_counts": Counter(filter(None, (sample["source_suffix"] for sample in samples))),
        "missing_graph": without_graph,
        "missing_qa": without_qa,
        "samples": samples,
    }


def _stated(values: Json) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def _agent(agent: Agent) -> Json:
    size = _stated({"length": agent.length_m, "width": agent.width_m, "height": agent.height_m})
    return {
        "category": agent.category,
        "position": {"x": agent.x_m, "y": agent.y_m, "yaw": agent.yaw_rad},
        **_track(agent.history, agent.speed_mps),
        **_stated({"size": size or None}),
    }


def _track(history: Sequence[State], speed_mps: float | None) -> Json:
    known = {point.t_s: point.speed_mps for point in history if point.speed_mps is not None}
    known |= {} if speed_mps is None else {0.0: speed_mps}

    def nearest_mps(t_s: float) -> float:
        return known.get(min(known, key=lambda other: abs(other - t_s), default=math.nan), 0.0)

    points = [_point(point, nearest_mps(point.t_s)) for point in history]
    return {**_speed(speed_mps, nearest_mps(0)), "history": points}


def _point(point: State, stand_in_mps: float = 0.0) -> Json:
    place = {"t": point.t_s, "x": point.x_m, "y": point.y_m, "yaw": point.yaw_rad}
    return _stated(place) | _speed(point.speed_mps, stand_in_mps)


def _speed(speed_mps: float | None, stand_in_mps: float) -> Json:
    """A speed's fields. Upstream's loaders need a number, so an unknown one is marked rather than null."""
    return {"speed": stand_in_mps, "speed_known": False} if speed_mps is None else {"speed": speed_mps}


def _frames(record: Record) -> Json:
    by_slot = {
        slot: {image.camera: image.path for image in record.images if image.slot == slot} for slot in SLOTS
    }
    return {"data_root": _DATA_ROOT, "frames": by_slot}


def _graph_file(graph: Graph) -> Json:
    fields = graph.model_dump(exclude=_LOCAL, exclude_none=True)
    for link in fields["inter_node_edges"]:
        link.setdefault("layer", "N/A")
    return {"scene_id": "_".join(graph.sample_key), **fields}


def _source_suffix(graph: Graph) -> str:
    """The suffix for how far a graph has come. Upstream marks unreviewed graphs `_verified` too."""
    return "_verified" if graph.verified_by else "_edited" if graph.edited_by else "_pruned"


def _structure_file(graph: Graph) -> Json:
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
        "source_suffix": _source_suffix(graph),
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


def _question_entry(question: Question, trajectory: CfTrajectory | None) -> Json:
    """A question's entry, with its trajectory both under `meta` and beside it, as upstream's loaders differ.

    They draw no marks, so they get the question in words. Its marked form is under `marked`.
    """
    path = _stated({"alternate_trajectory": trajectory and _trajectory(trajectory, question)})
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
    own |= {"band"} if trajectory.band else set()
    waypoints = [
        _stated({"t": p.t_s, "x": p.x_m, "y": p.y_m, "heading": p.heading_rad, "speed": p.speed_mps})
        for p in trajectory.waypoints
    ]
    fields = trajectory.model_dump(include={"frame", "rung", "author", "checks", *own})
    return fields | {"waypoints": waypoints}
