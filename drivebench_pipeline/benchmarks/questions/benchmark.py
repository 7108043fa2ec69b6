"""A table of questions as a `Benchmark`: plain prompts, numbers within a tolerance, and graded free text."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

from drivebench_pipeline.benchmarks.questions.grades import (
    GRADES,
    GradesStage,
    graded_fingerprint,
    grader_of,
    judges_of,
)
from drivebench_pipeline.benchmarks.questions.source import RANGE_WORD, FileSource, TableSource, spelt
from drivebench_pipeline.domain.predictions import Prediction
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.domain.tasks import BenchmarkTask, Observation, Query
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation.benchmark import Benchmark, Groups, ReadingOf, SummaryRows
from drivebench_pipeline.evaluation.parsing.text import spoken_and_thought, without_markup
from drivebench_pipeline.evaluation.protocols import (
    UNSCORED,
    Marking,
    ScoringProtocol,
    StrictProtocol,
    status_of,
)
from drivebench_pipeline.evaluation.tables import NO_ANSWER, READINGS
from drivebench_pipeline.models.outputs.rows import cell
from drivebench_pipeline.models.presets import Preset, View
from drivebench_pipeline.models.prompting import Prompter, Wording, render
from drivebench_pipeline.models.requests import Picture
from drivebench_pipeline.project import ProjectReader
from drivebench_pipeline.sources.catalog import catalog

_NUMBER_WORDS = (
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve",
    "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen", "twenty",
)  # fmt: skip
_NUMBER = re.compile(
    r"(?<![\w.^])(?:(?P<grouped>-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?)(?!\d)"
    r"|(?P<plain>-?(?:\d{1,20}(?:[.,]\d{1,20})?|\.\d{1,20})(?:e[-+]?\d{1,2})?)"
    rf"|(?P<word>{'|'.join(_NUMBER_WORDS)})\b)"
)
_NO_NUMBER = re.compile(
    r"\b(?:no|the|this|that|which|any) one\b|\bone (?=can|could|would|might|of\b)"
    r"|(?<=/s)2|\b(?:picture|image) \d"
)
"""Such as "one cannot tell" and "m/s2"."""
_DOUBT = re.compile(
    r"(?:\b(?:not|than|least|most|over|under|above|below|up to|minus|negative)|n't|[<>≤≥]) ?(?:be |see )?$"
)
_BEYOND_WORDS = re.compile(
    r"\b(?:(?:thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|million|half|dozen)\b"
)
_DECLARED = re.compile(r"\banswer(?: is)? ?:\s*|\banswer is ")
_BARE_WORDS = 3
"""A response as short as "About 20 m" gives its number, even if the question has that too."""
_EXCERPT_CHARACTERS = 80


class PlainPrompter(Prompter):
    """Sends all of a sample's pictures and then the question, with no state of the ego."""

    system_name = "plain_system"

    def texts(self, own_prompts: Sequence[str]) -> object:
        return [self.project.prompt(name) for name in own_prompts]

    def system(self) -> str:
        return render(self.project, self.system_name)

    def shared(self, pictures: tuple[Picture, ...], observation: Observation) -> tuple[str | Picture, ...]:
        if len(pictures) == 1:
            return pictures
        return tuple(part for n, picture in enumerate(pictures, 1) for part in (f"Picture {n}:", picture))

    def wording(self, observation: Observation, query: Query, preamble: str | None) -> Wording:
        values = {"question": query.question, "answer_format": query.answer_format}
        prompt = render(self.project, "plain_question", **values, options=query.options or [])
        return Wording(prompt, shows_command=False, expected_output_tokens=80)


class OpenProtocol(StrictProtocol):
    """`strict`, with numbers and free text. An answer that is near enough is counted as the key."""

    def mark(self, prediction: Prediction | None, question: Question, reading: Any) -> Marking:
        if question.is_closed:
            return super().mark(prediction, question, reading)
        if question.answer_format == "text" and (reading is None or reading.correct is None):
            return UNSCORED
        text = self.clean((prediction and prediction.response) or "")
        if question.answer_format == "number":
            value = read_number(text, question.question, prediction.ending if prediction else None)
            ends = question.accepted_answers[-1].split(RANGE_WORD)
            is_right = value is not None and Decimal(ends[0]) <= value <= Decimal(ends[-1])
            predicted = None if value is None else spelt(value)
        else:
            said = " ".join(next(filter(None, spoken_and_thought(text)), "").split())
            predicted = said[:_EXCERPT_CHARACTERS] + "…" if said[_EXCERPT_CHARACTERS:] else said or None
            is_right = reading.correct
        status = status_of(prediction, was_read=predicted is not None)
        read_by: Literal["model", "rules"] = "model" if reading and reading.request_key else "rules"
        counted = question.correct_answer if is_right else predicted or NO_ANSWER
        return Marking([counted], predicted, status, read_by if status in {"ok", "unparsed"} else None)


class FileBenchmark(Benchmark):
    """Questions about pictures in any format of answer, without tracks or graphs."""

    source: FileSource

    prompts: ClassVar[tuple[str, ...]] = ("plain_system", "plain_question")
    has_tracks = has_graphs = False
    protocols: ClassVar[Mapping[str, type[ScoringProtocol]]] = {"strict": OpenProtocol}
    stages = (GradesStage(),)
    reading_tables = (READINGS, GRADES)
    dimensions: ClassVar[tuple[str, ...]] = ("answer_format",)
    headline = "answer_format"

    @property
    def stored_split(self) -> str:
        return str(self.source.file)

    def prompter(self, project: ProjectReader, preset: Preset) -> Prompter:
        images = preset.images and [View(cameras=["cam_front"], times=["Tp0p0"])]
        return PlainPrompter(project, preset.model_copy(update={"images": images, "every_picture": True}))

    def check(self, project: ProjectReader, source: str) -> None:
        names = [judge.name for judge in judges_of(project, source)]
        if len(names) > 1 and any(question.answer_format == "text" for question in self.source.questions):
            problem = f"has several judges that could grade the free text of {source!r}: {', '.join(names)}"
            remedy = "Give all but one of them a list of `sources` that leaves it out."
            raise InputError(project.config_path, problem, remedy)

    def readings(self, inputs: Inputs) -> ReadingOf:
        reading_of = super().readings(inputs)
        grades = {(row.answer_key, row.response_fingerprint): row for row in inputs.rows(GRADES)}
        return lambda task, reply: (
            grades.get((task.answer_key, graded_fingerprint(task, reply))) or reading_of(task, reply)
        )

    def unscored_formats(self, inputs: Inputs) -> list[str]:
        return [] if grader_of(inputs) else ["text"]

    def notes(self, tables: SummaryRows) -> list[str]:
        rows, alike = tables["leaderboard"], defaultdict(list)
        for row in (row for row in rows if row["n_unscored"]):
            alike[row["n_unscored"], row["n"] + row["n_unscored"]].append(row["model"])
        return [
            (
                f"{n:,} of {n_all:,} questions are unscored for "
                f"{'every model' if len(models) == len(rows) else ', '.join(models)}, and are not in the "
                "accuracy. Free-text answers are scored only if you configure a judge and use the strict "
                "protocol."
            )
            for (n, n_all), models in alike.items()
        ]


class QuestionsBenchmark(FileBenchmark):
    """A user's table. Stored outputs may name a question by its id alone, or by its words."""

    source: TableSource

    def stored_scenes(self, scene_ids: Iterable[str]) -> Iterable[str]:
        for scene_id in scene_ids:
            yield scene_id
            for question in self.source.scenes[scene_id].questions:
                yield from self._stored_names(question)

    def stored_ids(self, task: BenchmarkTask) -> Iterable[tuple[str, str, str]]:
        names = self._stored_names(task.question) if task.question else []
        return [task.question_key, *((name, name, name) for name in names)]

    def _stored_names(self, question: Question) -> list[str]:
        """Those that no other question has, since a row that suits two answers neither."""
        return [name for name in _names(question) if self._uses[name] == 1]

    @cached_property
    def _uses(self) -> Counter[str]:
        return Counter(name for question in self.source.questions for name in _names(question))

    @classmethod
    def identify(cls, values: Json, file: Path) -> Json | None:
        if "sample_id" in values or not (name := cell(values, "question_id")):
            return None
        name = f"{scene}/{name}" if (scene := cell(values, "scene_id")) else name
        return dict.fromkeys(("scene_id", "sample_id", "question_id"), name)

    def groups(self) -> Groups:
        return self.source.groups

    def summary_settings(self, inputs: Inputs) -> Mapping[str, object]:
        return {"breakdowns": catalog(inputs).scenes(inputs.source)}


def read_number(response: str, question: str = "", ending: str | None = None) -> Decimal | None:
    """The one number that a response gives, after its last `Answer:` if it has one. None if it is unclear.

    Numbers that it repeats from the question are passed over. An unfinished response needs a whole line
    that declares its answer.
    """
    text = without_markup(spoken_and_thought(response)[0]).lower()
    *before, text = _DECLARED.split(text)
    if ending in {"refused", "truncated"} and not (before and "\n" in text):
        return None
    text = _NO_NUMBER.sub(" ", re.split(r"\n|\. ", text)[0] if before else text)
    if text.strip(" .") == "none":
        return Decimal(0)
    found = {_value(match): match.start() for match in _NUMBER.finditer(text)}
    if len(found) > 1 or (not before and len(text.split()) > _BARE_WORDS):
        asked = {_value(match) for match in _NUMBER.finditer(question.lower())}
        found = {value: at for value, at in found.items() if value not in asked}
    if len(found) != 1 or _BEYOND_WORDS.search(text):
        return None
    ((value, at),) = found.items()
    return None if _DOUBT.search(text[max(at - 20, 0) : at]) else value


def _value(match: re.Match[str]) -> Decimal:
    if match["word"]:
        return Decimal(_NUMBER_WORDS.index(match["word"]))
    return Decimal(match[0].replace(",", "" if match["grouped"] else "."))


def _names(question: Question) -> set[str]:
    names = question.question_id, question.question
    return {f"{scene}{name}".casefold() for name in names for scene in ("", f"{question.scene_id}/")}
