"""DriveLM as a `Benchmark`: six cameras, the challenge's stored outputs and its exact-match accuracy."""

import re
from pathlib import Path
from typing import Any, get_args

from drivebench_pipeline.benchmarks.drivelm.source import split_options
from drivebench_pipeline.benchmarks.questions.benchmark import FileBenchmark, OpenProtocol, PlainPrompter
from drivebench_pipeline.domain.predictions import Prediction
from drivebench_pipeline.domain.questions import LETTERS, Question
from drivebench_pipeline.domain.records import CameraName
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.domain.tasks import Observation
from drivebench_pipeline.evaluation.benchmark import SummaryRows
from drivebench_pipeline.evaluation.protocols import UNSCORED, Marking, StrictProtocol, status_of
from drivebench_pipeline.evaluation.tables import NO_ANSWER
from drivebench_pipeline.files.tables import their_names
from drivebench_pipeline.models.outputs.rows import cell
from drivebench_pipeline.models.presets import Preset, View
from drivebench_pipeline.models.prompting import Prompter
from drivebench_pipeline.models.requests import Picture
from drivebench_pipeline.project import ProjectReader

_STORED_ID = re.compile(r"([0-9a-f]{32})_([0-9a-f]{32})_(\d+)", re.IGNORECASE)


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
        predicted = spellings.get((prediction and prediction.response) or "")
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
        stem, options = split_options(cell(values, "question_text").removeprefix("<image>"))
        lettered = (f"{letter}) {option}" for letter, option in zip(LETTERS, options, strict=False))
        found = dict(zip(("scene_id", "sample_id", "question_id"), ids.groups(), strict=True))
        if "response" not in values and (name := their_names(values, {"answer": ()}).get("answer")):
            found["response"] = values[name]
        return found | {"question_text": "\n".join([stem, *lettered])}

    def notes(self, tables: SummaryRows) -> list[str]:
        return [*super().notes(tables), "This is not DriveLM's official score, which weighs four metrics."]
