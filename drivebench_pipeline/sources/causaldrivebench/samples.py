"""One released sample folder as rows. A bad file costs its own part, and nothing else."""

from collections.abc import Callable
from typing import Any, TypeVar

from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.records import Record, Sample
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_json
from drivebench_pipeline.sources.base import Scene
from drivebench_pipeline.sources.causaldrivebench import state
from drivebench_pipeline.sources.causaldrivebench.graphs import read_graph
from drivebench_pipeline.sources.causaldrivebench.layout import QA_FILES, Files, dataset_of
from drivebench_pipeline.sources.causaldrivebench.manifest import Promise
from drivebench_pipeline.sources.causaldrivebench.questions import CATEGORIES, Written, read_questions
from drivebench_pipeline.sources.causaldrivebench.values import Notes, mapping, reason, text

T = TypeVar("T")

_REQUIRED = ("id", "question", "answer_format", "correct_answer", "reasoning")


def add_sample(scene: Scene, sample_id: str, files: Files, promise: Promise) -> None:
    key: Json = {"scene_id": scene.scene_id, "sample_id": sample_id}
    notes = Notes(f"{scene.scene_id}/{sample_id}", scene.problems)
    if lost := [name for name in promise.files if name not in files]:
        notes.add("warning", f"The manifest lists files that are absent: {', '.join(lost)}.")
    folder = _Folder(files, notes)
    defaults: Json = {"dataset": dataset_of(scene.scene_id)}
    raw_files = sorted(f"{notes.item}/{name}" for name in files)
    record = Record(**key, **defaults | folder.record_fields(), raw_files=raw_files)
    agents = folder.read("state.json", lambda data: state.read_agents(key, data, notes))
    scene.samples.append(Sample(record=record, agents=agents or []))

    suffix = folder.read("graph_structure.json", lambda data: text(mapping(data).get("source_suffix")))
    if graph := folder.read(
        "graph.json", lambda data: read_graph(key, data, suffix or promise.source_suffix)
    ):
        scene.graphs.append(graph)
        if unknown := _unknown_ends(graph):
            notes.add("warning", f"graph.json: edges name {', '.join(unknown)}, but no node has such an id.")

    questions, trajectories = read_questions(key, folder.questions(), _REQUIRED, notes)
    scene.questions.extend(questions)
    scene.trajectories.extend(trajectories)


def _unknown_ends(graph: Graph) -> list[str]:
    ends = {
        end
        for edges in (graph.ego_edges, graph.inter_node_edges)
        for e in edges
        for end in (e.source, e.target)
    }
    return sorted(map(repr, ends - {"ego", *(node.id for node in graph.nodes)}))


class _Folder:
    def __init__(self, files: Files, notes: Notes) -> None:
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
            self.read("meta.json", state.meta_fields),
            self.read("state.json", state.ego_fields),
            self.read("calib.json", state.calibration_fields),
            self.read("frames.json", lambda data: state.image_fields(data, self._notes)),
        )
        return {name: value for part in parts for name, value in (part or {}).items() if value is not None}

    def questions(self) -> list[Written]:
        return [
            Written(data, qa_type, f"{name}, question {number}")
            for name, qa_type in zip(QA_FILES, CATEGORIES, strict=True)
            for number, data in enumerate(self.read(name, _question_list) or [], start=1)
        ]


def _question_list(data: Any) -> list[Any]:
    questions = data.get("questions", data or []) if isinstance(data, dict) else data
    if not isinstance(questions, list | None):
        raise ValueError("it holds no list of `questions`")
    return questions or []
