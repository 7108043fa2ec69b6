"""Question rows as a source, as far as their columns allow."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.domain.records import ImageRef, Record, Sample
from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.files import stamp
from drivebench_pipeline.sources.base import Scene, Source
from drivebench_pipeline.sources.causaldrivebench.answers import yes_or_no
from drivebench_pipeline.sources.causaldrivebench.companions import (
    add_companions,
    companion_files,
    files_beside,
)
from drivebench_pipeline.sources.causaldrivebench.images import ImageFolders
from drivebench_pipeline.sources.causaldrivebench.layout import UNKNOWN, dataset_name, dataset_of
from drivebench_pipeline.sources.causaldrivebench.questions import (
    CATEGORIES,
    QaType,
    Written,
    category_of,
    read_questions,
)
from drivebench_pipeline.sources.causaldrivebench.row_files import absent_shards, read_rows
from drivebench_pipeline.sources.causaldrivebench.state import nav_command
from drivebench_pipeline.sources.causaldrivebench.values import Notes, text, unpacked

_REQUIRED = ("question", "correct_answer")
_QA_TYPES: dict[str, QaType] = {"active": "ladder", **{name: name for name in CATEGORIES}}
_TYPE_OF_CATEGORY = {code: qa_type for qa_type, codes in CATEGORIES.items() for code in codes}
_JOINED_KEY = re.compile(r"(.+)[_/](SAMPLED_\d+(?:_\d+)?)(?:[_/](.+))?")
_LACKS = {
    "scene": "name no scene. They share the scene `unknown`, so `--limit` cannot thin them, intervals "
    "cannot be worked out, and stored outputs cannot be matched by the release's ids",
    "sample": "name no sample. Each is a sample of its own, named after its content",
    "id": "have no id. Each is named after its content",
    "type": "have no `qa_type`, nor a category that implies one. They count as `ladder`",
}
_NO_LOGS = (
    "Question rows hold no images, states or graphs. Models that need them cannot be asked, and there is no "
    "observed trajectory. For those, use the release's folders."
)


class RowsSource(Source):
    version = 3
    is_benchmark = True

    def __init__(self, files: Sequence[Path], images: ImageFolders) -> None:
        self._files, self._images = files, images

    @cached_property
    def _scenes(self) -> dict[str, Scene]:
        companions = companion_files(self._files)
        has_questions = not companions or self._files[0].exists()
        scenes = _Grouping(self._files, has_logs=bool(companions)).scenes() if has_questions else {}
        add_companions(scenes, companions)
        if not has_questions:
            message = "It is absent, so this split has samples but no questions. Its card says if it should."
            Notes(f"qa/{self._files[0].name}", next(iter(scenes.values())).problems).add("warning", message)
        return scenes

    def signature(self) -> object:
        return [(*path.parts[-2:], stamp(path)) for path in [*self._files, *files_beside(self._files)]]

    def scan(self) -> dict[str, str]:
        return {scene_id: fingerprint(scene) for scene_id, scene in self._scenes.items()}

    def read(self, scene_ids: Sequence[str]) -> Iterator[Scene]:
        return (self._scenes[scene_id] for scene_id in scene_ids)

    def image_path(self, image: ImageRef) -> Path:
        return self._images.path(image.path)


class _Grouping:
    """Sorts rows into scenes and samples. Derived ids depend on a row's content, never on its position."""

    def __init__(self, files: Sequence[Path], *, has_logs: bool) -> None:
        self._names = [path.name for path in files]
        self._notes = Notes(self._names[0])
        self._lacking = Counter[str]()
        self._samples: defaultdict[tuple[str, str], list[Written]] = defaultdict(list)
        for place, row in read_rows(files):
            if isinstance(row, dict):
                self._add(place, row)
            else:
                self._notes.add("error", f"{place} {row.fault}, and is left out. {row.remedy}")
        if not has_logs:
            self._notes.add("warning", _NO_LOGS)
        for what, count in sorted(self._lacking.items()):
            self._notes.add("warning", f"{count} rows {_LACKS[what]}.")
        if absent := absent_shards(files):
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
        self._samples[key].append(Written(row, qa_type or "ladder", place))

    def scenes(self) -> dict[str, Scene]:
        scenes: dict[str, Scene] = {}
        for (scene_id, sample_id), written in sorted(self._samples.items()):
            scene = scenes.setdefault(scene_id, Scene(scene_id))
            key: Json = {"scene_id": scene_id, "sample_id": sample_id}
            written.sort(
                key=lambda entry: [str(entry.data.get(name)) for name in ("id", *_REQUIRED, "options")]
            )
            notes = Notes(f"{scene_id}/{sample_id}", scene.problems)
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
