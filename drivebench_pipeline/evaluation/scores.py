"""The stage that scores every question for every model, and what all the scoring stages share."""

from collections.abc import Iterable, Mapping
from typing import Any

from drivebench_pipeline.config.models import BaselineEntry
from drivebench_pipeline.domain.predictions import FAULT_DELIVERIES, PREDICTIONS, Prediction
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.domain.tables import ANSWER_KEY, BASE_VARIANT
from drivebench_pipeline.domain.tasks import BenchmarkTask, under_fault
from drivebench_pipeline.engine.inputs import Inputs
from drivebench_pipeline.engine.stage import Result, Stage, Unit
from drivebench_pipeline.evaluation.benchmark import all_reading_tables, benchmark_of
from drivebench_pipeline.evaluation.parsing import answers
from drivebench_pipeline.evaluation.parsing.model_reader import Reader
from drivebench_pipeline.evaluation.protocols import ScoringProtocol
from drivebench_pipeline.evaluation.tables import SCORES, VARIANT_SCORES, Score
from drivebench_pipeline.models.presets import preset_of
from drivebench_pipeline.models.selection import PER_MODEL, TASK_TABLES, task_settings, tasks_of
from drivebench_pipeline.project import Context, Project, ProjectReader, service
from drivebench_pipeline.storage.manifests import Partition

Answered = tuple[BenchmarkTask, Prediction | None]
SCORING_TABLES = (*TASK_TABLES, PREDICTIONS, FAULT_DELIVERIES)
_Scored = tuple[Answered, Question, Any]
"""A task with its response, the question that it is scored by, and its row from `Benchmark.readings`."""


def scoring_settings(inputs: Inputs) -> dict[str, object]:
    """What every stage that reads or scores answers depends on, besides `SCORING_TABLES`."""
    return {
        **task_settings(inputs),
        **rules_of(protocol_for(inputs, inputs.model, inputs.source)),
        "reader": reader_for(inputs, inputs.model, inputs.source) is not None,
    }


@service
def protocol_for(project: Project, model: str, source: str) -> ScoringProtocol:
    """The protocol that a model is scored by on a source."""
    protocols = benchmark_of(project, source).protocols
    kind = protocols.get(project.config.scoring.protocol, protocols["strict"])
    return kind(preset_of(project, project.config.all_models[model]))


def reader_for(project: Context, model: str, source: str) -> Reader | None:
    """The model that reads this model's responses on a source, if any. A baseline's answers are plain."""
    if isinstance(project.config.all_models[model], BaselineEntry):
        return None
    return benchmark_of(project, source).reader(project, source)


def rules_of(protocol: ScoringProtocol) -> dict[str, object]:
    """What a score depends on besides its task and response."""
    return {"protocol": protocol.name, "preset": protocol.preset, "reading rules": answers.VERSION}


def answered_tasks(project: ProjectReader, partition: Partition) -> list[Answered]:
    """Every task of a model in a block, with its prediction."""
    return _with_replies(project, partition, tasks_of(project, partition))


def answered_questions(inputs: Inputs) -> list[Answered]:
    """Every question task, and each again under the faults that an audit delivered for it."""
    tasks = [task for task in tasks_of(inputs, inputs.partition) if task.task == "qa"]
    delivered = {row.answer_key for row in inputs.rows(FAULT_DELIVERIES) if row.delivered}
    faults = sorted({variant for *_, variant, _ in delivered})
    faulted = (under_fault(task, fault) for task in tasks if task.variant == BASE_VARIANT for fault in faults)
    return _with_replies(
        inputs, inputs.partition, [*tasks, *(t for t in faulted if t.answer_key in delivered)]
    )


def _with_replies(
    project: ProjectReader, partition: Partition, tasks: Iterable[BenchmarkTask]
) -> list[Answered]:
    """Every task with its prediction. A reply to another wording of the task is none."""
    replies = {(row.answer_key, row.asked_fingerprint): row for row in project.read(PREDICTIONS, partition)}
    return [(task, replies.get((task.answer_key, task.asked_fingerprint))) for task in tasks]


def scored_fields(protocol: ScoringProtocol, answered: Answered) -> dict[str, Any]:
    """The columns that scores of both kinds have, apart from `status`."""
    task, prediction = answered
    return task.key_fields() | {
        "ending": prediction and prediction.ending,
        "protocol": protocol.name,
        "preset": protocol.preset and protocol.preset.name,
        "benchmark_fingerprint": task.benchmark_fingerprint,
    }


class ScoresStage(Stage[_Scored]):
    """Scores each model's answer to each question, or its lack of one."""

    name = "scores"
    version = 2
    partitioning = PER_MODEL
    reads = (*SCORING_TABLES, *all_reading_tables())
    writes = (SCORES, VARIANT_SCORES)
    unit_columns = ANSWER_KEY
    narrowable = False

    def settings(self, inputs: Inputs) -> Mapping[str, object]:
        return scoring_settings(inputs)

    def units(self, inputs: Inputs) -> Iterable[Unit[_Scored]]:
        protocol = protocol_for(inputs, inputs.model, inputs.source)
        rules, answered = rules_of(protocol), answered_questions(inputs)
        questions = protocol.questions_scored([task for task, _ in answered])
        reading_of = benchmark_of(inputs, inputs.source).readings(inputs)
        for (task, prediction), question in zip(answered, questions, strict=True):
            reading = reading_of(task, prediction)
            made_from = {"question": task.question, "truth": question, "prediction": prediction, **rules}
            yield Unit(
                task.answer_key, made_from | {"reading": reading}, ((task, prediction), question, reading)
            )

    def compute_one(self, inputs: Inputs, unit: Unit[_Scored]) -> Result:
        row = _score(protocol_for(inputs, inputs.model, inputs.source), *unit.payload)
        is_base = row.variant == BASE_VARIANT and row.repeat == 0
        return Result(unit.key, {SCORES if is_base else VARIANT_SCORES: [row]})


def _score(protocol: ScoringProtocol, answered: Answered, question: Question, reading: Any) -> Score:
    marking = protocol.mark(answered[1], question, reading)
    last = marking.counted_answers[-1] if marking.counted_answers else None
    return Score(
        **scored_fields(protocol, answered),
        **marking._asdict(),
        correct=None if marking.status == "unscored" else last in question.accepted_answers,
        correct_answer=question.correct_answer,
        accepted_answers=question.accepted_answers,
        n_choices=len(question.choices),
        answer_format=question.answer_format,
        qa_type=question.qa_type,
        rung=question.rung,
        category=question.category,
        difficulty=question.difficulty,
        graph_structure=question.graph_structure,
        causal_status=question.causal_status,
        pair_id=question.pair_id,
        obstacle_type=question.obstacle_type,
        position=question.position,
    )
