"""The tables that our own Parquet set keeps beside `qa`, each in a folder with the same file names."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.questions import CfTrajectory
from drivebench_pipeline.domain.records import Agent, Record, Sample
from drivebench_pipeline.domain.releases import ReleasedRecord
from drivebench_pipeline.domain.rows import SampleRow, by_sample
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import exists
from drivebench_pipeline.files.tables import parquet_rows
from drivebench_pipeline.sources.base import Scene
from drivebench_pipeline.sources.causaldrivebench.row_files import parquet_columns
from drivebench_pipeline.sources.causaldrivebench.values import reason

S = TypeVar("S", bound=SampleRow)

_FOLDERS: dict[type[SampleRow], str] = {
    ReleasedRecord: "records",
    Agent: "agents",
    Graph: "graphs",
    CfTrajectory: "cf_trajectories",
}


def files_beside(question_files: Sequence[Path]) -> list[Path]:
    """Found without opening a file."""
    ours = (file for file in question_files if file.parent.name == "qa" and file.suffix == ".parquet")
    beside = (file.parent.parent / folder / file.name for file in ours for folder in _FOLDERS.values())
    return [path for path in beside if exists(path)]


def companion_files(question_files: Sequence[Path]) -> list[Path]:
    """None unless the set is one of ours: another's `graphs` may hold anything."""
    found = files_beside(question_files)
    records = (path for path in found if path.parent.name == _FOLDERS[ReleasedRecord])
    return found if any("dataset_split" in parquet_columns(path) for path in records) else []


def splits_without_questions(question_files: Sequence[Path]) -> dict[str, list[Path]]:
    """Such a split has no file in `qa`, but its samples are part of the set. Each gets that file's path."""
    folders = {file.parent for file in question_files}
    named = (
        f / path.name for f in folders for path in (f.parent / _FOLDERS[ReleasedRecord]).glob("[!.]*.parquet")
    )
    absent = sorted(path for path in named if not path.exists() and companion_files([path]))
    return {path.name.partition("-")[0]: [path] for path in absent}


def add_companions(scenes: dict[str, Scene], files: Sequence[Path]) -> None:
    """Logged samples replace those that the question rows imply, and bring the ones without questions."""
    agents = by_sample(_rows(files, Agent))
    for released in _rows(files, ReleasedRecord):
        fields = {name: getattr(released, name) for name in Record.model_fields}
        record = Record.model_validate(fields | {"split": released.dataset_split})
        scene = scenes.setdefault(record.scene_id, Scene(record.scene_id))
        others = [sample for sample in scene.samples if sample.record.sample_id != record.sample_id]
        sample = Sample(record=record, agents=agents[record.sample_key])
        scenes[record.scene_id] = replace(scene, samples=[*others, sample])
    samples = {sample.record.sample_key for scene in scenes.values() for sample in scene.samples}
    questions = {question.question_key for scene in scenes.values() for question in scene.questions}
    for graph in _rows(files, Graph):
        if graph.sample_key in samples:
            scenes[graph.scene_id].graphs.append(graph)
    for trajectory in _rows(files, CfTrajectory):
        if trajectory.question_key in questions:
            scenes[trajectory.scene_id].trajectories.append(trajectory)


def _rows(files: Sequence[Path], kind: type[S]) -> Iterator[S]:
    """Columns that a later version adds are passed over."""
    for path in (file for file in files if file.parent.name == _FOLDERS[kind]):
        for place, row in parquet_rows(path):
            try:
                yield kind.model_validate({name: row[name] for name in kind.model_fields if name in row})
            except ValueError as error:
                where, remedy = f"{path}, {place}", "Correct it, or download the set again."
                raise InputError(where, f"cannot be used ({reason(error)})", remedy) from None
