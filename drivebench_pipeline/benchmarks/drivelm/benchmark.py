"""DriveLM: its files as a source, its six cameras, its stored outputs and its exact-match accuracy."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from drivebench_pipeline.benchmarks.questions.benchmark import FileBenchmark, OpenProtocol, PlainPrompter
from drivebench_pipeline.benchmarks.questions.source import FileSource, stated_question, typed
from drivebench_pipeline.domain.predictions import Prediction
from drivebench_pipeline.domain.questions import LETTERS, Question
from drivebench_pipeline.domain.records import SLOTS, CameraName, ImageRef, Record
from drivebench_pipeline.domain.tables import Json, Problem, QuestionKey
from drivebench_pipeline.domain.tasks import Observation
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation.benchmark import SummaryRows
from drivebench_pipeline.evaluation.protocols import UNSCORED, Marking, StrictProtocol, status_of
from drivebench_pipeline.evaluation.tables import NO_ANSWER
from drivebench_pipeline.files import read_json
from drivebench_pipeline.files.tables import cell_text, their_names
from drivebench_pipeline.models.outputs.rows import cell
from drivebench_pipeline.models.presets import Preset, View
from drivebench_pipeline.models.prompting import Prompter
from drivebench_pipeline.models.requests import Picture
from drivebench_pipeline.project import ProjectReader
from drivebench_pipeline.sources.base import inner_path

_CATEGORIES = ("perception", "prediction", "planning", "behavior")
"""In the order in which the challenge numbers a keyframe's questions."""
_BEFORE_OPTIONS = re.compile(r"\s*Please select the correct answer from the following options:\s*A\.\s")
_NUSCENES = re.compile(r"^(\.\.[/\\])?nuscenes[/\\]")
_STORED_ID = re.compile(r"([0-9a-f]{32})_([0-9a-f]{32})_(\d+)", re.IGNORECASE)
_REMEDY = "It should map each scene to `key_frames`, each with `QA` and `image_paths`."


class DriveLmSource(FileSource):
    """DriveLM's questions. A keyframe is a sample, and a question's id is its number there, from 0."""

    version = 1

    def read_file(self, problems: list[Problem]) -> Iterator[tuple[Record, Question]]:
        if not isinstance(scenes := read_json(self.file), dict):
            raise InputError(self.file, "is not a JSON object", _REMEDY)
        for scene_id, scene in scenes.items():
            if not (frames := _object(scene, "key_frames")):
                problems.append(self.left_out(f"scene {scene_id}", f"has no keyframe. {_REMEDY}"))
            for frame_id, frame in frames.items():
                try:
                    record, listed = self._record(scene_id, frame_id, frame), _listed(frame)
                except ValueError as error:
                    problems.append(self.left_out(f"keyframe {frame_id}", error))
                    continue
                for number, (category, item) in enumerate(listed):
                    try:
                        yield record, _question((scene_id, frame_id, str(number)), category, item)
                    except ValueError as error:
                        problems.append(self.left_out(f"question {scene_id}_{frame_id}_{number}", error))

    def _record(self, scene_id: str, frame_id: str, frame: Any) -> Record:
        images = []
        for camera, written in sorted(_object(frame, "image_paths").items()):
            if (path := inner_path(_NUSCENES.sub("", cell_text(written)))) is None:
                raise ValueError(f"names the frame {written!r}. Its path should start `../nuscenes/`.")
            images.append(ImageRef(slot=SLOTS[-1], camera=camera.lower(), path=path))
        return Record(
            scene_id=scene_id,
            sample_id=frame_id,
            dataset="drivelm",
            frame_token=frame_id,
            images=images,
            raw_files=[self.file.name],
        )


class _DriveLmPrompter(PlainPrompter):
    """Captions each frame with the camera's name that the questions use."""

    system_name = "drivelm_system"

    def shared(self, pictures: tuple[Picture, ...], observation: Observation) -> tuple[str | Picture, ...]:
        return tuple(part for picture in pictures for part in (f"{str(picture.camera).upper()}:", picture))


class _ExactMatch(StrictProtocol):
    """The challenge's accuracy: on its closed questions, the whole response must be `B`, `Yes.` or `No.`."""

    name = "upstream"

    def mark(self, prediction: Prediction | None, question: Question, reading: Any) -> Marking:
        if not question.is_closed or question.subtype not in (None, "tag 0"):
            return UNSCORED
        spellings = {choice if question.options else f"{choice}.": choice for choice in question.choices}
        text = (prediction and prediction.response) or ""
        # A tokenizer may put a space before a reply that was asked for here. Stored ones stand as they are.
        predicted = spellings.get(self.clean(text) if prediction and prediction.request_key else text)
        status = status_of(prediction, was_read=predicted is not None)
        return Marking(
            [predicted or NO_ANSWER], predicted, status, "rules" if status in {"ok", "unparsed"} else None
        )


class DriveLmBenchmark(FileBenchmark):
    """DriveLM's questions: closed ones by the reader of answers, and open ones by a judge."""

    prompts = ("drivelm_system", "plain_question")
    protocols = {"strict": OpenProtocol, "upstream": _ExactMatch}
    dimensions = ("category", "answer_format")
    headline = "category"

    def prompter(self, project: ProjectReader, preset: Preset) -> Prompter:
        """There are no earlier frames. Questions name all six cameras, so `default` shows them all."""
        shown = [c for c in get_args(CameraName) if c in preset.cameras or preset.name == "default"]
        images = [View(cameras=shown, times=["Tp0p0"])] if shown else []
        return _DriveLmPrompter(project, preset.model_copy(update={"images": images}))

    @classmethod
    def identify(cls, values: Json, file: Path) -> Json | None:
        """The challenge's files have the reply in `answer`, beside the question and perhaps `gt_answer`."""
        if not (ids := _STORED_ID.fullmatch(cell(values, "question_id"))):
            return None
        stem, options = _split_options(cell(values, "question_text").removeprefix("<image>"))
        lettered = (f"{letter}) {option}" for letter, option in zip(LETTERS, options, strict=False))
        found = dict(zip(("scene_id", "sample_id", "question_id"), ids.groups(), strict=True))
        if "response" not in values and (name := their_names(values, {"answer": ()}).get("answer")):
            found["response"] = values[name]
        return found | {"question_text": "\n".join([stem, *lettered])}

    def notes(self, tables: SummaryRows) -> list[str]:
        return [*super().notes(tables), "This is not DriveLM's official score, which combines four metrics."]


def _split_options(text: str) -> tuple[str, list[str]]:
    """Part a question from the options that the challenge writes into it: `… options: A. … B. …`."""
    stem, *listed = _BEFORE_OPTIONS.split(text, maxsplit=1)
    for letter in LETTERS[1:] if listed else ():
        listed[-1:] = listed[-1].split(f" {letter}. ", 1)
    return stem.strip(), [option.strip() for option in listed]


def _object(holder: Any, key: str) -> Json:
    return found if isinstance(holder, dict) and isinstance(found := holder.get(key), dict) else {}


def _listed(frame: Any) -> list[tuple[str, Any]]:
    lists = _object(frame, "QA")
    if (
        not lists
        or lists.keys() - _CATEGORIES
        or not all(isinstance(found, list) for found in lists.values())
    ):
        raise ValueError(f"needs `QA` with a list for each of {', '.join(_CATEGORIES)}.")
    return [(category, item) for category in _CATEGORIES for item in lists.get(category, ())]


def _question(key: QuestionKey, category: str, item: Any) -> Question:
    fields = item if isinstance(item, dict) else {}
    stem, options = _split_options(typed(fields.get("Q")))
    question = stated_question(key, stem, typed(fields.get("A")), options)
    tags = found if isinstance(found := fields.get("tag"), list) else [found]
    subtype = f"tag {', '.join(map(cell_text, tags))}" if found not in (None, []) else None
    return question.model_copy(update={"category": category, "subtype": subtype})
