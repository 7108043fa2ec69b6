"""Read a release that is kept as tables, with one question a row."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from drivebench_pipeline.benchmarks.causal.layout import ImageFolders, dataset_name, dataset_of
from drivebench_pipeline.benchmarks.causal.questions import (
    CATEGORIES,
    QaType,
    StatedQuestion,
    category_of,
    read_questions,
    yes_or_no,
)
from drivebench_pipeline.benchmarks.causal.samples import nav_command
from drivebench_pipeline.benchmarks.causal.values import ProblemLog, reason, text, unpacked
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.graphs import Graph
from drivebench_pipeline.domain.questions import CfTrajectory, ReleasedRecord
from drivebench_pipeline.domain.records import Agent, ImageRef, Record, Sample
from drivebench_pipeline.domain.tables import UNKNOWN, Json, SampleRow, by_sample
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import exists, stamp, walk
from drivebench_pipeline.files.tables import TABLE_SUFFIXES, parquet_rows, table_rows
from drivebench_pipeline.sources.base import Scene, Source, is_no_image_folder

_SUFFIXES = (".parquet", ".jsonl", ".ndjson")
"""Those that are looked for in a folder. Of the same rows in several formats, the first is read."""
_REQUIRED = ("question", "correct_answer")
_SHARD = re.compile(r"(?:^|[-_])(\d{4,})(?:-of-(\d+).*)?$")
_SEARCH_DEPTH = 3
_ROWS_LOOKED_AT = 20

S = TypeVar("S", bound=SampleRow)

_FOLDERS: dict[type[SampleRow], str] = {
    ReleasedRecord: "records",
    Agent: "agents",
    Graph: "graphs",
    CfTrajectory: "cf_trajectories",
}

_QA_TYPES: dict[str, QaType] = {"active": "ladder", **{name: name for name in CATEGORIES}}
_TYPE_OF_CATEGORY = {code: qa_type for qa_type, codes in CATEGORIES.items() for code in codes}
_JOINED_KEY = re.compile(r"(.+)[_/](SAMPLED_\d+(?:_\d+)?)(?:[_/](.+))?")
_LACKS = {
    "scene": (
        "name no scene. They share the scene `unknown`, so `--limit` cannot choose among them, intervals "
        "cannot be worked out, and stored outputs cannot be matched by the release's ids"
    ),
    "sample": "name no sample. Each is a sample of its own, named after its content",
    "id": "have no id. Each is named after its content",
    "type": "have no `qa_type`, nor a category that implies one. They count as `ladder`",
}
_NO_LOGS = (
    "Question rows hold no images, states or graphs. Models that need them cannot be asked, and there is no "
    "observed trajectory. For those, use the release's folders."
)


def question_sets(path: Path) -> dict[str, list[Path]]:
    """The files of each set of questions at a path, by a name that tells it from the others."""
    if path.is_file():
        return {"": [path]} if path.suffix.lower() in TABLE_SUFFIXES else {}
    shards = defaultdict(list)
    for file in (f for f in walk(path, _SEARCH_DEPTH, is_no_image_folder) if f.suffix.lower() in _SUFFIXES):
        parts = (*file.parent.relative_to(path).parts, _SHARD.sub("", file.stem))
        shards[tuple(filter(None, parts))].append(file)
    sets = {parts: _in_one_format(files) for parts, files in shards.items()}
    if len(sets) > 1:
        sets = {parts: files for parts, files in sets.items() if holds_questions(files[0]) is not False}
    common = {part for parts in sets for part in parts if all(part in other for other in sets)}
    return {"_".join(part for part in parts if part not in common): files for parts, files in sets.items()}


def holds_questions(path: Path) -> bool | None:
    """Whether a file has a release's columns. None if it is empty or unreadable: it may be a source."""
    try:
        columns = _columns([row for _, row in islice(_rows(path), _ROWS_LOOKED_AT)])
    except InputError:
        return None
    return set(_REQUIRED) <= columns if columns else None


def read_rows(files: Sequence[Path]) -> list[tuple[str, Any]]:
    """Each row with its place. Column names are in lower case; a line that is not JSON gives no object."""
    found = []
    for path in files:
        rows = list(_rows(path))
        columns = _columns([row for _, row in rows])
        if not columns:
            raise InputError(
                path, "holds no row that can be read", "It should hold one question in each row."
            )
        for name in _REQUIRED:
            if name not in columns:
                remedy = f"Its columns are {', '.join(sorted(columns)[:20])}. Rename or add one."
                raise InputError(path, f"has no column {name!r}", remedy)
        found += rows
    return found


def splits_without_questions(question_files: Sequence[Path]) -> dict[str, list[Path]]:
    """The splits that have samples but no file in `qa`, each with the path that the file would have."""
    folders = {file.parent for file in question_files}
    named = (
        f / path.name for f in folders for path in (f.parent / _FOLDERS[ReleasedRecord]).glob("[!.]*.parquet")
    )
    absent = sorted(path for path in named if not path.exists() and _companion_files([path]))
    return {path.name.partition("-")[0]: [path] for path in absent}


class RowsSource(Source):
    """One set of question rows as a source, as far as their columns allow."""

    version = 3

    def __init__(self, files: Sequence[Path], images: ImageFolders) -> None:
        self._files, self._images = files, images

    @cached_property
    def _scenes(self) -> dict[str, Scene]:
        companions = _companion_files(self._files)
        has_questions = not companions or self._files[0].exists()
        scenes = _Grouping(self._files, has_logs=bool(companions)).scenes() if has_questions else {}
        _add_companions(scenes, companions)
        if not has_questions:
            message = (
                "It is absent, so this split has samples but no questions. The dataset's README says "
                "whether that is intended."
            )
            ProblemLog(f"qa/{self._files[0].name}", next(iter(scenes.values())).problems).add(
                "warning", message
            )
        return scenes

    def signature(self) -> object:
        return [(*path.parts[-2:], stamp(path)) for path in [*self._files, *_files_beside(self._files)]]

    def scan(self) -> dict[str, str]:
        return {scene_id: fingerprint(scene) for scene_id, scene in self._scenes.items()}

    def read(self, scene_ids: Sequence[str]) -> Iterator[Scene]:
        return (self._scenes[scene_id] for scene_id in scene_ids)

    def image_path(self, image: ImageRef) -> Path:
        return self._images.path(image.path)


def _in_one_format(files: list[Path]) -> list[Path]:
    suffix = min((file.suffix.lower() for file in files), key=_SUFFIXES.index)
    return [file for file in files if file.suffix.lower() == suffix]


def _absent_shards(files: Sequence[Path]) -> int:
    """How many are missing, going by names such as `test-00000-of-00003`."""
    shard = _SHARD.search(files[0].stem)
    return max(int(shard[2]) - len(files), 0) if shard and shard[2] else 0


def _columns(rows: Sequence[Any]) -> set[str]:
    return {name for row in rows if isinstance(row, dict) for name in row}


def _rows(path: Path) -> Iterator[tuple[str, Any]]:
    for place, row in table_rows(path, dict.fromkeys(_REQUIRED, ()), _REQUIRED):
        if isinstance(row, dict):
            row = {re.sub(r"[\s-]+", "_", name.strip().lower()): value for name, value in row.items()}
        yield f"{path.name}, {place}", row


def _parquet_columns(path: Path) -> set[str]:
    return _columns([row for _, row in islice(parquet_rows(path), 1)])


def _files_beside(question_files: Sequence[Path]) -> list[Path]:
    """Found without opening a file."""
    ours = (file for file in question_files if file.parent.name == "qa" and file.suffix == ".parquet")
    beside = (file.parent.parent / folder / file.name for file in ours for folder in _FOLDERS.values())
    return [path for path in beside if exists(path)]


def _companion_files(question_files: Sequence[Path]) -> list[Path]:
    """None unless the set is one of ours: another's `graphs` may hold anything."""
    found = _files_beside(question_files)
    records = (path for path in found if path.parent.name == _FOLDERS[ReleasedRecord])
    return found if any("dataset_split" in _parquet_columns(path) for path in records) else []


def _add_companions(scenes: dict[str, Scene], files: Sequence[Path]) -> None:
    """Logged samples replace those that the question rows imply, and bring the ones without questions."""
    agents = by_sample(_companion_rows(files, Agent))
    for released in _companion_rows(files, ReleasedRecord):
        fields = {name: getattr(released, name) for name in Record.model_fields}
        record = Record.model_validate(fields | {"split": released.dataset_split})
        scene = scenes.setdefault(record.scene_id, Scene(record.scene_id))
        others = [sample for sample in scene.samples if sample.record.sample_id != record.sample_id]
        sample = Sample(record=record, agents=agents[record.sample_key])
        scenes[record.scene_id] = replace(scene, samples=[*others, sample])
    samples = {sample.record.sample_key for scene in scenes.values() for sample in scene.samples}
    questions = {question.question_key for scene in scenes.values() for question in scene.questions}
    for graph in _companion_rows(files, Graph):
        if graph.sample_key in samples:
            scenes[graph.scene_id].graphs.append(graph)
    for trajectory in _companion_rows(files, CfTrajectory):
        if trajectory.question_key in questions:
            scenes[trajectory.scene_id].trajectories.append(trajectory)


def _companion_rows(files: Sequence[Path], kind: type[S]) -> Iterator[S]:
    """Columns that a later version adds are passed over."""
    for path in (file for file in files if file.parent.name == _FOLDERS[kind]):
        for place, row in parquet_rows(path):
            try:
                yield kind.model_validate({name: row[name] for name in kind.model_fields if name in row})
            except ValueError as error:
                where, remedy = f"{path}, {place}", "Correct it, or download the set again."
                raise InputError(where, f"cannot be used ({reason(error)})", remedy) from None


class _Grouping:
    """Sorts rows into scenes and samples. Derived ids depend on a row's content, never on its position."""

    def __init__(self, files: Sequence[Path], *, has_logs: bool) -> None:
        self._names = [path.name for path in files]
        self._notes = ProblemLog(self._names[0])
        self._lacking = Counter[str]()
        self._samples: defaultdict[tuple[str, str], list[StatedQuestion]] = defaultdict(list)
        for place, row in read_rows(files):
            if isinstance(row, dict):
                self._add(place, row)
            else:
                self._notes.add("error", f"{place} {row.fault}, and is left out. {row.remedy}")
        if not has_logs:
            self._notes.add("warning", _NO_LOGS)
        for what, count in sorted(self._lacking.items()):
            self._notes.add("warning", f"{count} rows {_LACKS[what]}.")
        if absent := _absent_shards(files):
            self._notes.add(
                "warning", f"{absent} of its set's files are absent, and their questions with them."
            )

    def _add(self, place: str, row: Json) -> None:
        scene_id, sample_id, question_id = _stated_key(row)
        qa_type = _QA_TYPES.get((text(row.get("qa_type")) or "").lower()) or _TYPE_OF_CATEGORY.get(
            category_of(row | {"id": question_id}) or ""
        )
        found = {"scene": scene_id, "sample": scene_id and sample_id, "id": question_id, "type": qa_type}
        self._lacking.update(what for what, value in found.items() if not value)
        content = fingerprint(
            [text(unpacked(row.get(name))) for name in ("question", "options", "reasoning")]
        )
        derived = str(int(content, 16))[:16]  # Digits, in which no category code can be read.
        row = row | {"id": question_id or f"Q{derived}", "answer_format": _answer_format(row)}
        key = scene_id or UNKNOWN, (scene_id and sample_id) or f"ROW_{derived}"
        self._samples[key].append(StatedQuestion(row, qa_type or "ladder", place))

    def scenes(self) -> dict[str, Scene]:
        scenes: dict[str, Scene] = {}
        for (scene_id, sample_id), written in sorted(self._samples.items()):
            scene = scenes.setdefault(scene_id, Scene(scene_id))
            key: Json = {"scene_id": scene_id, "sample_id": sample_id}
            written.sort(
                key=lambda entry: [str(entry.data.get(name)) for name in ("id", *_REQUIRED, "options")]
            )
            notes = ProblemLog(f"{scene_id}/{sample_id}", scene.problems)
            questions, trajectories = read_questions(key, written, _REQUIRED, notes)
            scene.questions.extend(questions)
            scene.trajectories.extend(trajectories)
            if questions:
                scene.samples.append(Sample(record=self._record(key, [entry.data for entry in written])))
        next(iter(scenes.values())).problems.extend(self._notes.problems)  # Problems are stored by scene.
        return scenes

    def _record(self, key: Json, rows: list[Json]) -> Record:
        dataset = next(filter(None, (text(row.get("dataset")) for row in rows)), dataset_of(key["scene_id"]))
        command = next(filter(None, map(nav_command, rows)), None)
        return Record(**key, dataset=dataset_name(dataset), nav_command=command, raw_files=self._names)


def _first(row: Json, *names: str) -> str | None:
    return next(filter(None, (text(row.get(name)) for name in names)), None)


def _stated_key(row: Json) -> tuple[str | None, str | None, str | None]:
    """Scene, sample and id, from columns of their own or from one such as `<scene>_SAMPLED_1_CR1`."""
    scene_id, sample_id = _first(row, "scene_id", "scene"), _first(row, "sample_id", "sample", "sample_key")
    question_id = _first(row, "question_id", "id")
    if joined := _JOINED_KEY.fullmatch(sample_id or ""):
        return scene_id or joined[1], joined[2], question_id
    if not sample_id and (joined := _JOINED_KEY.fullmatch(question_id or "")):
        return scene_id or joined[1], joined[2], joined[3]
    return scene_id, sample_id, question_id


def _answer_format(row: Json) -> str:
    """As stated; else Yes/No where the key is one of those and no other option is offered."""
    options = unpacked(row.get("options"))
    offered = options.values() if isinstance(options, dict) else options if isinstance(options, list) else []
    is_binary = yes_or_no(row.get("correct_answer")) and all(yes_or_no(o) for o in offered if text(o))
    return text(row.get("answer_format")) or ("binary" if is_binary else "mcq")
