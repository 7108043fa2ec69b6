"""Read one released sample folder as rows. A bad file costs its own part, and nothing else."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import Field, TypeAdapter

from drivebench_pipeline.benchmarks.causal.layout import QA_FILES, Files, ManifestEntry, dataset_of
from drivebench_pipeline.benchmarks.causal.questions import CATEGORIES, StatedQuestion, read_questions
from drivebench_pipeline.benchmarks.causal.values import (
    ProblemLog,
    loose_row,
    mapping,
    objects,
    reason,
    text,
    whole,
)
from drivebench_pipeline.domain.graphs import (
    RELEASE,
    Distractor,
    EgoEdge,
    EgoState,
    Graph,
    Node,
    NodeEdge,
    SceneContext,
)
from drivebench_pipeline.domain.records import SLOTS, Agent, Camera, ImageRef, Record, Sample, State
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_json
from drivebench_pipeline.sources.base import Scene, inner_path
from drivebench_pipeline.sources.classes import agent_class, known_class

_BASIS = "The release's annotation, drafted by a language model from the pictures: not a measurement."
_NOT_STATED = "not stated"

_CAMERA_ORDER = ("cam_front", "cam_front_left", "cam_front_right", "cam_back")
_POINT_KEYS = {"t": "t_s", "x": "x_m", "y": "y_m", "yaw": "yaw_rad"}
_SPEED: TypeAdapter[float | None] = TypeAdapter(Annotated[float, Field(allow_inf_nan=False)] | None)

T = TypeVar("T")

_REQUIRED = ("id", "question", "answer_format", "correct_answer", "reasoning")


def nav_command(holder: Json) -> str | None:
    """The `nav_command` of an object, in upper case."""
    return " ".join((text(holder.get("nav_command")) or "").upper().split()) or None


def add_sample(scene: Scene, sample_id: str, files: Files, promise: ManifestEntry) -> None:
    """Read a sample's files, and add its rows and problems to the scene."""
    key: Json = {"scene_id": scene.scene_id, "sample_id": sample_id}
    notes = ProblemLog(f"{scene.scene_id}/{sample_id}", scene.problems)
    if lost := [name for name in promise.files if name not in files]:
        notes.add("warning", f"The release's list of files names files that are absent: {', '.join(lost)}.")
    folder = _Folder(files, notes)
    defaults: Json = {"dataset": dataset_of(scene.scene_id)}
    raw_files = sorted(f"{notes.item}/{name}" for name in files)
    record = Record(**key, **defaults | folder.record_fields(), raw_files=raw_files)
    agents = folder.read("state.json", lambda data: _read_agents(key, data, notes))
    scene.samples.append(Sample(record=record, agents=agents or []))

    suffix = folder.read("graph_structure.json", lambda data: text(mapping(data).get("source_suffix")))
    if graph := folder.read(
        "graph.json", lambda data: _read_graph(key, data, suffix or promise.source_suffix)
    ):
        scene.graphs.append(graph)
        if unknown := _unknown_ends(graph):
            notes.add("warning", f"graph.json: edges name {', '.join(unknown)}, but no node has such an id.")

    questions, trajectories = read_questions(key, folder.questions(), _REQUIRED, notes)
    scene.questions.extend(questions)
    scene.trajectories.extend(trajectories)


def _read_graph(key: Json, data: Any, source_suffix: str | None) -> Graph:
    """A graph as published, even where it breaks the schema's rules.

    Our own releases state its author and who verified it. CausalDriveBench's do not, and mark unreviewed
    graphs `_verified` too, so their `verified_by` stays null.
    """
    if not isinstance(data, dict) or "nodes" not in data:
        raise ValueError("it has no `nodes`")
    mark = (
        f" The release marks it `{source_suffix}`, which does not show who checked it."
        if source_suffix
        else ""
    )

    def listed(name: str) -> list[Json]:
        return objects(data.get(name), name)

    is_ours = text(data.get("author")) and text(data.get("basis"))
    return loose_row(
        Graph,
        data if is_ours else {"author": RELEASE, "basis": _BASIS + mark},
        **key,
        request_keys=[],
        scene_context=loose_row(SceneContext, mapping(data.get("scene_context"))),
        ego_state=loose_row(EgoState, _with_speed_sorted(mapping(data.get("ego_state")))),
        nodes=[loose_row(Node, _filled(node, "type", "category", "label")) for node in listed("nodes")],
        ego_edges=[_ego_edge(edge) for edge in listed("ego_edges")],
        inter_node_edges=[loose_row(NodeEdge, _filled(e, "relation")) for e in listed("inter_node_edges")],
        distractors=[loose_row(Distractor, _filled(d, "type", "category")) for d in listed("distractors")],
    )


def _filled(data: Json, *names: str) -> Json:
    """One missing description should not cost the whole graph."""
    return data | {name: _NOT_STATED for name in names if not text(data.get(name))}


def _ego_edge(edge: Json) -> EgoEdge:
    if edge.get("active") is None and (status := text(edge.get("causal_status"))):
        edge = edge | {"active": status.lower().startswith("active")}
    return loose_row(EgoEdge, _filled(edge, "effect_type", "causal_status"))


def _with_speed_sorted(state: Json) -> Json:
    """Either key may hold a word or a number."""
    speeds: Json = {"speed": None, "speed_mps": None}
    for speed in filter(None, (text(state.get(name)) for name in tuple(speeds))):
        speeds["speed_mps" if speed.replace(".", "", 1).isdigit() else "speed"] = speed
    return state | speeds


def _an_object(data: Any) -> Json:
    if not isinstance(data, dict):
        raise ValueError("it is not an object")
    return data


def _meta_fields(data: Any) -> Json:
    meta = _an_object(data)

    def count(name: str, factor: int = 1) -> int | None:
        stated = text(meta.get(name))
        return whole(whole(stated) * factor) if stated else None

    return {
        "dataset": (text(meta.get("dataset")) or "").lower() or None,
        "nav_command": nav_command(meta),
        "log_id": text(meta.get("log_name") or meta.get("scene_uuid")),
        "location": text(meta.get("location") or meta.get("map_location")),
        "synthetic": text(meta.get("synthetic")) in {"True", "true"},
        "split": text(meta.get("dataset_split")),
        "frame_index": count("t0_frame_idx"),
        "frame_token": text(meta.get("t0_sample_token")),
        "timestamp_ns": count("t0_timestamp_ns") or count("timestamp", 1000),
    }


def _ego_fields(data: Any) -> Json:
    """All or nothing: a future without one of its points would be an easier truth."""
    ego = _an_object(_an_object(data).get("ego") or {})
    return {
        "nav_command": nav_command(data),
        "ego_speed_mps": _SPEED.validate_python(_speed(ego)),
        "history": [state for state in _states(ego, "history") if state.t_s < 0],
        "future": [state for state in _states(ego, "future") if state.t_s > 0],
    }


def _read_agents(key: Json, data: Any, notes: ProblemLog) -> list[Agent]:
    agents = []
    for label, stated in sorted(_an_object(_an_object(data).get("agents") or {}).items()):
        try:
            agents.append(_agent(key, label, _an_object(stated)))
        except ValueError as error:
            notes.add("error", f"state.json: the agent {label!r} is left out ({reason(error)}). Correct it.")
    if unknown := sorted({agent.category for agent in agents if not known_class(agent.category)}):
        notes.add("warning", f"state.json: the classes {unknown} are unknown, and count as obstacles.")
    return agents


def _agent(key: Json, label: str, stated: Json) -> Agent:
    category = text(stated.get("category")) or label.rpartition("_")[0]
    size = {f"{side}_m": mapping(stated.get("size")).get(side) for side in ("length", "width", "height")}
    return loose_row(
        Agent,
        _renamed(mapping(stated.get("position"))) | size | {"label": label},
        **key,
        track_id=None,
        category=category,
        agent_class=agent_class(category),
        speed_mps=_speed(stated),
        history=[state for state in _states(stated, "history") if state.t_s < 0],
    )


def _renamed(point: Json) -> Json:
    return {field: point.get(name) for name, field in _POINT_KEYS.items()} | {"speed_mps": _speed(point)}


def _speed(holder: Json) -> Any:
    """Our own releases mark a number that only stands in for an unknown speed."""
    return None if holder.get("speed_known") is False else holder.get("speed")


def _states(holder: Json, name: str) -> list[State]:
    states = [State.model_validate(_renamed(point)) for point in objects(holder.get(name), name)]
    if len({state.t_s for state in states}) < len(states):
        raise ValueError(f"`{name}` has two points at the same time")
    return sorted(states, key=lambda state: state.t_s)


def _in_camera_order(by_camera: Any) -> list[tuple[str, Any]]:
    named = {str(text(camera)).lower(): value for camera, value in _an_object(by_camera).items()}
    order = [*_CAMERA_ORDER, *sorted(named.keys() - _CAMERA_ORDER)]
    return [(camera, named[camera]) for camera in order if named.get(camera)]


def _calibration_fields(data: Any) -> Json:
    return {"calibration": [_camera(name, _an_object(stated)) for name, stated in _in_camera_order(data)]}


def _camera(name: str, stated: Json) -> Camera:
    if not isinstance(size := stated.get("image_size"), list) or len(size) != 2:
        raise ValueError(f"the `image_size` of {name} is not a width and a height")
    camera = Camera(
        camera=name,
        intrinsic=stated.get("intrinsic", []),
        rotation=stated.get("R_ego2cam", []),
        translation_m=stated.get("t_ego2cam", []),
        width_px=whole(size[0]),
        height_px=whole(size[1]),
    )
    if [len(line) for line in (*camera.intrinsic, *camera.rotation, camera.translation_m)] != [3] * 7:
        raise ValueError(f"{name} needs two 3×3 matrices and a translation of three numbers")
    return camera


def _image_fields(data: Any, notes: ProblemLog) -> Json:
    by_slot = {
        slot.lower(): value for slot, value in _an_object(_an_object(data).get("frames", data)).items()
    }
    images = []
    for slot in SLOTS:
        for camera, written in _in_camera_order(by_slot.get(slot.lower()) or {}):
            if path := inner_path(text(written) or ""):
                images.append(ImageRef(slot=slot, camera=camera, path=path))
            else:
                message = f"frames.json: the path of {camera} at {slot} leads outside the image folder."
                notes.add("error", f"{message} It is left out. Write it as `raw_data/<dataset>/…`.")
    return {"images": images}


def _unknown_ends(graph: Graph) -> list[str]:
    ends = {
        end
        for edges in (graph.ego_edges, graph.inter_node_edges)
        for e in edges
        for end in (e.source, e.target)
    }
    return sorted(map(repr, ends - {"ego", *(node.id for node in graph.nodes)}))


class _Folder:
    def __init__(self, files: Files, notes: ProblemLog) -> None:
        self._notes = notes
        self._content: Json = {}
        for name, path in files.items():
            try:
                self._content[name] = read_json(path)
            except InputError as error:  # Stored messages name no path outside the release.
                place = name + error.where.removeprefix(str(path))
                notes.add("error", f"{place}: {error.problem}, and is left out. {error.remedy}")

    def read(self, name: str, convert: Callable[[Any], T]) -> T | None:
        try:
            return convert(self._content[name]) if name in self._content else None
        except ValueError as error:
            self._notes.add(
                "error", f"{name} cannot be used ({reason(error)}). Correct it, or copy it again."
            )
            return None

    def record_fields(self) -> Json:
        parts = (
            self.read("meta.json", _meta_fields),
            self.read("state.json", _ego_fields),
            self.read("calib.json", _calibration_fields),
            self.read("frames.json", lambda data: _image_fields(data, self._notes)),
        )
        return {name: value for part in parts for name, value in (part or {}).items() if value is not None}

    def questions(self) -> list[StatedQuestion]:
        return [
            StatedQuestion(data, qa_type, f"{name}, question {number}")
            for name, qa_type in zip(QA_FILES, CATEGORIES, strict=True)
            for number, data in enumerate(self.read(name, _question_list) or [], start=1)
        ]


def _question_list(data: Any) -> list[Any]:
    questions = data.get("questions", data or []) if isinstance(data, dict) else data
    if not isinstance(questions, list | None):
        raise ValueError("it holds no list of `questions`")
    return questions or []
