"""CoLT-Drive as a `Benchmark`: how its decisions are asked for, found in stored outputs and scored."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from drivebench_pipeline.benchmarks.colt.export import decision_files, decision_tables, setup_notes
from drivebench_pipeline.benchmarks.colt.prompts import DECISION_PROMPTS, DecisionPrompter, decision_prompt
from drivebench_pipeline.benchmarks.colt.source import SPLITS, ColtSource, split_in
from drivebench_pipeline.benchmarks.colt.stage import DecisionsStage
from drivebench_pipeline.benchmarks.colt.summaries import decision_settings, decision_summaries
from drivebench_pipeline.benchmarks.colt.tables import (
    DECISION_LEADERBOARD,
    DECISIONS,
    SPLIT_CONSISTENCY,
    Decision,
    response_fingerprint,
)
from drivebench_pipeline.config.schema import ANSWER_READER, DECISION_READER
from drivebench_pipeline.domain.decisions import DECISION
from drivebench_pipeline.domain.predictions import Prediction
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.domain.tasks import BenchmarkTask
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Rows
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.evaluation.benchmark import Benchmark, ReadingOf, SummaryRows
from drivebench_pipeline.evaluation.export import ExportedModels
from drivebench_pipeline.evaluation.parsing.model_reader import Reader, configured_reader
from drivebench_pipeline.evaluation.protocols import Marking, StrictProtocol
from drivebench_pipeline.evaluation.summaries.results import ModelScores
from drivebench_pipeline.evaluation.tables import NO_ANSWER
from drivebench_pipeline.files import BadLine, read_head, read_json, walk
from drivebench_pipeline.models.asking import ResultsFile
from drivebench_pipeline.models.outputs.rows import cell
from drivebench_pipeline.models.presets import Preset
from drivebench_pipeline.project import Context, Project, ProjectReader
from drivebench_pipeline.reporting.display import PrintedTable
from drivebench_pipeline.sources.base import is_no_image_folder
from drivebench_pipeline.storage.output_folder import File

_SAMPLES_KEY = re.compile(r'"samples"\s*:\s*\[')
_HEAD_BYTES = 2**16
_RUN_KEYS = ("model", "adapter", "prompt", "max_new_tokens")


class _DecisionProtocol(StrictProtocol):
    """Scores the row of `decisions`. It counts once under either protocol, so leaving one out never helps."""

    def mark(self, prediction: Prediction | None, question: Question, reading: Decision | None) -> Marking:
        if reading:
            return Marking([reading.answer or NO_ANSWER], reading.answer, reading.status, reading.read_by)
        status = prediction.status if prediction and prediction.status != "ok" else "missing"
        return Marking([NO_ANSWER], None, status, None)


class _UpstreamDecisionProtocol(_DecisionProtocol):
    """The protocols differ in how `decisions` is filled, and not in how it is scored."""

    name = "upstream"


class ColtBenchmark(Benchmark):
    """One split of CoLT-Drive: a decision for each picture."""

    source: ColtSource

    prompts = DECISION_PROMPTS
    has_tracks = has_graphs = compares_wording = False
    protocols = {"strict": _DecisionProtocol, "upstream": _UpstreamDecisionProtocol}
    stages = (DecisionsStage(),)
    reading_tables = (DECISIONS,)
    dimensions = ("category", "position", "obstacle_type")
    headline = "category"
    summary_tables = (DECISION_LEADERBOARD, SPLIT_CONSISTENCY)

    def prompter(self, project: ProjectReader, preset: Preset) -> DecisionPrompter:
        return DecisionPrompter(project, preset, self.source.entry)

    def check(self, project: ProjectReader, source: str) -> None:
        decision_prompt(project, self.source.entry)

    def stored_scenes(self, scene_ids: Iterable[str]) -> Iterable[str]:
        samples = (sample_id for scene_id in scene_ids for sample_id in self.source.samples_of(scene_id))
        return (name for sample_id in samples for name in self._stored_names(sample_id))

    def stored_ids(self, task: BenchmarkTask) -> Iterable[tuple[str, str, str]]:
        return ((name, task.sample_id, DECISION) for name in self._stored_names(task.sample_id))

    @property
    def stored_split(self) -> str | None:
        return self.source.split

    def _stored_names(self, sample_id: str) -> set[str]:
        splits = (self.source.split,) if self.source.split else SPLITS
        return {_stored_name(split, sample_id) for split in (None, *splits)}

    @classmethod
    def identify(cls, values: Json, file: Path) -> Json | None:
        """A decision names no scene, so its sample and split stand for one."""
        sample_id, names_more = cell(values, "sample_id"), values.keys() & {"scene_id", "question_id"}
        if cell(values, "question_id") != DECISION and (names_more or not sample_id):
            return None
        of_file = values.get("split_of_run") or split_in(file.stem)
        split = split_in(cell(values, "split")) if "split" in values else of_file
        return {"scene_id": _stored_name(split, sample_id) or DECISION, "question_id": DECISION}

    @classmethod
    def read_results(cls, file: Path) -> ResultsFile | None:
        if not _is_results(file):
            return None
        content = read_json(file)
        summary = found if isinstance(found := content.get("summary"), dict) else {}
        samples = found if isinstance(found := content.get("samples"), list) else []
        if summary.get("dry_run") is True:
            remedy = "Run the model, or remove `dry_run` from the summary to score them all the same."
            raise InputError(file, "comes from a dry run, whose responses no model wrote", remedy)
        return ResultsFile(
            rows=[
                (
                    f"sample {number}",
                    sample if isinstance(sample, dict) else BadLine("is not a JSON object"),
                )
                for number, sample in enumerate(samples, start=1)
            ],
            common={"question_id": DECISION, "split_of_run": split_in(cell(summary, "data_dir"))},
            run={key: value for key in _RUN_KEYS if (value := cell(summary, key))},
        )

    @classmethod
    def results_files(cls, folder: Path) -> list[Path]:
        files = (file for file in walk(folder, 0, is_no_image_folder) if file.suffix.lower() == ".json")
        return [
            f for f in files if f.is_file() and _is_results(f) and '"response"' in read_head(f, _HEAD_BYTES)
        ]

    def reader(self, project: Context, source: str) -> Reader | None:
        """Under `upstream` it is the published judge, which reads every response."""
        if project.config.scoring.protocol == "strict":
            return configured_reader(project, source, DECISION_READER, ANSWER_READER)
        judge = project.config.reading_model
        return Reader(DECISION_READER, judge) if judge else None

    def readings(self, inputs: Inputs) -> ReadingOf:
        rows = (row for row in inputs.rows(DECISIONS) if row.protocol == inputs.config.scoring.protocol)
        found = {(row.answer_key, row.response_fingerprint): row for row in rows}
        return lambda task, reply: reply and found.get((task.answer_key, response_fingerprint(reply)))

    def summary_settings(self, inputs: Inputs) -> Mapping[str, object]:
        return decision_settings(inputs)

    def summarise(self, inputs: Inputs, scores: Sequence[ModelScores]) -> Rows:
        return decision_summaries(inputs, scores)

    def printed(self, source: str, tables: SummaryRows) -> Iterable[tuple[str, PrintedTable]]:
        return decision_tables(source, tables)

    def notes(self, tables: SummaryRows) -> list[str]:
        return setup_notes(tables[DECISION_LEADERBOARD.name])

    @classmethod
    def run_files(cls, project: Project, selection: Sequence[ExportedModels]) -> Iterable[File]:
        return (file for selected in selection for file in decision_files(project, selected))


def _stored_name(split: str | None, sample_id: str) -> str:
    """A sample's id, after its split where the id does not say that."""
    return sample_id if split is None or split_in(sample_id) else f"{split}/{sample_id}"


def _is_results(path: Path) -> bool:
    """Whether a file is upstream's `{"samples": [...]}`. No line of JSON Lines is without an id."""
    try:
        text = read_head(path, _HEAD_BYTES)
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Restore or remove it.") from None
    key = _SAMPLES_KEY.search(text) if text.lstrip().startswith("{") else None
    return key is not None and '"sample_id"' not in text[: key.start()]
